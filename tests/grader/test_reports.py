"""The class report and the students' pages, from graded notebooks made by hand."""

import html
import random
import re
from dataclasses import asdict, replace
from types import SimpleNamespace

import pytest
from nbformat import v4

from gpumem.checks.result import MIME, WAITS_FOR, Part, Result
from gpumem.grader.faults import Fault, read_entry
from gpumem.grader.intake.person import Person
from gpumem.grader.ledger import GRADED, NOT_GRADED, Entry
from gpumem.grader.reports import summary
from gpumem.grader.reports.feedback import feedback_page, problem_page
from gpumem.grader.reports.review import troubles
from gpumem.grader.reports.rows import Row

SHORT = Part("Values", 0.5, 0, "Half arrived.", "partial-copy", 3, "copy(a.size)", cause="too few")
ECHO = Part("Order", 0.5, 0, f"{WAITS_FOR} “Values” passes.")


def text(source, tags=()):
    return v4.new_markdown_cell(source, metadata={"tags": list(tags)})


def code(source, *outputs, tags=(), **grading):
    metadata = {"tags": list(tags)} | ({"nbgrader": flags(**grading)} if grading else {})
    return v4.new_code_cell(source, outputs=list(outputs), metadata=metadata)


def flags(**grading):
    return {"grade": "points" in grading, "solution": False, **grading}


def error(name, value, *lines):
    return v4.new_output("error", ename=name, evalue=value, traceback=[*lines, f"{name}: {value}"])


def verdict(status, *parts, **fields):
    result = Result("01/copy", status, 2, list(parts), **fields)
    data = {"text/plain": repr(result), "text/html": result.html(), MIME: result.payload()}
    return v4.new_output("execute_result", data)


def exercise(outcome, *raised, source="def f(a):\n    return table[a]", tags=(), score=0):
    return [
        text("### Exercise 1.1: Copy it ★\n\nThe task."),
        code(source, *raised, tags=tags, grade_id="copy", solution=True),
        code("assert f(555666)", outcome, grade_id="copy-check", points=2, score=score),
    ]


def question(name, asked, answer, **grading):
    cell = text(answer)
    cell.metadata.nbgrader = flags(grade_id=name, solution=True, **grading)
    return [text(f"**Explain why.** {asked}\n\n*Double-click the next cell.*"), cell]


def words(page):
    body = page.partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", body)).split())


def page_of(cells, **totals):
    known = {"student": "ada", "assignment": "01", "score": 0, "max_score": 2, "late_penalty": 0}
    return feedback_page(v4.new_notebook(cells=cells), known | totals, [])


def entry_of(cells):
    return read_entry(v4.new_notebook(cells=cells))


def test_one_slip_is_one_fault_with_its_line_however_many_parts_it_costs():
    (fault,) = entry_of(exercise(verdict("failed", ECHO, SHORT))).faults
    assert (fault["cause"], fault["line"], fault["code"]) == ("too few", 3, "copy(a.size)")
    assert (fault["title"], fault["lost"]) == ("Exercise 1.1: Copy it", 2)


def test_points_given_back_by_hand_are_not_lost():
    assert entry_of(exercise(verdict("failed", SHORT, ECHO), score=2)).faults == []


@pytest.mark.parametrize(
    "cells",
    [
        exercise(verdict("not-done")),
        exercise(verdict("failed", SHORT, ECHO), tags=["blank"]),
        exercise(error("NotImplementedError", "")),
    ],
    ids=["unfinished", "an untouched broken starter", "under an ordinary test"],
)
def test_blank_work_is_no_mistake(cells):
    (trouble,) = troubles([row("ada", entry_of(cells))])
    assert (trouble.students, trouble.lost, trouble.blank) == (0, 0, 1)


@pytest.mark.parametrize("outcome", [verdict("not-done", not_run=["f"]), error("NameError", "f")])
def test_a_syntax_error_is_named_as_one(outcome):
    cells = exercise(
        outcome,
        error("SyntaxError", "expected ':' (<ipython-input-3>, line 1)", "line 1: def f(a)"),
        source="def f(a)",
    )
    (fault,) = entry_of(cells).faults
    assert "syntax error" in fault["cause"]
    assert (fault["line"], fault["code"]) == (1, "def f(a)")
    said = words(page_of(cells))
    assert "Line 1 raised SyntaxError: expected ':' ✗" in said
    assert "Not done" not in said


