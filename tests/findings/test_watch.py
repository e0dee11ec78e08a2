"""Watching host code changes nothing that the program can notice."""

import ctypes
import pickle
import sys
import time

import pytest

from gpumem import session, watch
from gpumem.trace.events import Allocate
from gpumem.trace.observed import ClockRead, HostAccess

IN_FLIGHT = """
    import sys
    stream, host, x = cuda.stream(), cuda.pinned_array(n, np.float32), cuda.to_device(a)
    before = sys.gettrace()
    x.copy_to_host(host, stream=stream)
"""


@pytest.fixture
def watched():
    with session.fresh_virtual() as gpu:
        yield gpu.trace


def test_a_clock_read_goes_to_the_innermost_watch(watched):
    with session.fresh_virtual() as inner:
        time.time()
    time.monotonic()
    assert [read.call for read in inner.trace.of(ClockRead)] == ["time.time"]
    assert [read.call for read in watched.of(ClockRead)] == ["time.monotonic"]


def test_a_loop_of_clock_reads_does_not_fill_the_trace(watched):
    for _ in range(100):
        time.perf_counter()
        time.time()
    assert watched.count == 2


def test_a_watched_clock_still_pickles_and_serves_as_a_class_attribute(watched):
    class Timer:
        clock = time.perf_counter

    assert pickle.loads(pickle.dumps(time.time)) is time.time
    assert Timer().clock() <= time.perf_counter()


def test_an_outer_gpus_addresses_stay_guarded_inside_an_inner_watch(watched):
    watched.add(Allocate(call="cudaMalloc", address=1 << 46, size=64, space="device"))
    with session.fresh_virtual(), pytest.raises(watch.DevicePointerOnHost, match="0x400000000000"):
        ctypes.c_int.from_address(1 << 46)


def test_lines_are_followed_only_while_work_is_in_flight(correct):
    ran = correct(f"""{IN_FLIGHT}
    during = sys.gettrace()
    stream.synchronize()
    after = sys.gettrace()
    """)
    assert ran.namespace["during"] is not None
    assert ran.namespace["after"] is ran.namespace["before"]


def test_a_long_stretch_of_host_code_is_let_go(correct):
    ran = correct(f"""{IN_FLIGHT}
    for i in range(10_000):
        pass
    during = sys.gettrace()
    """)
    assert ran.namespace["during"] is ran.namespace["before"]


def test_a_debuggers_trace_function_is_left_alone(run):
    def debugger(frame, event, argument):
        return None

    before = sys.gettrace()
    sys.settrace(debugger)
    try:
        ran = run(f"{IN_FLIGHT}\n    during = sys.gettrace()")
    finally:
        sys.settrace(before)
    assert ran.namespace["during"] is debugger


def test_following_lines_runs_none_of_the_students_code_and_keeps_their_variables(correct):
    correct(f"""{IN_FLIGHT}
    calls = []
    class Nosy:
        def __getattr__(self, name):
            calls.append(name)
            return len
        def __eq__(self, other):
            calls.append("==")
        def __index__(self):
            calls.append("index")
            return 0
    def count(nosy):
        total = 0
        for i in range(3):
            cuda.stream()
            total += i
        nosy.anything(a)
        a[nosy]
        return total
    assert count(Nosy()) == 3
    assert calls == ["anything", "index"], calls
    stream.synchronize()
    """)


def test_a_loop_over_a_buffer_in_flight_is_recorded_once(run):
    ran = run(f"""{IN_FLIGHT}
    for i in range(100):
        c[i] = host[i]
    """)
    assert len(ran.trace.of(HostAccess)) == 1


@pytest.mark.parametrize("magic", ["%timeit -q -n 2 -r 2", "%time"])
def test_the_timing_magics_are_seen(prelude, magic):
    from IPython.core.interactiveshell import InteractiveShell

    main, shell = sys.modules["__main__"], InteractiveShell()
    try:
        with session.chosen("virtual") as gpu:
            shell.run_cell(prelude + "x = cuda.to_device(a)").raise_error()
            shell.run_cell(f"pass\n{magic} bump[4, 256](x)").raise_error()
            [finding] = gpu.analysis.new()
            assert (finding.kind, finding.line) == ("timed-without-waiting", 2)
            shell.run_cell(f"{magic} bump[4, 256](x); cuda.synchronize()").raise_error()
            assert gpu.analysis.new() == []
            assert [note.topic for note in gpu.analysis.new_notes()] == ["host-clock"]
    finally:
        sys.modules["__main__"] = main
