"""The structures that Python, the checker and compiled kernels share. Every field is 64 bits."""

import ctypes

WORD = 8
WARP = 32
MAX_RANK = 6
"""Indices beyond this many are checked, but left out of a report."""

READ, WRITE, ATOMIC, MONOTONE = range(4)
"""A tag is an access's number times four plus one of these. A monotone atomic is one that correct
kernels use beside a plain read: a max, min, and or or, and those of which locks are made."""
TAG_BITS = 14
THREAD_BITS = 10
PHASE_BITS = 63 - TAG_BITS - THREAD_BITS
"""A race cell holds, from the top: block, barriers passed, thread, tag."""

OUTSIDE, ADDRESS_ONLY, WHOLE_RECORD, NO_READ = 1, 2, 4, 8
ALIGNMENT_SHIFT = 8
"""An access's flags. The bits from ALIGNMENT_SHIFT up are its alignment less one."""

MEMORIES = ("global", "shared", "local", "constant")
GLOBAL, SHARED, LOCAL, CONSTANT = range(4)
LIVE, FREED, GAP, IGNORED = range(4)
"""A window's state. An address in the IGNORED window comes of a fault already reported."""

FAULTS = (
    "past-array",
    "past-block",
    "freed",
    "not-device-memory",
    "misaligned",
    "unwritten",
    "race",
    "barrier",
)
PAST_ARRAY, PAST_BLOCK, USED_FREED, NOT_DEVICE, MISALIGNED, UNWRITTEN, RACE, BARRIER = range(8)
FAULT_KINDS = len(FAULTS)

ERRORS = (None, "cudaErrorIllegalAddress", "cudaErrorMisalignedAddress")
ILLEGAL_ADDRESS, MISALIGNED_ADDRESS = 1, 2

SHARED_BASE, LOCAL_BASE, CONSTANT_BASE, IGNORED_BASE = ((4 + n) << 60 for n in range(4))
SPACE_BYTES = 1 << 59

FRAME_BYTES = 1088
"""Room for a waiting thread's variables; no power of two, so that frames share no cache set."""
SCANNED_WINDOWS = 16
RECENT_WINDOWS = 1024
GRANULE_BITS = 9
LANE_ACCESSES = 64
"""How many accesses of each thread a sample holds."""


def _words(names: str) -> list[tuple[str, type]]:
    return [(name, ctypes.c_int64) for name in names.split()]


_NOTES = " ".join(f"index{axis} extent{axis}" for axis in range(MAX_RANK))


class Window(ctypes.Structure):
    """A range of device addresses, the host bytes behind it, its shadows and its tallies.

    In a kernel with locks, the time of the access in a race cell lies `times` bytes after it.
    In any other `times` is 0, and the cell, which is stored second, takes the time's place.
    """

    _fields_ = _words("""
        base size host memory state mapped written
        writers readers times cells cell_shift flags pending pending_thread clouded
        loads stores read_low read_high write_low write_high bytes_loaded bytes_stored atomics
    """)


class Thread(ctypes.Structure):
    """`resume` is the code that carries it on, or 0. `waiting` is its barrier's tag, or 0.

    `partners` are the lanes for which it waits with its `offer`. When they meet, that becomes
    `offered`, `present` has the lanes that came, and `ballot` those whose offer was not 0.
    """

    _fields_ = _words(
        "x y z number resume waiting accesses sleep partners offer offered present ballot"
    )


class History(ctypes.Structure):
    """Of a checked thread: when it last released and acquired, and how many stores it has lost."""

    _fields_ = _words("released acquired lost")


class FaultRow(ctypes.Structure):
    _fields_ = _words(f"count order block thread tag address memory other {_NOTES}")


class LogRow(ctypes.Structure):
    _fields_ = _words("thread tag address size inside offset room " + _NOTES)


class Worker(ctypes.Structure):
    """One core's share of a launch. Numba's calling convention writes to the first field."""

    _fields_ = _words(f"""
        exception steps limit stop thread
        blockIdx_x blockIdx_y blockIdx_z blockDim_x blockDim_y blockDim_z
        gridDim_x gridDim_y gridDim_z
        arguments entry check find ask say found
        threads thread_count running_count frames whole_blocks
        first_block last_block chunk chunk_stride block
        racing phase_bits block_stamp phase_stamp
        histories losing locks fenced clock block_acquired acquired_before_barrier
        shared local local_bytes dynamic_bytes sink
        known known_count recent
        faults fault_blocks fault_count error fatal_accesses
        log log_count log_capacity dry failed raised raised_block raised_thread
        loop_passes active_threads sleep votes tally arrived release_warps lanes_waiting syncs_warps
        {_NOTES}
    """)


THREAD_BYTES = ctypes.sizeof(Thread)
TABLE_BYTES = THREAD_BYTES << THREAD_BITS
HISTORY_BYTES = ctypes.sizeof(History)
HISTORY_RELEASED, HISTORY_ACQUIRED = History.released.offset, History.acquired.offset
FAULT_BYTES = ctypes.sizeof(FaultRow)
LOG_BYTES = ctypes.sizeof(LogRow)
NOTE_BYTES = 2 * MAX_RANK * WORD
WORKER_NOTES = Worker.index0.offset
FAULT_NOTES = FaultRow.index0.offset
LOG_NOTES = LogRow.index0.offset
