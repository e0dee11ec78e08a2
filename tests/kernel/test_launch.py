"""What a launch reports, that large ones report the same, and that any can be stopped."""

import _thread
import threading
import weakref
from dataclasses import replace

import numpy as np
import pytest

from gpumem.trace.kernel import Touch
from gpumem.virtual import numba_cuda as cuda
from gpumem.virtual.engine import access_log, checking, launch, screening, windows
from gpumem.virtual.engine import report as reporting
from gpumem.virtual.engine.contract import Geometry
from gpumem.virtual.engine.task import Task
from gpumem.virtual.frontends.numba.binding import bind
from gpumem.virtual.frontends.numba.compiler import compile_kernel

N = 20_000


@cuda.jit
def add(a, b, c, n):
    i = cuda.grid(1)
    if i < n:
        c[i] = a[i] + b[i]


@cuda.jit
def strided(a, b, c, n):
    for i in range(cuda.grid(1), n, cuda.gridsize(1)):
        c[i] = a[i] + b[i]


@cuda.jit
def scatter(a, b, c, n):
    i = cuda.grid(1)
    if i < n // 2:
        c[int(b[i]) * 2 + 1] = a[i + 1]


@cuda.jit
def hand_on(a, b, c, n):
    """A thread reads what its namesake in the next block writes."""
    if cuda.threadIdx.x == 0:
        if cuda.blockIdx.x == 0:
            a[0]  # noqa: B018
        elif cuda.blockIdx.x == 1:
            a[0] = 1


def test_traffic_and_footprints_are_exact(bench):
    a, b, c = bench.zeros(1000), bench.zeros(1000), bench.empty(1000)
    report = bench.clean(strided, 2, 48, a, b, c, 900)
    traffic = report.traffic
    assert (traffic.loads, traffic.stores, traffic.active_threads) == (1800, 900, 96)
    assert (traffic.bytes_loaded, traffic.bytes_stored, traffic.divides) == (7200, 3600, True)
    spans = [(f.read, f.written, f.unwritten_after, f.dense) for f in report.footprints]
    assert spans == [((0, 3600), None, 0, True)] * 2 + [(None, (0, 3600), 400, True)]
    lane = traffic.warps[1][traffic.warps[1][:, 0] == 2]
    expected = [[2, 0, a.address + 200, 4, 0], [2, 2, c.address + 200, 4, 1]]
    assert lane[[0, 2]].tolist() == expected


def test_a_small_launch_lists_every_touch(bench):
    a = bench.zeros(2)
    touches = bench.run(add, 1, 3, a, a, bench.empty(2), 3).touches
    assert len(touches) == 9
    assert touches[3] == Touch(1, "a", 1, 2, write=False, inside=True)
    assert touches[8] == Touch(2, "c", 2, 2, write=True, inside=False)
    assert bench.clean(add, 100, 100, a, a, bench.empty(2), 2).touches is None


def test_sleep_is_that_of_the_longest_thread(bench):
    @cuda.jit
    def nap():
        for _ in range(cuda.grid(1)):
            cuda.nanosleep(500)

    assert bench.clean(nap, 2, 2).traffic.sleep_ns == 1500


def test_sampling_changes_nothing_and_matches_the_run(bench):
    arguments = bench.zeros(N), bench.zeros(N), bench.empty(N), N
    kernel = compile_kernel(strided, arguments)
    task = Task(kernel.program, Geometry((4, 1, 1), (4, 1, 1)), bind(kernel, arguments)[0], bench)
    warps = checking.Checking(task).sample()
    output = bench.region_at(arguments[2].address)
    assert output.unwritten() == output.size
    assert (output.data == 7).all()
    assert [len(warp) for warp in warps] == [4 * 64] * 3
    np.testing.assert_equal(warps, bench.clean(strided, 4, 4, *arguments).traffic.warps)