def test_a_renamed_answer_is_told_from_a_blank_one():
    cells = exercise(verdict("not-done", not_run=["f"]), source="def g(a): return a")
    assert "without defining f." in words(page_of(cells))


def test_a_broken_check_is_for_the_instructor_to_decide():
    entry = entry_of(exercise(verdict("broken", message="LookupError: no case")))
    assert entry.faults == []
    assert "LookupError: no case" in entry.to_decide[0]


@pytest.mark.parametrize(
    "raised",
    [
        error("KeyError", "555666", "line 2: return table[a]"),
        error("AssertionError", "f(555666) is wrong", "line 2: return table[a]"),
        error("SyntaxError", "invalid syntax", "line 1: 555666 +"),
        error("Error555666", "", "----> 1 assert f(555666)"),
    ],
)
def test_a_hidden_input_is_in_no_page(raised):
    cells = exercise(raised)
    assert "555666" not in page_of(cells) + str(entry_of(cells))


@pytest.mark.parametrize(
    "traceback",
    [
        ["line 2: return table[a]"],
        ["----> 1 assert f(555666)", "\x1b[32m----> 2\x1b[39m   return table[a]"],
    ],
    ids=["the grader's shell", "a Jupyter kernel"],
)
def test_a_failed_ordinary_test_gives_the_error_and_the_students_line_under_one_title(traceback):
    page = page_of(exercise(error("KeyError", "555666", *traceback)))
    assert "A test failed with KeyError. Line 2: return table[a]" in words(page)
    assert page.count("<h2") == 1


def test_added_cells_are_shown_with_their_errors_and_the_lessons_are_not():
    helper = code("def helper(:", error("SyntaxError", "invalid syntax"), tags=["added"])
    lesson = [code("old_demo = 1", tags=["demo"]), code("edited = 1", tags=["added", "demo"])]
    later = [text("## Key points"), text("My *notes*", ["added"])]
    page = page_of([helper, *lesson, *exercise(verdict("not-done")), *later])
    assert "def helper(: SyntaxError: invalid syntax" in words(page)
    assert "My <em>notes</em>" in page
    assert "old_demo" not in page and "edited" not in page


def test_each_question_has_its_own_title_and_an_unmarked_one_is_not_zero():
    cells = [
        *exercise(verdict("passed"), score=2),
        *question("one", "Is `a` copied?", "Yes.", points=3, score=0),
        *question("two", "Who waits?", "All.", points=1, score=0, comment="See **04**. <b>x"),
    ]
    page = page_of(cells, held=True, unmarked={"one"})
    titles = [words(f"<body>{title}") for title in re.findall(r"(?s)<h2.*?</h2>", page)]
    assert titles == [
        "Exercise 1.1: Copy it 2 of 2",
        "Explain why. Is a copied? not marked yet (3 possible)",
        "Explain why. Who waits? 0 of 1",
    ]
    assert "See <strong>04</strong>. &lt;b&gt;x" in page
    assert "provisional" in page and "provisional" not in page_of(cells)


def test_the_page_for_a_problem_gives_no_score():
    assert "not graded" in words(problem_page("ada", "01", ["a.ipynb is empty."]))
    assert "Nothing was handed in" in words(problem_page("ada", "01", []))


def row(student, entry, score=0, assignment="05-port"):
    return Row(Person(student), None, assignment, 10, entry, score)


def slips(*faults):
    return Entry(GRADED, faults=[asdict(fault) for fault in faults])


@pytest.fixture
def report(tmp_path, monkeypatch):
    def write(rows, notices=()):
        monkeypatch.setattr(summary, "read_rows", lambda *_: rows)
        course = SimpleNamespace(
            root=tmp_path, folder=lambda *parts: tmp_path.joinpath(*parts), card=lambda _: None
        )
        lines = summary.write_reports(course, None, {"05-port"}, frozenset(), notices)
        return words((tmp_path / "report.html").read_text(encoding="utf-8")), lines

    return write


