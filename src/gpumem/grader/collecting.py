"""Adds what a student has handed in to their histories."""

import time
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field
from datetime import datetime

from nbgrader.api import Gradebook, SubmittedAssignment

from gpumem.grader import storage, submitted
from gpumem.grader.attempts import Arrival, Attempt
from gpumem.grader.course import Course
from gpumem.grader.history import ADOPTED, History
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
        self._old: Counter[str] = Counter()
        """For each assignment, the students for whom it is this week's, and an earlier week's."""
        self._sent: set[str] = set()

    @property
    def carried_along(self) -> set[str]:
        """The assignments in these hand-ins that were an earlier week's for most students."""
        carried = {name for name in self._sent if self._old[name] > self._new[name]}
        return carried if not self._wanted and self._sent - carried else set()

    @property
    def handed_in(self) -> set[str]:
        """The assignments that these hand-ins are for."""
        return {*self._wanted, *self._sent} - self.carried_along

    def collect(self, student: str, handin: Handin) -> Collected:
        whole = self._sort_out(handin)
        upload = storage.digest([w.text.key for _, own in sorted(whole.work.items()) for w in own])
        found = self._this_weeks(whole)
        collected = Collected({}, found.problems, set(found.work))
        query = self._gradebook.db.query(SubmittedAssignment).filter_by(student_id=student)
        submissions = {submission.name: submission for submission in query}
        ledger = Ledger(self._course.root)
        histories = [History(self._course, student, n) for n in sorted(self._assignments.sources)]
        earlier = [arrival for history in histories for arrival in _arrivals(history)]
        taken = {arrival.time for arrival in earlier if arrival.upload not in (ADOPTED, upload)}
        for history in histories:
            name = history.assignment
            if name in submissions and (name in found.work or ledger.entry(student, name)):
                history.adopt(submissions[name])
                history.follow_extension("gradebook", submissions[name].extension)
            self._add_edited_copy(history)
            for work in found.work.get(name, []):
                attempt = history.add(work.text, self._attempt(work, upload, handin, taken))
                collected.repaired[name, attempt.key] = work.repaired
            if history.attempts:
                history.save()
                collected.histories[name] = history
        self._vote(collected)
        return collected

    def _vote(self, collected: Collected) -> None:
        """This week's assignments are those of the hand-in that the student began on last."""
        unread = {name for name in collected.problems if name}
        first = {
            name: min(_arrivals(history), key=lambda arrival: arrival.seen)
            for name, history in collected.histories.items()
        }
        in_order = sorted(collected.sent, key=lambda name: first[name].seen)
        new = {name for name in in_order if first[name].upload == first[in_order[-1]].upload}
        self._sent |= collected.sent | unread
        self._new.update(new | (unread - set(first)))
        self._old.update(set(first) - new if new else ())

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

    def _attempt(
        self, work: Work, upload: str, handin: Handin, taken: Container[datetime | None] = ()
    ) -> Attempt:
        """`taken` has the times of the student's other uploads."""
        from_roster = None if work.timestamp else handin.submitted
        arrival = Arrival(
            upload,
            work.file.modified,
            seen=time.time(),
            time=work.timestamp or from_roster,
            zone=self._course.settings.timezone,
            marked_late=handin.late,
            reused_time=from_roster is not None and from_roster in taken,
        )
        return Attempt(work.text.key, work.file.path, work.repaired.has_work, work.notes, [arrival])

    def _add_edited_copy(self, history: History) -> None:
        """An instructor who fixes a notebook, or its time, in submitted/ wants that graded."""
        folder = self._course.folder("submitted", history.assignment, history.student)
        for key, time_by_hand in submitted.edited_time(folder).items():
            for attempt in history.attempts:
                if attempt.key == key:
                    attempt.time_by_hand = time_by_hand
        files = submitted.our_copy(self._course, history.student, history.assignment)
        if files and (digest := submitted.digest(files)) != history.copy:
            copy = Handin(history.student, files=files)
            for work in self._sort_out(copy).work.get(history.assignment, []):
                history.add(work.text, self._attempt(work, digest, copy))
            history.copy = digest


def _arrivals(history: History) -> list[Arrival]:
    return [arrival for attempt in history.attempts for arrival in attempt.arrivals]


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
