"""Hands a finished run to nbgrader's stages, and writes the files that its commands expect."""

from pathlib import Path
from typing import Any

import nbformat
from nbgrader.api import Gradebook, SubmittedAssignment
from nbgrader.converters import Autograde, GenerateFeedback
from nbgrader.preprocessors import Execute, GetGrades
from traitlets.utils.importstring import import_item

from gpumem.files import write_whole
from gpumem.grader import storage
from gpumem.grader.course import COPY_MARK, Assignment, Course
from gpumem.grader.faults import read_entry
from gpumem.grader.intake.choice import Work
from gpumem.grader.ledger import Ledger
from gpumem.grader.mirroring import copy_decisions
from gpumem.grader.reports.feedback import feedback_page


class Recorder:
    def __init__(self, course: Course, gradebook: Gradebook, original: Gradebook | None) -> None:
        """`original` is the gradebook of the instructor's course, if that is another folder."""
        self._course, self._gradebook, self._original = course, gradebook, original
        self._ledger = Ledger(course.root)
        options = {"config": course.config, "log": course.log}
        stages = [
            *Autograde(course.directory, **options).autograde_preprocessors,
            *GenerateFeedback(course.directory, **options).preprocessors,
        ]
        classes = [import_item(stage) if isinstance(stage, str) else stage for stage in stages]
        self._stages = [stage(**options) for stage in classes if not issubclass(stage, Execute)]

    def record(
        self, student: str, assignment: Assignment, work: Work, cells: list[int], run_digest: str
    ) -> None:
        """Does nothing if the scores and the page already follow from all that is known."""
        name, gradebook = assignment.name, self._gradebook
        # Or SQLAlchemy warns of the half-made rows inside nbgrader's method.
        with gradebook.db.no_autoflush:
            submission = gradebook.update_or_create_submission(name, student)
        submission.timestamp = work.timestamp = work.timestamp or submission.timestamp
        if self._original:
            copy_decisions(self._original, submission)
        gradebook.db.commit()
        graded = self._course.folder("autograded", name, student) / assignment.path.name
        page = self._course.folder("feedback", name, student) / f"{assignment.path.stem}.html"
        inputs = storage.digest(work, run_digest, self._course.config_text)
        entry = self._ledger.entry(student, name)
        if entry and entry.digest == _state(inputs, submission, graded, page):
            return

        self._keep_copy(student, assignment, work)
        notebook = work.notebook
        run = self._ledger.run(student, name, run_digest)
        for index, outputs in zip(cells, run.outputs, strict=True):
            notebook.cells[index].outputs = outputs
        names = {"student": student, "assignment": name, "notebook": assignment.path.stem}
        resources: dict[str, Any] = {"nbgrader": {**names, "db_url": self._course.directory.db_url}}
        for stage in self._stages:
            if isinstance(stage, GetGrades):
                write_whole(graded, nbformat.v4.writes(notebook))
            notebook, resources = stage(notebook, resources)
        _write_timestamp(graded.parent, work)
        gradebook.db.expire_all()
        entry = read_entry(notebook)
        entry.file, entry.notes = work.path, [*work.notes, *entry.notes]
        write_whole(page, feedback_page(notebook, resources["nbgrader"], work.notes))
        entry.digest = _state(inputs, submission, graded, page)
        self._ledger.set_entry(student, name, entry)

    def _keep_copy(self, student: str, assignment: Assignment, work: Work) -> None:
        """formgrader lists what is in submitted/, and a later run regrades from it."""
        folder = self._course.folder("submitted", assignment.name, student)
        if (folder / COPY_MARK).exists() or not any(folder.glob("*")):
            write_whole(folder / COPY_MARK, "")
            write_whole(folder / assignment.path.name, nbformat.v4.writes(work.notebook))
            for name, content in work.modules.items():
                write_whole(folder / name, content)
            _write_timestamp(folder, work)


def _write_timestamp(folder: Path, work: Work) -> None:
    if work.timestamp:
        write_whole(folder / "timestamp.txt", f"{work.timestamp.isoformat(' ')} UTC")


def _state(inputs: str, submission: SubmittedAssignment, *written: Path) -> str:
    (notebook,) = submission.notebooks
    grades = [(g.id, g.auto_score, g.manual_score, g.extra_credit) for g in notebook.grades]
    comments = [(comment.id, comment.manual_comment) for comment in notebook.comments]
    lateness = (submission.total_seconds_late, notebook.late_submission_penalty)
    present = [path.exists() for path in written]
    return storage.digest(inputs, sorted(grades), sorted(comments), lateness, present)
