"""Makes one student of two that turn out to be the same person."""

import shutil

from nbgrader.api import Gradebook, Student

from gpumem.grader.course import COPY_MARK, Course
from gpumem.grader.ledger import Ledger


def merge(course: Course, gradebook: Gradebook, old: Student, new: Student) -> None:
    """Moves all that `old` has to `new`, and removes `old` from the gradebook."""
    ledger = Ledger(course.root)
    moves = [(ledger.folder(old.id), ledger.folder(new.id))]
    for step in ("autograded", "feedback", "submitted"):
        for submission in old.submissions:
            before, after = (course.folder(step, submission.name, s.id) for s in (old, new))
            if step != "submitted" or (before / COPY_MARK).exists():
                moves.append((before, after))
    for before, after in moves:
        if before.exists():
            shutil.copytree(before, after, dirs_exist_ok=True)
            shutil.rmtree(before)
            if not any(before.parent.iterdir()):
                before.parent.rmdir()
    for submission in list(old.submissions):
        submission.student = new
    gradebook.db.flush()
    gradebook.db.delete(old)
    gradebook.db.commit()
