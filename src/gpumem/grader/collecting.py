"""Adds what a student has handed in to their histories."""

import time
from collections import Counter
from dataclasses import dataclass, field

from nbgrader.api import Gradebook, SubmittedAssignment

from gpumem.grader import storage, submitted
from gpumem.grader.attempts import Arrival, Attempt
from gpumem.grader.course import Course
from gpumem.grader.history import History
from gpumem.grader.intake.choice import Sorted, Work, sort_out
from gpumem.grader.intake.files import Unreadable
from gpumem.grader.intake.handins import Handin
from gpumem.grader.intake.recognition import Recogniser
from gpumem.grader.intake.repair import Repaired
from gpumem.grader.ledger import Ledger
from gpumem.grader.preparing import Assignments


@dataclass
class Collected:
    histories: dict[str, History]
    """For each assignment in which the student has an attempt, from this run or an earlier one."""
    problems: dict[str | None, list[Unreadable]]
    sent: set[str]
    """The assignments that this hand-in has a notebook for."""
    repaired: dict[tuple[str, str], Repaired] = field(default_factory=dict)
    """Those notebooks, by assignment and key, so that they need not be repaired again."""


class Collector:
    def __init__(
        self, course: Course, gradebook: Gradebook, assignments: Assignments, wanted: frozenset[str]
    ) -> None:
        """If `wanted` names assignments, work on any other is set aside."""
        self._course, self._gradebook = course, gradebook
        self._assignments, self._wanted = assignments, wanted
        self._recogniser = Recogniser({name: a.source for name, a in assignments.sources.items()})
        self._new: Counter[str] = Counter()
        self._carried: Counter[str] = Counter()

    @property
    def carried_along(self) -> set[str]:
        """Earlier weeks' assignments, which most students' archives hold again, unchanged."""
        carried = {name for name, count in self._carried.items() if count > self._new[name]}
        return carried if not self._wanted and set(self._new) - carried else set()

    @property
    def handed_in(self) -> set[str]:
        """The assignments that these hand-ins are for."""
        return {*self._wanted, *self._new, *self._carried} - self.carried_along

    def collect(self, student: str, handin: Handin) -> Collected:
        found = self._this_weeks(self._sort_out(handin))
        self._new.update(name for name in found.problems if name)
        collected = Collected({}, found.problems, set(found.work))
        upload = storage.digest([w.text.key for _, own in sorted(found.work.items()) for w in own])
        query = self._gradebook.db.query(SubmittedAssignment).filter_by(student_id=student)
        submissions = {submission.name: submission for submission in query}
        ledger = Ledger(self._course.root)
        for name in sorted(self._assignments.sources):
            history = History(self._course, student, name)
            if name in submissions and (name in found.work or ledger.entry(student, name)):
                history.adopt(submissions[name])
                history.follow_extension("gradebook", submissions[name].extension)
            self._add_edited_copy(history)
            for work in found.work.get(name, []):
                attempt = history.add(work.text, self._attempt(work, upload, handin))
                collected.repaired[name, attempt.key] = work.repaired
            if name in found.work:
                is_new = attempt.arrivals[0].upload == upload
                (self._new if is_new else self._carried)[name] += 1
            if history.attempts:
                history.save()
                collected.histories[name] = history
        return collected

    def _sort_out(self, handin: Handin) -> Sorted:
        return sort_out(
            handin,
            self._recogniser,
            lambda name: self._assignments[name].template,
            self._course.settings,
        )

    def _this_weeks(self, found: Sorted) -> Sorted:
        if self._wanted:
            return _only(found, self._wanted)
        # Whoever zips the whole course folder does not mean its untouched episodes.
        answered = {
            n: own for n, own in found.work.items() if any(w.repaired.has_work for w in own)
        }
        return Sorted(answered or found.work, found.problems)

    def _attempt(self, work: Work, upload: str, handin: Handin) -> Attempt:
        arrival = Arrival(
            upload,
            work.file.modified,
            seen=time.time(),
            time=work.timestamp or handin.submitted,
            zone=self._course.settings.timezone,
            marked_late=handin.late,
        )
        return Attempt(work.text.key, work.file.path, work.repaired.has_work, work.notes, [arrival])

    def _add_edited_copy(self, history: History) -> None:
        """An instructor who fixes a student's notebook in submitted/ wants it graded."""
        files = submitted.our_copy(self._course, history.student, history.assignment)
        if files and (digest := submitted.digest(files)) != history.copy:
            copy = Handin(history.student, files=files)
            for work in self._sort_out(copy).work.get(history.assignment, []):
                history.add(work.text, self._attempt(work, digest, copy))
            history.copy = digest


def _only(found: Sorted, wanted: frozenset[str]) -> Sorted:
    work = {name: own for name, own in found.work.items() if name in wanted}
    problems = {name: own for name, own in found.problems.items() if not name or name in wanted}
    if not work and not problems:
        # What was sent in its place is the reason for the student's 0.
        others = [
            Unreadable("unrelated-file", f"{own[-1].file.path} is episode {name}.")
            for name, own in sorted(found.work.items())
        ]
        problems[None] = others + [p for own in found.problems.values() for p in own]
    return Sorted(work, problems)
