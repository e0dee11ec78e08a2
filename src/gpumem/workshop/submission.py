"""Checks a student's notebooks in fresh kernels, and packs them to hand in."""

import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import NotebookNode

from gpumem.builder import execution, notebooks
from gpumem.checks.result import payloads
from gpumem.course import manifest
from gpumem.errors import UserError
from gpumem.files import write_whole
from gpumem.grader.cells import ADDED, is_test, tags
from gpumem.grader.intake.reading import Unreadable, read_cells
from gpumem.grader.intake.repair import Template
from gpumem.grader.planning import cells_to_run

CELL_SECONDS = 120


def find(folder: Path) -> dict[str, Path]:
    """The notebook of each episode that the folder holds."""
    paths = {entry.name: folder / f"{entry.name}.ipynb" for entry in manifest.load().episodes}
    found = {name: path for name, path in paths.items() if path.is_file()}
    if not found:
        raise UserError(f"{folder} holds no notebook of the course; name the folder of your work")
    return found


def archive_name(student: str) -> str:
    if not re.fullmatch(r"\w[\w .@-]{0,99}", student):
        raise UserError(f"the id {student!r} may hold only letters, digits, spaces and . @ _ -")
    return f"{student}.zip"


def review(episode: str, path: Path, cell_seconds: int = CELL_SECONDS) -> Iterator[str]:
    """What the visible checks give, a line at a time. The file is left as it is."""
    try:
        cells = read_cells(path.read_bytes(), path.name)
    except Unreadable:
        yield f"{episode}: the file is damaged, and will earn nothing"
        return
    # The grader's own repair and choice of cells, so that the two agree.
    repaired = Template(notebooks.student_notebook(episode), {}).repair(cells)
    if not (repaired.has_work or any(ADDED in tags(cell) for cell in repaired.notebook.cells)):
        yield f"{episode}: not started"
        return
    notebook = repaired.notebook
    notebook.cells = [notebook.cells[index] for index in cells_to_run(notebook)]
    checks = [cell for cell in notebook.cells if is_test(cell)]
    troubles = list(_run(notebook, path.parent, cell_seconds))
    results = payloads({"cells": checks})
    points = manifest.load().find(episode).points
    yield f"{episode}: {sum(result['score'] for result in results):g} of {points:g} points"
    for result in results:
        name = result["exercise"].partition("/")[2]
        if result["status"] == "not-done":
            yield f"    {name}: not done yet"
        elif result["status"] != "passed":
            lost = [part["message"] for part in result["parts"] if part["earned"] < 1]
            reason = [*lost, result["message"]][0].partition("\n")[0]
            yield f"    {name}: {result['score']:g} of {result['points']:g}. {reason}"
    yield from (f"    {trouble}" for trouble in troubles)


def _run(notebook: NotebookNode, folder: Path, cell_seconds: int) -> Iterator[str]:
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = []
    try:
        execution.execute(notebook, allow_errors=True, folder=folder, cell_seconds=cell_seconds)
    except CellTimeoutError:
        yield f"A cell ran for more than {cell_seconds} seconds, so the rest was not checked."
    except DeadKernelError:
        yield "The kernel died, so the rest was not checked."
    for cell in notebook.cells:
        for error in (o for o in cell.get("outputs", []) if o.output_type == "error"):
            start = cell.source.partition("\n")[0]
            yield f"The cell that starts `{start}` raises {error.ename}: {error.evalue[:200]}"


def pack(paths: list[Path], archive: Path) -> None:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as packed:
        for path in paths:
            packed.write(path, path.name)
    write_whole(archive, content.getvalue())
