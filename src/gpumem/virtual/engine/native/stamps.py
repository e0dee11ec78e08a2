"""Who touched memory, and when, packed into one word. Python unpacks it with the same functions.

    stamp = [ block + 1 | barriers that the block has passed | thread ]
    visit = [ stamp | number of the access | kind of access ]

So of two stamps, the one of a later block, or of a later phase between barriers, is greater.
No stamp is 0, which in a race cell means that nothing has been there.
"""

from gpumem.virtual.engine.contract import MOST_ACCESSES
from gpumem.virtual.engine.native.structures import AccessRow, Worker

KIND_BITS, THREAD_BITS = 2, 10
ACCESS_BITS = (MOST_ACCESSES - 1).bit_length()
ONE_PHASE = 1 << THREAD_BITS


def phase_bits_for(blocks: int) -> int:
    """The bits that a grid leaves over to count barriers."""
    spare = 63 - KIND_BITS - ACCESS_BITS - THREAD_BITS - (blocks + 1).bit_length()
    return max(spare, 1)


def first_stamp(block: int, phase_bits: int) -> int:
    return (block + 1) << (phase_bits + THREAD_BITS)


def own_stamp(worker: Worker) -> int:
    return worker.phase_stamp + worker.thread.number


def block_of(stamp: int, phase_bits: int) -> int:
    return (stamp >> (phase_bits + THREAD_BITS)) - 1


def thread_of(stamp: int) -> int:
    return _low_bits(stamp, THREAD_BITS)


def own_visit(worker: Worker, access: AccessRow) -> int:
    return (((own_stamp(worker) << ACCESS_BITS) | access.number) << KIND_BITS) | access.kind


def stamp_of(visit: int) -> int:
    return visit >> (ACCESS_BITS + KIND_BITS)


def access_of(visit: int) -> int:
    return _low_bits(visit >> KIND_BITS, ACCESS_BITS)


def kind_of(visit: int) -> int:
    return _low_bits(visit, KIND_BITS)


def _low_bits(word: int, count: int) -> int:
    return word & ((1 << count) - 1)
