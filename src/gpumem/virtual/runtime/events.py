"""Event management."""

from gpumem.virtual.device import current
from gpumem.virtual.runtime.calls import event_of, returns, stream_of, unsigned, working
from gpumem.virtual.runtime.streams import check_capture_flags
from gpumem.virtual.runtime.types import Opaque, cudaEvent_t
from gpumem.virtual.status import INVALID_VALUE, NOT_READY, Failure

_DISABLE_TIMING, _INTERPROCESS, _KNOWN_FLAGS = 2, 4, 7


@returns(1)
def cudaEventCreate() -> cudaEvent_t:
    """A new event."""
    return cudaEvent_t(working().queue.create_event().handle)


@returns(1)
def cudaEventCreateWithFlags(flags: int) -> cudaEvent_t:
    """A new event. With `cudaEventDisableTiming` it only orders work."""
    flags = unsigned(flags)
    timing = not flags & _DISABLE_TIMING
    if flags > _KNOWN_FLAGS or (flags & _INTERPROCESS and timing):
        raise Failure(INVALID_VALUE)
    return cudaEvent_t(working().queue.create_event(timing).handle)


@returns(0)
def cudaEventDestroy(event: Opaque) -> None:
    """Give up an event."""
    del current().queue.events[event_of(event).handle]


@returns(0)
def cudaEventRecord(event: Opaque, stream: Opaque) -> None:
    """Put the event in a stream, behind the work already there."""
    current().queue.record(event_of(event), stream_of(stream))


@returns(0)
def cudaEventRecordWithFlags(event: Opaque, stream: Opaque, flags: int) -> None:
    """As cudaEventRecord."""
    check_capture_flags(flags)
    current().queue.record(event_of(event), stream_of(stream))


@returns(0)
def cudaEventSynchronize(event: Opaque) -> None:
    """Wait for the work ahead of the event."""
    current().queue.wait(event_of(event).marks)


@returns(0)
def cudaEventQuery(event: Opaque) -> None:
    """cudaSuccess if the work ahead of the event is done, else cudaErrorNotReady."""
    if not current().queue.poll(event_of(event).marks):
        raise Failure(NOT_READY)


@returns(1)
def cudaEventElapsedTime(start: Opaque, end: Opaque) -> float:
    """The modelled milliseconds between two events. It does not wait for them."""
    return current().queue.milliseconds(event_of(start), event_of(end))
