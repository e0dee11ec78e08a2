"""The vector clocks stay small. What they order is held to a GPU in conformance/test_ordering."""

import itertools

from gpumem.trace.events import Launch, RecordEvent
from gpumem.trace.ordering import MOST_STREAMS, Ordering


def test_a_loop_that_makes_streams_and_never_waits_keeps_every_clock_small():
    ordering, numbers = Ordering(), itertools.count()

    def launch(stream):
        size = (1, 1, 1)
        event = Launch(call="", kernel="", grid=size, block=size, stream=stream)
        event.number = next(numbers)
        return ordering.apply(event)

    first = launch(1)
    for stream in range(2, 1000, 2):
        one, other = launch(stream), launch(stream + 1)
        mark = RecordEvent(call="", cuda_event=stream, stream=stream)
        mark.number = next(numbers)
        ordering.apply(mark)
        default = launch(0)
        assert one.overlaps(other)
        assert default.follows(one) and default.follows(other) and default.follows(first)
        assert len(default.clock) <= MOST_STREAMS + 1
