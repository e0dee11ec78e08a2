"""Each wrong kernel gets its fault, with the right line and thread; its corrected twin none."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numba import carray, types
from numba.extending import intrinsic

from gpumem.trace.kernel import Thread
from gpumem.virtual import junk
from gpumem.virtual import numba_cuda as cuda

ILLEGAL = "cudaErrorIllegalAddress"


@intrinsic
def floats_at(context, address):
    pointer = types.CPointer(types.float32)
    return pointer(address), lambda c, b, s, x: b.inttoptr(x[0], c.get_value_type(pointer))


@intrinsic
def float_at(context, address):
    pointer = types.CPointer(types.float32)
    return types.float32(address), lambda c, b, s, x: b.load(
        b.inttoptr(x[0], c.get_value_type(pointer))
    )


def kernel(*lines):
    """Line n of the kernel is the nth line given, counted from 3."""
    names = {**globals(), "carray": carray}
    body = "".join(f"\n    {line}" for line in ("i = cuda.grid(1)", *lines))
    exec(compile(f"def kernel(a, b):{body}", "cell", "exec"), names)
    return cuda.jit(names["kernel"])


@cuda.jit
def copy(a, b):
    i = cuda.grid(1)
    b[i] = a[i]


def kinds(report):
    return [(fault.kind, fault.array) for fault in report.faults]


def test_a_missing_guard_names_the_first_thread_and_counts_the_rest(bench):
    report = bench.run(copy, 40, 256, bench.zeros(10_000), bench.empty(10_000))
    read, write = report.faults
    assert (read.kind, read.array, read.write, write.write) == ("past-array", "a", False, True)
    assert (read.index, read.shape, read.count) == ((10_000,), (10_000,), 240)
    assert read.thread == Thread((39, 0, 0), (16, 0, 0))
    assert read.site.text == "b[i] = a[i]"
    assert report.error is None


@pytest.mark.parametrize(
    ("line", "index"),
    [
        ("b[0] = a[0, 4]", (0, 4)),
        ("b[0] = a[-4, 0]", (-4, 0)),
        ("b[0] = a[3][1]", (3, 1)),
        ("b[0] = a[1, 1:3][2]", (2,)),
        ("cuda.atomic.add(a, (3, 0), 1)", (3, 0)),
        ("cuda.shared.array(2, np.float32)[2] = 1", (2,)),
        ("cuda.local.array(2, np.float32)[2] = 1", (2,)),
    ],
)
def test_every_way_of_indexing_is_held_to_the_shape(bench, line, index):
    report = bench.run(kernel(line), 1, 1, bench.zeros((3, 4)), bench.zeros(1))
    assert [(f.kind, f.index, f.site.line) for f in report.faults] == [("past-array", index, 3)]
    assert report.error is None


def test_an_overrun_spoils_the_next_allocation_as_on_a_card(bench):
    source, small, neighbour = bench.put(np.ones(256, "f4")), bench.empty(128), bench.zeros(128)
    report = bench.run(copy, 1, 256, source, replace(small, shape=(256,)))
    assert kinds(report) == [("past-block", "b")]
    assert bench.get(neighbour).all()


def test_freed_host_and_misaligned_addresses_are_told_apart(bench):
    good, gone, host = bench.zeros(8), bench.zeros(8), np.zeros(8, np.float32)
    bench.region_at(gone.address).free()
    for bad, kind, error in (
        (gone, "freed", None),
        (replace(good, address=host.ctypes.data), "not-device-memory", ILLEGAL),
        (replace(good, address=0), "not-device-memory", ILLEGAL),
        (replace(good, address=good.address + 2), "misaligned", "cudaErrorMisalignedAddress"),
    ):
        report = bench.run(copy, 1, 4, bench.put(np.ones(8, "f4")), bad)
        assert (kinds(report), report.error, report.faults[0].count) == ([(kind, "b")], error, 4)
    assert not host.any()


@pytest.mark.parametrize(
    "line", ["b[0] = floats_at(a[0])[2]", "b[0] = carray(floats_at(a[0]), 3).sum()"]
)
def test_a_stored_address_is_checked_against_the_allocations(bench, line):
    host, follow = np.zeros(3, np.float32), kernel(line)
    for address, expected in (
        (bench.zeros(3).address, []),
        (bench.zeros(2).address, ["past-block"]),
        (bench.empty(3).address, ["unwritten"]),
        (host.ctypes.data, ["not-device-memory"]),
    ):
        report = bench.run(follow, 1, 1, bench.put([address], np.uint64), bench.empty(1))
        assert [(f.kind, f.site.line) for f in report.faults] == [(kind, 3) for kind in expected]


def test_a_record_past_the_end_is_one_fault(bench):
    rows = bench.zeros(2, np.dtype([("x", "f4"), ("y", "i8")]))
    report = bench.run(kernel("a[i].y = 1", "a[i].x = 1"), 1, 3, rows, 0)
    assert [(f.kind, f.index, f.write) for f in report.faults] == [("past-array", (2,), True)] * 2


@pytest.mark.parametrize(
    ("lines", "memory"),
    [
        (["a[i] += 1"], "global"),
        (["cuda.atomic.add(a, 0, 1)"], "global"),
        (["for x in a: b[i] = x"], "global"),
        (["b[i] = cuda.local.array(1, np.float32)[0]"], "local"),
        (
            ["s = cuda.shared.array(1, np.float32)", "if i == 0: s[0] = 1", "b[i] = s[0]"],
            "shared",
        ),
    ],
)
def test_reading_what_nothing_wrote_is_a_fault(bench, lines, memory):
    report = bench.run(kernel(*lines), 2, 1, bench.empty(2), bench.empty(2))
    assert [(fault.kind, fault.memory) for fault in report.faults] == [("unwritten", memory)]


SHARED = "s = cuda.shared.array(4, np.float32)"
BARRIER = "cuda.syncthreads()"


@pytest.mark.parametrize(
    ("blocks", "lines"),
    [
        (1, ["b[0] += a[i]"]),
        (1, ["b[0] = a[i]"]),
        (1, ["if i < 3: a[i] = a[i + 1]"]),
        (1, ["if i > 0: a[i] = a[i - 1]"]),
        (1, [SHARED, "s[i] = a[i]", "b[i] = s[3 - i]"]),
        (1, [SHARED, "for k in range(2):", " s[i] = a[i] + k", f" {BARRIER}", " b[i] = s[3 - i]"]),
        (2, ["b[i] = a[i]", BARRIER, "a[i] = b[7 - i]"]),
        (2, ["b[cuda.threadIdx.x] = i"]),
        (1, ["for each in (a, b): each[0] = i"]),
        (1, ["for each in enumerate(zip((a, b), (b, a))): each[1][0][0] = i"]),
        (1, ["if i == 0: b[0] = 0", "cuda.atomic.add(b, 0, 1)"]),
        (1, ["x, y = a, b", "for k in range(2):", " y[i] = x[3 - i]", " x, y = y, x"]),
    ],
)
def test_races_are_found(bench, blocks, lines):
    report = bench.run(
        kernel(*lines), blocks, 4, bench.put(np.arange(8, dtype="f4")), bench.zeros(8)
    )
    assert {fault.kind for fault in report.faults} == {"race"}
    assert all(f.other != f.thread and (f.write or f.other_write) for f in report.faults)


@pytest.mark.parametrize(
    "lines",
    [
        ["a[i] = a[i] * 2", "a[i] += 1"],
        ["b[i] = a[0] + a[7 - i]"],
        ["if a[i] > 2: b[0] = 1"],
        ["b.view(np.uint8)[i] = i"],
        [SHARED, "s[i % 4] = a[i]", BARRIER, "a[i] = s[3 - i % 4]"],
        ["b[i] = a[i]", BARRIER, "a[i] = b[i ^ 1]"],
    ],
)
def test_ordered_or_harmless_sharing_is_no_race(bench, lines):
    bench.clean(kernel(*lines), 2, 4, bench.put(np.arange(8, dtype="f4")), bench.zeros(8))


def test_a_race_names_both_threads_and_lines_even_through_an_alias(bench):
    a = bench.zeros(4)
    report = bench.run(kernel("x = a[3 - i]", "b[i] = x + 1"), 2, 2, a, a)
    race = report.faults[0]
    assert (race.thread, race.site.line, race.write) == (Thread((1, 0, 0), (0, 0, 0)), 3, False)
    assert (race.other, race.other_site.line) == (Thread((0, 0, 0), (1, 0, 0)), 4)


def test_threads_at_different_barriers_are_reported(bench):
    split = kernel("if i % 4 < 3:", f" {BARRIER}", "else:", f" {BARRIER}")
    (fault,) = bench.run(split, 2, 4, 0, 0).faults
    assert (fault.kind, fault.site.line, fault.other_site.line) == ("barrier", 6, 4)
    assert (fault.thread.thread, fault.other.thread, fault.count) == ((3, 0, 0), (0, 0, 0), 2)


def test_a_failed_launch_ends_though_its_loop_would_not(bench):
    chase = kernel("while a[0] != 1:", f" {BARRIER}")
    assert bench.run(chase, 2, 2, replace(bench.zeros(1), address=64), 0).error == ILLEGAL


WILD = kernel("a[b] = 1", "floats_at(b)[1] = float_at(b)", "cuda.shared.array(1, np.int8)[b] = 1")


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.integers(-(2**63), 2**63 - 1) | st.sampled_from([n << 60 for n in range(-8, 8)]))
def test_no_index_or_address_reaches_the_hosts_memory(bench, word):
    assert bench.run(WILD, 1, 1, bench.zeros(1), word).faults


TAKE = ["while cuda.atomic.cas(lock, 0, 0, 1):", " pass"]
GIVE = ["cuda.threadfence()", "cuda.atomic.exch(lock, 0, 0)"]
LOCKED_SUM = [*TAKE, "b[0] += 1", *GIVE]
TILE = [SHARED, "t = i % 4", "s[t] = 0", BARRIER]
SHARED_LOCK = ["lock = cuda.shared.array(1, np.int32)", "if i % 4 == 0: lock[0] = 0"]


def run_with_lock(bench, lines, blocks=2, threads=4):
    """The kernel has a lock in `lock`, and its data in `b`. Gives the report and b[0]."""
    data, locking = bench.zeros(64), kernel("lock = a", *lines)
    return bench.run(locking, blocks, threads, bench.zeros(2, np.int32), data), bench.get(data)[0]


@pytest.mark.parametrize(
    ("lines", "array"),
    [
        ([*TILE, "s[t] += s[3 - t]", BARRIER, *LOCKED_SUM], "s"),
        ([*TILE, "s[t] += s[3 - t]", *LOCKED_SUM], "s"),
        ([*TILE, *LOCKED_SUM, "s[t] += s[3 - t]"], "s"),
        ([*TILE, "s[t] = t", "cuda.threadfence_block()", "cuda.atomic.add(b, 0, s[t ^ 1])"], "s"),
        ([*TILE, "cuda.atomic.add(s, 0, 1)", "b[i + 1] = s[0]", BARRIER, *LOCKED_SUM], "s"),
        (["b[1] += 1", *LOCKED_SUM], "b"),
        ([*LOCKED_SUM, "b[1] += 1"], "b"),
    ],
)
def test_a_lock_or_fence_hides_no_race_that_it_cannot_order(bench, lines, array):
    assert set(kinds(run_with_lock(bench, lines)[0])) == {("race", array)}


@pytest.mark.parametrize(
    ("lines", "total"),
    [
        (LOCKED_SUM, 8),
        (["for _ in range(3):", *(f" {line}" for line in LOCKED_SUM)], 24),
        ([*TAKE, "b[0] += 1", "cuda.threadfence()", "lock[0] = 0"], 8),
        (["while lock[0] or cuda.atomic.exch(lock, 0, 1):", " pass", "b[0] += 1", *GIVE], 8),
        ([*TILE, *TAKE, "s[0] += 1", *GIVE, BARRIER, "if i == 5: b[0] = s[0]"], 4),
        ([*SHARED_LOCK, *TILE, *TAKE, "s[0] += 1", *GIVE, BARRIER, "if i == 5: b[0] = s[0]"], 4),
        (
            [
                "if i % 4 == 0:",
                *(f" {line}" for line in TAKE),
                BARRIER,
                "b[i % 4] += 1",
                BARRIER,
                "if i % 4 == 0: cuda.atomic.exch(lock, 0, 0)",
            ],
            2,
        ),
        (
            [
                "while cuda.atomic.add(lock, 0, 0) != i // 4 * 4 + 3 - i % 4:",
                " pass",
                "b[0] += 1",
                "cuda.threadfence()",
                "lock[0] += 1",
            ],
            8,
        ),
        (
            [
                "b[1 + i] = 1",
                "cuda.threadfence()",
                "if cuda.atomic.add(lock, 0, 1) == 7:",
                " b[0], lock[0] = b[1:9].sum(), 0",
            ],
            8,
        ),
    ],
    ids=["spin", "again", "store", "peek", "tile", "on-chip", "block", "tickets", "last-one"],
)
def test_what_a_lock_or_flag_orders_is_no_race_and_loses_nothing(bench, lines, total):
    report, result = run_with_lock(bench, lines)
    assert (kinds(report), result) == ([], total)


@pytest.mark.parametrize(
    "tell",
    [["last = cuda.syncthreads_or(last)"], ["last = cuda.shfl_sync(-1, int(last), 0)"]],
)
def test_the_last_block_to_finish_may_read_what_the_others_wrote(bench, tell):
    leader = [
        "b[1 + cuda.blockIdx.x] = 1",
        "cuda.threadfence()",
        "last = cuda.atomic.add(a, 0, 1) == 39",
    ]
    lines = ["last = False", "if cuda.threadIdx.x == 0:", *(f" {line}" for line in leader), *tell]
    report, result = run_with_lock(
        bench, [*lines, "if last and i % 32 == 7: b[0] = b[1:40].sum()"], 40, 32
    )
    assert (kinds(report), result) == ([], 39)


def test_one_lane_may_hold_a_lock_for_its_warp(bench):
    leader, meet = "if cuda.laneid == 0:", "cuda.syncwarp()"
    take, give = ([leader, *(f" {line}" for line in lines)] for lines in (TAKE, GIVE))
    report, result = run_with_lock(bench, [*take, meet, "b[cuda.laneid] += 1", meet, *give], 2, 64)
    assert (kinds(report), result) == ([], 4)


@pytest.mark.parametrize(
    ("lines", "result"),
    [
        (["b[0] += 1"], 1),
        (["old = b[0]", "b[0] = old + 2"], 2),
        (["for _ in range(10): b[0] += 1"], 10),
        (["if i + 1 > b[0]: b[0] = i + 1"], 1),
        (["while b[0] != i + 1: b[0] = i + 1"], 8),
    ],
)
def test_a_race_loses_updates_but_a_thread_that_insists_gets_through(bench, lines, result):
    report, total = run_with_lock(bench, lines)
    assert (set(kinds(report)), total) == ({("race", "b")}, result)


@pytest.mark.parametrize("space", ["shared", "local"])
def test_on_chip_memory_starts_as_junk_whatever_ran_before(bench, space):
    lines = f"s = cuda.{space}.array(4, np.int32)", "a[i] = s[i]", "s[i] += 1", "b[i] = s[i]"
    before, after, fresh = bench.zeros(4, np.int32), bench.zeros(4, np.int32), np.empty(64, "u1")
    junk.fill(fresh)
    words = fresh.view(np.int32)[:4] if space == "shared" else fresh.view(np.int32)[::5]
    for _ in range(2):
        bench.run(kernel(*lines), 1, 4, before, after)
        assert bench.get(before).tolist() == words.tolist() == (bench.get(after) - 1).tolist()
