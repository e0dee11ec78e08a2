"""One virtual GPU: its memory, its queue and its error state."""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count

from gpumem.errors import UserError
from gpumem.record.calls import Recorder
from gpumem.timing.card import Card
from gpumem.trace.events import SUCCESS, Free
from gpumem.trace.kernel import KernelReport
from gpumem.trace.outcome import Outcome
from gpumem.virtual.memory import FIRST_ADDRESS, SPAN, AddressSpace, Allocation
from gpumem.virtual.status import Failure
from gpumem.virtual.strangers import refuse_stranger
from gpumem.virtual.streams import CudaEvent, Queue, Stream

DROPPED_BLOCKS, DROPPED_BYTES = 256, 512 << 20
_HANDLE_BITS = 28

_open: "weakref.WeakValueDictionary[int, Device]" = weakref.WeakValueDictionary()
_current: "Device | None" = None


class Device:
    def __init__(self, recorder: Recorder, card: Card) -> None:
        self.recorder = recorder
        self.card = card
        # A pointer or handle of one open device must mean nothing to another.
        self._slot = next(slot for slot in count() if slot not in _open)
        _open[self._slot] = self
        base = FIRST_ADDRESS + self._slot * SPAN
        self.memory = AddressSpace(base, card.properties["totalGlobalMem"])
        self.queue = Queue(card.copy_engines, first_handle=(self._slot + 1) << _HANDLE_BITS)
        self.lock = threading.RLock()
        self.flags = 0
        self.last_outcome: Outcome | None = None
        """Of the latest copy or memset, if it was accepted and moved anything."""
        self.last_error = SUCCESS
        self.sticky_error: str | None = None
        self.dropped: deque[tuple[int, Allocation]] = deque()
        """Numba's blocks that lost their last reference, and how much work was issued by then."""
        self.kernel_watchers: list[Callable[[Outcome], None]] = []
        """Called just before a kernel runs and, with the outcome's report filled in, just after."""
        self.explain: Callable[[Outcome, KernelReport], Sequence[str]] = lambda outcome, report: ()
        """Puts into words the faults so far of a kernel that is taking long."""

    def stream(self, handle: int) -> Stream:
        if (other := self._other((handle >> _HANDLE_BITS) - 1)) and handle in other.queue.streams:
            refuse_stranger("This stream")
        return self.queue.stream(handle)

    def event(self, handle: int) -> CudaEvent:
        if (other := self._other((handle >> _HANDLE_BITS) - 1)) and handle in other.queue.events:
            refuse_stranger("This event")
        return self.queue.event(handle)

    def check_own(self, address: int, what: str = "This device memory") -> None:
        if (other := self._other((address - FIRST_ADDRESS) // SPAN)) and other.memory.find(address):
            refuse_stranger(what)

    def _other(self, slot: int) -> "Device | None":
        return None if slot == self._slot else _open.get(slot)

    @property
    def closed(self) -> bool:
        return _open.get(self._slot) is not self

    def check(self) -> None:
        """After a kernel has faulted, every call that needs the device fails in the same way."""
        if self.sticky_error:
            raise Failure(self.sticky_error)

    def allocate(self, size: int) -> Allocation:
        try:
            return self.memory.allocate(size)
        except Failure:
            if not self.dropped and not self.queue.frees_pending():
                raise
        # A card would long since have reached the frees that are still queued here.
        self.queue.wait_for_all()
        self.collect()
        return self.memory.allocate(size)

    def limit_dropped(self) -> None:
        """Numba frees in batches, with a wait. So a loop that drops arrays holds few at a time."""
        if len(self.dropped) > DROPPED_BLOCKS or (
            sum(block.region.size for _, block in [*self.dropped]) > DROPPED_BYTES
        ):
            self.queue.wait_for_all()
            self.collect()

    def free(self, block: Allocation) -> None:
        """A free waits for every stream, as any of them might be using the block."""
        self.queue.wait_for_all()
        self.memory.free(block)

    def drop(self, block: Allocation) -> None:
        """Safe in a finaliser, which may run in the middle of any other call."""
        self.dropped.append((self.queue.issued, block))

    def collect(self) -> None:
        """Free the dropped blocks that no queued work can still use."""
        while self.dropped and self.queue.finished_before(self.dropped[0][0]):
            block = self.dropped.popleft()[1]
            if not block.region.freed:
                self.memory.free(block)
                self.recorder.add(Free(call="del", address=block.region.address, owner="numba"))

    def drain(self) -> None:
        """Run all queued work. A fault is left for the trace, and the next call, to report."""
        with self.lock:
            with suppress(Failure):
                self.queue.wait_for_all()
            self.collect()

    def reset(self) -> None:
        self.drain()
        self.memory.free_all()
        self.queue.destroy_handles()
        self.flags = 0
        # An H100 is lost to the process after a fault, reset or not.
        if self.sticky_error:
            self.sticky_error = "cudaErrorDevicesUnavailable"

    def close(self) -> None:
        """Drop queued work and release all memory."""
        with self.lock:
            self.queue.abandon()
            self.memory.free_all()
            self.dropped.clear()
            self.sticky_error = "cudaErrorContextIsDestroyed"
            if not self.closed:
                del _open[self._slot]


def current() -> Device:
    if _current is None:
        raise UserError("No virtual GPU is in use. Start with `%load_ext gpumem` or `gpumem run`.")
    return _current


def make_current(device: Device | None) -> None:
    """The session names the device that the runtime and numba.cuda act on, in all threads."""
    global _current
    _current = device
