"""Writes the built folders, and finds where they have drifted from course/."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import nbformat
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from nbconvert.filters import strip_ansi
from nbformat import NotebookNode

from gpumem.builder import anatomy, execution, handouts, notebooks
from gpumem.checks.result import payloads
from gpumem.course import episode, location, manifest
from gpumem.errors import UserError
from gpumem.files import write_whole

HANDOUTS = ("programs", "reference")
FOLDERS = ("notebooks", "solutions", "templates")


def targets(names: Sequence[str]) -> list[str]:
    """The full names of these targets, or of all."""
    course = manifest.load()
    chosen = [name if name in HANDOUTS else course.find(name).name for name in names]
    return chosen or [*HANDOUTS, *(entry.name for entry in course.episodes)]


def files(target: str) -> dict[str, str | NotebookNode]:
    """What a target is built into, by path, before any notebook is run."""
    if target == "programs":
        return {**handouts.programs()}
    if target == "reference":
        pages = handouts.reference().items()
        return {f"{to}/{name}": text for name, text in pages for to in ("notebooks", "solutions")}
    built = {
        f"notebooks/{target}.ipynb": notebooks.student_notebook(target),
        f"solutions/{target}.ipynb": notebooks.solved_notebook(target),
    }
    anatomy.require(episode.load(target))
    return {**built}


def require_own_folder() -> None:
    for folder in FOLDERS:
        location.refuse_package(location.root() / folder)


def build(target: str) -> None:
    require_own_folder()
    for name, content in files(target).items():
        if isinstance(content, NotebookNode):
            if name.startswith("solutions/"):
                _run_solution(name, content)
            content = nbformat.writes(content) + "\n"
        write_whole(location.root() / name, content)


def _run_solution(name: str, notebook: NotebookNode) -> None:
    try:
        execution.without_tracebacks(execution.execute(notebook))
    except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
        raise UserError(f"{name} does not run:\n{strip_ansi(str(error))}") from error
    for result in payloads(notebook):
        if result["status"] != "passed":
            reasons = [
                result["message"],
                *(p["message"] for p in result["parts"] if p["earned"] < 1),
            ]
            raise UserError(f"the solution of {result['exercise']} fails: {' '.join(reasons)}")


def drift(names: Sequence[str]) -> Iterator[str]:
    """A line for each built file that is missing, stale or, with no names given, left over."""
    root = location.root()
    expected = {name: text for target in targets(names) for name, text in files(target).items()}
    for name, content in expected.items():
        if not (root / name).is_file():
            yield f"{name} is missing"
        elif not _matches(root / name, content):
            yield f"{name} differs from its source"
    for path in sorted(path for folder in FOLDERS for path in (root / folder).rglob("*.*")):
        name = path.relative_to(root).as_posix()
        built_kind = path.suffix in {".ipynb", ".md", *handouts.PROGRAM_SUFFIXES}
        if not names and built_kind and name not in expected and "/." not in name:
            yield f"{name} has no source"


def _matches(path: Path, content: str | NotebookNode) -> bool:
    text = path.read_text(encoding="utf-8", errors="replace")
    if isinstance(content, str):
        return text == content
    try:
        found = nbformat.reads(text, as_version=4)
    except (ValueError, nbformat.ValidationError):
        return False
    if path.parent.name == "solutions":
        # Outputs are left out of the comparison: a picture's bytes follow the plotting library.
        for cell in found.cells:
            if cell.cell_type == "code":
                if cell.execution_count is None:
                    return False
                cell.outputs, cell.execution_count = [], None
    return found == content
