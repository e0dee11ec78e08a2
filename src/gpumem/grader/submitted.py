"""The files that formgrader and nbgrader's exchange expect of a hand-in."""

import secrets
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from nbgrader.utils import parse_utc

from gpumem.errors import UserError
from gpumem.files import write_whole
from gpumem.grader import storage
from gpumem.grader.attempts import Attempt
from gpumem.grader.course import COPY_MARK, Course
from gpumem.grader.intake.dates import whole_time
from gpumem.grader.intake.files import File, folder_files
from gpumem.grader.intake.handins import Handin

TIMESTAMP = "timestamp.txt"
SECRET = "submission_secret.txt"
"""`nbgrader submit` makes it, and it names the student's feedback in the exchange."""
LONGEST_SECRET = 1000


def our_copy(course: Course, student: str, assignment: str) -> list[File]:
    """Nothing if the folder in submitted/ is the student's own."""
    folder = course.folder("submitted", assignment, student)
    return list(folder_files(folder)) if (folder / COPY_MARK).exists() else []


def digest(files: list[File]) -> str:
    return storage.digest([(file.path, file.read()) for file in files if file.name != TIMESTAMP])


def write_copy(folder: Path, files: dict[str, bytes], attempt: Attempt) -> None:
    """formgrader lists what is in submitted/. A folder that is not ours is left alone."""
    if (folder / COPY_MARK).exists() or not any(folder.glob("*")):
        write_whole(folder / COPY_MARK, "")
        for name, content in files.items():
            write_whole(folder / name, content)
        for module in folder.glob("*.py"):
            if module.name not in files:
                module.unlink()
        write_timestamp(folder, attempt.first.time)
        # Last, so that a run that is killed does not take its own writing for an edit.
        write_whole(folder / COPY_MARK, f"{attempt.key}\n{_spelt(attempt.first.time)}")


def edited_time(folder: Path) -> dict[str, datetime | None]:
    """The time that the instructor has written into our copy, if any, by the attempt's key."""
    mark, stamp = folder / COPY_MARK, folder / TIMESTAMP
    if not (mark.exists() and stamp.exists()):
        return {}
    key, _, ours = mark.read_text(encoding="utf-8").partition("\n")
    theirs = stamp.read_text(encoding="utf-8-sig", errors="replace").strip()
    if not key or theirs == ours:
        return {}
    try:
        return {key: parse_utc(whole_time(theirs).isoformat()) if theirs else None}
    except ValueError as error:
        raise UserError(
            f"{stamp}: {theirs!r} {error}. Write it as 2030-03-25 14:30 UTC."
        ) from error


def write_timestamp(folder: Path, time: datetime | None) -> None:
    write_whole(folder / TIMESTAMP, _spelt(time))


def _spelt(time: datetime | None) -> str:
    return f"{time.isoformat(' ')} UTC" if time else ""


@dataclass(frozen=True)
class Receipt:
    """What the exchange needs to return feedback. It is empty for work that came another way."""

    secret: bytes = b""
    notebooks: tuple[str, ...] = ()
    """The names of the student's notebooks, without suffix: feedback is fetched by these."""

    @classmethod
    def of(cls, handin: Handin, assignment: str) -> "Receipt":
        own = [file for file in handin.files if file.parts[:-1] == (assignment,)]
        for file in own:
            if file.name == SECRET and file.size <= LONGEST_SECRET:
                names = [Path(each.name) for each in own]
                return cls(file.read(), tuple(n.stem for n in names if n.suffix == ".ipynb"))
        return cls()


def write_feedback(path: Path, page: str, receipt: Receipt, time: datetime | None) -> None:
    """`nbgrader release_feedback` stops at the first page with no time or secret beside it.

    So a page whose student did not use the exchange gets a secret that nobody holds.
    """
    folder = path.parent
    write_timestamp(folder, time)
    if receipt.secret or not (folder / SECRET).exists():
        write_whole(folder / SECRET, receipt.secret or secrets.token_hex(32))
    renamed = () if path.stem in receipt.notebooks else receipt.notebooks[:1]
    for each in {path, *folder.glob("*.html"), *(folder / f"{name}.html" for name in renamed)}:
        write_whole(each, page)
