"""A fault of the grader or its machine is never a student's 0."""

import errno
import subprocess
import sys

import pytest

from gpumem.cli import main
from gpumem.grader import failures
from gpumem.grader.history import History
from gpumem.grader.ledger import Ledger
from gpumem.grader.pipeline import grade
from gpumem.grader.running import sandbox

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("grader-failures")]


def full_for(student, method):
    def failing(self, *args):
        if student in (getattr(self, "student", None), *args[:1]):
            raise OSError(errno.ENOSPC, "No space left on device")
        return method(self, *args)

    return failing


@pytest.fixture
def command(course, tmp_path, notebook, files):
    roster = b"username,email\nann,ann@example.org\nbo,bo@example.org"
    handins = {"in/ann/a.ipynb": notebook(), "in/bo/a.ipynb": notebook(), "roster.csv": roster}
    files.write(tmp_path, handins)
    words = ["grade", tmp_path / "in", "--out", course, "--roster", tmp_path / "roster.csv"]
    return [*map(str, words), "--jobs", "1"]


def test_a_mark_that_cannot_be_stored_is_blank_in_every_export(
    command, course, files, monkeypatch, capsys
):
    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "set_run", full_for("bo", Ledger.set_run))
        assert main(command) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "No space left on device" in line
    row = files.grades(course)["bo"]
    assert (row["status"], row["score"], row["raw_score"]) == ("not-graded", "", "")
    assert [row["01-tiny"] for row in files.table(course / "moodle.csv")] == ["10", ""]
    assert [row["01-tiny"] for row in files.table(course / "canvas.csv")][1:] == ["10", ""]
    assert main(command) == 0
    assert files.scores(course) == {"ann": 10, "bo": 10}


def test_a_hand_in_that_was_never_taken_in_stays_blank_in_later_weeks(
    command, course, tmp_path, notebook, files, monkeypatch, capsys
):
    with monkeypatch.context() as patch:
        patch.setattr(History, "save", full_for("bo", History.save))
        assert main(command) == 2
    assert not list(course.glob("*.csv"))
    files.write(tmp_path, {"week2/ann/a.ipynb": notebook("02-other")})
    assert main(["grade", str(tmp_path / "week2"), "--out", str(course), "--jobs", "1"]) == 1
    assert "did not finish" in capsys.readouterr().err
    assert files.grades(course)["bo"]["score"] == ""
    moved = (tmp_path / "in").rename(tmp_path / "downloaded again")
    assert not grade(moved, course, jobs=1).failure
    assert files.scores(course) == {"ann": 10, "bo": 10}


@pytest.mark.skipif(not sandbox.support().limits_scratch, reason="needs bubblewrap to make a disk")
@pytest.mark.parametrize(
    ("mount", "says"),
    [("--ro-bind OUT OUT", "Read-only file system"), ("--size 100000 --tmpfs OUT", "No space")],
)
def test_a_disk_that_takes_nothing_gives_one_line(
    tiny_course, tmp_path, notebook, files, mount, says
):
    files.write(tmp_path, {"in/ann/a.ipynb": notebook()})
    (out := tmp_path / "out").mkdir()
    disk = ["bwrap", "--dev-bind", "/", "/", *(out if w == "OUT" else w for w in mount.split())]
    command = [sys.executable, "-m", "gpumem", "grade", tmp_path / "in", "--out", out]
    done = subprocess.run([*disk, *command], capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert says in line


def test_a_second_grader_is_told_that_one_is_running(command, course, capsys):
    with failures.writing_to(course):
        assert main(command) == 2
    assert "Another gpumem is grading" in capsys.readouterr().err


def test_a_stop_by_the_clock_is_tried_again_and_counts_only_the_second_time(
    course, tmp_path, notebook, files
):
    files.configure(course, "c.Grading.cell_seconds = 0.6")
    waits = "def double(x):\n    __import__('time').sleep(60)"
    files.write(tmp_path, {"in/ann/a.ipynb": notebook(double=waits)})
    for score in ("", "6"):
        assert grade(tmp_path / "in", course, jobs=1)[0].startswith("Ran 1 ")
        row = files.grades(course)["ann"]
        assert row["score"] == score
        assert ("by the clock" in row["to_decide"]) == (score == "")
    assert not list((Ledger(course).folder("ann") / "01-tiny").glob("*.json"))


def test_a_damaged_history_is_not_passed_over(command, course, capsys):
    assert main(command) == 0
    (Ledger(course).history_folder("bo") / "01-tiny/history.json").write_bytes(b"")
    assert main(command) == 2
    assert "history.json is damaged" in capsys.readouterr().err
