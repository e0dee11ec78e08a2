"""The files that formgrader and nbgrader's exchange expect of a hand-in."""

import secrets
from datetime import datetime
from pathlib import Path

from gpumem.files import write_whole
from gpumem.grader import storage
from gpumem.grader.course import COPY_MARK, Course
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
    return storage.digest([(file.path, file.read()) for file in files])


def write_copy(folder: Path, files: dict[str, bytes], time: datetime | None) -> None:
    """formgrader lists what is in submitted/. A folder that is not ours is left alone."""
    if (folder / COPY_MARK).exists() or not any(folder.glob("*")):
        write_whole(folder / COPY_MARK, "")
        for name, content in files.items():
            write_whole(folder / name, content)
        for module in folder.glob("*.py"):
            if module.name not in files:
                module.unlink()
        write_timestamp(folder, time)


def write_timestamp(folder: Path, time: datetime | None) -> None:
    write_whole(folder / TIMESTAMP, f"{time.isoformat(' ')} UTC" if time else "")


def secret_in(handin: Handin, assignment: str) -> bytes:
    """Empty unless the hand-in came through the exchange."""
    found = [file for file in handin.files if file.parts == (assignment, SECRET)]
    return found[0].read() if found and found[0].size <= LONGEST_SECRET else b""


def make_releasable(folder: Path, secret: bytes, time: datetime | None) -> None:
    """`nbgrader release_feedback` stops at the first page that lacks either file.

    A page whose student did not use the exchange gets a secret that nobody holds.
    """
    write_timestamp(folder, time)
    if secret or not (folder / SECRET).exists():
        write_whole(folder / SECRET, secret or secrets.token_hex(32))
