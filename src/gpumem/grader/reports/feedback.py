"""A student's page: their own answers, and the reason for each lost point. It shows no test."""

import re
from dataclasses import dataclass, field
from typing import Any

from markupsafe import Markup
from nbconvert.exporters import Exporter
from nbconvert.filters import strip_ansi
from nbformat import NotebookNode
from nbgrader.utils import is_grade, is_solution, is_task
from traitlets import default

from gpumem.grader.cells import SHOWN, is_test, tags
from gpumem.grader.reports.pages import render
from gpumem.grader.results import exercise_name, read_result
from gpumem.grader.running.job import STOPPED


@dataclass
class Section:
    title: str
    answer: str = ""
    is_code: bool = True
    score: float = 0
    points: float = 0
    is_adjusted: bool = False
    """The instructor has changed the check's score."""
    errors: list[str] = field(default_factory=list)
    shown: list[Markup] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)


def feedback_page(notebook: NotebookNode, totals: dict[str, Any], notes: list[str]) -> str:
    """`notebook` and `totals` are as nbgrader's GetGrades leaves them."""
    sections: dict[str, Section] = {}
    figures: list[Markup] = []
    heading = ""
    for cell in notebook.cells:
        if cell.cell_type == "markdown" and not is_solution(cell):
            heading = (re.findall(r"(?m)^#+ +(.+)", cell.source) or [heading])[-1]
        if SHOWN in tags(cell):
            figures += _figures(cell)
        if is_solution(cell) or is_grade(cell) or is_task(cell):
            name = exercise_name(cell)
            title = re.sub(r"<[^>]*>|[*`★]", "", heading).strip() or name
            _add(sections.setdefault(name, Section(title)), cell)
    listed = [s for s in sections.values() if s.points or s.answer or s.comments]
    return render("feedback", **totals, notes=notes, sections=listed, figures=figures)


def problem_page(student: str, assignment: str, notes: list[str]) -> str:
    notes = notes or ["Nothing was handed in for this episode."]
    return render("feedback", student=student, assignment=assignment, notes=notes, sections=None)


def _add(section: Section, cell: NotebookNode) -> None:
    grading = cell.metadata.nbgrader
    if is_grade(cell) or is_task(cell):
        section.score += grading.score
        section.points += grading.points
    comment = grading.get("comment")
    unanswered = comment == "No response."
    if comment and not unanswered:
        section.comments.append(comment)
    if is_solution(cell) and not (unanswered and cell.cell_type == "markdown"):
        section.answer, section.is_code = cell.source, cell.cell_type == "code"
    errors = [output for output in cell.get("outputs", []) if output.output_type == "error"]
    # Later errors in a cell mostly follow from its first.
    section.errors += [_explain(error, is_test(cell)) for error in errors[:1]]
    if is_test(cell) and (result := read_result(cell)):
        # VetOutputs has dropped any HTML that could act, and the page's policy forbids scripts.
        fallback = Markup("<br>").join(f"{part.label}: {part.message}" for part in result.parts)
        section.shown.append(Markup(result.html) or fallback)
        section.is_adjusted |= abs(result.score - grading.score) > 0.001


def _explain(error: NotebookNode, in_test: bool) -> str:
    if error.ename in (STOPPED, "NoResult"):
        return error.evalue.replace("This cell", "The check of your answer" if in_test else "It", 1)
    if in_test:
        # The traceback quotes the test, and an assertion's message may quote the right answer.
        own_lines = [line for line in error.traceback if re.match(r"line \d+: ", line)]
        detail = f": {error.evalue}" if own_lines and error.ename != "AssertionError" else ""
        return "\n".join([*own_lines, f"A test failed with {error.ename}{detail}"])
    return strip_ansi("\n".join(["Your cell raised an error.", *error.traceback]))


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
        return feedback_page(nb, resources["nbgrader"], notes=[]), resources
