"""The results as one table, which every report is drawn from."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from nbgrader.api import Gradebook, SubmittedAssignment

from gpumem.grader.failures import unfinished_note
from gpumem.grader.hand_marks import unmarked
from gpumem.grader.intake.person import Person
from gpumem.grader.ledger import GRADED, MISSING, NOT_GRADED, Entry, Ledger


@dataclass(frozen=True)
class Row:
    person: Person
    on_roster: bool | None
    """None if there is no roster."""
    assignment: str
    max_score: float
    entry: Entry
    raw_score: float = 0
    penalty: float = 0
    duedate: datetime | None = None
    timestamp: datetime | None = None
    seconds_late: float = 0

    @property
    def score(self) -> float:
        return max(0, self.raw_score - self.penalty)

    @property
    def mark(self) -> float | None:
        """What is exported: None, a blank, if grading failed or the score is not final."""
        # Their work may lie under another id.
        may_be_elsewhere = self.person.in_doubt and self.entry.status == MISSING
        is_open = self.entry.held or self.entry.status == NOT_GRADED or may_be_elsewhere
        return None if is_open else self.score


def read_rows(root: Path, gradebook: Gradebook) -> list[Row]:
    """One for each student in each assignment that anyone has been graded in."""
    ledger = Ledger(root)
    people, roster = ledger.people()
    submissions = {(s.student_id, s.name): s for s in gradebook.db.query(SubmittedAssignment)}
    marked = ledger.assignments() | {name for _, name in submissions}
    assignments = sorted(gradebook.assignments, key=lambda assignment: assignment.name)
    assignments = [a for a in assignments if a.name in marked] or assignments
    rows = []
    for student in sorted(gradebook.students, key=lambda student: student.id):
        details = (student.first_name, student.last_name, student.email)
        person = people.get(student.id) or Person(student.id, *(text or "" for text in details))
        listed = student.id in roster if roster else None
        unfinished = ledger.unfinished(student.id)
        for assignment in assignments:
            entry = ledger.entry(student.id, assignment.name)
            if unfinished:
                entry = Entry(NOT_GRADED, notes=[unfinished_note(unfinished)])
            known = (person, listed, assignment.name, assignment.max_score)
            if (submission := submissions.get((student.id, assignment.name))) is None:
                rows.append(Row(*known, entry or Entry(), duedate=assignment.duedate))
                continue
            if entry is None or entry.status == MISSING:
                entry = _autograded(submission)
            scores = (submission.score, submission.late_submission_penalty)
            times = (submission.duedate, submission.timestamp, submission.total_seconds_late)
            rows.append(Row(*known, entry, *scores, *times))
    return rows


def _autograded(submission: SubmittedAssignment) -> Entry:
    """nbgrader's own autograde makes the submission before it looks for the notebook."""
    grades = [grade for notebook in submission.notebooks for grade in notebook.grades]
    if any(grade.auto_score is not None or grade.manual_score is not None for grade in grades):
        if names := ", ".join(unmarked(grades)):
            return Entry(GRADED, to_decide=[f"Not marked yet: {names}."], held=True)
        return Entry(GRADED)
    note = "nbgrader autograde found no notebook of the right name, or failed. Try `gpumem grade`."
    return Entry(NOT_GRADED, notes=[note])