def test_the_report_opens_with_this_weeks_worst_exercise_its_cause_and_an_example(report, tmp_path):
    short = Fault("too few", "Half.", 3, "copy(n)", "partial-copy", False, "b", "Copy", 1)
    leak = Fault("a leak", "Never freed.", exercise="a", title="Free", lost=5)
    rows = [row("ada", slips(short, leak)), row("ben", slips(short))]
    rows += [row("cai", slips(replace(short, cause="other"), replace(leak, cause="")))]
    rows += [row(name, slips(leak), assignment="02-old") for name in ("ada", "ben", "cai", "dev")]
    assert "taught in" not in report(rows)[0]
    (tmp_path / "source" / "03-copies").mkdir(parents=True)
    assert (
        "What to go over next Copy · 05-port 3 of 3 students went wrong, and lost 3 points in all. "
        "Commonest cause (2 of the 3): too few. It is taught in 03-copies. copy(n) Half. "
        "(ada, line 3) Free · 05-port 1 of 3 students went wrong, and lost 5 points in all. "
        "1 more left it blank."
    ) in report(rows)[0]


def test_a_cause_that_ties_with_another_is_not_called_the_commonest(report):
    leak = Fault("a leak", exercise="a", title="Free", lost=1)
    said, _ = report([row("ada", slips(leak)), row("ben", slips(replace(leak, cause="other")))])
    assert "One of several causes (1 of the 2)" in said and "Commonest" not in said


@pytest.mark.parametrize("seed", range(20))
def test_every_student_who_lost_points_is_counted_once_and_the_ranking_holds(seed):
    rng = random.Random(seed)
    faults = [
        [
            Fault(rng.choice(["", "x", "y"]), exercise=name, title=name, lost=rng.randint(1, 4))
            for name in rng.sample("abcd", rng.randint(0, 4))
        ]
        for _ in range(12)
    ]
    found = troubles([row(str(n), slips(*own)) for n, own in enumerate(faults)])
    every = [fault for own in faults for fault in own]
    assert sum(t.blank + sum(c.students for c in t.causes) for t in found) == len(every)
    assert sum(t.lost for t in found) == sum(fault.lost for fault in every if fault.cause)
    order = [(t.students, t.lost) for t in found]
    assert order == sorted(order, reverse=True)


def test_faults_stored_as_triples_are_still_reported(report):
    triples = [["copy", "Values", ""], ["copy", "Bytes", "partial-copy"], ["plan", "Not done", ""]]
    entry = Entry(GRADED, faults=[*triples, ["free", "Frees", "exception"]])
    said, _ = report([row("ada", entry)])
    assert "copy · 05-port 1 of 1 student went wrong. Commonest cause (1 of the 1): a copy" in said
    assert "plan ·" not in said and "exception" not in said


def test_only_decisions_are_worth_a_look_and_one_that_many_share_is_said_once(report):
    waiting = Entry(GRADED, to_decide=["Mark the essay."], held=True)
    rows = [row(f"s{number}", waiting) for number in range(7)]
    rows += [row("ada", Entry(GRADED, notes=["Graded a.ipynb; not b.ipynb."]), 8)]
    rows += [row("ben", Entry("empty-file", notes=["a.ipynb is empty."]))]
    said, lines = report(rows, ["The due dates differ."])
    assert "b.ipynb" not in said
    assert said.count("Mark the essay.") == said.count("a.ipynb is empty.") == 1
    start = next(i for i, line in enumerate(lines) if line.startswith("3 matter(s) need"))
    assert lines[start + 1 : start + 4] == [
        "The due dates differ.",
        "s0, s1, s2, s3, s4 and 2 more, 05-port: Mark the essay.",
        "ben, 05-port: a.ipynb is empty. Until that is put right, the mark is 0.",
    ]


def test_a_blank_mark_is_not_shown_as_zero_and_is_in_no_median(report):
    rows = [row("ada", Entry(GRADED), 8), row("ben", Entry(GRADED, held=True), 2)]
    said, _ = report([*rows, row("cai", Entry(NOT_GRADED, notes=["The disk is full."]))])
    assert "1 marked, median 8 of 10; 2 with no final mark" in said
    assert re.search(r"ada ?8 ben ?not final cai ?not graded", said)
