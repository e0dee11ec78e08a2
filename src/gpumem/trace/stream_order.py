"""CUDA's rules for the order of work in streams. The virtual GPU's queue, the findings and the
timeline all take them from here."""

from typing import Generic, TypeVar

from gpumem.trace.events import DEFAULT_STREAM

T = TypeVar("T")

MOST_NON_BLOCKING = 4096
"""Past this many, the oldest counts as blocking. That can hide a missing wait, never invent one."""


class StreamOrder(Generic[T]):
    """Says which streams' latest work a call follows. `T` is what the user knows of that work."""

    def __init__(self) -> None:
        self.latest: dict[int, T] = {}
        """By stream. The user sets it on queueing something, and may drop what has finished."""
        self._non_blocking: dict[int, None] = {}

    def create(self, stream: int, blocking: bool) -> None:
        self._non_blocking.pop(stream, None)
        if not blocking:
            self._non_blocking[stream] = None
        if len(self._non_blocking) > MOST_NON_BLOCKING:
            del self._non_blocking[next(iter(self._non_blocking))]

    def ahead_of(self, stream: int) -> list[T]:
        """What must finish before the next thing queued in this stream starts.

        The default stream waits for every blocking stream, and every blocking stream for it.
        """
        if stream == DEFAULT_STREAM:
            return [work for other, work in self.latest.items() if other not in self._non_blocking]
        if stream in self._non_blocking:
            return self._latest_of(stream)
        return self._latest_of(stream, DEFAULT_STREAM)

    def ahead_of_wait(self, stream: int) -> list[T]:
        """What a wait follows: the host's for this stream, or this stream's for an event.

        A wait is no work, so here a blocking stream does not follow the default one. A wait for an
        event that was never recorded does nothing at all.
        """
        return self.ahead_of(stream) if stream == DEFAULT_STREAM else self._latest_of(stream)

    def _latest_of(self, *streams: int) -> list[T]:
        return [self.latest[stream] for stream in streams if stream in self.latest]
