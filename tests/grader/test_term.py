"""An instructor's term: their own course, due dates, marks by hand, and grading again."""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import nbformat
import psutil
import pytest

from gpumem.cli import main
from gpumem.grader.ledger import Ledger
from gpumem.grader.pipeline import grade
from gpumem.grader.reports.rows import read_rows

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("grader-term")]

WRONG = "def double(x):\n    return 4"


def test_lateness_marks_by_hand_and_new_weights_all_survive_grading_again(
    course, tmp_path, notebook, files
):
    handins, out = tmp_path / "submitted", tmp_path / "out"
    files.write(
        handins,
        {
            "ann/01-tiny/01-tiny.ipynb": notebook(double=WRONG),
            "ann/01-tiny/timestamp.txt": b"2030-01-10 11:00:00.000000 UTC",
            "bo/01-tiny/01-tiny.ipynb": notebook(),
            "bo/01-tiny/timestamp.txt": b"2030-01-11 13:00:00.000000 UTC",
        },
    )
    files.configure(
        course, 'c.AssignLatePenalties.plugin_class = "gpumem.grader.plugins.DailyPenalty"'
    )
    with files.gradebook(course) as book:
        book.update_or_create_assignment("01-tiny", duedate="2030-01-10 12:00:00 UTC")

    def again():
        return grade(handins, out, course, jobs=1)[0], files.scores(out)

    assert again() == ("Ran 2 notebook(s); 0 had not changed.", {"ann": 7, "bo": 8})

    with files.gradebook(out) as book:
        book.grant_extension("01-tiny", "bo", days=1)
        book.find_grade("double-check", "01-tiny", "01-tiny", "ann").manual_score = 3
        book.find_comment("double", "01-tiny", "01-tiny", "ann").manual_comment = "Nearly <3"
        book.db.commit()
    assert again() == ("Ran 0 notebook(s); 2 had not changed.", {"ann": 9, "bo": 9})

    files.write(handins, {"ann/01-tiny/01-tiny.ipynb": notebook(double=WRONG, warp="warp = 1")})
    assert again() == ("Ran 1 notebook(s); 1 had not changed.", {"ann": 7, "bo": 9})
    assert "Nearly &lt;3" in files.page(out, "ann")
    assert "changed this score to 3" in files.page(out, "ann")

    files.configure(course, 'c.Reweight.points = {"01-tiny/warp": 0, "01-tiny/count_bytes": 16}')
    assert again()[1] == {"ann": 19, "bo": 18}
    assert files.grades(out)["ann"]["max_score"] == "20"


def test_a_roster_and_a_course_that_come_later_keep_earlier_weeks(
    taught, tmp_path, notebook, files
):
    def download(number, work):
        return files.zipped({f"Zoë Sample_{number}_assignsubmission_file/a.ipynb": work})

    files.write(
        tmp_path,
        {
            "week1.zip": download(11, notebook(double=WRONG)),
            "week2.zip": download(57, notebook("02-other")),
            "roster.csv": "Username;Full name\nzs1;Zoë Sample\n".encode("cp1252"),
        },
    )
    out = tmp_path / "out"
    grade(tmp_path / "week1.zip", out)
    assert files.scores(out) == {"Zoë Sample": 7}
    lines = grade(tmp_path / "week2.zip", out, taught, roster=tmp_path / "roster.csv")
    assert lines[0] == "Ran 1 notebook(s); 1 had not changed."
    assert (files.scores(out), files.scores(out, "02-other")) == ({"zs1": 7}, {"zs1": 1})
    assert (out / "replaced/source/01-tiny/01-tiny.ipynb").exists()
    (row,) = files.table(out / "moodle-worksheet.csv")
    assert (row["Identifier"], row["Grade"], row["Maximum Grade"]) == ("Participant 57", "1", "1")


def test_an_untouched_notebook_neither_opens_an_episode_nor_replaces_earlier_work(
    course, tmp_path, notebook, files
):
    handins = {
        "week1/ann/a.ipynb": notebook(),
        "week1/ann/b.ipynb": notebook("02-other", solved=False),
        "week2/ann/a.ipynb": notebook(solved=False),
    }
    files.write(tmp_path, handins)
    for week in ("week1", "week2"):
        grade(tmp_path / week, course, jobs=1)
        assert (files.scores(course), files.scores(course, "02-other")) == ({"ann": 10}, {})


def test_a_damaged_record_of_a_run_is_run_again(course, tmp_path, notebook, files):
    files.write(tmp_path, {"in/ann/a.ipynb": notebook()})
    grade(tmp_path / "in", course, jobs=1)
    (record,) = (Ledger(course).folder("ann") / "01-tiny").iterdir()
    record.write_bytes(record.read_bytes()[:50])
    assert grade(tmp_path / "in", course, jobs=1)[0].startswith("Ran 1 ")
    assert files.scores(course) == {"ann": 10}


def test_naming_the_episode_keeps_work_on_others_out_of_the_grades(
    course, tmp_path, notebook, files, capsys
):
    download = {
        "Ann Ahead_1_assignsubmission_file/a.ipynb": notebook(),
        "Ann Ahead_1_assignsubmission_file/b.ipynb": notebook("02-other"),
        "Bo Astray_2_assignsubmission_file/b.ipynb": notebook("02-other"),
    }
    files.write(tmp_path / "in", download)
    command = ["grade", str(tmp_path / "in"), "--out", str(course), "--jobs", "1"]

    def worksheet():
        rows = files.table(course / "moodle-worksheet.csv")
        return [(row["Grade"], row["Maximum Grade"]) for row in rows]

    assert main([*command, "--episode", "1"]) == 0
    assert worksheet() == [("10", "10"), ("0", "10")]
    assert files.grades(course, "02-other") == {}
    assert files.grades(course)["Bo Astray"]["notes"] == "b.ipynb is episode 02-other."

    assert main([*command, "--episode", "02-other"]) == 0
    assert worksheet() == [("1", "1"), ("1", "1")]
    assert files.scores(course)["Ann Ahead"] == 10
    assert "01-tiny" not in files.table(course / "canvas.csv")[0]

    assert main([*command, "--episode", "3"]) == 2
    assert "not one of 01-tiny, 02-other" in capsys.readouterr().err


