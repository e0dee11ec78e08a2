"""What becomes of a mark when work comes again, or the instructor or the machine steps in."""

import zipfile
from datetime import date
from pathlib import Path

import nbformat
import pytest

from gpumem.cli import main
from gpumem.errors import UserError
from gpumem.grader.pipeline import grade

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("grader-marks"),
    pytest.mark.usefixtures("machine"),
]

WRONG = "def double(x):\n    return 4"
DAILY = 'c.AssignLatePenalties.plugin_class = "gpumem.grader.plugins.DailyPenalty"'
DUE = "2020-01-10 12:00:00 UTC"
ON_TIME, DAY_LATE, WEEK_LATE = "2020-01-10 11:00", "2020-01-11 11:00", "2020-01-17 11:00"


@pytest.fixture
def hand_in(course, tmp_path, files):
    """Grades one more hand-in of Ann's, in a course with a due date, and gives her row."""
    files.configure(course, DAILY)
    with files.gradebook(course) as book:
        book.update_or_create_assignment("01-tiny", duedate=DUE)

    def hand_in(work=None, time=ON_TIME):
        if work:
            stamp = f"{time} UTC".encode() if time else b""
            files.write(tmp_path, {"in/ann/a.ipynb": work, "in/ann/timestamp.txt": stamp})
        grade(tmp_path / "in", course)
        return files.grades(course)["ann"]

    return hand_in


@pytest.fixture
def mark(course, files):
    """What formgrader does when a score is typed, or Resolve is pressed."""

    def mark(cell, score):
        with files.gradebook(course) as book:
            entered = book.find_grade(cell, "01-tiny", "01-tiny", "ann")
            entered.manual_score, entered.needs_manual_grade = score, False
            book.db.commit()

    return mark


def test_answers_that_come_again_keep_their_first_time(hand_in, notebook):
    hand_in(notebook())
    row = hand_in(notebook().strip(), WEEK_LATE)
    assert (row["score"], row["timestamp"]) == ("10", f"{ON_TIME}:00")
    assert "unchanged" in row["notes"]


def test_work_with_no_time_does_not_take_that_of_a_later_upload(hand_in, notebook):
    hand_in(notebook(), None)
    assert hand_in(notebook(), WEEK_LATE)["score"] == "10"


def test_a_roster_that_comes_later_gives_the_same_upload_its_time(
    hand_in, notebook, files, course, tmp_path
):
    hand_in(notebook(), None)
    files.write(tmp_path, {"roster.csv": f"username,submitted\nann,{DAY_LATE}".encode()})
    grade(tmp_path / "in", course, roster=tmp_path / "roster.csv")
    assert files.scores(course) == {"ann": 9}


def test_the_time_from_last_weeks_roster_is_questioned_and_can_be_put_right(
    hand_in, notebook, files, course, tmp_path
):
    def graded(week, time):
        files.write(tmp_path, {"roster.csv": f"username,submitted\nann,{time}".encode()})
        grade(tmp_path / week, course, roster=tmp_path / "roster.csv")
        return files.grades(course).get("ann")

    files.write(tmp_path, {"1/ann/a.ipynb": notebook("02-other"), "2/ann/a.ipynb": notebook()})
    graded("1", ON_TIME)
    assert "old roster" in graded("2", ON_TIME)["to_decide"]
    for time in (DAY_LATE, ON_TIME):
        row = graded("2", time)
        assert (row["score"], row["to_decide"]) == ("9", "")


def test_a_time_written_into_submitted_overrules_the_hand_ins_own(hand_in, notebook, course):
    hand_in(notebook())
    stamp = course / "submitted/ann/01-tiny/timestamp.txt"
    for text, score in ((WEEK_LATE, "3"), ("2020-01-10 13:00 +02:00", "10"), (DAY_LATE, "9")):
        stamp.write_text(text, encoding="utf-8")
        assert hand_in()["score"] == hand_in()["score"] == score
    stamp.write_text("soonish", encoding="utf-8")
    with pytest.raises(UserError, match="'soonish' is not a date"):
        hand_in()


@pytest.mark.parametrize("before", ["late", "missing"])
def test_a_hand_in_with_no_time_does_not_escape_a_penalty_in_silence(
    hand_in, notebook, files, course, tmp_path, before
):
    files.write(tmp_path, {"in/bo/a.ipynb": notebook(), "in/ann/timestamp.txt": b""})
    hand_in(notebook(double=WRONG) if before == "late" else None, DAY_LATE)
    assert f"was {before}" in hand_in(notebook(), None)["to_decide"]
    assert files.grades(course)["bo"]["to_decide"] == ""
    (course / "submitted/ann/01-tiny/timestamp.txt").write_text(WEEK_LATE, encoding="utf-8")
    row = hand_in()
    assert (row["score"], row["to_decide"]) == ({"late": "6.3", "missing": "3"}[before], "")


