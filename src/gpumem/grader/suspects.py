"""Tells a fault in a test from a fault in an answer, by trying the instructor's own solution."""

from nbformat import NotebookNode
from nbgrader.utils import determine_grade, is_solution

from gpumem.grader import planning
from gpumem.grader.cells import BLANK, grade_id, tags
from gpumem.grader.exercises import exercises
from gpumem.grader.faults import BLANK_WORK, find_fault
from gpumem.grader.preparing import Prepared
from gpumem.grader.results import read_result
from gpumem.grader.running.job import Job
from gpumem.grader.running.pools import Pool
from gpumem.grader.scoring import Resources, Scored, Stages


class Suspects:
    """An assignment's solution is run once, when an answer first loses points."""

    def __init__(self, stages: Stages, pool: Pool, blank_job: Job) -> None:
        self._stages, self._pool, self._blank_job = stages, pool, blank_job
        self._faulty: dict[str, dict[str, str]] = {}

    def faulty_tests(
        self, prepared: Prepared, counted: Scored, resources: Resources
    ) -> dict[str, str]:
        """The tests that cost this hand-in points and fail the solution too: why, by grade id."""
        assignment, lost = prepared.assignment.name, set()
        for exercise in exercises(counted.notebook):
            for name in map(grade_id, exercise.tests):
                cell = counted.cells[name]
                if cell.auto != cell.points and cell.ruling.score is None and not exercise.is_blank:
                    lost.add(name)
        if lost and assignment not in self._faulty:
            self._faulty[assignment] = _failed_tests(self._run_solution(prepared, resources))
        return {name: why for name, why in self._faulty.get(assignment, {}).items() if name in lost}

    def _run_solution(self, prepared: Prepared, resources: Resources) -> NotebookNode:
        source = prepared.assignment.source
        solutions = {grade_id(cell): cell.source for cell in source.cells if is_solution(cell)}
        notebook = prepared.template.repair([]).notebook
        for cell in filter(is_solution, notebook.cells):
            cell.source = solutions[grade_id(cell)]
            cell.metadata.tags = [tag for tag in tags(cell) if tag != BLANK]
        cells = planning.cells_to_run(notebook)
        job = prepared.job(self._blank_job, planning.steps(notebook, cells), {})
        run = self._pool.submit(job).result()
        if run.by_clock:
            raise TimeoutError("the clock stopped the course's own solution")
        for index, outputs in zip(cells, run.outputs, strict=True):
            notebook.cells[index].outputs = outputs
        for stage in self._stages.before_scoring:
            notebook, _ = stage(notebook, resources)
        return notebook


def _failed_tests(solved: NotebookNode) -> dict[str, str]:
    failed = {}
    for exercise in exercises(solved):
        fault = find_fault(exercise, solved)
        if fault == BLANK_WORK:
            continue  # The instructor wrote no solution, so there is nothing to go by.
        for test in exercise.tests:
            earned, points = determine_grade(test)
            if earned < points:
                verdict = fault or read_result(test)
                failed[grade_id(test)] = verdict.message if verdict else ""
    return failed
