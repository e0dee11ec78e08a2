"""Submit, collect, grade, release and fetch, as one path."""

import subprocess
import sys

import pytest

from gpumem.cli import main

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform == "win32", reason="nbgrader has no exchange on Windows"),
]


def test_a_student_fetches_the_feedback_for_each_hand_in(
    machine, course, tmp_path, notebook, files, monkeypatch
):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "jupyter"))
    home = tmp_path / "home"
    as_student = [f"--Exchange.root={course / 'exchange'}", "--course=gpumem"]

    def nbgrader(command, *options, cwd=course):
        words = [sys.executable, "-m", "nbgrader", command, "01-tiny", *options]
        done = subprocess.run(words, cwd=cwd, capture_output=True, encoding="utf-8", check=False)
        assert done.returncode == 0, done.stderr

    def feedback_on(name, work):
        files.write(home, {f"01-tiny/{name}": work})
        nbgrader("submit", *as_student, cwd=home)
        nbgrader("collect", "--update")
        assert main(["grade", "submitted", "--out", "."]) == 0
        nbgrader("release_feedback")
        nbgrader("fetch_feedback", *as_student, cwd=home)
        (home / "01-tiny" / name).unlink()
        latest = max(home.glob("01-tiny/feedback/*"))
        return (latest / name).with_suffix(".html").read_text(encoding="utf-8")

    monkeypatch.chdir(course)
    # Neither has a secret from the exchange, and neither may stop the release.
    files.write(course, {"submitted/by-email/01-tiny/01-tiny.ipynb": notebook()})
    with files.gradebook(course) as book:
        book.add_student("absent")
    nbgrader("release_assignment")
    assert "8 of 10" in feedback_on("01-tiny.ipynb", notebook(warp="warp = 1"))
    assert "10 of 10" in feedback_on("renamed.ipynb", notebook())
