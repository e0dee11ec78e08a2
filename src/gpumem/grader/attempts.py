"""A student's tries at one assignment, and the rule for which of them may count.

Nothing here touches a file or the gradebook. All times are UTC, without a zone.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime


@dataclass
class Arrival:
    """One time that an attempt was handed in."""

    upload: str
    """A digest of all the notebooks that came together."""
    modified: float
    """The file's own time, which tells one upload graded twice from two equal uploads."""
    seen: float
    """When the grader first met it."""
    time: datetime | None = None
    zone: str = ""
    """The course's time zone when `time` was read."""
    marked_late: bool = False
    """The platform says that it was late, though not when it came."""
    reused_time: bool = False
    """Another upload of the student's has the same time, as if the roster were an old one."""

    def is_on_time(self, due: datetime | None) -> bool:
        """Whether that is known. With a due date and no time, it is not."""
        if self.marked_late:
            return False
        return due is None or (self.time is not None and self.time <= due)


@dataclass
class Attempt:
    """One text of a notebook, however often it was handed in."""

    key: str
    file: str
    has_answers: bool
    notes: list[str] = field(default_factory=list)
    arrivals: list[Arrival] = field(default_factory=list)
    time_by_hand: datetime | None = None
    """The instructor's word on when it came, which overrules every arrival."""

    @property
    def dated(self) -> list[Arrival]:
        """The arrivals that count."""
        if self.time_by_hand is None:
            return self.arrivals
        corrected = replace(self.arrivals[0], marked_late=False, reused_time=False)
        return [replace(corrected, time=self.time_by_hand)]

    @property
    def first(self) -> Arrival:
        """The arrival by which lateness is judged."""
        first_seen = min(self.dated, key=lambda arrival: arrival.seen)
        if first_seen.time is None:
            return first_seen
        return min(self.dated, key=lambda arrival: arrival.time or datetime.max)

    def arrive(self, new: Arrival) -> None:
        """Adds an arrival, unless it is an upload that is only being graded again."""
        for known in self.arrivals:
            if (known.upload, known.modified) != (new.upload, new.modified):
                continue
            if new.time is None or new.time == known.time:
                return
            if new.reused_time and known.time:
                return
            if known.time is None or known.reused_time or known.zone != new.zone:
                # The right roster came later, or the zone has been corrected.
                known.time, known.zone, known.reused_time = new.time, new.zone, new.reused_time
                return
        self.arrivals.append(new)


def _in_order(attempts: list[Attempt]) -> list[tuple[Arrival, Attempt]]:
    """By time. An arrival with none follows all that the grader had met before it."""
    arrivals = [(arrival, attempt) for attempt in attempts for arrival in attempt.dated]
    arrivals.sort(key=lambda pair: pair[0].seen)
    places, latest = [], datetime.min
    for arrival, _ in arrivals:
        latest = max(latest, arrival.time or latest)
        places.append(arrival.time or latest)
    order = sorted(range(len(arrivals)), key=places.__getitem__)
    return [arrivals[index] for index in order]


def contenders(attempts: list[Attempt], due: datetime | None) -> list[Attempt]:
    """The attempts of which the best gives the mark, in the order that they were handed in.

    On time, each hand-in replaces the one before. Any other can only raise the mark.
    """
    answered = [attempt for attempt in attempts if attempt.has_answers]
    ordered = _in_order(answered or attempts)
    if not answered:
        return [attempt for _, attempt in ordered[-1:]]
    on_time = [attempt for arrival, attempt in ordered if arrival.is_on_time(due)]
    others = {attempt.key: attempt for arrival, attempt in ordered if not arrival.is_on_time(due)}
    standing = {attempt.key: attempt for attempt in on_time[-1:]}
    return list((standing | others).values())
