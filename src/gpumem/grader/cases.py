"""What goes into one student's mark in one assignment, and the jobs that must be run for it."""

from dataclasses import dataclass, field
from datetime import datetime

from nbformat import NotebookNode
from nbgrader.utils import is_solution

from gpumem.grader import attempts, planning, storage
from gpumem.grader.attempts import Arrival, Attempt
from gpumem.grader.cells import ADDED, tags
from gpumem.grader.collecting import Collected
from gpumem.grader.history import History
from gpumem.grader.preparing import Prepared
from gpumem.grader.running.job import Job, JobRun
from gpumem.grader.submitted import Receipt


@dataclass
class Contender:
    attempt: Attempt
    notebook: NotebookNode
    modules: dict[str, bytes]
    cells: list[int]
    """Those that are run."""
    digest: str
    """Of its job."""
    arrivals: list[Arrival]
    """Its own, and those of later notebooks with the same answers."""


@dataclass
class Case:
    history: History
    prepared: Prepared
    receipt: Receipt
    contenders: list[Contender] = field(default_factory=list)
    runs: dict[str, JobRun] = field(default_factory=dict)
    """By the job's digest."""
    notes: list[str] = field(default_factory=list)
    to_decide: list[str] = field(default_factory=list)

    @property
    def due(self) -> datetime | None:
        return self.prepared.due and self.prepared.due + self.history.extension

    def note_problems(self, collected: Collected) -> None:
        """Tells of the files in this run's hand-in that could not be read."""
        name = self.history.assignment
        named = [str(problem) for problem in collected.problems.get(name, [])]
        unnamed = [str(problem) for problem in collected.problems.get(None, [])]
        if name in collected.sent or not collected.sent:
            self.notes += unnamed
        self.notes += named
        if named and name not in collected.sent:
            self.to_decide.append(f"{' '.join(named)} An earlier hand-in counts in its place.")

    def plan(self, collected: Collected, blank_job: Job) -> dict[str, Job]:
        """Fills in the contenders, and gives their jobs by digest."""
        history, jobs = self.history, {}
        by_answers: dict[str, Contender] = {}
        for attempt in attempts.contenders(history.attempts, self.due):
            text = history.text(attempt)
            repaired = collected.repaired.get((history.assignment, attempt.key))
            notebook = (repaired or self.prepared.template.repair(text.cells)).notebook
            answers = storage.digest(_own_cells(notebook), sorted(text.modules.items()))
            if answers in by_answers:
                by_answers[answers].arrivals += attempt.dated
                continue
            cells = planning.cells_to_run(notebook)
            job = self.prepared.job(blank_job, planning.steps(notebook, cells), text.modules)
            jobs[digest := job.digest()] = job
            arrivals = list(attempt.dated)
            by_answers[answers] = Contender(
                attempt, notebook, text.modules, cells, digest, arrivals
            )
        self.contenders = list(by_answers.values())
        return jobs


def _own_cells(notebook: NotebookNode) -> list[str]:
    return [c.source.strip() for c in notebook.cells if is_solution(c) or ADDED in tags(c)]
