"""Says why a mark is what it is: notes for the student, and questions for the instructor."""

from collections.abc import Iterator
from datetime import datetime

from gpumem.grader.attempts import Arrival
from gpumem.grader.hand_marks import HandMarks, answers_in
from gpumem.grader.reports.rows import number
from gpumem.grader.scoring import Scored

CLOCK_STOP = (
    "A cell was stopped by the clock, which a busy machine can cause. Grade again: "
    "if it is stopped a second time, the score stands."
)


def _when(arrival: Arrival) -> str:
    return f" of {arrival.time:%Y-%m-%d %H:%M} UTC" if arrival.time else ""


def repeats(counted: Scored, arrivals: list[Arrival], due: datetime | None) -> Iterator[str]:
    """`arrivals` are all those of the same answers."""
    first = counted.attempt.first
    if first.marked_late:
        yield "Canvas marks this hand-in as late."
    after = max(filter(None, (due, first.time)), default=datetime.max)
    if due and any(arrival.time and arrival.time > after for arrival in arrivals):
        yield f"These answers came again later, unchanged. The first hand-in{_when(first)} counts."


def other_tries(counted: Scored, scored: list[Scored]) -> Iterator[str]:
    for other in scored:
        if other is not counted:
            first = other.attempt.first
            kind = "late hand-in" if other.seconds_late or first.marked_late else "hand-in"
            earns = f"at most {number(other.ceiling)}" if other.unmarked else number(other.mark)
            after = " after its penalty" if other.penalty else ""
            yield (
                f"Another {kind}{_when(first)}, {other.attempt.file}, earns {earns}{after}. "
                "The best one counts."
            )


def hand_mark_notes(counted: Scored, by_hand: HandMarks) -> Iterator[str]:
    for cell in counted.cells.values():
        if cell.ruling.note:
            yield cell.ruling.note.format(cell.exercise)
    for name in by_hand.outdated_comments(answers_in(counted.notebook)):
        yield f"The comment on {name} was written about another answer."


def questions(counted: Scored) -> Iterator[str]:
    for cell in counted.cells.values():
        if cell.ruling.doubt:
            doubt = cell.ruling.doubt.format(cell.exercise)
            yield f"{doubt} In formgrader, give a score or press Resolve."
    if unmarked := [counted.cells[name].exercise for name in counted.unmarked]:
        yield f"Not marked yet: {', '.join(unmarked)}. Mark in formgrader, and grade again."
