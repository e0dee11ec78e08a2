"""The card's recorder on NVIDIA's real numba-cuda, over a mock driver that does no work."""

import itertools
from contextlib import ExitStack, nullcontext
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

import pytest

from gpumem.real import presence
from gpumem.trace.events import Copy, Launch, Wait

pytestmark = pytest.mark.skipif(not presence.installed("numba-cuda"), reason="needs numba-cuda")


@pytest.fixture
def on_mock_card(run_program):
    from cuda.bindings import driver as binding
    from cuda.bindings import runtime
    from numba import cuda
    from numba.cuda import dispatcher
    from numba.cuda.cudadrv import devices, driver

    addresses = itertools.count(1 << 45, 1 << 20)
    context = MagicMock(device=SimpleNamespace(name="a mock", compute_capability=(8, 0)))
    context.memalloc = lambda size: driver.MemoryPointer(
        context, driver.driver.cuMemAlloc(size), size
    )
    context.synchronize = lambda: driver.driver.cuCtxSynchronize()
    context.get_default_stream.return_value = driver.Stream(binding.CUstream(0))
    context.get_max_potential_block_size.return_value = (1, 32)
    calls = MagicMock(cuMemAlloc=lambda size: binding.CUdeviceptr(next(addresses)))
    replaced = [
        (presence, "obstacle", lambda: None),
        (driver, "driver", calls),
        (driver, "_to_core_stream", lambda stream: 0),
        (devices._runtime, "ensure_context", nullcontext),
        (devices._runtime, "get_or_create_context", lambda number: context),
        (dispatcher._Kernel, "bind", lambda kernel: None),
        (dispatcher._Kernel, "launch", lambda *arguments: None),
        (cuda.codegen.CUDACodeLibrary, "get_cufunc", lambda library: None),
        (runtime, "cudaDeviceSynchronize", lambda: (runtime.cudaError_t.cudaSuccess,)),
    ]
    with ExitStack() as undo:
        for owner, name, stand_in in replaced:
            undo.enter_context(patch.object(owner, name, stand_in))

        def run(source):
            ran = run_program(source, "real")
            if ran.error:
                raise ran.error
            return ran

        yield run


def test_a_kernel_that_numba_launches_itself_counts_as_a_write(on_mock_card):
    ran = on_mock_card("""
        import numpy as np
        from numba import vectorize
        @vectorize(["float32(float32, float32)"], target="cuda")
        def add(x, y):
            return x + y
        add(np.arange(4, dtype=np.float32), np.float32(2))
    """)
    assert [finding for finding in ran.findings if finding.severity == "error"] == []
    assert len(ran.trace.of(Launch)) == 1


LOOP = """
    import numpy as np
    from numba import cuda
    @cuda.jit
    def step(old, new):
        new[0] = old[0]
    a, b = cuda.to_device(np.zeros(4)), cuda.device_array(4)
    for _ in range(100):
        step[1, 32](a, b)
        a, b = b, a
        {between}
    a[:] = 1
    a.copy_to_host()
"""


def test_a_loop_that_only_launches_is_folded(on_mock_card):
    ran = on_mock_card(LOOP.format(between=""))
    *steps, fill = ran.trace.of(Launch)
    assert [(launch.site.line, launch.repeats) for launch in steps] == [(9, 50), (9, 50)]
    assert (fill.site.line, ran.trace.of(Copy)[-1].call) == (12, "copy_to_host")
    assert ran.findings == []


def test_a_wait_between_launches_is_kept_in_order(on_mock_card):
    ran = on_mock_card(LOOP.format(between="cuda.synchronize()"))
    kinds = [type(event) for event in ran.trace.events if isinstance(event, Launch | Wait)]
    assert kinds[:200] == [Launch, Wait] * 100


def test_a_stale_view_is_told_from_the_allocation_at_its_address(on_mock_card):
    from cuda.bindings import runtime

    success = runtime.cudaError_t.cudaSuccess
    with (
        patch.object(runtime, "cudaMalloc", lambda size: (success, 1 << 44)),
        patch.object(runtime, "cudaFree", lambda pointer: (success,)),
    ):
        ran = on_mock_card("""
            import numpy as np
            from numba import cuda
            from cuda.bindings import runtime as cudart
            from gpumem.cuda_utils import cuda_check, device_view
            @cuda.jit
            def clear(v):
                v[0] = 0
            a_d = cuda_check(cudart.cudaMalloc(4096))
            cuda_check(cudart.cudaFree(a_d))
            p_d = cuda_check(cudart.cudaMalloc(512))
            clear[1, 1](device_view(p_d, 128, np.float32))
            part = device_view(a_d, 1024, np.float32)[8:]
            clear[1, 1](part)
            clear[1, 1](device_view(a_d, 1024, np.float32))
            cuda_check(cudart.cudaFree(a_d))
        """)
    assert {finding.line: finding.what for finding in ran.findings} == {
        14: "clear is given part, but it was freed at line 10.",
        15: "clear is given a_d, but it was freed at line 10.",
        16: "cudaFree is given a_d, which was already freed at line 10, and so frees p_d instead.",
    }
