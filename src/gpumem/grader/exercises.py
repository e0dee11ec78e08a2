"""A notebook as a list of exercises, each with its title, answer, tests and added cells."""

import re
import textwrap
from dataclasses import dataclass, field

from nbformat import NotebookNode
from nbgrader.utils import is_grade, is_solution, is_task

from gpumem.grader.cells import ADDED, BLANK, DEMO, is_test, tags
from gpumem.grader.planning import cells_to_run
from gpumem.grader.results import CheckResult, exercise_name, read_result

HEADING = re.compile(r"^#+ +(.+)", re.MULTILINE)
FENCED = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
LONGEST_TITLE = 200


@dataclass
class Exercise:
    name: str
    title: str
    cells: list[NotebookNode] = field(default_factory=list)
    """Its answers, tests or task, and the cells that the student added near them, in order."""

    @property
    def answers(self) -> list[NotebookNode]:
        return [cell for cell in self.cells if is_solution(cell)]

    @property
    def tests(self) -> list[NotebookNode]:
        return [cell for cell in self.cells if is_test(cell)]

    @property
    def results(self) -> list[CheckResult]:
        return [result for test in self.tests if (result := read_result(test))]

    @property
    def graded(self) -> list[NotebookNode]:
        return [cell for cell in self.cells if is_grade(cell) or is_task(cell)]

    @property
    def is_blank(self) -> bool:
        return bool(self.answers) and all(BLANK in tags(cell) for cell in self.answers)

    @property
    def points(self) -> float:
        return sum(cell.metadata.nbgrader.points for cell in self.graded)

    @property
    def score(self) -> float:
        """As nbgrader's GetGrades leaves it, with any marks given by hand."""
        return sum(cell.metadata.nbgrader.score for cell in self.graded)


def exercises(notebook: NotebookNode) -> list[Exercise]:
    """If cells were added below the last exercise's section, one with no name holds them."""
    ran = set(cells_to_run(notebook))
    found: list[Exercise] = []
    current: Exercise | None = None
    waiting: list[NotebookNode] = []
    heading = text = ""
    for index, cell in enumerate(notebook.cells):
        if ADDED in tags(cell):
            # A changed demonstration is part of the work only if an answer draws on it.
            if DEMO not in tags(cell) or index in ran:
                (current.cells if current else waiting).append(cell)
        elif is_solution(cell) or is_grade(cell) or is_task(cell):
            if found and _continues(found[-1], cell, under_new_heading=current is None):
                current = found[-1]
            else:
                asked = cell.source if is_task(cell) else text
                current = Exercise(exercise_name(cell), _title(cell, heading, asked))
                found.append(current)
            current.cells += [*waiting, cell]
            waiting, heading, text = [], "", ""
        elif cell.cell_type == "markdown":
            text = cell.source
            if headings := HEADING.findall(FENCED.sub("", text)):
                heading, current = headings[-1], None
    return [*found, Exercise("", "Other cells that you added", waiting)] if waiting else found


def _continues(exercise: Exercise, cell: NotebookNode, under_new_heading: bool) -> bool:
    if "exercise" in cell.metadata.get("gpumem", {}):
        return exercise_name(cell) == exercise.name
    # In any other notebook, tests judge the answers above them.
    if is_test(cell):
        return exercise.graded == exercise.tests
    return not (under_new_heading or exercise.graded or is_grade(cell) or is_task(cell))


def _title(cell: NotebookNode, heading: str, text: str) -> str:
    """The heading that no other exercise has taken, or else the question just above."""
    paragraphs = [p for p in text.split("\n\n") if p.strip() and not p.startswith("<")]
    if cell.cell_type == "markdown" and not HEADING.search(text):
        heading = ""  # It heads the lesson's section, not this question.
    if is_task(cell):
        heading = next(iter(HEADING.findall(text)), heading)
    title = re.sub(r"\*\*|★|</?\w+>", "", heading or next(iter(paragraphs), ""))
    return textwrap.shorten(title, LONGEST_TITLE, placeholder=" …") or exercise_name(cell)
