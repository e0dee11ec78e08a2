"""Which course/ an instructor's folder was made from, and where its work has been graded."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gpumem.course import location
from gpumem.errors import UserError
from gpumem.grader import storage

STATE = ".gpumem"
ORIGIN = f"{STATE}/origin.json"
RESULTS = f"{STATE}/results.json"


def root_of(folder: Path) -> Path:
    """Its own course/ comes first, then GPUMEM_COURSE, then the one that it was made from."""
    if location.holds_course(folder):
        return folder.resolve()
    if chosen := location.chosen():
        return chosen
    noted = storage.load(folder / ORIGIN).get("root") if folder.is_dir() else None
    if noted and not location.holds_course(Path(noted)):
        raise UserError(
            f"{folder} was made from the course in {noted}, which is gone. "
            f"Set {location.VARIABLE} to the folder that holds its course/."
        )
    return Path(noted) if noted else location.STOCK


@contextmanager
def using(folder: Path, results: Path | None = None) -> Iterator[None]:
    """Puts a folder's own episodes and checks in use. `results` is where it is being graded."""
    known = results_of(folder)
    if results and (folder / STATE).is_dir() and results.resolve() not in known:
        # A course that cannot be written to can still be graded.
        with suppress(OSError, UserError):
            others = [*known[1:], results.resolve()]
            storage.save(folder / RESULTS, {"folders": [str(path) for path in others]})
    with location.using(root_of(folder)):
        yield


def note(folder: Path) -> None:
    """Has the folder remember the course that is in use."""
    if location.root() in (location.STOCK, folder.resolve()):
        (folder / ORIGIN).unlink(missing_ok=True)
    else:
        storage.save(folder / ORIGIN, {"root": str(location.root())})


def results_of(folder: Path) -> list[Path]:
    """The folders that may hold grades of this course: itself, then each `--out` so far."""
    others = storage.load(folder / RESULTS).get("folders", []) if folder.is_dir() else []
    return [folder.resolve(), *map(Path, others)]
