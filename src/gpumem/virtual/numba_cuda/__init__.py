"""`numba.cuda`, acting on the current virtual GPU. Its calls write their own trace events."""
# ruff: noqa: F401, F403

import importlib
from typing import Any

from gpumem.virtual.frontends.numba.names import DEVICE_NAMES
from gpumem.virtual.left_out import LeftOut, recorded_api
from gpumem.virtual.numba_cuda.api import *
from gpumem.virtual.numba_cuda.args import In, InOut, Out
from gpumem.virtual.numba_cuda.assignment import assign as _assign
from gpumem.virtual.numba_cuda.cudadrv import devicearray, devices, driver
from gpumem.virtual.numba_cuda.cudadrv.devices import *
from gpumem.virtual.numba_cuda.cudadrv.driver import MemoryPointer, event_elapsed_time
from gpumem.virtual.numba_cuda.cudadrv.error import CudaSupportError
from gpumem.virtual.numba_cuda.decorators import jit
from gpumem.virtual.numba_cuda.host_arrays import *

_NAMES = frozenset([*recorded_api()["numba_names"], "random"])
_NUMBAS_OWN = ("config", "core", "extending", "literal_unroll", "types")

implementation = "gpumem"
globals().update(DEVICE_NAMES)
devicearray.DeviceNDArray._assign = _assign


def __getattr__(name: str) -> Any:
    if name not in _NAMES:
        raise AttributeError(f"module 'numba.cuda' has no attribute {name!r}")
    if name == "random":
        return importlib.import_module(f"{__name__}.random")
    if name in ("reduce", "Reduce"):
        return importlib.import_module(f"{__name__}.reduction").Reduce
    if name == "vectorize":
        return importlib.import_module(f"{__name__}.ufuncs").vectorize
    if name == "guvectorize":
        return importlib.import_module(f"{__name__}.gufuncs").guvectorize
    import numba.extending

    if name in _NUMBAS_OWN:
        return getattr(numba, name)
    return getattr(numba.types, name) if name in numba.types.__all__ else LeftOut(f"cuda.{name}")


def __dir__() -> list[str]:
    return sorted(_NAMES)
