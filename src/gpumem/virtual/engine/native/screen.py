"""The quick check on one access. It only tells "surely right" from "perhaps wrong".

An allocation has one role for the whole launch, which keeps threads from seeing each other's work
there. Roles and sizes are constants of the build, so few of these lines are left at any access.
"""

from ctypes import sizeof

from gpumem.virtual.engine.native.build import BUILD
from gpumem.virtual.engine.native.primitives import copy, private_copy, run_kernel, seldom, within
from gpumem.virtual.engine.native.stamps import own_stamp
from gpumem.virtual.engine.native.structures import READ, WRITE, AccessRow, Slot, Worker

NO_ROLE = 0
ON_CHIP = 1
"""Shared or local memory, which one core has to itself."""
CONSTANT = 2
INPUT = 3
OUTPUT = 4
"""Each element is written once at most: `screening` compares the marks with the stores."""
IN_PLACE = 5
"""An output, of which a thread may read the one element that it writes next."""
ACCUMULATOR = 6
"""Only atomics touch it."""

NO_SLOT, SHARED_SLOT, LOCAL_SLOT, CONSTANT_SLOT = range(4)
_SLOT_BYTES = sizeof(Slot)


def give_up(worker: Worker) -> int:
    worker.failed = worker.stop[0] = True
    return worker.sink


def run_whole_block(frame: int, shared_worker: Worker) -> None:
    """The entry of a build whose threads never wait. They are the passes of one loop."""
    worker = private_copy(shared_worker)
    for number in range(worker.thread_count):
        worker.thread = private_copy(worker.threads[number])
        run_kernel(worker)
        worker.active_threads += worker.thread.accesses
        if worker.failed:
            shared_worker.failed = True
            return
    shared_worker.active_threads = worker.active_threads
    copy(shared_worker.slots, worker.slots, len(BUILD.roles) * _SLOT_BYTES)


def check(worker: Worker, access: AccessRow, number: int, address: int, outside: bool) -> int:
    """The host address at which to make an access to the slot with this number."""
    slot, role, itemsize = worker.slots[number], BUILD.roles[number], BUILD.itemsizes[number]
    offset = address - slot.base
    whole_element = offset % access.size == 0 and (role <= CONSTANT or access.size == itemsize)
    if seldom(
        outside or not (within(offset, slot.size) and whole_element and _suits(access, role))
    ):
        return give_up(worker)
    if role <= CONSTANT and seldom(offset + access.size > slot.size):
        return give_up(worker)
    if role == ON_CHIP:
        # Elements are the same or apart unless arrays alias, so one cell can stand for each.
        for part in range(0, access.size if BUILD.aliases_on_chip else 1, itemsize):
            if seldom(_clashes(worker, access.kind, slot, (offset + part) // itemsize)):
                return give_up(worker)
    elif role != CONSTANT:
        worker.thread.accesses = 1
        if role == IN_PLACE and seldom(_unpaired(worker, access.kind, slot, address)):
            return give_up(worker)
        if access.kind == READ:
            slot.loads += 1
            slot.first_read = min(slot.first_read, offset)
            slot.last_read = max(slot.last_read, offset)
        elif seldom(worker.failed):
            return worker.sink  # what it stores may come of a bad read
        else:
            slot.stores += 1
            slot.marks[offset // access.size] = 1
    return slot.host + offset


def _suits(access: AccessRow, role: int) -> bool:
    if role == ON_CHIP:
        return True
    if access.kind == READ:
        return role == CONSTANT or role == INPUT or role == IN_PLACE  # noqa: SIM109
    return role == OUTPUT or role == IN_PLACE if access.kind == WRITE else role == ACCUMULATOR  # noqa: SIM109


def _unpaired(worker: Worker, kind: int, slot: Slot, address: int) -> bool:
    """A read stays pending until the same thread writes there. Only one may be pending."""
    thread = worker.block_stamp + worker.thread.number
    paired = slot.pending == address and slot.pending_thread == thread
    if kind == WRITE:
        slot.pending = 0 if paired else slot.pending
        return False
    crowded = slot.pending != 0 and not paired
    slot.pending, slot.pending_thread = address, thread
    return crowded


def _clashes(worker: Worker, kind: int, slot: Slot, cell: int) -> bool:
    """Whether an access on chip may be a race or read unwritten bytes. Notes it in its cell."""
    # Stamps are doubled, which leaves an odd one to mean "several threads, in this phase".
    phase, own = 2 * worker.phase_stamp, 2 * own_stamp(worker)
    several = phase + 1
    writer, reader = slot.writers[cell], slot.readers[cell]
    other_writer = writer >= phase and writer != own
    other_reader = reader >= phase and reader != own
    unwritten = writer < 2 * worker.block_stamp
    if kind == READ:
        slot.readers[cell] = several if other_reader else own
        return other_writer or unwritten
    if kind == WRITE:
        slot.writers[cell] = own
        return other_writer or other_reader
    # This thread's plain store stays in the cell, as another thread's atomic would race with it.
    slot.writers[cell] = own if writer == own else several
    return unwritten or other_reader or (other_writer and writer != several)
