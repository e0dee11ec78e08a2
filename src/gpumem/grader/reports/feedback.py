"""A student's page: their own cells, and the reason for each lost point. It shows no test."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from markupsafe import Markup
from nbconvert.exporters import Exporter
from nbformat import NotebookNode
from nbgrader.api import Gradebook
from traitlets import default

from gpumem.grader import hand_marks
from gpumem.grader.cells import ADDED, NO_RESPONSE, SHOWN, errors, is_students, is_test, tags
from gpumem.grader.exercises import Exercise, exercises
from gpumem.grader.faults import (
    BLANK_WORK,
    Fault,
    error_text,
    fault_in_test,
    find_fault,
    last_line,
    unjudged,
)
from gpumem.grader.reports.pages import render
from gpumem.grader.results import read_result


@dataclass(frozen=True)
class Listing:
    """One of the student's cells."""

    source: str
    is_code: bool
    is_added: bool
    error: str


@dataclass
class Section:
    name: str
    title: str
    score: float
    points: float
    is_blank: bool
    is_unmarked: bool
    is_adjusted: bool = False
    """The instructor has changed the check's score."""
    listings: list[Listing] = field(default_factory=list)
    verdicts: list[Markup] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    """Where there is no verdict of a check to show."""
    comments: list[str] = field(default_factory=list)


def feedback_page(notebook: NotebookNode, totals: dict[str, Any], notes: list[str]) -> str:
    """`notebook` and `totals` are as nbgrader's GetGrades leaves them.

    `totals` may also hold `unmarked`, the grade ids that wait for a mark by hand, and `held`,
    whether the score is provisional.
    """
    unmarked = totals.get("unmarked", ())
    sections = [_section(exercise, notebook, unmarked) for exercise in exercises(notebook)]
    return render(
        "feedback",
        **totals | {"held": totals.get("held", False)},
        notes=notes,
        sections=[s for s in sections if s.points or s.listings or s.comments],
        figures=[f for cell in notebook.cells if SHOWN in tags(cell) for f in _figures(cell)],
    )


def problem_page(student: str, assignment: str, notes: list[str]) -> str:
    return render("problem", student=student, assignment=assignment, notes=notes)


def _section(exercise: Exercise, notebook: NotebookNode, unmarked: Collection[str]) -> Section:
    waits = any(cell.metadata.nbgrader.grade_id in unmarked for cell in exercise.graded)
    section = Section(
        exercise.name, exercise.title, exercise.score, exercise.points, exercise.is_blank, waits
    )
    for cell in exercise.cells:
        comment = cell.metadata.get("nbgrader", {}).get("comment")
        if comment and comment != NO_RESPONSE:
            section.comments.append(comment)
        if is_students(cell):
            section.listings.append(_listing(cell))
        elif is_test(cell):
            _add_test(section, cell, exercise, notebook)
    return section


def _listing(cell: NotebookNode) -> Listing:
    said = ""
    # Later errors in a cell mostly follow from its first.
    for error in errors(cell)[:1]:
        line, _ = last_line(error, [cell])
        said = f"Line {line} raised {error_text(error)}" if line else error_text(error)
    return Listing(cell.source, cell.cell_type == "code", ADDED in tags(cell), said)


def _add_test(
    section: Section, test: NotebookNode, exercise: Exercise, notebook: NotebookNode
) -> None:
    fault = None
    if result := read_result(test):
        section.is_adjusted |= abs(result.score - test.metadata.nbgrader.score) > 0.001
        fault = None if result.score else unjudged(exercise, result)
        if fault == BLANK_WORK and not exercise.is_blank:
            fault = None  # The check says what is still to be written.
        if not fault:
            # VetOutputs has cleaned the HTML, and the page's policy forbids scripts.
            parts = Markup("<br>").join(f"{part.label}: {part.message}" for part in result.parts)
            section.verdicts.append(Markup(result.html) or parts)
    elif raised := errors(test):
        is_first = not section.faults
        fault = find_fault(exercise, notebook) if is_first else fault_in_test(raised[0], notebook)
        section.is_adjusted |= test.metadata.nbgrader.score > 0
    if fault and not section.is_blank and fault not in section.faults:
        section.faults.append(fault)


def _figures(cell: NotebookNode) -> list[Markup]:
    figures = []
    for output in cell.get("outputs", []):
        data = output.get("data", {})
        if "text/html" in data:
            figures.append(Markup(data["text/html"]))
        elif "image/png" in data:
            image = Markup('<img alt="A plot from your notebook" src="data:image/png;base64,{}">')
            figures.append(image.format(data["image/png"]))
    return figures


class FeedbackExporter(Exporter):
    """Has `nbgrader generate_feedback` and formgrader write this same page."""

    @default("file_extension")
    def _html(self) -> str:
        return ".html"

    def from_notebook_node(  # type: ignore[override]
        self, nb: NotebookNode, resources: Any = None, **options: Any
    ) -> tuple[str, Any]:
        nb, resources = super().from_notebook_node(nb, resources, **options)
        totals = resources["nbgrader"]
        with Gradebook(totals["db_url"]) as gradebook:
            names = (totals[key] for key in ("notebook", "assignment", "student"))
            unmarked = hand_marks.unmarked(gradebook.find_submission_notebook(*names).grades)
        totals = totals | {"unmarked": unmarked, "held": bool(unmarked)}
        return feedback_page(nb, totals, notes=[]), resources
