"""Whatever the screen lets through, the checker would have passed too, with the same results."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from numba import float32, float64, int32

from gpumem.virtual import numba_cuda as cuda
from gpumem.virtual.engine import checking, launch, screening

BLOCKS, THREADS = 12, 8
N = BLOCKS * THREADS
TABLE = np.arange(THREADS, dtype=np.float32)


def outcome(bench_type, cores, function, make, turns=False, **options):
    """The report, all the memory, and whether the screen passed it. No cores means no screen."""
    passed = []

    def screen(*arguments):
        passed.append(cores and screening.screen(*arguments))
        return passed[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launch, "screen", screen)
        patch.setattr(launch, "SCREENED_ACCESSES", 0)
        patch.setattr(launch, "TURN_TAKING_ELEMENTS", 0 if turns else 1 << 30)
        patch.setattr(checking, "DRAWN_THREADS", 0)
        patch.setattr(screening, "cores_available", lambda: cores)
        bench = bench_type()
        report = bench.run(function, BLOCKS, THREADS, *make(bench), **options)
    traffic = replace(report.traffic, warps=[warp.tolist() for warp in report.traffic.warps])
    memory = [(region.data.tobytes(), region.unwritten()) for region in bench.regions]
    return (replace(report, traffic=traffic), memory), bool(passed[0])


def compare(bench_type, function, make, **options):
    """Returns the faults, and whether the screen passed the launch."""
    checked, _ = outcome(bench_type, 0, function, make, **options)
    (one, passed), (several, also) = (
        outcome(bench_type, cores, function, make, **options) for cores in (1, 5)
    )
    assert one == checked
    assert several == checked
    assert passed == also
    return {fault.kind for fault in checked[0].faults}, passed


READ, WRITE, ADD, SYNC = range(4)


@cuda.jit
def scripted(steps, slots, out):
    """Each thread follows a script of accesses to shared memory."""
    tile, me, total = cuda.shared.array(THREADS, int32), cuda.threadIdx.x, 0
    for step in range(steps.size):
        slot = slots[step, me]
        if steps[step] == SYNC:
            cuda.syncthreads()
        elif slot < 0:
            continue
        elif steps[step] == READ:
            total = 3 * total + tile[slot]
        elif steps[step] == WRITE:
            tile[slot] = total + cuda.grid(1)
        else:
            total += cuda.atomic.add(tile, slot, 1)
    out[cuda.grid(1)] = total


OWN = list(range(THREADS))
PATTERNS = st.one_of(
    st.just(OWN),
    st.permutations(OWN),
    st.lists(st.sampled_from([-1] * 24 + [0, 1, THREADS]), min_size=THREADS, max_size=THREADS),
)
STEPS = st.tuples(st.sampled_from([READ, WRITE, ADD, SYNC, SYNC]), PATTERNS)


def test_random_uses_of_shared_memory_end_alike_on_any_cores(bench):
    seen = set()

    @seed(12)
    @settings(max_examples=300, deadline=None, database=None)
    @given(st.sampled_from([[(WRITE, OWN)], [(WRITE, OWN), (SYNC, OWN)], []]), st.lists(STEPS))
    def holds(start, rest):
        steps, slots = zip(*start, *rest[:6], (SYNC, OWN), strict=True)
        faults, passed = compare(
            type(bench), scripted, lambda m: (m.put(steps), m.put(slots), m.empty(N, np.int64))
        )
        seen.update(faults, ["passed"] * passed)

    holds()
    assert seen == {"passed", "race", "unwritten", "past-array"}


@cuda.jit
def count(values, out):
    cuda.atomic.add(out, values[cuda.grid(1)], 3)
    cuda.atomic.sub(out, 2, 1)


@cuda.jit
def take_tickets(counter, out):
    i = cuda.grid(1)
    out[cuda.atomic.add(counter, 0, 1)] = i


@cuda.jit
def reduce(values, out):
    tile, me = cuda.shared.array(THREADS, float32), cuda.threadIdx.x
    tile[me] = values[cuda.grid(1)] * TABLE[me]
    half = THREADS // 2
    while half:
        cuda.syncthreads()
        if me < half:
            tile[me] += tile[me + half]
        half //= 2
    if me == 0:
        cuda.atomic.add(out, 0, tile[0])


@cuda.jit
def shuffle(values, out):
    i = cuda.grid(1)
    out[i] = cuda.shfl_xor_sync(0xFF, values[i], 1)


@cuda.jit
def scratch(values, out):
    own, i = cuda.local.array(2, float32), cuda.grid(1)
    own[0] = values[i]
    out[i] = own[int(values[i]) // N]


@cuda.jit
def diverge(values, out):
    if values[cuda.grid(1)] == N - 1:
        cuda.syncthreads()
    else:
        cuda.syncthreads()
    out[cuda.grid(1)] = 1


@cuda.jit
def overlay(values, out):
    narrow, wide = cuda.shared.array(0, float32), cuda.shared.array(0, float64)
    me = cuda.threadIdx.x
    narrow[2 * me] = 1
    narrow[2 * me + 1] = 2
    cuda.syncthreads()
    out[cuda.grid(1)] = wide[me]
    if values[cuda.grid(1)] == N:
        narrow[1] = 3


@cuda.jit
def by_rows(values, out):
    i = cuda.grid(1)
    row = out[int(values[i]) // THREADS, :]
    row[i % THREADS] = i


@cuda.jit
def either(values, out):
    i = cuda.grid(1)
    (values if i % 2 else out)[i] = 5


@cuda.jit
def strided(values, out):
    for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        out[i] = values[i % N]


@cuda.jit
def own_tile(values, out):
    tile, me = cuda.shared.array(THREADS, float32), cuda.threadIdx.x
    tile[me] = values[cuda.grid(1)]
    out[cuda.grid(1)] = tile[me]


@cuda.jit
def row_over_a_neighbour(values, out):
    wide, narrow = cuda.shared.array((1, 2), float64), cuda.shared.array(4, float32)
    if cuda.threadIdx.x == 0:
        narrow[0] = 1
        out[cuda.blockIdx.x] = wide[1, :][0]


@cuda.jit
def powers(values, out):
    i = cuda.grid(1)
    out[i] = float32(8) ** values[i]


@cuda.jit
def into_a_tuple(pair, unused):
    cuda.atomic.add(pair[0], 0, 1)


@cuda.jit
def unlike_masks(values, out):
    odd_one = cuda.blockIdx.x > 0 and cuda.threadIdx.x == 0
    out[cuda.grid(1)] = cuda.ballot_sync(3 if odd_one else 0xFF, True)


@cuda.jit
def wait_for_a_flag(flag, delay):
    if cuda.grid(1) == 0:
        total = 1
        for step in range(delay):
            total = total * 3 % 1001 + step
        flag[0] = 1 + abs(total)
    elif cuda.grid(1) == THREADS:
        while flag[0] == 0:
            pass


ORDER = np.arange(N, dtype=np.float32)
SPREAD = np.arange(N) * 7 % 10 * 2


def backwards(array):
    return replace(array, address=array.address + 4 * (N - 1), strides=(-4,))


CASES = {
    "histogram": (count, lambda m: (m.put(SPREAD), m.put(range(20), "i4")), None),
    "histogram, 64 bits": (count, lambda m: (m.put(SPREAD), m.zeros(20, "u8")), None),
    "histogram, floats": (count, lambda m: (m.put(SPREAD), m.put([0.1] * 20, "f4")), None),
    "histogram, not cleared": (count, lambda m: (m.put(SPREAD), m.empty(20, "i4")), "unwritten"),
    "histogram, too short": (count, lambda m: (m.put(SPREAD), m.zeros(18, "i4")), "past-array"),
    "tickets": (take_tickets, lambda m: (m.zeros(1, "i4"), m.empty(N)), None),
    "reduction": (reduce, lambda m: (m.put(ORDER / 7), m.zeros(1)), None),
    "shuffle": (shuffle, lambda m: (m.put(ORDER), m.empty(N)), None),
    "backwards": (shuffle, lambda m: (backwards(m.put(ORDER)), backwards(m.empty(N))), None),
    "local": (scratch, lambda m: (m.put(ORDER), m.empty(N)), None),
    "local, unwritten": (scratch, lambda m: (m.put(ORDER + 1), m.empty(N)), "unwritten"),
    "barriers agree": (diverge, lambda m: (m.put(ORDER * 0), m.empty(N)), None),
    "barriers diverge": (diverge, lambda m: (m.put(ORDER), m.empty(N)), "barrier"),
    "overlay": (overlay, lambda m: (m.put(ORDER), m.empty(N)), None),
    "overlay, race on half": (overlay, lambda m: (m.put(ORDER + 1), m.empty(N)), "race"),
    "rows": (by_rows, lambda m: (m.put(ORDER), m.empty((BLOCKS, THREADS))), None),
    "rows, past": (by_rows, lambda m: (m.put(ORDER + 1), m.empty((BLOCKS, THREADS))), "past-block"),
    "either array": (either, lambda m: (m.empty(N), m.empty(N)), None),
    "shared, no barrier": (own_tile, lambda m: (m.put(ORDER), m.empty(N)), None),
    "row over a neighbour": (row_over_a_neighbour, lambda m: (0, m.empty(N)), "unwritten"),
    "powers": (powers, lambda m: (m.put(ORDER / 7 - 6.3), m.empty(N)), None),
    "tuple": (into_a_tuple, lambda m: ((m.zeros(1, "i4"), m.zeros(1, "c16")), 0), None),
    "unlike masks": (unlike_masks, lambda m: (0, m.empty(N)), None),
    "plain flag": (wait_for_a_flag, lambda m: (m.zeros(1), 3_000_000), "race"),
    "wild address": (
        own_tile,
        lambda m: (replace(m.empty(N), address=0x7F7F_7F7F_7F7F_7F00), m.empty(N)),
        "not-device-memory",
    ),
    "many turns": (strided, lambda m: (m.put(ORDER), m.empty(21 * N + 5)), None),
}


@pytest.mark.parametrize("case", CASES)
def test_the_screen_passes_a_right_kernel_and_hands_a_wrong_one_over(bench, case):
    function, make, fault = CASES[case]
    shared = 8 * THREADS if function is overlay else 0
    found = compare(type(bench), function, make, turns=function is strided, shared=shared)
    assert found == (({fault}, False) if fault else (set(), True))
