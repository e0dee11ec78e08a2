"""What happens when the fault is the grader's or the machine's, and not a student's."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
from sqlalchemy.exc import DBAPIError

from gpumem.errors import UserError
from gpumem.grader import storage
from gpumem.grader.course import STATE
from gpumem.grader.intake.handins import Handin
from gpumem.grader.ledger import Ledger

LOCK = ".gpumem.lock"


def cause(error: BaseException) -> str:
    """In one line."""
    if isinstance(error, DBAPIError):
        return f"the gradebook: {error.orig}"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror + (f" ({error.filename})" if error.filename else "")
    return " ".join(f"{type(error).__name__}: {error}".split())


@contextmanager
def writing_to(results: Path) -> Iterator[None]:
    """Keeps other graders out. The system frees the lock if the process is killed."""
    try:
        results.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(results / LOCK, timeout=0):
            yield
    except filelock.Timeout as error:
        raise UserError(f"Another gpumem is grading in {results}. Wait for it to end.") from error
    except (OSError, DBAPIError) as error:
        raise UserError(f"Cannot go on in {results}: {cause(error)}.") from error


def unfinished_note(places: Collection[str]) -> str:
    return (
        f"Marks are blank, as a run on {' and '.join(sorted(places))} did not finish. "
        f"Grade that again or, to do without it, delete {STATE}/unfinished in the results."
    )


class Unfinished:
    """Remembers whose hand-in is still to be taken in, so that no stop turns it into a 0."""

    def __init__(self, results: Path, source: Path, students: dict[str, Handin]) -> None:
        self._ledger, self._place = Ledger(results), str(source.resolve())
        self._digests = {
            student: storage.digest([(file.path, file.size) for file in handin.files])
            for student, handin in students.items()
            if handin.files
        }
        for student, digest in self._digests.items():
            earlier = self._ledger.unfinished(student)
            self._ledger.set_unfinished(student, earlier | {self._place: digest})

    def finish(self, student: str) -> None:
        """The same files may have been downloaded again, or moved, since a run was stopped."""
        others = {
            place: digest
            for place, digest in self._ledger.unfinished(student).items()
            if place != self._place and digest != self._digests.get(student)
        }
        self._ledger.set_unfinished(student, others)
