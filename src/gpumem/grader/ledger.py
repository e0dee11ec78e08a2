"""What the gradebook has no place for: statuses, notes, platform ids and finished runs."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from gpumem.grader import storage
from gpumem.grader.course import STATE
from gpumem.grader.intake.person import Person
from gpumem.grader.running.job import JobRun

GRADED, MISSING, NOT_GRADED = "graded", "missing", "not-graded"


@dataclass
class Entry:
    """One student's standing in one assignment."""

    status: str = MISSING
    file: str = ""
    notes: list[str] = field(default_factory=list)
    to_decide: list[str] = field(default_factory=list)
    """What the instructor has to settle. `notes` only inform."""
    held: bool = False
    """The mark is not final until that is done, so no export gives it."""
    digest: str = ""
    """Of all that the scores and the feedback page were made from."""
    faults: list[Any] = field(default_factory=list)
    """What lost points, in the form that faults.py gives it."""
    data: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What each exercise's check recorded."""


class Ledger:
    def __init__(self, root: Path) -> None:
        self._root = root / STATE

    def folder(self, student: str) -> Path:
        return self._root / "students" / student

    def history_folder(self, student: str) -> Path:
        return self.folder(student) / ".history"

    def entry(self, student: str, assignment: str) -> Entry | None:
        document = storage.load(self.folder(student) / f"{assignment}.json")
        return Entry(**document) if document else None

    def set_entry(self, student: str, assignment: str, entry: Entry) -> None:
        storage.save(self.folder(student) / f"{assignment}.json", asdict(entry))

    def assignments(self) -> set[str]:
        return {path.stem for path in self._root.glob("students/*/*.json")}

    def run(self, student: str, assignment: str, digest: str) -> JobRun | None:
        document = storage.load(self._run_path(student, assignment, digest))
        return JobRun(**document) if document else None

    def set_run(self, student: str, assignment: str, digest: str, run: JobRun) -> None:
        storage.save(self._run_path(student, assignment, digest), vars(run))

    def keep_runs(self, student: str, assignment: str, digests: list[str]) -> None:
        """Deletes all others."""
        wanted = {self._run_path(student, assignment, digest) for digest in digests}
        for path in set((self.folder(student) / assignment).glob("*.json")) - wanted:
            path.unlink()

    def _run_path(self, student: str, assignment: str, digest: str) -> Path:
        return self.folder(student) / assignment / f"{digest[:24]}.json"

    def unfinished(self, student: str) -> dict[str, str]:
        """The student's hand-ins that a run began and did not finish: digests, by their place."""
        return storage.load(self._unfinished_path(student)).get("handins", {})

    def set_unfinished(self, student: str, handins: dict[str, str]) -> None:
        if handins:
            storage.save(self._unfinished_path(student), {"handins": handins})
        else:
            self._unfinished_path(student).unlink(missing_ok=True)

    def _unfinished_path(self, student: str) -> Path:
        return self._root / "unfinished" / f"{student}.json"

    def people(self) -> tuple[dict[str, Person], list[str]]:
        """Everyone known, by id, and the ids of those on the roster."""
        document = storage.load(self._root / "people.json")
        people = [Person(**fields) for fields in document.get("people", [])]
        return {person.id: person for person in people}, document.get("roster", [])

    def set_people(self, people: dict[str, Person], roster: list[str]) -> None:
        document = {"people": [asdict(person) for person in people.values()], "roster": roster}
        storage.save(self._root / "people.json", document)
