"""One pass over the class: what to run for each student, and what to make of each run."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from nbgrader.api import Gradebook
from tqdm import tqdm

from gpumem.errors import UserError
from gpumem.files import write_whole
from gpumem.grader import planning
from gpumem.grader.check_files import check_files
from gpumem.grader.course import COPY_MARK, Assignment, Course
from gpumem.grader.intake.choice import Sorted, Work, sort_out
from gpumem.grader.intake.files import Unreadable, folder_files
from gpumem.grader.intake.handins import Handin
from gpumem.grader.intake.recognition import Recogniser
from gpumem.grader.intake.repair import Template
from gpumem.grader.ledger import GRADED, NOT_GRADED, Entry, Ledger
from gpumem.grader.preprocessors import load_template
from gpumem.grader.recording import Recorder
from gpumem.grader.reports.feedback import problem_page
from gpumem.grader.running import sandbox
from gpumem.grader.running.job import CARD, Job, Run, installation
from gpumem.grader.settings import MEGABYTE


@dataclass(frozen=True)
class Prepared:
    template: Template
    files: dict[str, bytes]


@dataclass(frozen=True)
class Task:
    student: str
    assignment: Assignment
    work: Work
    cells: list[int]
    digest: str


def _set_aside(found: Sorted, wanted: frozenset[str]) -> None:
    others = {name: found.work.pop(name) for name in sorted(set(found.work) - wanted)}
    damaged = [found.problems.pop(n) for n in list(found.problems) if n and n not in wanted]
    if not found.work and not found.problems:
        found.problems[None] = [
            *(Unreadable("unrelated-file", f"{w.path} is episode {n}.") for n, w in others.items()),
            *(problem for problems in damaged for problem in problems),
        ]


class Marking:
    def __init__(
        self,
        course: Course,
        gradebook: Gradebook,
        original: Gradebook | None,
        assignments: dict[str, Assignment],
        hidden: tuple[str, ...],
        wanted: frozenset[str],
        submitted: dict[str, str],
        bar: tqdm,
    ) -> None:
        """If `wanted` names assignments, work on any other is set aside.

        `submitted` has the roster's times of hand-in.
        """
        self._wanted = wanted
        self._course, self._gradebook, self._hidden = course, gradebook, hidden
        self._assignments = assignments
        self._recogniser = Recogniser({name: a.source for name, a in assignments.items()})
        self._recorder = Recorder(course, gradebook, original)
        self._ledger = Ledger(course.root)
        self._prepared: dict[str, Prepared] = {}
        self._problems: dict[str, dict[str | None, list[Unreadable]]] = {}
        self._unfinished: dict[str, int] = {}
        self._warned: set[str] = set()
        self.handed_in = set(wanted)
        self._ran = self._unchanged = 0
        self._submitted, self._bar = submitted, bar
        for name in course.config.Reweight.get("points", {}):
            if name.partition("/")[0] not in assignments:
                raise UserError(f"c.Reweight.points names {name}, but there is no such episode.")

    def _prepare(self, name: str) -> Prepared:
        if name not in self._prepared:
            assignment = self._assignments[name]
            self._course.generate(assignment)
            self._gradebook.db.expire_all()
            template = load_template(self._course.directory, self._gradebook, name)
            untouched = template.repair([]).notebook
            files = dict(self._course.support_files(assignment)) | check_files(untouched)
            files[CARD] = self._course.card(name).read_bytes()
            self._prepared[name] = Prepared(template, files)
        return self._prepared[name]

    def _sort_out(self, handin: Handin) -> Sorted:
        budget = int(self._course.settings.handin_mb * MEGABYTE)
        return sort_out(handin, self._recogniser, lambda n: self._prepare(n).template, budget)

    def _work(self, student: str, handin: Handin) -> dict[str, Work]:
        found = self._sort_out(handin)
        if self._wanted:
            _set_aside(found, self._wanted)
        answered = {name: work for name, work in found.work.items() if work.has_answers}
        if answered and not self._wanted:
            # Whoever zips the whole course folder does not mean its untouched episodes.
            found.work = answered
        self._problems[student] = found.problems
        self.handed_in |= {name for name in (*found.work, *found.problems) if name}
        for work in found.work.values():
            if work.timestamp is None and student in self._submitted:
                work.timestamp = datetime.fromisoformat(self._submitted[student])
            if handin.late:
                work.notes.append("Canvas marks this hand-in as late.")
        for name in set(self._assignments) - set(answered):
            # Work from an earlier run stays in the results, and follows changes to the course.
            # An untouched copy that comes along with a later week's hand-in does not replace it.
            folder = self._course.folder("submitted", name, student)
            if (folder / COPY_MARK).exists() and (entry := self._ledger.entry(student, name)):
                kept = self._sort_out(Handin(student, files=list(folder_files(folder)))).work
                if name in kept and (kept[name].has_answers or name not in found.work):
                    kept[name].path = entry.file
                    kept[name].notes.append("Handed in for an earlier run.")
                    found.work[name] = kept[name]
        for name, work in found.work.items():
            work.notes += map(str, found.problems.get(name, []) + found.problems.get(None, []))
        return dict(sorted(found.work.items()))

    def tasks(self, students: dict[str, Handin]) -> Iterator[tuple[Task, Job | None]]:
        """No job comes with a task whose cells have been run before."""
        for student, handin in students.items():
            found = self._work(student, handin)
            self._unfinished[student] = len(found)
            self._bar.update(not found)
            for name, work in found.items():
                prepared = self._prepare(name)
                cells = planning.cells_to_run(work.notebook)
                job = Job(
                    steps=planning.steps(work.notebook, cells),
                    student_files=work.modules,
                    course_files=prepared.files,
                    limits=self._course.settings.limits(),
                    installation=installation(),
                    hidden=self._hidden,
                )
                task = Task(student, self._assignments[name], work, cells, job.digest())
                yield task, None if self._ledger.has_run(student, name, task.digest) else job

    def finish(self, task: Task, run: Run | BaseException | None) -> None:
        student, name = task.student, task.assignment.name
        self._unfinished[student] -= 1
        self._bar.update(not self._unfinished[student])
        self._problems[student][name] = []
        if isinstance(run, BaseException):
            self._give_up(task, run)
            return
        if run is None:
            self._unchanged += 1
        else:
            self._ran += 1
            self._ledger.set_run(student, name, task.digest, run)
            if run.unprotected and run.unprotected not in self._warned:
                self._warned.add(run.unprotected)
                self._bar.write(f"No sandbox, as {run.unprotected}: {sandbox.MISSING}.")
        try:
            self._recorder.record(student, task.assignment, task.work, task.cells, task.digest)
        except UserError:
            raise
        except Exception as error:
            # One hand-in that trips a stage or a plug-in must not hold up the class.
            self._gradebook.db.rollback()
            self._give_up(task, error)

    def _give_up(self, task: Task, error: BaseException) -> None:
        note = f"Grading failed, and is tried again by the next run: {error!r}"
        entry = Entry(NOT_GRADED, task.work.path, [note])
        self._ledger.set_entry(task.student, task.assignment.name, entry)

    def settle_absences(self, students: list[str]) -> None:
        """Gives a status to each student who has no graded work in an assignment that was set."""
        now = datetime.now(UTC).replace(tzinfo=None)
        due = {a.name for a in self._gradebook.assignments if a.duedate and a.duedate < now}
        earlier = self._ledger.assignments()
        current = self.handed_in or earlier or set(self._assignments)
        for name in sorted((current | due | earlier) & set(self._assignments)):
            self._prepare(name)
            for student in students:
                by_name = self._problems[student]
                unnamed = by_name.get(None, []) if name in current else []
                problems, entry = by_name.get(name, unnamed), self._ledger.entry(student, name)
                if entry and (not problems or (entry.status == GRADED and name not in by_name)):
                    continue
                entry = (
                    Entry(problems[0].status, notes=[*map(str, problems)]) if problems else Entry()
                )
                self._ledger.set_entry(student, name, entry)
                page = f"{self._assignments[name].path.stem}.html"
                folder = self._course.folder("feedback", name, student)
                write_whole(folder / page, problem_page(student, name, entry.notes))

    def tally(self) -> str:
        return f"Ran {self._ran} notebook(s); {self._unchanged} had not changed."
