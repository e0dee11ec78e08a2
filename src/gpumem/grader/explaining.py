"""Says why a mark is what it is: notes for the student, and questions for the instructor."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

from gpumem.grader.attempts import Arrival, Attempt, contenders
from gpumem.grader.hand_marks import HandMarks, answers_in
from gpumem.grader.history import History
from gpumem.grader.scoring import Scored
from gpumem.grader.submitted import TIMESTAMP
from gpumem.units import number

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
                f"Another {kind}{_when(first)}, {other.attempt.file}, earns {earns}{after}, "
                "and does not count."
            )


def replaced_tries(attempts: list[Attempt], due: datetime | None) -> Iterator[str]:
    weighed = contenders(attempts, due)
    if replaced := [each for each in attempts if each.has_answers and each not in weighed]:
        times = "".join(_when(each.first) for each in replaced[-1:])
        more = f", and {len(replaced) - 1} more" if len(replaced) > 1 else ""
        yield f"A later hand-in that was not late replaced the one{times or ' before it'}{more}."


def extension(length: timedelta, due: datetime | None) -> Iterator[str]:
    if length and due:
        yield f"The due date is extended to {due:%Y-%m-%d %H:%M} UTC."


def hand_mark_notes(counted: Scored, by_hand: HandMarks) -> Iterator[str]:
    for cell in counted.cells.values():
        given, auto = cell.ruling.score, cell.auto
        if given is not None and auto is not None and given != auto:
            yield f"{cell.exercise} has {number(given)} by hand, not the check's {number(auto)}."
        if cell.extra:
            yield f"{cell.exercise} has {number(cell.extra)} of extra credit."
        if cell.ruling.note:
            yield cell.ruling.note.format(cell.exercise)
    for name in by_hand.outdated_comments(answers_in(counted.notebook)):
        yield f"The comment on {name} was written about another answer."


def faulty_test_notes(counted: Scored, faulty: dict[str, str]) -> Iterator[str]:
    for name in faulty:
        yield f"The check of {counted.cells[name].exercise} is at fault, so its score is not final."


def doubts_about_time(
    counted: Scored, history: History, due: datetime | None, folder: Path
) -> Iterator[str]:
    """For work that escapes a penalty only if it came on time. `folder` is in submitted/."""
    first = counted.attempt.first
    before = [each.first for each in history.attempts if each.first.seen < first.seen]
    if first.reused_time and not counted.seconds_late:
        doubt = "The roster gives this hand-in the time of another. Is it an old roster?"
    elif first.time is None and history.was_missing:
        doubt = "This hand-in has no time, so no penalty, but it was missing after the due date."
    elif first.time is None and any(due and each.time and each.time > due for each in before):
        doubt = "This hand-in has no time, so no penalty, but the one before it was late."
    else:
        return
    stamp = (folder / TIMESTAMP).as_posix()
    yield f"{doubt} Grade again with a roster that has its time, or write that in {stamp}."


def questions(counted: Scored, faulty: dict[str, str]) -> Iterator[str]:
    """`faulty` says, by grade id, why a test fails the instructor's solution."""
    for name, why in faulty.items():
        yield (
            f"The check of {counted.cells[name].exercise} fails the course's own solution "
            f"({' '.join(why.split())[:200]}). Fix it, or give a score in formgrader."
        )
    for cell in counted.cells.values():
        if cell.ruling.doubt:
            doubt = cell.ruling.doubt.format(cell.exercise)
            # formgrader shows Resolve only beside a manual score.
            or_else = "" if cell.ruling.score is None else " or press Resolve"
            yield f"{doubt} In formgrader, give a score{or_else}."
    if unmarked := [counted.cells[name].exercise for name in counted.unmarked]:
        yield f"Not marked yet: {', '.join(unmarked)}. Mark in formgrader, and grade again."
