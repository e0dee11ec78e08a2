"""Runs blocks one after another, and a block's threads in turn. Compiled, like the checker."""

from gpumem.virtual.kernel.native import layout as c
from gpumem.virtual.kernel.native import raw
from gpumem.virtual.kernel.native.checker import check, find, record
from gpumem.virtual.kernel.native.locks import note_fence

LAST_ROUND = 256
"""A sample, or a launch that has already failed, gives up on a block after this many rounds."""


@raw.compiled
def forget(address: int) -> None:
    window = raw.window_at(address)
    if address and window.written:
        raw.clear(window.written, (window.size >> 3) + 1)


@raw.compiled
def run_round() -> int:
    """Run each thread until it ends, waits or gives way. Returns how many gave way."""
    w = raw.worker()
    ready = number = 0
    while number < w.running_count:
        w.thread = w.threads + number * c.THREAD_BYTES
        thread = raw.thread_at(w.thread)
        if thread.resume and not thread.waiting:
            w.steps = 0
            frame = w.frames + number * c.FRAME_BYTES
            thread.resume = raw.call(thread.resume, frame, raw.worker_address())
            w.loop_passes += w.steps
            if w.locks:
                note_fence()
            if w.dry and thread.accesses >= c.LANE_ACCESSES:
                w.lanes_waiting -= thread.partners != 0
                thread.resume = thread.waiting = thread.partners = 0
            ready += (thread.resume != 0) & (thread.waiting == 0)
        number += 1
    return ready


@raw.compiled
def release_lanes() -> int:
    """Returns how many. `warps.release_warps` is compiled only for the kernels that need it."""
    w = raw.worker()
    before = w.lanes_waiting
    if before:
        raw.call(w.release_warps, w.sink, raw.worker_address())
    return before - w.lanes_waiting


@raw.compiled
def release_barrier() -> int:
    """Returns how many threads were waiting. As on a card, one that has ended holds no one up."""
    w = raw.worker()
    arrived = first = number = 0
    while number < w.running_count:
        w.thread = w.threads + number * c.THREAD_BYTES
        thread = raw.thread_at(w.thread)
        if thread.waiting:
            first = first or number << c.TAG_BITS | thread.waiting
            if thread.waiting != first & (1 << c.TAG_BITS) - 1 and not w.error:
                other = (w.phase_stamp << c.TAG_BITS) + first
                record(c.BARRIER, thread.waiting, 0, c.SHARED, other)
            thread.waiting = thread.partners = thread.present = 0
            arrived += 1
        number += 1
    w.lanes_waiting = 0
    w.arrived, w.tally, w.votes = arrived, w.votes, 0
    w.acquired_before_barrier = w.block_acquired
    w.phase_stamp += 1 << c.THREAD_BITS
    if w.phase_stamp - w.block_stamp >> c.THREAD_BITS + w.phase_bits:
        w.racing = 0
    return arrived


@raw.compiled
def run_block() -> None:
    w = raw.worker()
    forget(w.shared)
    forget(w.local)
    if w.histories:
        raw.clear(w.histories, w.thread_count * c.HISTORY_BYTES)
    w.block_acquired = w.acquired_before_barrier = 0
    w.racing, w.lanes_waiting = 1, 0
    w.block_stamp = w.phase_stamp = w.block + 1 << w.phase_bits + c.THREAD_BITS
    number = rounds = 0
    while number < w.running_count:
        thread = raw.thread_at(w.threads + number * c.THREAD_BYTES)
        thread.resume = w.entry
        thread.waiting = thread.accesses = thread.sleep = thread.partners = 0
        number += 1
    while (
        not w.stop and rounds < LAST_ROUND and (run_round() + release_lanes() or release_barrier())
    ):
        rounds += w.dry | w.error
    while number:
        number -= 1
        thread = raw.thread_at(w.threads + number * c.THREAD_BYTES)
        w.active_threads += thread.accesses != 0
        w.sleep = max(w.sleep, thread.sleep)


@raw.compiled
def run_blocks() -> None:
    """Run `chunk` blocks out of every `chunk_stride`, from `first_block` up to `last_block`."""
    w = raw.worker()
    w.block, left = w.first_block, w.chunk
    while w.block <= w.last_block and not w.stop:
        rows = w.block // w.gridDim_x
        w.blockIdx_x = w.block - rows * w.gridDim_x
        w.blockIdx_z = rows // w.gridDim_y
        w.blockIdx_y = rows - w.blockIdx_z * w.gridDim_y
        if w.whole_blocks:
            raw.call(w.entry, 0, raw.worker_address())
        else:
            run_block()
        w.block += 1
        left -= 1
        if not left:
            w.block += w.chunk_stride - w.chunk
            left = w.chunk


def exports() -> None:
    """Never run. Each function that it calls can be looked up by name in the machine code."""
    word = raw.peek(0)
    run_blocks()
    find(word)
    check(word, word, word, word, word, word)
