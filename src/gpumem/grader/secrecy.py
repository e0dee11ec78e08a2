"""nbgrader stages that keep expected predictions away from students and from their code."""

import re
import tempfile
from pathlib import Path
from typing import Any

from nbformat import NotebookNode, v4
from nbgrader.coursedir import CourseDirectory
from nbgrader.preprocessors import Execute, NbGraderPreprocessor

from gpumem.checks import catalogue, plain
from gpumem.checks.cell import ANSWER
from gpumem.checks.judging import judge
from gpumem.checks.result import MIME, Result
from gpumem.course import location
from gpumem.errors import UserError
from gpumem.files import write_whole
from gpumem.grader import origin
from gpumem.grader.cells import is_test
from gpumem.grader.check_files import CHECK_CALL, check_files, released_checks
from gpumem.grader.running.job import COURSE

Stage = tuple[NotebookNode, dict[str, Any]]
_ADDRESS = re.compile(CHECK_CALL.pattern + r"""([^"']+)""")


def _course_folder(stage: NbGraderPreprocessor) -> Path:
    return Path(stage.config.CourseDirectory.root)


class ReleaseChecks(NbGraderPreprocessor):
    """Writes the visible checks of an instructor's own episode beside its released notebook."""

    def preprocess(self, nb: NotebookNode, resources: dict[str, Any]) -> Stage:
        directory = CourseDirectory(config=self.config)
        assignment = resources["nbgrader"]["assignment"]
        release = Path(directory.format_path(directory.release_directory, ".", assignment))
        with origin.using(_course_folder(self)):
            for name, code in released_checks(nb).items():
                write_whole(release / name, code)
        return nb, resources


class ExecuteSealed(Execute):
    """For `nbgrader autograde`: gives the kernel the check files that `gpumem grade` would."""

    def preprocess(self, nb: NotebookNode, resources: dict[str, Any], **options: Any) -> Stage:
        with origin.using(_course_folder(self)):
            files = check_files(nb)
        with tempfile.TemporaryDirectory() as scratch:
            (Path(scratch, COURSE) / "course").mkdir(parents=True)
            for name, code in files.items():
                write_whole(Path(scratch, name), code)
            with location.using(Path(scratch, COURSE)):
                return super().preprocess(nb, resources, **options)


class JudgePredictions(NbGraderPreprocessor):
    """Judges the values that sealed checks passed on, once the student's process is gone.

    Which cells are predictions follows from the instructor's own text. Of what such a cell
    replied only the value is used, so a claimed score earns nothing.
    """

    def preprocess(self, nb: NotebookNode, resources: dict[str, Any]) -> Stage:
        with origin.using(_course_folder(self)):
            for cell in filter(is_test, nb.cells):
                for episode, name in _ADDRESS.findall(cell.source)[-1:]:
                    check = catalogue.load(episode).get(name)
                    if check and check.shape:
                        _judge_cell(cell, episode, name)
        return nb, resources


def _judge_cell(cell: NotebookNode, episode: str, name: str) -> None:
    if errors := [output for output in cell.outputs if output.get("output_type") == "error"]:
        cell.outputs = errors
        return
    address, points = f"{episode}/{name}", cell.metadata.nbgrader.points
    try:
        namespace = _variables(cell.outputs, name)
    except ValueError:
        result = Result(address, "broken", points, message="Your answer did not reach the grader.")
    else:
        result = judge(address, namespace, points=points)
        if result.status == "broken":
            raise UserError(f"{address} cannot be judged: {result.message}")
    shown = {"text/plain": repr(result), **result._repr_mimebundle_()}
    cell.outputs = [v4.new_output("execute_result", shown, execution_count=cell.execution_count)]


def _variables(outputs: list[dict[str, Any]], name: str) -> dict[str, object]:
    """The student's variable, if they defined it. The outputs may hold anything at all."""
    for output in reversed(outputs):
        match output:
            case {"output_type": "execute_result", "data": dict(shown)}:
                match shown.get(MIME):
                    case {"status": "recorded" | "not-done", "data": dict(data)}:
                        return {name: plain.decode(data[ANSWER])} if ANSWER in data else {}
    raise ValueError("the cell gave no receipt")