ORDER = np.arange(N, dtype=np.float32)
CASES = {
    "one each": (add, 80, True, lambda m: (m.put(ORDER), m.put(ORDER), m.empty(N), N - 3)),
    "grid-stride": (strided, 19, True, lambda m: (m.put(ORDER), m.put(ORDER), m.empty(N), N)),
    "gaps": (scatter, 80, True, lambda m: (m.put(ORDER), m.put(ORDER), m.empty(N), N)),
    "no guard": (add, 80, False, lambda m: (m.put(ORDER), m.put(ORDER), m.empty(N), N + 1)),
    "race": (scatter, 80, False, lambda m: (m.put(ORDER), m.put(ORDER // 2), m.empty(N), N)),
    "unwritten": (add, 80, False, lambda m: (m.put(ORDER), m.empty(N), m.empty(N), N)),
    "in place": (add, 80, True, lambda m: (a := m.put(ORDER), m.put(ORDER), a, N)),
    "in place, twice read": (strided, 19, True, lambda m: (a := m.put(ORDER), a, a, N)),
    "in place, no guard": (add, 80, False, lambda m: (a := m.put(ORDER), a, a, N + 1)),
    "in place, unwritten": (add, 80, False, lambda m: (a := m.empty(N), a, a, N)),
    "in place, stencil": (scatter, 80, False, lambda m: (a := m.put(ORDER), m.put(ORDER), a, N)),
    "in place, one late read": (hand_on, 80, False, lambda m: (m.put(ORDER), 0, 0, N)),
    "short block": (
        add,
        80,
        False,
        lambda m: (m.put(ORDER), m.put(ORDER), replace(m.empty(N - 1), shape=(N,)), N),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_screen_reports_what_the_checker_does_on_any_cores(bench, monkeypatch, case):
    function, blocks, streams, make = CASES[case]
    outcomes = []

    def screen(*arguments):
        outcomes.append(screening.screen(*arguments))
        return outcomes[-1]

    def run():
        memory = type(bench)()
        arguments = make(memory)
        report = memory.run(function, blocks, 256, *arguments)
        traffic = replace(report.traffic, warps=[warp.tolist() for warp in report.traffic.warps])
        return replace(report, traffic=traffic), [r.data.tobytes() for r in memory.regions]

    checked = run()
    monkeypatch.setattr(launch, "screen", screen)
    monkeypatch.setattr(launch, "SCREENED_ACCESSES", 0)
    for cores, turn_taking in ((1, N + 1), (3, N)):
        monkeypatch.setattr(screening, "cores_available", lambda cores=cores: cores)
        monkeypatch.setattr(launch, "TURN_TAKING_ELEMENTS", turn_taking)
        assert run() == checked
    assert [outcome is not None for outcome in outcomes] == [streams] * 2
    assert bool(checked[0].faults) == (not streams)


def test_a_thinned_race_check_is_owned_up_to(bench, monkeypatch):
    a = bench.zeros(100)
    assert not bench.clean(add, 1, 100, a, a, a, 100).thinned
    monkeypatch.setattr(windows, "MOST_CELLS", 50)
    assert "Races were looked for in the first" in bench.clean(add, 1, 100, a, a, a, 100).thinned


@cuda.jit
def spin(a):
    while True:
        pass


@cuda.jit
def spin_at_barrier(a):
    while a[0] == 0:
        cuda.syncthreads()


@cuda.jit
def spin_streaming(a):
    i = 0
    while a[i] == 0:
        i = (i + 1) % a.size


@cuda.jit
def nothing(a):
    pass


@pytest.mark.parametrize("function", [spin, spin_at_barrier, spin_streaming, nothing])
def test_interrupt_stops_an_endless_launch_and_the_next_one_runs(bench, monkeypatch, function):
    together = checking.run_together

    def interrupted_soon(*arguments):
        timer = threading.Timer(0.2, _thread.interrupt_main)
        timer.start()
        try:
            return together(*arguments)
        finally:
            timer.cancel()  # a screen that gives up at once leaves the interrupt to the checker

    with monkeypatch.context() as patch:
        patch.setattr(checking, "run_together", interrupted_soon)
        patch.setattr(screening, "run_together", interrupted_soon)
        assert bench.run(function, (2**31 - 1, 65535), 64, bench.zeros(8)).interrupted
    a = bench.put([2], "f4")
    bench.clean(add, 1, 1, a, a, a, 1)
    assert bench.get(a)[0] == 4


def test_old_touches_are_let_go(bench, monkeypatch):
    monkeypatch.setattr(access_log, "KEPT_LAUNCHES", 2)
    monkeypatch.setattr(access_log, "_recent", {})
    a = bench.zeros(77)
    reports = [bench.clean(add, 1, 8, a, a, a, n) for n in (1, 2, 2, 3)]
    assert [len(report.touches) for report in reports] == [0, 6, 6, 9]


def test_a_launch_frees_its_shadows_without_the_garbage_collector(bench, monkeypatch):
    seen, footprints = [], reporting.footprints
    monkeypatch.setattr(
        reporting, "footprints", lambda w: seen.append(weakref.ref(w)) or footprints(w)
    )
    a = bench.zeros(4)
    bench.clean(add, 1, 4, a, a, a, 4)
    assert seen[0]() is None
