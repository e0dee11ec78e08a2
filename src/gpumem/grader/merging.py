"""Makes one student of two that turn out to be the same person."""

import shutil
from pathlib import Path

from nbgrader.api import Gradebook, Student, SubmittedAssignment

from gpumem.grader.course import COPY_MARK, Course
from gpumem.grader.history import History
from gpumem.grader.ledger import MISSING, Ledger


def merge(course: Course, gradebook: Gradebook, old: Student, new: Student) -> None:
    """Gives `new` every attempt, hand mark and extension of `old`, and removes `old`.

    `old` goes last, so a run that is killed midway can do it all again.
    """
    ledger = Ledger(course.root)
    olds, news = ({each.name: each for each in student.submissions} for student in (old, new))
    for name in sorted(assignment.name for assignment in gradebook.assignments):
        theirs = _history(course, old.id, name, olds.get(name))
        ours = _history(course, new.id, name, news.get(name))
        if theirs.attempts or theirs.extension:
            ours.absorb(theirs)
        entry, own = ledger.entry(old.id, name), ledger.entry(new.id, name)
        if entry and (own is None or own.status == MISSING):
            ledger.set_entry(new.id, name, entry)
        _copy(ledger.folder(old.id) / name, ledger.folder(new.id) / name)
        if name in olds and name in news:
            copy_remarks(olds[name], news[name])
            gradebook.remove_submission(name, old.id)
        elif name in olds:
            _copy(*(course.folder("autograded", name, each.id) for each in (old, new)))
            olds[name].student = new
        gradebook.db.commit()
        _remove_pages(course, old.id, name)
    ledger.set_unfinished(new.id, ledger.unfinished(old.id) | ledger.unfinished(new.id))
    ledger.set_unfinished(old.id, {})
    shutil.rmtree(ledger.folder(old.id), ignore_errors=True)
    gradebook.db.delete(old)
    gradebook.db.commit()


def copy_remarks(source: SubmittedAssignment, target: SubmittedAssignment) -> None:
    """Extra credit and comments, where `target` has none."""
    for theirs, ours in zip(source.notebooks, target.notebooks, strict=False):
        credit = {grade.name: grade.extra_credit for grade in theirs.grades}
        for grade in ours.grades:
            if grade.extra_credit is None:
                grade.extra_credit = credit.get(grade.name)
        texts = {comment.name: comment.manual_comment for comment in theirs.comments}
        for comment in ours.comments:
            if comment.manual_comment is None:
                comment.manual_comment = texts.get(comment.name)


def _history(
    course: Course, student: str, name: str, submission: SubmittedAssignment | None
) -> History:
    history = History(course, student, name)
    if submission:
        history.adopt(submission)
        history.gather_marks(submission)
        history.follow_extension("gradebook", submission.extension)
    return history


def _copy(source: Path, target: Path) -> None:
    if source.exists():
        shutil.copytree(source, target, dirs_exist_ok=True)


def _remove_pages(course: Course, student: str, name: str) -> None:
    """All are written again, for the other id, from its history."""
    for step in ("autograded", "feedback", "submitted"):
        folder = course.folder(step, name, student)
        if folder.exists() and (step != "submitted" or (folder / COPY_MARK).exists()):
            shutil.rmtree(folder)
            if not any(folder.parent.iterdir()):
                folder.parent.rmdir()
