"""`cuda.jit`."""

import inspect
from typing import Any

from gpumem.virtual.left_out import other_members, refuse
from gpumem.virtual.numba_cuda.dispatcher import CUDADispatcher

_OPTIONS = """
    inline forceinline link debug opt lineinfo cache launch_bounds lto shared_memory_carveout
    fastmath extensions max_registers boundscheck
"""


def jit(func_or_sig: Any = None, device: bool = False, **options: Any) -> Any:
    """Compile a kernel, or a device function. Options that only tune the code change nothing."""
    for option, value in options.items():
        if option not in _OPTIONS.split():
            raise TypeError(f"cuda.jit got an unexpected keyword argument {option!r}")
        if value and option in ("link", "extensions"):
            refuse(f"cuda.jit({option}=...)")
        if value and option == "boundscheck":
            raise NotImplementedError("bounds checking is not supported for CUDA")
    options["device"] = device
    if inspect.isfunction(func_or_sig):
        return CUDADispatcher(func_or_sig, (), options)
    if inspect.isroutine(func_or_sig) or inspect.isclass(func_or_sig):
        raise TypeError(f"The decorated object is not a function (got {func_or_sig!r}).")
    if isinstance(func_or_sig, list):
        signatures = func_or_sig
    else:
        signatures = [] if func_or_sig is None else [func_or_sig]
    return lambda function: CUDADispatcher(function, signatures, options)


__getattr__ = other_members(__name__)
