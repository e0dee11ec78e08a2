"""The order that a kernel's own locks and flags give its accesses. Compiled, like the checker.

One thread's access can be ordered before another's only if the first thread then runs an atomic
or a fence (a release), and the second an atomic (an acquire). Any such pair is taken on trust,
so a right kernel gets no race, and accesses that no lock could cover are still compared.
Time is `Worker.clock`, which counts the releases and acquires of a launch.
"""

from gpumem.virtual.kernel.native import layout as c
from gpumem.virtual.kernel.native import raw


@raw.compiled
def own_history() -> int:
    w = raw.worker()
    return w.histories + raw.thread_at(w.thread).number * c.HISTORY_BYTES


@raw.compiled
def note_fence() -> None:
    """A fence only sets `Worker.fenced`, as it may be in a build that keeps no histories."""
    w = raw.worker()
    if w.fenced:
        w.fenced = 0
        w.clock += 1
        raw.history_at(own_history()).released = w.clock


@raw.compiled
def note_atomic() -> None:
    w = raw.worker()
    history = raw.history_at(own_history())
    w.clock += 1
    history.released = history.acquired = w.block_acquired = w.clock


@raw.compiled
def is_lock(writer: int, tag: int) -> bool:
    """Whether the element with this writer's cell is a lock or a flag. Once one, it stays one."""
    if tag & 3 == c.MONOTONE:
        raw.poke(writer, c.MONOTONE)
    return raw.peek(writer) & 3 == c.MONOTONE


@raw.compiled
def latest(thread: int, field: int) -> int:
    """A field of a thread's history. Where lanes meet, any of them may act for its warp."""
    w = raw.worker()
    spread = c.WARP - 1 if w.release_warps else 0
    lane, time = thread & ~spread, 0
    while lane <= thread | spread and lane < w.thread_count:
        time = max(time, raw.peek(w.histories + lane * c.HISTORY_BYTES + field))
        lane += 1
    return time


@raw.compiled
def ordered(cell: int, time: int) -> bool:
    """Whether a lock may order the access in a race cell, made at `time`, before this one."""
    w = raw.worker()
    stamp = cell >> c.TAG_BITS
    acquired = latest(raw.thread_at(w.thread).number, c.HISTORY_ACQUIRED)
    if stamp < w.block_stamp:
        # That block's histories are gone. In this one, a barrier passes an acquire on to all.
        return max(acquired, w.acquired_before_barrier) > time
    released = latest(stamp & (1 << c.THREAD_BITS) - 1, c.HISTORY_RELEASED)
    return min(acquired, released) > time
