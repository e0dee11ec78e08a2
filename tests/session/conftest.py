import itertools
from contextlib import ExitStack, nullcontext
from functools import partial
from operator import methodcaller
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

import pytest

from gpumem.real import presence


@pytest.fixture
def on_mock_card(run_program):
    """Runs a program on NVIDIA's real numba-cuda, over a mock driver that does no work."""
    if not presence.installed("numba-cuda"):
        pytest.skip("needs numba-cuda")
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
    context.get_default_stream.return_value = driver.Stream(binding.CUstream(0))
    context.get_max_potential_block_size.return_value = (1, 32)
    calls = MagicMock(cuMemAlloc=lambda size: binding.CUdeviceptr(next(addresses)))
    # A function of this file would pass for the student's.
    context.synchronize = partial(methodcaller("cuCtxSynchronize"), calls)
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
