import builtins
import subprocess
import sys
import textwrap

import pytest

from gpumem import session
from gpumem.errors import Unsupported, UserError
from gpumem.real import presence
from gpumem.trace.events import Copy, Launch, Variables
from gpumem.trace.observed import Observed

IMPORTS = {
    "from numba import cuda; from cuda.bindings import runtime as rt": ("cuda", "rt"),
    "import numba.cuda, cuda.bindings.runtime": ("numba.cuda", "cuda.bindings.runtime"),
    "import numba.cuda as nc, cuda.bindings.runtime as rt": ("nc", "rt"),
    "import numba as nb; from cuda import bindings": ("nb.cuda", "bindings.runtime"),
    "from numba.cuda import jit, grid, to_device; from cuda.bindings.runtime import *": ("", ""),
}

ROUND_TRIP = """
import numpy as np
from numba import cuda
from cuda.bindings import runtime as cudart
from gpumem.cuda_utils import cuda_check, device_view
Kind = cudart.cudaMemcpyKind

@cuda.jit(device=True)
def twice(x):
    return 2 * x

@cuda.jit
def double(v):
    i = cuda.grid(1)
    if i < v.size:
        v[i] = twice(v[i])

def main():
    a = np.arange(100, dtype=np.float32)
    a_d = cuda_check(cudart.cudaMalloc(a.nbytes))
    cuda_check(cudart.cudaMemset(a_d, 0, a.nbytes))
    cuda_check(cudart.cudaMemcpy(a_d, a.ctypes.data, a.nbytes, Kind.cudaMemcpyHostToDevice))
    double[4, 32](device_view(a_d, a.size, a.dtype))
    cuda_check(cudart.cudaDeviceSynchronize())
    cuda_check(cudart.cudaMemcpy(dst=a, src=a_d, count=a.nbytes, kind=Kind.cudaMemcpyDefault))
    cuda_check(cudart.cudaFree(devPtr=a_d))
    stream, event = cuda.stream(), cuda.event()
    b_d = cuda.to_device(a, stream=stream)
    double[4, 32, stream](b_d)
    event.record(stream)
    event.synchronize()
    b = b_d.copy_to_host()
    del b_d
    double[4, 32](b)
    cuda.synchronize()
    return b
result = main()
"""

# What ROUND_TRIP must leave in the trace, on either GPU: (event, call, line).
ROUND_TRIP_TRACE = [
    ("Allocate", "cudaMalloc", 20),
    ("Memset", "cudaMemset", 21),
    ("Copy", "cudaMemcpy", 22),
    ("Launch", "launch", 23),
    ("Wait", "cudaDeviceSynchronize", 24),
    ("Copy", "cudaMemcpy", 25),
    ("Free", "cudaFree", 26),
    ("CreateStream", "stream", 27),
    ("Allocate", "to_device", 28),
    ("Copy", "to_device", 28),
    ("Launch", "launch", 29),
    ("RecordEvent", "record", 30),
    ("Wait", "synchronize", 31),
    ("Copy", "copy_to_host", 32),
    ("Allocate", "launch", 34),
    ("Copy", "launch", 34),
    ("Launch", "launch", 34),
    ("Copy", "launch", 34),
    ("Wait", "synchronize", 35),
]
BOTH = ["virtual", pytest.param("real", marks=pytest.mark.gpu)]


@pytest.mark.parametrize("gpu", BOTH)
@pytest.mark.parametrize("imports", IMPORTS)
def test_every_way_to_import_is_served(run_program, imports, gpu):
    cuda, runtime = (name + "." * bool(name) for name in IMPORTS[imports])
    source = f"""
        import numpy as np
        {imports}
        @{cuda}jit
        def number(a):
            a[{cuda}grid(1)] = {cuda}grid(1)
        def main():
            a = {cuda}to_device(np.zeros(8))
            number[2, 4](a)
            return {runtime}cudaDeviceSynchronize()[0].name, a.copy_to_host().tolist()
        result = main()
        from gpumem import session
        with session.fresh_virtual() as inner:
            again = main()
    """
    ran = run_program(source, gpu)
    assert ran.error is None
    assert ran.namespace["result"] == ran.namespace["again"] == ("cudaSuccess", list(range(8)))
    assert len(ran.trace.of(Launch)) == len(ran.namespace["inner"].trace.of(Launch)) == 1


@pytest.mark.parametrize("gpu", BOTH)
def test_both_gpus_write_the_same_trace(run_program, gpu):
    ran = run_program(ROUND_TRIP, gpu)
    assert ran.error is None
    assert ran.namespace["result"].tolist() == [8 * x for x in range(100)]
    seen = [
        (type(event).__name__, event.call, event.site.line)
        for event in ran.trace.events
        if not isinstance(event, Variables | Observed)
        and (type(event).__name__, getattr(event, "owner", "")) != ("Free", "numba")
    ]
    assert seen == ROUND_TRIP_TRACE
    assert [copy.size for copy in ran.trace.of(Copy)] == [400] * 6
    assert [copy.hidden for copy in ran.trace.of(Copy)] == [False] * 4 + [True] * 2
    arguments = [launch.arguments[0] for launch in ran.trace.of(Launch)]
    assert {(a.name, a.dtype, a.shape) for a in arguments} == {("v", "float32", (100,))}
    assert ran.trace.memory().live() == []
    assert [finding.kind for finding in ran.findings] == ["needless-copy", "hidden-copy"]