def test_what_nbgraders_autograde_failed_on_is_not_exported_as_graded(course, files):
    with files.gradebook(course) as book:
        book.add_student("ann")
        with book.db.no_autoflush:
            book.add_submission("01-tiny", "ann")
        (row,) = read_rows(course, book)
    assert row.entry.status == "not-graded"


def test_an_own_exercise_is_graded_in_place_and_its_test_stays_hidden(course, files):
    def cell(source, name, **flags):
        flags = {"grade": False, "solution": False, "locked": False, "task": False, **flags}
        metadata = {"nbgrader": {"grade_id": name, "schema_version": 3, **flags}}
        return nbformat.v4.new_code_cell(source, metadata=metadata)

    test = "### BEGIN HIDDEN TESTS\nassert cube(17) == 4913, 'not 4913'\n### END HIDDEN TESTS"
    answer = "def cube(x):\n    ### BEGIN SOLUTION\n    return x**3\n    ### END SOLUTION"
    exam = nbformat.v4.new_notebook()
    exam.cells = [cell(answer, "cube", solution=True), cell(test, "test", grade=True, points=5)]
    handins = {"source/exam/exam.ipynb": nbformat.writes(exam).encode()}
    for student, power in (("right", 3), ("wrong", 2)):
        exam.cells[0].source = f"def cube(x): return x**{power}"
        handins[f"submitted/{student}/exam/exam.ipynb"] = nbformat.writes(exam).encode()
    files.write(course, handins)
    grade(course / "submitted", course, course, jobs=1)
    assert files.scores(course, "exam") == {"right": 5, "wrong": 0}
    assert "AssertionError" in files.page(course, "wrong", "exam")
    assert "4913" not in files.page(course, "wrong", "exam")
    assert all((course / name).read_bytes() == content for name, content in handins.items())


def test_a_stage_that_fails_for_one_student_holds_up_no_other(course, tmp_path, notebook, files):
    files.configure(
        course,
        "from nbgrader.preprocessors import NbGraderPreprocessor\n"
        "class Fussy(NbGraderPreprocessor):\n"
        "    def preprocess(self, nb, resources):\n"
        "        assert resources['nbgrader']['student'] != 'ann', 'not Ann'\n"
        "        return nb, resources\n"
        "c.Autograde.autograde_preprocessors.insert(0, Fussy)",
    )
    files.write(tmp_path / "in", {"ann/a.ipynb": notebook(), "bo/a.ipynb": notebook()})
    grade(tmp_path / "in", course, jobs=1)
    rows = files.grades(course)
    assert (rows["ann"]["status"], rows["bo"]["score"]) == ("not-graded", "10")
    assert "not Ann" in rows["ann"]["notes"]


def test_a_killed_run_leaves_no_process_and_resumes(course, tmp_path, notebook, files):
    slow = "import time; time.sleep(0.3)"
    handins = {f"s{n}/a.ipynb": notebook(warp=f"warp = {n + 30}").add(slow) for n in range(6)}
    files.write(tmp_path / "in", handins)
    command = [sys.executable, "-m", "gpumem", "grade", tmp_path / "in", "--out", course]
    with subprocess.Popen([*command, "--jobs", "1"], stderr=subprocess.DEVNULL) as process:
        while not (course / "feedback/s1").exists():
            assert process.poll() is None
            time.sleep(0.02)
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    assert children
    for child in psutil.wait_procs(children, timeout=5)[1]:
        assert child.status() == psutil.STATUS_ZOMBIE
    tally = grade(tmp_path / "in", course, jobs=1)[0]
    assert 1 <= int(tally.split()[1]) <= 4
    assert files.scores(course) == {f"s{n}": 10 if n == 2 else 8 for n in range(6)}


@pytest.mark.parametrize(
    ("setting", "says"),
    [
        ("c.Grading.memory_mb = 'lots'", "memory_mb"),
        ("c.Grading.cell_seconds = ", "SyntaxError"),
        ("c.Reweight.points = {'01-tiny/typo': 1}", "01-tiny/double"),
        ("c.Reweight.points = {'99-typo/warp': 1}", "no such episode"),
    ],
)
def test_a_bad_setting_is_refused_by_name(course, tmp_path, notebook, files, capsys, setting, says):
    files.configure(course, setting)
    files.write(tmp_path, {"in/ann/a.ipynb": notebook()})
    assert main(["grade", str(tmp_path / "in"), "--out", str(course)]) == 2
    assert says in capsys.readouterr().err


def test_one_course_is_never_copied_over_another(course, taught, tmp_path, files, capsys):
    files.write(tmp_path, {"in/ann/a.ipynb": b""})
    assert main(["grade", str(tmp_path / "in"), "--out", str(course), "--course", str(taught)]) == 2
    assert "would write over" in capsys.readouterr().err


def test_a_new_gradebook_is_the_one_that_nbgrader_makes(course, tmp_path, files):
    def schema(folder):
        with closing(sqlite3.connect(folder / "gradebook.db")) as database:
            tables = "select sql from sqlite_master where tbl_name != 'alembic_version'"
            version = database.execute("select * from alembic_version").fetchall()
            return version, sorted(map(str, database.execute(tables)))

    files.gradebook(tmp_path).close()
    assert schema(course) == schema(tmp_path)
