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
from gpumem.grader.preparing import Assignments, Prepared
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
            entry = ledger.entry(student, name)
            if problems := standing.problems.get(name, unnamed):
                entry = Entry(problems[0].status, notes=[*map(str, problems)])
            elif (student, name) in stored:
                continue
            elif entry is None or entry.status == MISSING:
                history = History(course, student, name)
                if original:
                    original.pass_on_extension(history)
                entry = _missing(prepared, history, now)
            ledger.set_entry(student, name, entry)
            folder = course.folder("feedback", name, student)
            submitted.write_feedback(
                folder / f"{prepared.assignment.path.stem}.html",
                problem_page(student, name, entry.notes),
                submitted.Receipt.of(standing.handin, name),
                time=None,
            )


def _missing(prepared: Prepared, history: History, now: datetime) -> Entry:
    if prepared.due and history.extension and now < (end := prepared.due + history.extension):
        note = f"Nothing was handed in yet. The extension runs until {end:%Y-%m-%d %H:%M} UTC."
        return Entry(notes=[note], held=True)
    return Entry()