@pytest.mark.parametrize("gpu", BOTH)
def test_closures_signatures_forall_and_late_globals_work(run_program, gpu):
    source = """
        import numpy as np
        def make(step):
            from numba import cuda
            @cuda.jit("float64(float64)", device=True)
            def advance(x):
                return x + step
            @cuda.jit
            def kernel(a):
                if cuda.grid(1) < a.size:
                    a[cuda.grid(1)] = advance(a[cuda.grid(1)]) * LATE
            return kernel, cuda.to_device(np.zeros(3))
        kernel, a = make(1)
        LATE = 2
        for _ in range(4):
            kernel[1, 4](a)
        kernel.forall(3)(a)
        result = a.copy_to_host().tolist()
    """
    ran = run_program(source, gpu)
    assert ran.error is None
    assert ran.namespace["result"] == [62] * 3
    assert sum(launch.repeats for launch in ran.trace.of(Launch)) == 5


@pytest.mark.parametrize("gpu", BOTH)
@pytest.mark.parametrize("configuration", ["1, 2048", "0, 32"])
def test_a_launch_that_cannot_start_is_named(run_program, gpu, configuration):
    ran = run_program(ROUND_TRIP.replace("4, 32]", configuration + "]"), gpu)
    assert ran.error is not None
    assert [(finding.kind, finding.line) for finding in ran.findings] == [("bad-launch", 23)]


@pytest.mark.parametrize("gpu", BOTH)
def test_numbas_own_kernels_run_on_the_gpu_in_use_and_count_as_writes(run_program, gpu):
    source = """
        import numpy as np
        from numba import vectorize
        @vectorize(["float32(float32, float32)"], target="cuda")
        def add(x, y):
            return x + y
        result = add(np.arange(4, dtype=np.float32), np.float32(2)).tolist()
        from numba import cuda
        filled = cuda.device_array(4)
        filled[:] = 3
        assert filled.copy_to_host().sum() == cuda.reduce(lambda x, y: x + y)(filled) == 12
    """
    ran = run_program(source, gpu)
    assert (ran.error, ran.namespace["result"]) == (None, [2, 3, 4, 5])
    assert [finding for finding in ran.findings if finding.severity == "error"] == []


def test_other_parts_of_cuda_are_refused_by_name(run_program):
    error = run_program("from cuda.bindings import driver\ndriver.cuInit(0)").error
    assert isinstance(error, Unsupported)
    assert "cuda.bindings.driver" in str(error)


def test_the_runtimes_old_name_gets_the_new_one(run_program):
    assert "from cuda.bindings import runtime" in str(run_program("from cuda import cudart").error)


def test_leaving_a_gpu_restores_the_interpreter():
    before = builtins.__import__
    with session.fresh_virtual(), session.fresh_virtual():
        assert builtins.__import__ is not before
    assert builtins.__import__ is before
    with pytest.raises(UserError, match="%load_ext gpumem"):
        session.cudart.cudaMalloc(4)


def test_importing_gpumem_changes_nothing():
    program = """
        import builtins, sys
        before = builtins.__import__
        import gpumem
        assert builtins.__import__ is before
        assert not {"numba", "numpy", "cuda"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(program)], check=True)


def test_real_never_falls_back_and_auto_says_why(monkeypatch):
    monkeypatch.setattr(presence, "driver", lambda: presence.Driver(11_080, 0))
    with pytest.raises(UserError, match="too old.*Update"), session.chosen("real"):
        pass
    with session.chosen("auto") as gpu:
        assert not gpu.is_real
        assert "passed over: the driver is too old" in gpu.title


def test_a_misspelt_choice_is_named(monkeypatch):
    monkeypatch.setenv("GPUMEM_GPU", "vritual")
    with pytest.raises(UserError, match="'vritual'.*auto, real or virtual"):
        session.start()


@pytest.mark.parametrize("gpu", BOTH)
def test_numbas_guvectorize_runs_on_the_gpu_in_use_with_no_finding(run_program, gpu):
    ran = run_program(
        """
        import numpy as np
        from numba import cuda, guvectorize
        @guvectorize(["void(f4[:], f4[:])"], "(n)->()", target="cuda")
        def largest(row, out):
            out[0] = row[0]
            for value in row:
                out[0] = max(out[0], value)
        rows = np.array([[1, 5, 2], [7, 0, 3]], np.float32)
        results = [largest(rows).tolist(), largest(cuda.to_device(rows)).copy_to_host().tolist()]
        """,
        gpu,
    )
    assert (ran.error, ran.findings, ran.namespace["results"]) == (None, [], [[5, 7]] * 2)
