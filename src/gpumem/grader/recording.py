"""Stores the mark of the attempt that counts, and writes the files that go with it."""

from datetime import UTC, datetime
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbgrader.api import Gradebook, SubmittedAssignment
from nbgrader.utils import is_solution, is_task

from gpumem.files import write_whole
from gpumem.grader import explaining, storage, submitted
from gpumem.grader.cases import Case, Contender
from gpumem.grader.cells import NO_RESPONSE, grade_id, is_untouched
from gpumem.grader.course import Course
from gpumem.grader.faults import read_entry
from gpumem.grader.ledger import Ledger
from gpumem.grader.mirroring import Original
from gpumem.grader.reports.feedback import feedback_page
from gpumem.grader.running.job import Job
from gpumem.grader.running.pools import Pool
from gpumem.grader.scoring import Resources, Scored, Scorer, Stages, choose
from gpumem.grader.suspects import Suspects


class Recorder:
    def __init__(
        self,
        course: Course,
        gradebook: Gradebook,
        original: Original | None,
        pool: Pool,
        blank_job: Job,
    ) -> None:
        self._course, self._gradebook, self._original = course, gradebook, original
        self._ledger = Ledger(course.root)
        self._stages = Stages(course)
        self._suspects = Suspects(self._stages, pool, blank_job)

    def record(self, case: Case) -> None:
        """Does nothing if the scores and the page already follow from all that is known."""
        history = case.history
        student, name = history.student, history.assignment
        # Or SQLAlchemy warns of the half-made rows inside nbgrader's method.
        with self._gradebook.db.no_autoflush:
            submission = self._gradebook.update_or_create_submission(name, student)
        history.gather_marks(submission)
        if self._original:
            self._original.pass_on_marks(history, submission)
        stopped = [digest for digest, run in case.runs.items() if run.by_clock]
        entry = self._ledger.entry(student, name)
        if entry and not stopped and entry.digest == self._state(case, submission):
            return
        names = {"student": student, "assignment": name, "notebook": self._notebook_name(case).stem}
        resources = {"nbgrader": {**names, "db_url": self._course.directory.db_url}}
        scored = self._score(case, submission, resources)
        counted = choose(scored)
        contender = next(c for c in case.contenders if c.attempt is counted.attempt)
        faulty = self._suspects.faulty_tests(case.prepared, counted, resources)
        self._store(case, submission, counted, contender)

        notebook = self._with_scores(counted, submission, resources)
        entry = read_entry(notebook)
        notes = [
            *counted.attempt.notes,
            *explaining.repeats(counted, contender.arrivals, case.due),
            *explaining.other_tries(counted, scored),
            *explaining.replaced_tries(history.attempts, case.due),
            *explaining.extension(history.extension, case.due),
            *explaining.hand_mark_notes(counted, history.by_hand),
            *explaining.faulty_test_notes(counted, faulty),
            *case.notes,
        ]
        entry.file, entry.notes = counted.attempt.file, notes + entry.notes
        entry.to_decide += [*case.to_decide, *explaining.questions(counted, faulty)]
        if self._stages.penalty(student, counted.mark, _may_be_late_by(counted, case.due)):
            folder = self._folder("submitted", case).relative_to(self._course.root)
            entry.to_decide += explaining.doubts_about_time(counted, history, case.due, folder)
        entry.held = bool(counted.unmarked or faulty)
        not_theirs = {counted.cells[name].exercise for name in faulty}
        entry.faults = [fault for fault in entry.faults if fault["exercise"] not in not_theirs]
        first_stop = not set(stopped) <= set(history.clock_stops)
        if first_stop and counted.mark < sum(cell.points for cell in counted.cells.values()):
            entry.to_decide.append(explaining.CLOCK_STOP)
            entry.held = True
        totals = resources["nbgrader"] | {"held": entry.held, "unmarked": counted.unmarked}
        self._write_page(case, feedback_page(notebook, totals, notes), counted.attempt.first.time)
        history.clock_stops = stopped
        history.save()
        entry.digest = "" if stopped else self._state(case, submission)
        self._ledger.set_entry(student, name, entry)
        self._ledger.keep_runs(student, name, list(case.runs))

    def _score(
        self, case: Case, submission: SubmittedAssignment, resources: Resources
    ) -> list[Scored]:
        (stored,) = submission.notebooks
        extra = {grade.name: grade.extra_credit or 0 for grade in stored.grades}
        scorer = Scorer(self._stages, resources, case.due, case.history.by_hand, extra)
        for each in case.contenders:
            for index, outputs in zip(each.cells, case.runs[each.digest].outputs, strict=True):
                each.notebook.cells[index].outputs = outputs
        return [scorer.score(each.attempt, each.notebook) for each in case.contenders]

    def _store(
        self, case: Case, submission: SubmittedAssignment, counted: Scored, contender: Contender
    ) -> None:
        """The order of these steps loses no hand mark, wherever the process is killed."""
        history, time = case.history, counted.attempt.first.time
        (stored,) = submission.notebooks
        grades = list(stored.grades)
        history.by_hand.expect(grades, keep_old=False)
        with self._gradebook.db.no_autoflush:
            _fill_in(submission, counted, case)
        history.by_hand.expect(grades, keep_old=True)
        history.save()

        name, text = self._notebook_name(case).name, nbformat.v4.writes(counted.notebook).encode()
        write_whole(self._folder("autograded", case) / name, text)
        submitted.write_timestamp(self._folder("autograded", case), time)
        self._gradebook.db.commit()
        history.by_hand.expect(grades, keep_old=False)
        history.follow_extension("gradebook", submission.extension)
        history.save()

        submitted.write_copy(
            self._folder("submitted", case), {name: text} | contender.modules, counted.attempt
        )
        copy = submitted.our_copy(self._course, history.student, history.assignment)
        history.copy = submitted.digest(copy)

    def _with_scores(
        self, counted: Scored, submission: SubmittedAssignment, resources: Resources
    ) -> NotebookNode:
        """The notebook and the resources, as nbgrader's GetGrades would leave them."""
        notebook, (stored,) = counted.notebook, submission.notebooks
        comments = {c.name: c.manual_comment or c.auto_comment for c in stored.comments}
        for cell in notebook.cells:
            name = grade_id(cell)
            if name in comments:
                cell.metadata.nbgrader.comment = comments[name]
            if name in counted.cells:
                cell.metadata.nbgrader.score = counted.cells[name].score
        resources["nbgrader"] |= {
            "score": counted.mark,
            "max_score": sum(cell.points for cell in counted.cells.values()),
            "late_penalty": counted.penalty or 0,
        }
        for stage in self._stages.after_saving:
            notebook, _ = stage(notebook, resources)
        return notebook

    def _write_page(self, case: Case, page: str, time: datetime | None) -> None:
        path = self._folder("feedback", case) / self._notebook_name(case).with_suffix(".html")
        submitted.write_feedback(path, page, case.receipt, time)
        if case.receipt.secret:
            # `nbgrader generate_feedback` takes it from there.
            write_whole(self._folder("autograded", case) / submitted.SECRET, case.receipt.secret)

    def _folder(self, step: str, case: Case) -> Path:
        return self._course.folder(step, case.history.assignment, case.history.student)

    @staticmethod
    def _notebook_name(case: Case) -> Path:
        return Path(case.prepared.assignment.path.name)

    def _state(self, case: Case, submission: SubmittedAssignment) -> str:
        """A digest of all that the mark and the page are made from, and of what became of them."""
        (stored,) = submission.notebooks
        name = self._notebook_name(case)
        written = (
            self._folder("autograded", case) / name,
            self._folder("feedback", case) / name.with_suffix(".html"),
        )
        return storage.digest(
            [(each.digest, each.arrivals) for each in case.contenders],
            (case.history.attempts, case.history.was_missing),
            (case.due, case.notes, case.to_decide, case.history.by_hand.marks),
            (self._course.config_text, case.prepared.digest, case.receipt),
            sorted(
                (g.id, g.auto_score, g.manual_score, g.extra_credit, g.needs_manual_grade)
                for g in stored.grades
            ),
            sorted((comment.id, comment.manual_comment) for comment in stored.comments),
            (submission.timestamp, submission.extension, stored.late_submission_penalty),
            [path.exists() for path in written],
        )


def _may_be_late_by(counted: Scored, due: datetime | None) -> float:
    """In seconds: it cannot have come after the grader first met it."""
    return counted.attempt.first.seen - due.replace(tzinfo=UTC).timestamp() if due else 0


def _fill_in(submission: SubmittedAssignment, counted: Scored, case: Case) -> None:
    (stored,) = submission.notebooks
    submission.timestamp = counted.attempt.first.time
    # nbgrader fails on an extension that has no due date to extend.
    submission.extension = (case.history.extension or None) if case.due else None
    stored.late_submission_penalty = counted.penalty
    for grade in stored.grades:
        cell = counted.cells[grade.name]
        grade.auto_score, grade.manual_score = cell.auto, cell.ruling.score
        grade.needs_manual_grade = cell.is_unmarked or bool(cell.ruling.doubt)
    answers = [cell for cell in counted.notebook.cells if is_solution(cell) and not is_task(cell)]
    untouched = {grade_id(cell) for cell in answers if is_untouched(cell)}
    for comment in stored.comments:
        comment.auto_comment = NO_RESPONSE if comment.name in untouched else None
