"""`vectorize(target="cuda")`: a function of numbers, applied to each element by a kernel."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from gpumem.virtual import numba_cuda as cuda
from gpumem.virtual.frontends.numba.translation.signatures import parts_of
from gpumem.virtual.left_out import other_members, refuse
from gpumem.virtual.numba_cuda.assignment import assign
from gpumem.virtual.numba_cuda.cudadrv.devicearray import as_device_array
from gpumem.virtual.numba_cuda.cudadrv.driver import StreamLike
from gpumem.virtual.numba_cuda.dispatcher import CUDADispatcher

THREADS = 256


def vectorize(signatures: Any = (), **options: object) -> Callable[[Any], "UFunc"]:
    if callable(signatures) or not signatures:
        raise TypeError('vectorize(target="cuda") needs a list of signatures.')
    listed = [signatures] if isinstance(signatures, str) else signatures
    return lambda function: UFunc(function, listed)


class UFunc:
    """The result is a device array if an argument is one, and else a NumPy array."""

    def __init__(self, function: Callable[..., Any], signatures: Sequence[object]) -> None:
        self.__name__ = function.__name__
        self._loops: dict[tuple[np.dtype, ...], tuple[np.dtype, CUDADispatcher]] = {}
        for signature in signatures:
            arguments, result = parts_of(signature)
            if result is None:
                refuse("a vectorize signature with no return type")
            elements = ", ".join(f"inputs[{number}][_i]" for number in range(len(arguments)))
            statement = f"out[_i] = _function({elements})"
            kernel = kernel_for_each(function, signature, ("inputs", "out"), statement)
            self._loops[tuple(each.dtype for each in arguments)] = result.dtype, kernel

    def __call__(self, *args: Any, out: Any = None, stream: StreamLike = 0) -> Any:
        given = [value if (array := as_device_array(value)) is None else array for value in args]
        on_device = any(map(cuda.is_cuda_array, given))
        dtypes = self._choose(given)
        result_type, kernel = self._loops[dtypes]
        shape = np.broadcast_shapes(*map(np.shape, given))
        inputs = [_flat(*each, shape, stream) for each in zip(given, dtypes, strict=True)]
        result = as_device_array(out)
        if result is None:
            result = cuda.device_array(shape, result_type, stream=stream)
        elif result.shape != shape:
            raise ValueError(f"out has the shape {result.shape}, but the result has {shape}.")
        kernel.forall(result.size, THREADS, stream)(tuple(inputs), result.reshape(result.size))
        if out is None:
            return result if on_device else result.copy_to_host()
        return result if cuda.is_cuda_array(out) else result.copy_to_host(out)

    def reduce(self, *args: object, **options: object) -> None:
        refuse("a ufunc's reduce")

    def _choose(self, given: list[Any]) -> tuple[np.dtype, ...]:
        """An array must have just the declared type. A number is converted to it."""
        actual = [getattr(value, "dtype", None) if np.ndim(value) else None for value in given]
        for dtypes in self._loops:
            if len(dtypes) == len(actual) and all(
                found is None or found == dtype for found, dtype in zip(actual, dtypes, strict=True)
            ):
                return dtypes
        declared = " or ".join(f"({', '.join(map(str, dtypes))})" for dtypes in self._loops)
        found = ", ".join("a number" if dtype is None else str(dtype) for dtype in actual)
        raise TypeError(
            f"No matching version: {self.__name__} takes {declared}, but is given ({found}). "
            "A GPU ufunc does not convert arrays."
        )


def _flat(value: Any, dtype: np.dtype, shape: tuple[int, ...], stream: StreamLike) -> Any:
    if not cuda.is_cuda_array(value):
        spread = np.broadcast_to(np.asarray(value, dtype), shape)
        return cuda.to_device(np.ascontiguousarray(spread).ravel(), stream)
    if value.shape != shape or not value.is_c_contiguous():
        source, value = value, cuda.device_array(shape, dtype, stream=stream)
        assign(value, source)
    return value.reshape(prod(shape))


def kernel_for_each(
    function: Callable[..., Any], signature: object, parameters: Sequence[str], statement: str
) -> CUDADispatcher:
    """A kernel that runs `statement` for each index `_i` of its last parameter.

    The statement calls `function` as `_function`. It is spelt out as text, since Numba cannot map
    over a tuple of unlike arrays.
    """
    source = (
        f"def kernel({', '.join(parameters)}):\n"
        "    _i = _cuda.grid(1)\n"
        f"    if _i < {parameters[-1]}.shape[0]:\n"
        f"        {statement}\n"
    )
    namespace = {"_cuda": cuda, "_function": cuda.jit(signature, device=True)(function)}
    exec(compile(source, __file__, "exec"), namespace)
    namespace["kernel"].__name__ = function.__name__
    return cuda.jit(namespace["kernel"])


__getattr__ = other_members(__name__)
