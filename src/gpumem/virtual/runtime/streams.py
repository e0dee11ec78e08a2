"""Stream management."""

from gpumem.virtual.device import current
from gpumem.virtual.runtime.calls import event_of, returns, signed, stream_of, unsigned, working
from gpumem.virtual.runtime.types import Opaque, cudaStream_t
from gpumem.virtual.status import INVALID_HANDLE, INVALID_VALUE, NOT_READY, Failure
from gpumem.virtual.streams import PER_THREAD

_NON_BLOCKING = 1
_LEAST_PRIORITY, _GREATEST_PRIORITY = 0, -5


@returns(1)
def cudaStreamCreate() -> cudaStream_t:
    """A new stream, ordered against the default stream."""
    return _create(0, 0)


@returns(1)
def cudaStreamCreateWithFlags(flags: int) -> cudaStream_t:
    """A new stream. With `cudaStreamNonBlocking` it is independent of the default stream."""
    return _create(unsigned(flags), 0)


@returns(1)
def cudaStreamCreateWithPriority(flags: int, priority: int) -> cudaStream_t:
    """A new stream. The priority is kept, and changes no modelled time."""
    return _create(unsigned(flags), signed(priority))


def _create(flags: int, priority: int) -> cudaStream_t:
    if flags > _NON_BLOCKING:
        raise Failure(INVALID_VALUE)
    priority = min(_LEAST_PRIORITY, max(_GREATEST_PRIORITY, priority))
    return cudaStream_t(working().queue.create_stream(not flags, priority).handle)


@returns(0)
def cudaStreamDestroy(stream: Opaque) -> None:
    """Give up a stream. Work already in it still runs."""
    handle = stream_of(stream).handle
    if handle <= PER_THREAD:
        raise Failure(INVALID_HANDLE)
    del current().queue.streams[handle]


@returns(0)
def cudaStreamSynchronize(stream: Opaque) -> None:
    """Wait for the work in one stream."""
    queue = current().queue
    queue.wait(queue.to_synchronise(stream_of(stream)))


@returns(0)
def cudaStreamQuery(stream: Opaque) -> None:
    """cudaSuccess if the stream's work is done, else cudaErrorNotReady."""
    queue = current().queue
    if not queue.poll(queue.to_synchronise(stream_of(stream))):
        raise Failure(NOT_READY)


@returns(0)
def cudaStreamWaitEvent(stream: Opaque, event: Opaque, flags: int) -> None:
    """Make later work in `stream` follow the event's latest record. The host does not wait."""
    check_capture_flags(flags)
    current().queue.wait_for_event(stream_of(stream), event_of(event))


def check_capture_flags(flags: int) -> None:
    """The one flag that exists is for a stream that is being captured into a graph."""
    if flags := unsigned(flags):
        raise Failure("cudaErrorIllegalState" if flags == 1 else INVALID_VALUE)


@returns(1)
def cudaStreamGetFlags(hStream: Opaque) -> int:
    """The flags that the stream was created with."""
    return 0 if stream_of(hStream).blocking else _NON_BLOCKING


@returns(1)
def cudaStreamGetPriority(hStream: Opaque) -> int:
    """The stream's priority. A lower number is more urgent."""
    return stream_of(hStream).priority


@returns(2)
def cudaDeviceGetStreamPriorityRange() -> tuple[int, int]:
    """The least and the greatest priority."""
    return _LEAST_PRIORITY, _GREATEST_PRIORITY
