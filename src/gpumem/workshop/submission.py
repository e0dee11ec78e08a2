"""Checks a student's notebooks in fresh kernels, and packs them to hand in."""

import copy
import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import NotebookNode

from gpumem.builder import execution
from gpumem.errors import UserError
from gpumem.files import write_whole
from gpumem.grader.cells import BORROWED, errors, is_test, tags
from gpumem.grader.exercises import Exercise, exercises
from gpumem.grader.faults import error_text, find_fault
from gpumem.grader.intake.choice import MODULE_NAME
from gpumem.grader.planning import cells_to_run
from gpumem.grader.results import read_result
from gpumem.workshop import work
from gpumem.workshop.work import EpisodeWork

CELL_SECONDS = 120


def archive_name(student: str) -> str:
    if not re.fullmatch(r"\w[\w .@-]{0,99}", student):
        raise UserError(f"the id {student!r} may hold only letters, digits, spaces and . @ _ -")
    return f"{student}.zip"


def review(episode: str, path: Path, cell_seconds: int = CELL_SECONDS) -> Iterator[str]:
    """What the visible checks give, a line at a time. The file is left as it is."""
    version = work.read(path)[episode]
    if version.notebook is None:
        yield f"{episode}: the file is damaged, and will earn nothing. {version.damage}"
        return
    if not version.has_work:
        yield f"{episode}: not started"
        return
    troubles = list(_run(version.notebook, path.parent, cell_seconds))
    earned = possible = 0.0
    remarks = []
    for exercise in exercises(version.notebook):
        if recorded := [result for result in exercise.results if result.status == "recorded"]:
            remarks.append(f"{exercise.name}: recorded. {recorded[0].message}")
            continue
        score = sum(map(_score, exercise.tests))
        points = sum(test.metadata.nbgrader.points for test in exercise.tests)
        earned, possible = earned + score, possible + points
        if score < points:
            reason = _reason(exercise, version.notebook).partition("\n")[0]
            said = f"{score:g} of {points:g}. {reason}" if reason else "not done yet"
            remarks.append(f"{exercise.name}: {said}")
    yield f"{episode}: {earned:g} of {possible:g} points"
    yield from (f"    {line}" for line in (*remarks, *troubles))


def _score(test: NotebookNode) -> float:
    if result := read_result(test):
        return result.score
    return test.metadata.nbgrader.points if test.execution_count and not errors(test) else 0


def _reason(exercise: Exercise, notebook: NotebookNode) -> str:
    """Nothing, for an answer that is blank."""
    if fault := find_fault(exercise, notebook):
        return fault.message or fault.cause
    return next((result.message for result in exercise.results), "It was not checked.")


def _run(notebook: NotebookNode, folder: Path, cell_seconds: int) -> Iterator[str]:
    """Fills in the outputs of the cells that the grader would run."""
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    chosen = copy.copy(notebook)
    chosen.cells = [notebook.cells[index] for index in cells_to_run(notebook)]
    try:
        execution.execute(chosen, allow_errors=True, folder=folder, cell_seconds=cell_seconds)
    except CellTimeoutError:
        yield f"A cell ran for more than {cell_seconds} seconds, so the rest was not checked."
    except DeadKernelError:
        yield "The kernel died, so the rest was not checked."
    for cell in chosen.cells:
        for error in () if is_test(cell) or BORROWED in tags(cell) else errors(cell):
            start = cell.source.partition("\n")[0]
            yield f"The cell that starts `{start}` raises {error_text(error)[:200]}"


def files_of(found: Iterable[EpisodeWork]) -> list[Path]:
    """Each episode's notebook, and the modules beside one with work, which it may import."""
    paths = []
    for version in (own.chosen for own in found):
        beside = sorted(version.path.parent.iterdir()) if version.has_work else []
        paths += [
            version.path,
            *(p for p in beside if MODULE_NAME.fullmatch(p.name) and p.is_file()),
        ]
    return list(dict.fromkeys(paths))


def pack(paths: list[Path], archive: Path) -> None:
    """They keep their paths from the archive's own folder."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as packed:
        for path in paths:
            packed.write(path, path.relative_to(archive.parent))
    write_whole(archive, content.getvalue())
