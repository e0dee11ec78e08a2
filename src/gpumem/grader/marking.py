"""One pass over the class: sends each case's jobs out, and has it recorded when all are back."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from nbgrader.api import Gradebook

from gpumem.errors import UserError
from gpumem.grader.absences import Standing
from gpumem.grader.cases import Case
from gpumem.grader.collecting import Collector
from gpumem.grader.course import Course
from gpumem.grader.failures import cause
from gpumem.grader.intake.handins import Handin
from gpumem.grader.ledger import NOT_GRADED, Entry, Ledger
from gpumem.grader.mirroring import Original
from gpumem.grader.preparing import Assignments
from gpumem.grader.recording import Recorder
from gpumem.grader.running.job import Job, JobRun
from gpumem.grader.running.pools import Outcome, Pool
from gpumem.grader.submitted import Receipt


@dataclass
class Tally:
    ran: int = 0
    unchanged: int = 0
    failures: list[str] = field(default_factory=list)
    """The cause, for each mark that could not be given."""
    unprotected: set[str] = field(default_factory=set)
    """Why hand-ins ran without a sandbox."""

    def __str__(self) -> str:
        return f"Ran {self.ran} notebook(s); {self.unchanged} had not changed."


@dataclass
class Waiting:
    """A case whose jobs are out."""

    case: Case
    jobs: int
    error: BaseException | None = None


class Marking:
    def __init__(
        self,
        course: Course,
        gradebook: Gradebook,
        original: Original | None,
        assignments: Assignments,
        collector: Collector,
        pool: Pool,
        blank_job: Job,
    ) -> None:
        """`blank_job` has what is the same in every job."""
        self._gradebook, self._original = gradebook, original
        self._assignments, self._collector, self._blank_job = assignments, collector, blank_job
        self._recorder = Recorder(course, gradebook, original, pool, blank_job)
        self._pool = pool
        self._ledger = Ledger(course.root)
        self._cases_left: dict[str, int] = {}
        self.tally = Tally()
        self.standings: dict[str, Standing] = {}

    def run(self, students: dict[str, Handin]) -> Iterator[str]:
        """Gives each student's id once all their work has a mark, or has failed to get one."""
        for (student, waiting, digest), outcome in self._pool.run(self._jobs(students)):
            if waiting and self._receive(waiting, digest, outcome):
                self._cases_left[student] -= 1
            if not self._cases_left[student]:
                yield student

    def _jobs(
        self, students: dict[str, Handin]
    ) -> Iterator[tuple[tuple[str, Waiting | None, str], Job | None]]:
        """No job comes with a label that has nothing to wait for."""
        for student, handin in students.items():
            collected = self._collector.collect(student, handin)
            self.standings[student] = Standing(handin, set(collected.histories), collected.problems)
            self._cases_left[student] = len(collected.histories)
            if not collected.histories:
                yield (student, None, ""), None
            for name, history in collected.histories.items():
                if self._original:
                    self._original.pass_on_extension(history)
                case = Case(history, self._assignments[name], Receipt.of(handin, name))
                case.note_problems(collected)
                jobs = case.plan(collected, self._blank_job)
                waiting = Waiting(case, len(jobs))
                for digest, job in jobs.items():
                    if run := self._ledger.run(student, name, digest):
                        case.runs[digest] = run
                    yield (student, waiting, digest), None if run else job

    def _receive(self, waiting: Waiting, digest: str, outcome: Outcome) -> bool:
        """Whether that was the case's last job."""
        case, history = waiting.case, waiting.case.history
        if isinstance(outcome, BaseException):
            waiting.error = outcome
        elif outcome is None:
            self.tally.unchanged += 1
        else:
            with self._contained(waiting):
                self._keep(case, digest, outcome)
        waiting.jobs -= 1
        if waiting.jobs:
            return False
        if not waiting.error:
            with self._contained(waiting):
                self._recorder.record(case)
        if waiting.error:
            reason = cause(waiting.error)
            self.tally.failures.append(reason)
            note = f"Grading failed, and the next run tries again: {reason}"
            entry = Entry(NOT_GRADED, case.contenders[-1].attempt.file, [note], [note])
            self._ledger.set_entry(history.student, history.assignment, entry)
        return True

    def _keep(self, case: Case, digest: str, run: JobRun) -> None:
        self.tally.ran += 1
        self.tally.unprotected |= {run.unprotected} - {""}
        case.runs[digest] = run
        if not run.by_clock:
            self._ledger.set_run(case.history.student, case.history.assignment, digest, run)

    @contextmanager
    def _contained(self, waiting: Waiting) -> Iterator[None]:
        """One hand-in that trips a stage or a plug-in must not hold up the class."""
        try:
            yield
        except UserError:
            raise
        except Exception as error:
            self._gradebook.db.rollback()
            waiting.error = error
