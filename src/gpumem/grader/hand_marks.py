"""Marks given by hand. Each belongs to the answer that the instructor was looking at.

nbgrader's gradebook has one manual score for a cell, whatever the student hands in next. So the
scores are kept here, by answer, and the gradebook is given those of the attempt that counts.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from nbformat import NotebookNode
from nbgrader.api import Comment, Grade
from nbgrader.utils import is_grade, is_solution, is_task

from gpumem.grader import storage
from gpumem.units import number

Answers = dict[str, str]
"""For each cell that can be marked or commented on, a digest of the answer that it is about."""


def answers_in(notebook: NotebookNode) -> Answers:
    """A test is about the answer above it, and a task about all of them."""
    answers, latest = {}, ""
    for cell in notebook.cells:
        if is_solution(cell):
            lines = [line.rstrip() for line in cell.source.splitlines() if line.strip()]
            latest = storage.digest(lines)
        if is_solution(cell) or is_grade(cell):
            answers[cell.metadata.nbgrader.grade_id] = latest
    everything = storage.digest(list(answers.values()))
    tasks = [cell.metadata.nbgrader.grade_id for cell in notebook.cells if is_task(cell)]
    return answers | dict.fromkeys(tasks, everything)


@dataclass(frozen=True)
class HandMark:
    cell: str
    answer: str
    score: float | None
    """None if the instructor has looked, and lets the check's score stand."""
    auto: float | None
    points: float
    """The check's score and the cell's points at the time."""


@dataclass(frozen=True)
class Ruling:
    """What the hand marks mean for one cell of one attempt."""

    score: float | None = None
    note: str = ""
    doubt: str = ""
    """What the instructor must confirm. Both texts have `{}` for the exercise's name."""


@dataclass
class HandMarks:
    marks: list[HandMark] = field(default_factory=list)
    """The latest comes last."""
    written: dict[str, list[list]] = field(default_factory=dict)
    """For each cell, the manual score and flag that the grader left in the gradebook. While they
    are being changed there are two, so that a killed run's own writing is not taken for a mark."""
    points: dict[str, float] = field(default_factory=dict)
    """What each cell was worth then."""
    comments: dict[str, list[str]] = field(default_factory=dict)
    """For each cell, its comment and the answer that this was written about."""

    def gather(
        self, grades: Iterable[Grade], comments: Iterable[Comment], shown: Callable[[], Answers]
    ) -> None:
        """Takes in what was entered since the grader last wrote, about the answers `shown`."""
        for grade in grades:
            if self._was_entered(grade):
                answer = shown().get(grade.name, "")
                # This run may already have given the gradebook new points.
                score, points = grade.manual_score, self.points.get(grade.name) or grade.max_score
                self.add(HandMark(grade.name, answer, score, grade.auto_score, points))
                self.written[grade.name] = [_state(grade)]
        for comment in comments:
            known = self.comments.get(comment.name, [None])[0]
            if not comment.manual_comment:
                self.comments.pop(comment.name, None)
            elif comment.manual_comment != known:
                self.comments[comment.name] = [
                    comment.manual_comment,
                    shown().get(comment.name, ""),
                ]

    def _was_entered(self, grade: Grade) -> bool:
        if grade.name not in self.written:
            return grade.manual_score is not None
        # formgrader's Resolve button only clears the flag.
        return not any(
            score == grade.manual_score and (grade.needs_manual_grade or not flagged)
            for score, flagged in self.written[grade.name]
        )

    def add(self, new: HandMark) -> None:
        self.marks = [m for m in self.marks if (m.cell, m.answer) != (new.cell, new.answer)]
        self.marks.append(new)

    def add_missing(self, other: "HandMarks") -> None:
        """Marks from another gradebook, where this one has none for the same answer."""
        known = {(mark.cell, mark.answer) for mark in self.marks}
        self.marks[:0] = [mark for mark in other.marks if (mark.cell, mark.answer) not in known]
        self.comments = other.comments | self.comments

    def rule(self, cell: str, answer: str, auto: float | None, points: float) -> Ruling:
        marks = [mark for mark in self.marks if mark.cell == cell]
        if not points:
            # An exercise that has been dropped takes its marks with it.
            marks = [mark for mark in marks if not mark.points]
        for mark in marks:
            if mark.answer == answer:
                return Ruling(mark.score, doubt=_doubt_about_same_answer(mark, auto, points))
        if not marks or (last := marks[-1]).score is None:
            return Ruling()
        given = f"The hand mark of {number(last.score)} in {{}} was for another answer"
        note = f"{given}, and does not count for this one."
        if auto is None:
            return Ruling(note=note)
        was_deduction = last.auto is not None and last.score < last.auto
        if auto >= last.score and not was_deduction:
            return Ruling(note=note)
        return Ruling(note=note, doubt=f"{given}. This one has the check's {number(auto)}.")

    def outdated_comments(self, answers: Answers) -> list[str]:
        """The cells whose comment was written about another answer."""
        return [cell for cell, (_, answer) in self.comments.items() if answer != answers.get(cell)]

    def expect(self, grades: Iterable[Grade], keep_old: bool) -> None:
        for grade in grades:
            old = self.written.get(grade.name, []) if keep_old else []
            self.written[grade.name] = [*old, _state(grade)]
            self.points[grade.name] = grade.max_score


def unmarked(grades: Iterable[Grade]) -> list[str]:
    """The cells that are worth points, and that neither a check nor a person has scored."""
    return [
        g.name for g in grades if g.max_score and g.auto_score is None and g.manual_score is None
    ]


def _state(grade: Grade) -> list:
    return [grade.manual_score, grade.needs_manual_grade]


def _doubt_about_same_answer(mark: HandMark, auto: float | None, points: float) -> str:
    if mark.score is None:
        return ""
    given = f"The hand mark of {number(mark.score)} in {{}} counts"
    if points != mark.points:
        return f"{given}, but was out of {number(mark.points)}, not {number(points)}."
    if auto is not None and auto != mark.auto and auto > mark.score:
        return f"{given}, but the check's score has since become {number(auto)}."
    return ""
