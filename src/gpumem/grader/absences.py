"""Gives a status and a page to each student who has no attempt at an assignment that was set."""

from dataclasses import dataclass
from datetime import UTC, datetime

from nbgrader.api import Gradebook, SubmittedAssignment

from gpumem.grader import submitted
from gpumem.grader.course import Course
from gpumem.grader.history import History
from gpumem.grader.intake.files import Unreadable
from gpumem.grader.intake.handins import Handin
from gpumem.grader.ledger import MISSING, Entry, Ledger
from gpumem.grader.mirroring import Original
from gpumem.grader.preparing import Assignments
from gpumem.grader.reports.feedback import problem_page


@dataclass(frozen=True)
class Standing:
    """One student, after this run's hand-in has been taken in."""

    handin: Handin
    attempted: set[str]
    problems: dict[str | None, list[Unreadable]]


def settle_absences(
    course: Course,
    gradebook: Gradebook,
    original: Original | None,
    assignments: Assignments,
    students: dict[str, Standing],
    handed_in: set[str],
) -> None:
    ledger = Ledger(course.root)
    now = datetime.now(UTC).replace(tzinfo=None)
    due = {a.name for a in gradebook.assignments if a.duedate and a.duedate < now}
    earlier = ledger.assignments()
    current = handed_in or earlier or set(assignments.sources)
    # What only nbgrader's own autograde has graded has no attempt here, but is not absent.
    stored = {(s.student_id, s.name) for s in gradebook.db.query(SubmittedAssignment)}
    for name in sorted((current | due | earlier) & set(assignments.sources)):
        prepared = assignments[name]
        for student, standing in students.items():
            if name in standing.attempted:
                continue
            unnamed = standing.problems.get(None, []) if name in current else []
            entry, history = ledger.entry(student, name), History(course, student, name)
            if original:
                original.pass_on_extension(history)
            end = prepared.due and prepared.due + history.extension
            if problems := standing.problems.get(name, unnamed):
                entry = Entry(problems[0].status, notes=[*map(str, problems)])
            elif (student, name) in stored:
                continue
            elif entry is None or entry.status == MISSING:
                entry = _not_yet(end, bool(history.extension)) if end and now < end else Entry()
            if end and end < now and not history.was_missing:
                history.was_missing = True
                history.save()
            ledger.set_entry(student, name, entry)
            folder = course.folder("feedback", name, student)
            submitted.write_feedback(
                folder / f"{prepared.assignment.path.stem}.html",
                problem_page(student, name, entry.notes),
                submitted.Receipt.of(standing.handin, name),
                time=None,
            )


def _not_yet(due: datetime, is_extended: bool) -> Entry:
    until = "The extension runs until" if is_extended else "It is due on"
    return Entry(notes=[f"Nothing was handed in yet. {until} {due:%Y-%m-%d %H:%M} UTC."], held=True)
