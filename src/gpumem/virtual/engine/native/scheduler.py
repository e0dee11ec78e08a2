"""Runs a core's blocks one after another, and a block's threads in turn."""

from ctypes import sizeof

from gpumem.virtual.engine.native import stamps
from gpumem.virtual.engine.native import structures as s
from gpumem.virtual.engine.native.locks import note_fence
from gpumem.virtual.engine.native.primitives import call, clear, is_set, out_of_line
from gpumem.virtual.engine.native.records import record_fault
from gpumem.virtual.engine.native.structures import Window, Worker
from gpumem.virtual.engine.native.warps import release_lanes

LAST_ROUND = 256
"""A sample, or a launch that has already failed, gives up on a block after this many rounds."""
_PAST_BYTES = sizeof(s.ThreadPast)


@out_of_line
def run_blocks(worker: Worker) -> None:
    worker.block, left_in_chunk = worker.first_block, worker.chunk
    while worker.block <= worker.last_block and not is_set(worker.stop):
        rows = worker.block // worker.grid_size[0]
        worker.block_index[0] = worker.block % worker.grid_size[0]
        worker.block_index[1] = rows % worker.grid_size[1]
        worker.block_index[2] = rows // worker.grid_size[1]
        worker.block_stamp = stamps.first_stamp(worker.block, worker.phase_bits)
        worker.phase_stamp = worker.block_stamp
        if worker.whole_blocks:
            call(worker.entry, 0, worker)
        else:
            _run_block(worker)
        worker.block += 1
        left_in_chunk -= 1
        if not left_in_chunk:
            worker.block += worker.chunk_stride - worker.chunk
            left_in_chunk = worker.chunk


def _run_block(worker: Worker) -> None:
    if not worker.screening:
        _mark_unwritten(worker.shared)
        _mark_unwritten(worker.local)
        clear(worker.pasts, worker.thread_count * _PAST_BYTES)
    worker.block_acquired = worker.acquired_before_barrier = worker.lanes_waiting = 0
    worker.finds_races = True
    for number in range(worker.running_count):
        thread = worker.threads[number]
        thread.resume, thread.barrier = worker.entry, None
        thread.accesses = thread.sleep_ns = thread.partners = 0
    rounds = 0
    while not is_set(worker.stop) and rounds < LAST_ROUND and _advance(worker):
        if worker.sampling or worker.error:
            rounds += 1
    for number in range(worker.running_count):
        worker.active_threads += worker.threads[number].accesses != 0
        worker.sleep_ns = max(worker.sleep_ns, worker.threads[number].sleep_ns)


def _mark_unwritten(window: Window) -> None:
    if window.written:
        clear(window.written, window.size // 8 + 1)


def _advance(worker: Worker) -> bool:
    """Give each thread a turn, then release those that can go on. Returns whether any can."""
    ready = _run_round(worker)
    if worker.lanes_waiting:
        ready += release_lanes(worker)
    return ready > 0 or _release_barrier(worker) > 0


def _run_round(worker: Worker) -> int:
    """Run each thread until it ends, waits or gives way. Returns how many gave way."""
    ready = 0
    for number in range(worker.running_count):
        thread = worker.threads[number]
        if thread.resume and not thread.barrier:
            worker.thread, worker.steps = thread, 0
            thread.resume = call(thread.resume, worker.frames + number * s.FRAME_BYTES, worker)
            if worker.screening and is_set(worker.stop):
                return 0
            worker.loop_passes += worker.steps
            if worker.has_locks:
                note_fence(worker)
            if worker.sampling and thread.accesses >= s.SAMPLED_ACCESSES:
                worker.lanes_waiting -= thread.partners != 0
                thread.resume, thread.barrier, thread.partners = 0, None, 0
            ready += thread.resume != 0 and not thread.barrier
    return ready


def _release_barrier(worker: Worker) -> int:
    """Returns how many threads were waiting. As on a GPU, one that has ended holds no one up."""
    arrived = first = 0
    for number in range(worker.running_count):
        worker.thread = thread = worker.threads[number]
        if thread.barrier:
            first = first or stamps.own_visit(worker, thread.barrier)
            if thread.barrier.number != stamps.access_of(first) and not worker.error:
                if worker.screening:
                    worker.stop[0] = True
                else:
                    record_fault(worker, s.BARRIER, thread.barrier, 0, s.SHARED, first)
            thread.barrier = None
            thread.partners = thread.present = thread.ballot = 0
            arrived += 1
    worker.last_arrivals, worker.last_votes = arrived, worker.votes
    worker.lanes_waiting = worker.votes = 0
    worker.acquired_before_barrier = worker.block_acquired
    worker.phase_stamp += stamps.ONE_PHASE
    if stamps.block_of(worker.phase_stamp, worker.phase_bits) != worker.block:
        # The count of barriers has overflowed, so stamps say nothing for the rest of this block.
        worker.finds_races = False
        if worker.screening:
            worker.stop[0] = True
    return arrived
