"""Thins a real GPU's launch loops, so that reading them costs next to nothing per launch."""

from collections.abc import Iterable, Iterator

from gpumem.findings.run import kernel_of
from gpumem.trace.events import SUCCESS, Event, Launch, RecordEvent, Variables, Wait
from gpumem.trace.observed import ClockRead

CHANGES_NO_MEMORY = (Wait, RecordEvent, ClockRead, Variables)
ONE = (1, 1, 1)


def without_repeats(events: Iterable[Event]) -> Iterator[Event]:
    """Leave out a launch made twice already, in the same stream, with no memory call since.

    A real GPU says nothing about a launch, so a third like it shows nothing new. Launches of one
    thread all stay, to be counted.
    """
    stream = None
    seen: dict[tuple[object, ...], int] = {}
    for event in events:
        if type(event) is Launch and event.outcome is None and event.error == SUCCESS:
            if event.stream != stream:
                stream, seen = event.stream, {}
            key = (event.site, kernel_of(event), *[array.address for array in event.arguments])
            count = seen[key] = seen.get(key, 0) + 1
            if count > 2 and not (event.block == ONE and event.grid == ONE):
                continue
        elif not isinstance(event, CHANGES_NO_MEMORY):
            stream = None
        yield event