def test_work_that_is_not_due_yet_is_blank_and_not_zero(hand_in, notebook, files, course, tmp_path):
    with files.gradebook(course) as book:
        book.update_or_create_assignment("01-tiny", duedate="2999-01-01 00:00:00 UTC")
    files.write(tmp_path, {"in/bo/a.ipynb": notebook()})
    (tmp_path / "in/ann").mkdir()
    row = hand_in()
    assert (row["score"], row["status"]) == ("", "missing")
    assert "due on 2999-01-01" in row["notes"]


def test_the_notes_name_a_replaced_try_a_hand_mark_and_an_extension(
    hand_in, mark, notebook, course
):
    hand_in(notebook(), "2020-01-08 09:00")
    hand_in(notebook(double=WRONG))
    mark("double-check", 2)
    assert main(["extend", "ann", "1", "--days", "1", "--out", str(course)]) == 0
    notes = hand_in()["notes"]
    assert "replaced the one of 2020-01-08 09:00 UTC" in notes
    assert "double has 2 by hand, not the check's 1" in notes
    assert "extended to 2020-01-11 12:00 UTC" in notes


def test_a_dropped_exercise_takes_its_hand_mark_with_it(hand_in, mark, notebook, files, course):
    hand_in(notebook(double=WRONG))
    mark("double-check", 3)
    for points, marks in ((0, ("6", "6")), (4, ("9", "10"))):
        files.configure(course, f'c.Reweight.points = {{"01-tiny/double": {points}}}')
        row = hand_in()
        assert (row["score"], row["max_score"], row["to_decide"]) == (*marks, "")


def test_a_slip_in_the_configuration_leaves_the_reports(hand_in, notebook, files, course):
    hand_in(notebook())
    files.configure(course, 'c.Reweight.points = {"01-tiny/dubble": 0}')
    with pytest.raises(UserError, match="^c.Reweight.points names 01-tiny/dubble"):
        hand_in()
    assert files.scores(course) == {"ann": 10}


@pytest.mark.parametrize(
    ("right", "slip"), [("2 * case.given", "2 * case.givn"), ("2 * case.given", "3 * case.given")]
)
def test_a_fault_in_a_check_is_not_the_students(
    hand_in, mark, notebook, files, course, tiny_course, tmp_path, right, slip
):
    checks = tiny_course / "course/checks/01-tiny.py"
    text = checks.read_text(encoding="utf-8")
    files.write(tmp_path, {"in/bo/a.ipynb": notebook(solved=False, warp="warp = 32")})
    try:
        checks.write_text(text.replace(right, slip), encoding="utf-8")
        row = hand_in(notebook())
    finally:
        checks.write_text(text, encoding="utf-8")
    assert row["score"] == ""
    assert "check of double fails the course's own solution" in row["to_decide"]
    assert "not final" in files.page(course, "ann")
    assert files.grades(course)["bo"]["score"] == "2"
    row = hand_in()
    assert (row["score"], row["to_decide"]) == ("10", "")


def test_an_answer_that_the_check_cannot_use_is_the_students_fault(hand_in, notebook):
    source = "import numpy\ndef double(x): return numpy.ones(3)"
    row = hand_in(notebook(double=source))
    assert (row["score"], row["to_decide"]) == ("6", "")


@pytest.mark.parametrize("strip", [False, True])
@pytest.mark.parametrize("place", ["text below", "comment", "code", "question"])
def test_a_written_answer_is_found_beside_its_cell(hand_in, notebook, files, course, place, strip):
    files.configure(course, 'c.Reweight.points = {"01-tiny/why": 2}')
    work, words = notebook(why="YOUR ANSWER HERE"), "It has no type."
    index = work.cells.index(work.cell("why"))
    if place == "question":
        work.cells[index - 1]["source"] += f" {words}"
    else:
        work.add(f"# {words}" if place == "comment" else words, after="why")
        work.cells[index + 1]["cell_type"] = "markdown" if place == "text below" else "code"
    row = hand_in(work.strip() if strip else work)
    assert (row["score"], row["to_decide"][:19]) == ("", "Not marked yet: why")
    shown = nbformat.read(course / "autograded/ann/01-tiny/01-tiny.ipynb", 4)
    assert [cell.source.strip("# ") for cell in shown.cells if cell.id == "why"] == [words]


