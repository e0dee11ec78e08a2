"""Two conveniences for cuda.bindings and numba.cuda, the Python twin of cuda_utils.h.

This file needs nothing else of gpumem: copy it beside your own program.
"""

from typing import Any

import numpy as np


class CudaError(RuntimeError):
    """A CUDA call failed. `code` is the `cudaError_t` that it returned."""

    def __init__(self, code: Any) -> None:
        from cuda.bindings import runtime as cudart

        super().__init__(f"{code.name}: {cudart.cudaGetErrorString(code)[1].decode()}")
        self.code = code


def cuda_check(result: tuple[Any, ...]) -> Any:
    """Raise if a cuda.bindings call failed, else give what it returned after the error code."""
    if not isinstance(result, tuple) or not result:
        raise TypeError(
            f"cuda_check takes the tuple that a cuda.bindings call returns, not {result!r}"
        )
    code, *values = result
    if code != 0:
        raise CudaError(code)
    if len(values) > 1:
        return tuple(values)
    return values[0] if values else None


def device_view(pointer: int, shape: Any, dtype: Any, strides: Any = None) -> Any:
    """Give a device address a shape and an element type, so that a kernel can index it.

    Nothing is allocated, copied or checked. `strides`, in bytes, is for pitched memory.
    """
    from numba import cuda

    if not isinstance(pointer, int | np.integer):
        raise TypeError(
            f"device_view takes an address, not a {type(pointer).__name__}. "
            "cuda_check(cudart.cudaMalloc(nbytes)) gives one."
        )
    dtype = np.dtype(dtype)
    interface = {
        "version": 3,
        "data": (int(pointer), False),
        "shape": tuple(int(extent) for extent in np.atleast_1d(shape)),
        "strides": None if strides is None else tuple(int(stride) for stride in strides),
        # Numba passes this to np.dtype, and only the dtype itself keeps a record's fields.
        "typestr": dtype if dtype.names else dtype.str,
    }
    # The owner stays with the view and its slices, and so says which pointer they were made from.
    return cuda.from_cuda_array_interface(interface, owner=pointer, sync=False)
