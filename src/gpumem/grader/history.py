"""All that one student has handed in for one assignment, and the instructor's word on it.

Unlike the rest of the ledger, this cannot be worked out again: last month's download may be gone.
"""

import base64
import functools
from dataclasses import asdict, astuple
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from nbgrader.api import SubmittedAssignment

from gpumem.grader import storage
from gpumem.grader.attempts import Arrival, Attempt
from gpumem.grader.course import Course, read_notebook
from gpumem.grader.hand_marks import Answers, HandMark, HandMarks, answers_in
from gpumem.grader.intake.choice import Text
from gpumem.grader.intake.reading import Cell, read_cells
from gpumem.grader.ledger import Ledger

ADOPTED = ""
"""The upload of work that was graded before it had a history."""
DAMAGED = "Restore it from a backup, or delete it and grade this student's hand-ins again."


class History:
    def __init__(self, course: Course, student: str, assignment: str) -> None:
        self._course, self.student, self.assignment = course, student, assignment
        self._folder = Ledger(course.root).history_folder(student) / assignment
        saved = storage.load(self._folder / "history.json", if_damaged=DAMAGED)
        self.attempts = [_attempt(**fields) for fields in saved.get("attempts", [])]
        by_hand = saved.get("by_hand", {})
        marks = [HandMark(**fields) for fields in by_hand.pop("marks", [])]
        self.by_hand = HandMarks(marks, **by_hand)
        self.extensions: dict[str, float] = saved.get("extensions", {})
        """In seconds: the one `granted`, and those last seen in the `gradebook` and `course`."""
        self.copy: str = saved.get("copy", "")
        """A digest of what the grader last put in submitted/."""
        self.clock_stops: list[str] = saved.get("clock_stops", [])
        """The digests of the jobs that the clock stopped when they last ran."""
        self.was_missing: bool = saved.get("was_missing", False)
        """A run after the due date found nothing handed in."""

    def save(self) -> None:
        document = {
            "attempts": [asdict(attempt) for attempt in self.attempts],
            "by_hand": asdict(self.by_hand),
            "extensions": self.extensions,
            "copy": self.copy,
            "clock_stops": self.clock_stops,
            "was_missing": self.was_missing,
        }
        storage.save(self._folder / "history.json", document)

    def add(self, text: Text, attempt: Attempt) -> Attempt:
        """The attempt as it is kept, which is an older one if this text has come before."""
        for known in self.attempts:
            if known.key == attempt.key:
                for arrival in attempt.arrivals:
                    known.arrive(arrival)
                if known.first in attempt.arrivals:
                    known.file, known.notes = attempt.file, attempt.notes
                return known
        modules = {name: base64.b64encode(data).decode() for name, data in text.modules.items()}
        document = {"cells": [astuple(cell) for cell in text.cells], "modules": modules}
        storage.save(self._folder / f"{attempt.key}.json", document)
        self.attempts.append(attempt)
        return attempt

    def text(self, attempt: Attempt) -> Text:
        saved = storage.load(self._folder / f"{attempt.key}.json", if_damaged=DAMAGED)
        modules = {name: base64.b64decode(data) for name, data in saved["modules"].items()}
        return Text([Cell(*fields) for fields in saved["cells"]], modules)

    def adopt(self, submission: SubmittedAssignment) -> None:
        """Starts from what is in autograded/: work that an older gpumem, or nbgrader, graded."""
        if self.attempts or not (path := self._graded_notebook()):
            return
        beside = self._course.folder("submitted", self.assignment, self.student).glob("*.py")
        text = Text(
            read_cells(path.read_bytes(), path.name), {p.name: p.read_bytes() for p in beside}
        )
        (notebook,) = submission.notebooks
        has_answers = any(comment.auto_comment is None for comment in notebook.comments)
        entry = Ledger(self._course.root).entry(self.student, self.assignment)
        arrival = Arrival(ADOPTED, 0, path.stat().st_mtime, submission.timestamp)
        file = entry.file if entry and entry.file else path.name
        self.add(text, Attempt(text.key, file, has_answers, arrivals=[arrival]))

    def _graded_notebook(self) -> Path | None:
        folder = self._course.folder("autograded", self.assignment, self.student)
        return next(folder.glob("*.ipynb"), None)

    def gather_marks(self, submission: SubmittedAssignment) -> None:
        """What was entered by hand is about the notebook that formgrader shows."""

        @functools.cache
        def shown() -> Answers:
            path = self._graded_notebook()
            return answers_in(read_notebook(path)) if path else {}

        for notebook in submission.notebooks:
            self.by_hand.gather(notebook.grades, notebook.comments, shown)

    @property
    def extension(self) -> timedelta:
        return timedelta(seconds=self.extensions.get("granted", 0))

    def follow_extension(self, place: str, extension: timedelta | None) -> None:
        """Takes over the extension in `place`, if it has changed there since the last look."""
        seconds = extension.total_seconds() if extension else 0
        if seconds != self.extensions.get(place, 0):
            self.extensions[place] = self.extensions["granted"] = seconds

    def absorb(self, other: "History") -> None:
        """Takes over the history that the same person had under another id."""
        for attempt in other.attempts:
            kept = self.add(other.text(attempt), attempt)
            kept.time_by_hand = kept.time_by_hand or attempt.time_by_hand
        self.by_hand.add_missing(other.by_hand)
        self.extensions["granted"] = max(self.extension, other.extension).total_seconds()
        self.save()


def _attempt(arrivals: list[dict[str, Any]], **fields: Any) -> Attempt:
    for arrival in arrivals:
        arrival["time"] = _time(arrival["time"])
    fields["time_by_hand"] = _time(fields["time_by_hand"])
    return Attempt(**fields, arrivals=[Arrival(**arrival) for arrival in arrivals])


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
