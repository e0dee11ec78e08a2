"""Works out what each attempt earns, and which one gives the mark. It writes nothing."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from nbformat import NotebookNode
from nbgrader.converters import Autograde, GenerateFeedback
from nbgrader.preprocessors import AssignLatePenalties, Execute, GetGrades, SaveAutoGrades
from nbgrader.utils import determine_grade, is_grade, is_task
from traitlets.utils.importstring import import_item

from gpumem.grader.attempts import Attempt
from gpumem.grader.course import Course
from gpumem.grader.hand_marks import HandMarks, Ruling, answers_in
from gpumem.grader.results import exercise_name

Resources = dict[str, Any]
# Each of these opens the gradebook anew and commits cell by cell, which takes longer than most
# notebooks do, and could leave half a mark. recording.py stores the same in one transaction.
DONE_HERE = (SaveAutoGrades, AssignLatePenalties, GetGrades)


class Stages:
    """The course's nbgrader stages, but for the running of cells."""

    def __init__(self, course: Course) -> None:
        options = {"config": course.config, "log": course.log}

        def made(names: list) -> list:
            classes = [import_item(name) if isinstance(name, str) else name for name in names]
            return [stage(**options) for stage in classes if not issubclass(stage, Execute)]

        grading = made(Autograde(course.directory, **options).autograde_preprocessors)
        feedback = made(GenerateFeedback(course.directory, **options).preprocessors)
        saving = next(
            (place for place, stage in enumerate(grading) if isinstance(stage, SaveAutoGrades)),
            len(grading),
        )
        self.before_scoring = grading[:saving]
        self.after_saving = [s for s in (*grading[saving:], *feedback) if type(s) not in DONE_HERE]
        self._lateness = next((s for s in grading if isinstance(s, AssignLatePenalties)), None)
        if self._lateness:
            self._lateness.init_plugin()

    def penalty(self, student: str, score: float, seconds_late: float) -> float | None:
        if not (self._lateness and seconds_late > 0):
            return None
        penalty = self._lateness.plugin_inst.late_submission_penalty(student, score, seconds_late)
        return None if penalty is None else max(0, min(penalty, score))


@dataclass(frozen=True)
class CellScore:
    exercise: str
    points: float
    auto: float | None
    """None for what only a person can mark."""
    ruling: Ruling
    extra: float

    @property
    def is_unmarked(self) -> bool:
        return self.auto is None and self.ruling.score is None and self.points > 0

    @property
    def score(self) -> float:
        given = self.auto if self.ruling.score is None else self.ruling.score
        return 0 if given is None else given + self.extra


@dataclass(frozen=True)
class Scored:
    attempt: Attempt
    notebook: NotebookNode
    cells: dict[str, CellScore]
    """By grade id."""
    seconds_late: float
    penalty: float | None
    ceiling: float
    """The most that it could earn once all is marked."""

    @property
    def mark(self) -> float:
        return sum(cell.score for cell in self.cells.values()) - (self.penalty or 0)

    @property
    def unmarked(self) -> list[str]:
        return [name for name, cell in self.cells.items() if cell.is_unmarked]


@dataclass(frozen=True)
class Scorer:
    """For one student in one assignment."""

    stages: Stages
    resources: Resources
    due: datetime | None
    by_hand: HandMarks
    extra_credit: dict[str, float]

    def score(self, attempt: Attempt, notebook: NotebookNode) -> Scored:
        """`notebook` holds the outputs of its run."""
        for stage in self.stages.before_scoring:
            notebook, _ = stage(notebook, self.resources)
        answers, cells = answers_in(notebook), {}
        for cell in notebook.cells:
            if is_grade(cell) or is_task(cell):
                name, points = cell.metadata.nbgrader.grade_id, cell.metadata.nbgrader.points
                auto = determine_grade(cell)[0] if is_grade(cell) else None
                ruling = self.by_hand.rule(name, answers[name], auto, points)
                extra = self.extra_credit.get(name, 0)
                cells[name] = CellScore(exercise_name(cell), points, auto, ruling, extra)
        time = attempt.first.time
        late = max(0, (time - self.due).total_seconds()) if time and self.due else 0
        total = sum(cell.score for cell in cells.values())
        most = total + sum(cell.points + cell.extra for cell in cells.values() if cell.is_unmarked)
        student = self.resources["nbgrader"]["student"]
        ceiling = most - (self.stages.penalty(student, most, late) or 0)
        penalty = self.stages.penalty(student, total, late)
        return Scored(attempt, notebook, cells, late, penalty, ceiling)


def choose(scored: list[Scored]) -> Scored:
    """The best of the contenders; of equals, the least late, and then the last.

    But if another could still beat it, that one goes into the gradebook, to be marked first.
    """

    def rank(each: Scored) -> tuple[float, float, bool]:
        return round(each.mark, 6), -each.seconds_late, not each.attempt.first.marked_late

    best = max(reversed(scored), key=rank)
    open_ones = [each for each in scored if each.unmarked and each.ceiling > best.mark + 1e-6]
    return best if best.unmarked or not open_ones else max(open_ones, key=rank)