def test_a_late_try_counts_only_if_it_earns_more(hand_in, notebook, files, course):
    assert hand_in(notebook(double=WRONG))["score"] == "7"
    assert hand_in(notebook(), WEEK_LATE)["score"] == "7"
    assert "earns 3 after its penalty" in files.page(course, "ann")
    assert main(["extend", "ann", "1", "--days", "6", "--out", str(course)]) == 0
    row = hand_in()
    assert (row["score"], row["duedate"]) == ("9", "2020-01-16 12:00:00")


def test_every_attempt_in_one_download_is_weighed(hand_in, notebook, files, tmp_path, course):
    tries = {}
    for name, work, time in (("1", notebook(), ON_TIME), ("2", notebook(double=WRONG), DAY_LATE)):
        tries |= {f"ann/{name}/a.ipynb": work, f"ann/{name}/timestamp.txt": time.encode()}
    files.write(tmp_path / "in", tries)
    assert hand_in()["file"] == "1/a.ipynb"
    assert files.scores(course) == {"ann": 10}


def test_a_hand_mark_does_not_cap_a_corrected_answer(hand_in, mark, notebook):
    hand_in(notebook(double=WRONG), "2020-01-08 09:00")
    mark("double-check", 2)
    assert hand_in()["score"] == "8"
    row = hand_in(notebook(), "2020-01-09 09:00")
    assert (row["score"], row["to_decide"]) == ("10", "")
    assert "hand mark of 2 in double was for another answer" in row["notes"]
    assert hand_in(notebook(double=WRONG))["score"] == "8"


def test_a_deduction_that_a_new_answer_escapes_is_put_to_the_instructor(hand_in, mark, notebook):
    hand_in(notebook())
    mark("double-check", 0)
    row = hand_in(notebook(double="def double(y): return y + y"))
    assert row["score"] == "10"
    assert "hand mark of 0 in double" in row["to_decide"]
    assert hand_in()["to_decide"] == row["to_decide"]
    mark("double-check", None)
    assert hand_in()["to_decide"] == ""


def test_a_hand_mark_below_a_check_that_has_risen_is_put_to_the_instructor(hand_in, mark, notebook):
    def work(factor):
        return notebook(double="def double(x): return TWO * x").add(f"TWO = {factor}", "given-1")

    hand_in(work(3))
    mark("double-check", 2)
    row = hand_in(work(2))
    assert row["score"] == "8"
    assert "has since become 4" in row["to_decide"]
    mark("double-check", 2)
    row = hand_in()
    assert (row["score"], row["to_decide"]) == ("8", "")


def test_a_written_answer_with_points_holds_the_mark_until_it_is_marked(
    hand_in, mark, notebook, files, course
):
    files.configure(course, 'c.Reweight.points = {"01-tiny/why": 2}')
    row = hand_in(notebook(why="It has no type."))
    assert (row["score"], row["status"]) == ("", "graded")
    assert "Not marked yet: why" in row["to_decide"]
    mark("why", 1.5)
    assert hand_in()["score"] == "11.5"


def test_a_notebook_that_the_instructor_fixes_in_submitted_is_graded(hand_in, notebook, course):
    hand_in(notebook(double=WRONG))
    copy = course / "submitted/ann/01-tiny/01-tiny.ipynb"
    text = copy.read_text(encoding="utf-8")
    copy.write_text(text.replace("return 4", "return 2 * x"), encoding="utf-8")
    assert hand_in()["score"] == hand_in()["score"] == "10"


def test_a_damaged_resubmission_is_put_to_the_instructor(hand_in, notebook, files, tmp_path):
    hand_in(notebook(double=WRONG))
    (tmp_path / "in/ann/a.ipynb").unlink()
    files.write(tmp_path, {"in/ann/01-tiny.ipynb": bytes(notebook())[:900]})
    row = hand_in()
    assert row["score"] == "7"
    assert "cut short" in row["to_decide"]


def test_a_due_date_changed_in_the_results_stands_and_is_pointed_out(
    course, tmp_path, notebook, files
):
    files.write(tmp_path, {"in/ann/a.ipynb": notebook()})
    out = tmp_path / "out"

    def change(folder, due):
        with files.gradebook(folder) as book:
            book.update_or_create_assignment("01-tiny", duedate=f"{due} UTC")
        said = " ".join(grade(tmp_path / "in", out, course))
        assert files.grades(out)["ann"]["duedate"] == f"{due}:00"
        return said

    assert "due date of" not in change(course, ON_TIME)
    assert f"The course still has {ON_TIME}" in change(out, DAY_LATE)
    assert f"in place of {DAY_LATE}" in change(course, WEEK_LATE)


