"""What a class got wrong: each exercise's losses, and the causes behind them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from gpumem.grader.faults import Fault, stored_faults
from gpumem.grader.reports.rows import Row


@dataclass(frozen=True)
class Slip:
    row: Row
    fault: Fault


@dataclass(frozen=True)
class Cause:
    words: str
    students: int
    example: Slip


@dataclass
class Trouble:
    """An exercise in which the class lost points."""

    episode: str
    title: str
    graded: int
    """How many students were graded in its episode."""
    slips: list[Slip] = field(default_factory=list)
    """At most one for each student."""
    blank: int = 0

    @property
    def students(self) -> int:
        return len(self.slips)

    @property
    def lost(self) -> float:
        """By those who tried it."""
        return sum(slip.fault.lost for slip in self.slips)

    @property
    def causes(self) -> list[Cause]:
        """The commonest first."""
        alike = defaultdict(list)
        for slip in self.slips:
            alike[slip.fault.cause].append(slip)
        causes = [Cause(words, len(own), max(own, key=_clarity)) for words, own in alike.items()]
        return sorted(causes, key=lambda cause: (-cause.students, -cause.example.fault.lost))


def _clarity(slip: Slip) -> tuple[bool, bool, bool]:
    """A good example has a line to point at, and a message whose numbers are not masked."""
    fault = slip.fault
    return bool(fault.line), bool(fault.code), "…" not in fault.message


def troubles(graded: list[Row]) -> list[Trouble]:
    """Of one episode's graded rows."""
    found: dict[str, Trouble] = {}
    for row in graded:
        for fault in stored_faults(row.entry):
            new = Trouble(row.assignment, fault.title, len(graded))
            trouble = found.setdefault(fault.exercise, new)
            if fault.cause:
                trouble.slips.append(Slip(row, fault))
            else:
                trouble.blank += 1
    return ranked(found.values())


def ranked(found: Iterable[Trouble]) -> list[Trouble]:
    return sorted(found, key=lambda t: (-t.students, -round(t.lost, 4), -t.blank, t.title))
