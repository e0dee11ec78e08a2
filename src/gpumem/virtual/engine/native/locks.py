"""The order that a kernel's own locks and flags give its accesses.

One thread's access can be ordered before another's only if the first thread then runs an atomic
or a fence (a release), and the second an atomic (an acquire). Any such pair is taken on trust,
so a right kernel gets no race, and accesses that no lock could cover are still compared.
Time is `Worker.clock`, which counts the releases and acquires of a launch.
"""

from gpumem.virtual.engine.contract import WARP
from gpumem.virtual.engine.native.primitives import out_of_line
from gpumem.virtual.engine.native.stamps import kind_of, stamp_of, thread_of
from gpumem.virtual.engine.native.structures import MONOTONE, AccessRow, Window, Worker


@out_of_line
def note_fence(worker: Worker) -> None:
    """A fence only sets `Worker.fenced`, as it may be in a build that keeps no times."""
    if worker.fenced:
        worker.fenced = False
        worker.clock += 1
        worker.pasts[worker.thread.number].released = worker.clock


@out_of_line
def note_atomic(worker: Worker) -> None:
    past = worker.pasts[worker.thread.number]
    worker.clock += 1
    past.released = past.acquired = worker.block_acquired = worker.clock


def is_lock(access: AccessRow, window: Window, cell: int) -> bool:
    """Whether an element is a lock or a flag. Once it is one, it stays one."""
    if access.kind == MONOTONE:
        window.writers[cell] = MONOTONE
    return kind_of(window.writers[cell]) == MONOTONE


@out_of_line
def ordered(worker: Worker, visit: int, time: int) -> bool:
    """Whether a lock may order a visit, made at `time`, before this thread's access."""
    acquired = _latest(worker, worker.thread.number, False)
    if stamp_of(visit) < worker.block_stamp:
        # That block's times are gone. In this one, a barrier passes an acquire on to all.
        return max(acquired, worker.acquired_before_barrier) > time
    return min(acquired, _latest(worker, thread_of(stamp_of(visit)), True)) > time


def _latest(worker: Worker, thread: int, release: bool) -> int:
    """A thread's last release or acquire. Where lanes meet, any of them may act for its warp."""
    first = thread - thread % WARP if worker.lanes_meet else thread
    end = min(first + WARP, worker.thread_count) if worker.lanes_meet else thread + 1
    time = 0
    for lane in range(first, end):
        time = max(time, worker.pasts[lane].released if release else worker.pasts[lane].acquired)
    return time
