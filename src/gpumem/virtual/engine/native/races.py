"""Finds two threads on one element with nothing to order them. A race cell keeps two visits:
the last that wrote the element, and the first since a barrier that read it."""

from gpumem.virtual.engine.contract import WARP
from gpumem.virtual.engine.native import locks
from gpumem.virtual.engine.native import structures as s
from gpumem.virtual.engine.native.primitives import copy, load_word
from gpumem.virtual.engine.native.records import record_fault
from gpumem.virtual.engine.native.stamps import kind_of, own_stamp, own_visit, stamp_of
from gpumem.virtual.engine.native.structures import AccessRow, Window, Worker

MOST_LOST = 1 << 16
"""A thread loses at most this many stores, so one that retries until its own stays can end."""


def check(worker: Worker, access: AccessRow, window: Window, offset: int, value: int) -> bool:
    """Note an access in its cells, and record any race. Returns whether a store is to be lost."""
    first = offset >> window.cell_shift
    covered = first < window.cells
    on_lock = lost = False
    if worker.has_locks:
        locks.note_fence(worker)
        on_lock = covered and locks.is_lock(access, window, first)
    if covered and worker.finds_races and not worker.error and not on_lock:
        overwrites = access.kind == s.WRITE and window.writers[first] != 0
        unchanged = overwrites and _holds_already(worker, window.host + offset, access.size, value)
        last = min((offset + access.size - 1) >> window.cell_shift, window.cells - 1)
        for cell in range(first, last + 1):
            other = _visit(worker, access, window, cell, unchanged)
            if other:
                record_fault(worker, s.RACE, access, window.base + offset, window.memory, other)
                lost = lost or worker.losing_store
                worker.losing_store = False
    if worker.has_locks and (on_lock or access.kind >= s.ATOMIC):
        locks.note_atomic(worker)
    return lost


def _holds_already(worker: Worker, host: int, size: int, value: int) -> bool:
    if size > s.WORD:
        return False
    copy(worker.sink, host, size)  # a whole word at `host` might run past its allocation
    return (load_word(worker.sink) ^ value) << (8 * (s.WORD - size)) == 0


def _concurrent(worker: Worker, window: Window, visit: int) -> bool:
    """Whether a visit is another thread's, with no barrier between it and now."""
    stamp = stamp_of(visit)
    if stamp < worker.block_stamp:
        # Nothing orders blocks, but each has shared memory of its own.
        return visit != 0 and window.memory == s.GLOBAL
    # With syncwarp, a warp counts as one thread. Its lanes' stamps differ in the lowest bits only.
    tolerated = WARP - 1 if worker.syncs_warps else 0
    return stamp >= worker.phase_stamp and (stamp ^ own_stamp(worker)) > tolerated


def _visit(worker: Worker, access: AccessRow, window: Window, cell: int, unchanged: bool) -> int:
    """Note this access in one cell. Returns the visit that it races with, or 0."""
    kind, writer, reader = access.kind, window.writers[cell], window.readers[cell]
    with_writer = _concurrent(worker, window, writer)
    with_reader = _concurrent(worker, window, reader)
    if worker.has_locks:
        with_writer = with_writer and not locks.ordered(worker, writer, window.write_times[cell])
        with_reader = with_reader and not locks.ordered(worker, reader, window.read_times[cell])

    if kind == s.READ:
        if not with_reader:
            window.readers[cell] = own_visit(worker, access)
            if worker.has_locks:
                window.read_times[cell] = worker.clock
        return writer if with_writer and kind_of(writer) != s.MONOTONE else 0

    atomic, plain_writer = kind >= s.ATOMIC, kind_of(writer) == s.WRITE
    if with_writer and atomic and kind_of(writer) >= s.ATOMIC:
        return reader if with_reader and kind == s.ATOMIC else 0
    if with_writer and with_reader and plain_writer and not atomic and not unchanged:
        # On a GPU, threads that update one element all read the old value, and one store is left.
        # Here they run one after another, so the first store stays and the others are lost.
        past = worker.pasts[worker.thread.number]
        if past.lost < MOST_LOST:
            past.lost += 1
            worker.losing_store = True
            return writer
    # A store that sets a counter to zero must come before every atomic, so the cell keeps it.
    may_race_later = window.memory == s.GLOBAL or stamp_of(writer) == own_stamp(worker)
    if not (atomic and plain_writer and may_race_later):
        window.writers[cell] = own_visit(worker, access)
        if worker.has_locks:
            window.write_times[cell] = worker.clock
    if with_writer:
        # Threads that all store the same value, as in `found[0] = True`, cannot disagree.
        return 0 if unchanged and plain_writer else writer
    return reader if with_reader and kind != s.MONOTONE else 0
