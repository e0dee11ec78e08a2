"""Gives one student more time for one assignment, before or after they hand it in."""

from datetime import datetime, timedelta
from difflib import get_close_matches
from pathlib import Path

from nbgrader.api import Gradebook, MissingEntry

from gpumem.errors import UserError
from gpumem.grader import failures
from gpumem.grader.course import CONFIG, Course
from gpumem.grader.history import History
from gpumem.grader.ledger import Ledger
from gpumem.grader.preparing import find_episode


def extend(results: Path, student: str, episode: str, length: timedelta) -> datetime:
    """Replaces any earlier extension. Returns the student's due date, in UTC."""
    if not (results / CONFIG).is_file():
        raise UserError(f"{results} is neither a course nor the results of `gpumem grade`.")
    course = Course(results)
    name = find_episode(episode, course.assignments())
    with failures.writing_to(results), course.gradebook() as gradebook:
        due = next((each.duedate for each in gradebook.assignments if each.name == name), None)
        if due is None:
            raise UserError(f"{name} has no due date in {results}, so there is nothing to extend.")
        history = History(course, _find_student(results, gradebook, student), name)
        history.extensions["granted"] = length.total_seconds()
        try:
            submission = gradebook.find_submission(name, history.student)
        except MissingEntry:
            pass  # It is given to the submission when there is one.
        else:
            submission.extension = length or None
            gradebook.db.commit()
            history.follow_extension("gradebook", length)
        history.save()
    return due + length


def _find_student(results: Path, gradebook: Gradebook, text: str) -> str:
    """By id, or else by an earlier id, email address or full name."""
    people, _ = Ledger(results).people()
    labels = {}
    for student in gradebook.students:
        former = people[student.id].former_ids if student.id in people else []
        own = [student.id, *former, student.email, f"{student.first_name} {student.last_name}"]
        labels[student.id] = [label.casefold() for label in own if label]
    if text in labels:
        return text
    meant = [id for id, own in labels.items() if text.casefold() in own]
    if len(meant) == 1:
        return meant[0]
    if meant:
        raise UserError(f"{text} could be any of {', '.join(meant)}. Give the id.")
    if not labels:
        raise UserError(f"Nobody has been graded in {results}. Give the --out of `gpumem grade`.")
    close = get_close_matches(text, labels)
    advice = f"Did you mean {' or '.join(close)}?" if close else "The ids are in grades.csv."
    raise UserError(f"There is no student {text}. {advice}")
