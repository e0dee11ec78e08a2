"""Stages for nbgrader's own commands. `gpumem grade` and `nbgrader autograde` share them."""

import math
import re
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode, v4
from nbgrader.api import Gradebook
from nbgrader.coursedir import CourseDirectory
from nbgrader.preprocessors import NbGraderPreprocessor
from nbgrader.utils import is_grade
from traitlets import Dict, Float, Unicode

from gpumem.checks.result import MIME
from gpumem.errors import UserError
from gpumem.grader.cells import is_students, is_test
from gpumem.grader.check_files import CHECK_CALL
from gpumem.grader.course import read_notebook
from gpumem.grader.intake.reading import read_cells
from gpumem.grader.intake.repair import Template
from gpumem.grader.results import NO_RESULT, exercise_name, read_result
from gpumem.grader.sanitising import clean_html, without_tags

Stage = tuple[NotebookNode, dict[str, Any]]
PASSIVE = {"text/plain", "text/html", "image/png", "image/jpeg", MIME}


def load_template(directory: CourseDirectory, gradebook: Gradebook, assignment: str) -> Template:
    (notebook,) = gradebook.find_assignment(assignment).notebooks
    folder = Path(directory.format_path(directory.release_directory, ".", assignment))
    full = {cell.name: cell.source for cell in notebook.source_cells if cell.locked}
    return Template(read_notebook(folder / f"{notebook.name}.ipynb"), full)


class Reweight(NbGraderPreprocessor):
    """Gives exercises the points that the configuration names."""

    points = Dict(Float(min=0), key_trait=Unicode(), help="By EPISODE/EXERCISE.").tag(config=True)

    def preprocess(self, nb: NotebookNode, resources: dict[str, Any]) -> Stage:
        for name, points in self.points.items():
            if name.startswith(resources["nbgrader"]["assignment"] + "/"):
                reweighted(name, nb).metadata.nbgrader.points = points
        return nb, resources


def reweighted(name: str, notebook: NotebookNode) -> NotebookNode:
    """The cell that holds the points of EPISODE/EXERCISE."""
    episode = name.partition("/")[0]
    cells = {f"{episode}/{exercise_name(cell)}": cell for cell in notebook.cells if is_grade(cell)}
    if name not in cells:
        raise UserError(f"c.Reweight.points names {name}, not one of {', '.join(cells)}.")
    return cells[name]


class RepairNotebook(NbGraderPreprocessor):
    """Restores the instructor's cells around the student's, and drops all saved output."""

    def preprocess(self, nb: NotebookNode, resources: dict[str, Any]) -> Stage:
        directory = CourseDirectory(config=self.config)
        with Gradebook(directory.db_url, directory.course_id) as gradebook:
            template = load_template(directory, gradebook, resources["nbgrader"]["assignment"])
        cells = read_cells(nbformat.writes(nb).encode(), resources["nbgrader"]["notebook"])
        return template.repair(cells).notebook, resources


class VetOutputs(NbGraderPreprocessor):
    """Leaves outputs that nbgrader scores rightly, and that are safe to open in formgrader.

    Left alone, nbgrader gives nothing for a warning on stderr, and full marks for no result.
    """

    def preprocess_cell(self, cell: NotebookNode, resources: dict[str, Any], index: int) -> Stage:
        if cell.cell_type == "code":
            cell.outputs = [vetted for output in cell.outputs if (vetted := _vetted(output))]
            if is_test(cell):
                _settle(cell)
        elif is_students(cell):
            cell.source = without_tags(cell.source)
        return cell, resources


def _vetted(output: dict[str, Any]) -> NotebookNode | None:
    fields = {key: value for key, value in output.items() if key != "output_type"}
    if isinstance(data := fields.get("data"), dict):
        fields["data"] = {
            mime: clean_html(value) if mime == "text/html" else value
            for mime, value in data.items()
            if mime in PASSIVE and (mime == MIME or isinstance(value, str))
            if not mime.startswith("image/") or re.fullmatch(r"[\w+/=\s]*", value)
        }
    try:
        return v4.new_output(output["output_type"], **fields)
    except (KeyError, TypeError, ValueError, AttributeError, nbformat.ValidationError):
        return None


def _settle(cell: NotebookNode) -> None:
    for output in cell.outputs:
        if output.output_type == "stream":
            output.name = "stdout"
    results = [output for output in cell.outputs if output.output_type == "execute_result"]
    errors = [output for output in cell.outputs if output.output_type == "error"]
    others = [output for output in cell.outputs if output.output_type in ("stream", "display_data")]
    cell.outputs = [*others, *errors, *results[-1:]]
    is_check = CHECK_CALL.search(cell.source)
    text = results[-1].data.setdefault("text/plain", "?") if results else "?"
    try:
        score = float(text)
    except ValueError:
        valid = not is_check and bool(text)
    else:
        valid = math.isfinite(score) and 0 <= score <= cell.metadata.nbgrader.points
    if not errors and (not valid or (is_check and read_result(cell) is None)):
        reason = "The check gave no valid result. Was it redefined?"
        error = v4.new_output("error", ename=NO_RESULT, evalue=reason, traceback=[reason])
        cell.outputs = [*others, error]
