"""Brings an instructor's course into the folder of results, which is a course in its own right."""

import shutil
from datetime import datetime
from pathlib import Path

from nbgrader.api import Gradebook, SubmittedAssignment

from gpumem.errors import UserError
from gpumem.files import write_whole
from gpumem.grader import storage
from gpumem.grader.course import CONFIG, STATE, Course
from gpumem.grader.history import History
from gpumem.grader.intake.person import Person
from gpumem.grader.merging import copy_remarks
from gpumem.timing.card import CLASS_CARD

NO_DATE = "none"


def copy_course(course: Course, out: Path) -> None:
    stamp = out / STATE / "mirror.json"
    if (out / CONFIG).exists() and not stamp.exists():
        if (out / "exchange").exists() or not (out / STATE).exists():
            raise UserError(
                f"{out} is a course, which --course would write over. Use another --out."
            )
        # These are results of a run without --course, whose notebooks may have been edited.
        shutil.copytree(out / "source", out / "replaced" / "source", dirs_exist_ok=True)
        shutil.copy(out / CONFIG, out / "replaced")
    storage.save(stamp, {"course": str(course.root)})
    write_whole(out / CONFIG, course.config_text)
    # A configuration may import plug-ins that lie beside it.
    for path in (*course.root.glob("*.py"), *course.root.glob(CLASS_CARD)):
        write_whole(out / path.name, path.read_bytes())
    source = course.directory.source_directory
    shutil.rmtree(out / source, ignore_errors=True)
    ignored = shutil.ignore_patterns(".ipynb_checkpoints", "__pycache__")
    shutil.copytree(course.root / source, out / source, ignore=ignored)


class Original:
    """The instructor's course, when the results are in another folder."""

    def __init__(self, course: Course, gradebook: Gradebook) -> None:
        self._course, self._gradebook = course, gradebook
        query = gradebook.db.query(SubmittedAssignment)
        self._submissions = {(each.student_id, each.name): each for each in query}
        self._ids = {student.id: student.id for student in gradebook.students}
        """For an id in the results, the one in the course."""

    def recognise(self, people: dict[str, Person]) -> None:
        """A roster may have given someone a new id in the results."""
        for person in people.values():
            for former in set(person.former_ids) & set(self._ids):
                self._ids.setdefault(person.id, former)

    def _theirs(self, history: History) -> tuple[History, SubmittedAssignment | None]:
        student, name = self._ids.get(history.student, history.student), history.assignment
        return History(self._course, student, name), self._submissions.get((student, name))

    def pass_on_students(self, ours: Gradebook) -> None:
        known = {student.id for student in ours.students}
        for student in self._gradebook.students:
            if student.id not in known:
                fields = ("first_name", "last_name", "email", "lms_user_id")
                ours.add_student(student.id, **{name: getattr(student, name) for name in fields})

    def pass_on_due_dates(self, ours: Gradebook, results: Path) -> list[str]:
        """A date goes across when it changes in the course. Says where the two disagreed."""
        record = results / STATE / "due-dates.json"
        copied = storage.load(record).get("copied", {})
        here = {each.name: _text(each.duedate) for each in ours.assignments}
        there = {each.name: _text(each.duedate) for each in self._gradebook.assignments}
        notices = []
        for name, theirs in there.items():
            own, last = here.get(name, NO_DATE), copied.get(name, NO_DATE)
            if own == theirs:
                continue
            if theirs != last:
                ours.update_or_create_assignment(
                    name, duedate=None if theirs == NO_DATE else theirs
                )
                if own != last:
                    notices.append(
                        f"The due date of {name} is the course's, {theirs}, "
                        f"in place of {own}, which the results had."
                    )
            elif theirs != NO_DATE:
                notices.append(
                    f"The due date of {name} is {own}, as changed in the results. "
                    f"The course still has {theirs}."
                )
        storage.save(record, {"copied": there})
        return notices

    def pass_on_extension(self, history: History) -> None:
        theirs, submission = self._theirs(history)
        if submission:
            theirs.follow_extension("gradebook", submission.extension)
        history.follow_extension("course", theirs.extension)

    def pass_on_marks(self, history: History, submission: SubmittedAssignment) -> None:
        """Manual scores, extra credit and comments that the results do not have yet."""
        theirs, original = self._theirs(history)
        if original:
            theirs.gather_marks(original)
            history.by_hand.add_missing(theirs.by_hand)
            copy_remarks(original, submission)


def _text(date: datetime | None) -> str:
    return f"{date.isoformat(' ')} UTC" if date else NO_DATE