def test_an_extension_can_come_before_the_work(hand_in, notebook, files, course, tmp_path):
    (tmp_path / "in/ann").mkdir(parents=True)
    files.write(tmp_path, {"in/bo/a.ipynb": notebook()})
    assert hand_in()["score"] == "0"
    until_tomorrow = (date.today() - date(2020, 1, 10)).days + 2
    assert main(["extend", "ann", "1", "--days", str(until_tomorrow), "--out", str(course)]) == 0
    row = hand_in()
    assert row["score"] == ""
    assert "extension runs until" in row["notes"]
    assert hand_in(notebook(), WEEK_LATE)["score"] == "10"
    assert main(["extend", "ann", "1", "--days", "0", "--out", str(course)]) == 0
    assert hand_in()["score"] == "3"


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (["anne", "1", "--days", "1"], "Did you mean ann?"),
        (["ann", "2", "--days", "1"], "has no due date"),
        (["ann", "3", "--days", "1"], "not one of 01-tiny, 02-other"),
        (["ann", "1", "--days", "nan"], "not nan"),
        (["ann", "1"], "--days or --hours"),
    ],
)
def test_a_bad_extension_is_refused_by_its_cause(course, files, capsys, words, says):
    with files.gradebook(course) as book:
        book.update_or_create_assignment("01-tiny", duedate=DUE)
        book.add_student("ann")
    assert main(["extend", *words, "--out", str(course)]) == 2
    assert says in capsys.readouterr().err


def test_last_weeks_episode_in_this_weeks_archive_is_not_in_this_weeks_total(
    course, tmp_path, notebook, files
):
    archives = {
        "week1/Ann Madeup_1_assignsubmission_file/ann.zip": {"a.ipynb": notebook()},
        "week2/Ann Madeup_7_assignsubmission_file/ann.zip": {
            "a.ipynb": notebook(),
            "b.ipynb": notebook("02-other"),
        },
    }
    files.write(tmp_path, {name: files.zipped(own) for name, own in archives.items()})
    for week, total in (("week1", "10"), ("week2", "1"), ("week2", "1"), ("week1", "10")):
        grade(tmp_path / week, course)
        (row,) = files.table(course / "moodle-worksheet.csv")
        assert (row["Grade"], row["Maximum Grade"]) == (total, total)


@pytest.mark.parametrize("others_send_it", [False, True])
def test_an_earlier_episode_stays_out_of_the_total_though_it_was_changed(
    course, tmp_path, notebook, files, others_send_it
):
    def week(name, *archives):
        for number, own in enumerate(archives):
            folder = f"{name}/Student Madeup{'ABC'[number]}_{number}_assignsubmission_file"
            files.write(tmp_path, {f"{folder}/work.zip": files.zipped(own)})
        sheet = "Identifier,Full name,Maximum Grade\n" + "".join(
            f"Participant {n},Student Madeup{'ABC'[n]},10.00\n" for n in range(3)
        )
        files.write(tmp_path, {"sheet.csv": sheet.encode()})
        return " ".join(grade(tmp_path / name, course, roster=tmp_path / "sheet.csv"))

    first, second = {"a.ipynb": notebook(double=WRONG)}, {"b.ipynb": notebook("02-other")}
    said = week("week1", first, first)
    assert "gives 01-tiny, out of 10." in said
    assert "Moodle's assignment is out of" not in said
    mended = {"a.ipynb": notebook()} | second
    for name in ("week2", "week2-again"):
        said = week(name, mended, mended if others_send_it else second, mended)
        assert "gives 02-other, out of 1." in said
        assert "Moodle's assignment is out of 10." in said
        assert {row["Grade"] for row in files.table(course / "moodle-worksheet.csv")} == {"1"}


def test_the_results_of_the_first_release_carry_on(tmp_path, notebook, files):
    """term.zip holds a week's hand-ins, and the results that gpumem 1.0.0 made of them."""
    zipfile.ZipFile(Path(__file__).parent / "released/term.zip").extractall(tmp_path)
    out = tmp_path / "results"
    before = files.grades(out)
    late = {"timestamp.txt": f"{WEEK_LATE} UTC".encode()}
    week2 = {f"week2/{id}/{name}": text for id in before for name, text in late.items()}
    week2["week2/ann/a.ipynb"] = (tmp_path / "week1/ann/01-tiny/01-tiny.ipynb").read_bytes()
    week2["week2/cy/a.ipynb"] = notebook(double=WRONG)
    week2["week2/bo/b.ipynb"] = notebook("02-other")
    files.write(tmp_path, week2)
    for week in ("week2", "week1"):
        grade(tmp_path / week, out)
        after = files.grades(out)
        for column in ("score", "status", "timestamp", "duedate", "file"):
            assert {id: r[column] for id, r in after.items()} == {
                id: r[column] for id, r in before.items()
            }
        assert "Nearly." in files.page(out, "ann")
