"""`guvectorize(target="cuda")`: a function of rows or matrices, with one thread for each."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from gpumem.units import counted
from gpumem.virtual import numba_cuda as cuda
from gpumem.virtual.frontends.numba.forms import ArrayForm, Form
from gpumem.virtual.frontends.numba.translation.signatures import axes_of, parts_of
from gpumem.virtual.numba_cuda.assignment import with_axes
from gpumem.virtual.numba_cuda.cudadrv.devicearray import as_device_array
from gpumem.virtual.numba_cuda.cudadrv.driver import StreamLike
from gpumem.virtual.numba_cuda.cudadrv.layout import Shape
from gpumem.virtual.numba_cuda.dispatcher import CUDADispatcher
from gpumem.virtual.numba_cuda.ufuncs import THREADS, kernel_for_each

Dtypes = tuple[np.dtype, ...]


class _Version(NamedTuple):
    outputs: Dtypes
    kernel: CUDADispatcher


def guvectorize(*args: Any, **options: object) -> Callable[[Callable[..., None]], "GUFunc"]:
    """Takes a list of type signatures, and a layout such as "(n)->()"."""
    if len(args) != 2:
        raise TypeError('guvectorize(target="cuda") needs a list of signatures, and a layout.')
    for option, value in options.items():
        harmless = {"nopython": value, "cache": not value, "writable_args": not value}
        if not (option in ("target", "identity") or harmless.get(option)):
            raise TypeError(f'guvectorize(target="cuda") does not support {option}={value!r}.')
    signatures, layout = args
    listed = [signatures] if isinstance(signatures, str) else signatures
    return lambda function: GUFunc(function, listed, layout)


class GUFunc:
    """The results stay on the device if an argument is there, and else come back to the host.

    An argument's last axes, which the layout names, are its core. Its others are looped over.
    """

    def __init__(
        self, function: Callable[..., None], signatures: Sequence[object], layout: str
    ) -> None:
        self.__name__ = function.__name__
        self._input_axes, self._output_axes = axes_of(layout)
        self._versions: dict[Dtypes, _Version] = {}
        for signature in signatures:
            self._add(function, signature)

    def __call__(self, *args: Any, out: Any = None, stream: StreamLike = 0) -> Any:
        inputs, given = self._split(args, out)
        to_host = not any(map(cuda.is_cuda_array, [*inputs, *given]))
        loop, sizes = self._measure(inputs)
        dtypes = self._choose(inputs)
        version, count = self._versions[dtypes], prod(loop)
        results, rows = [], []
        for axes, dtype, array in zip(self._output_axes, version.outputs, given, strict=True):
            core = tuple(sizes[axis] for axis in axes)
            if array is not None and array.shape != loop + core:
                raise ValueError(f"output shape mismatch: {array.shape}, not {loop + core}")
            # As in numba-cuda, what a host output holds does not reach the function.
            if array is None or to_host:
                array = cuda.device_array(loop + core, dtype, stream=stream)
            results.append(array)
            rows.append(array.reshape(count, *core))
        sources = [
            _rows(array, dtype, len(axes), count, stream)
            for array, dtype, axes in zip(inputs, dtypes, self._input_axes, strict=True)
        ]
        version.kernel.forall(count, THREADS, stream)(*sources, *rows)
        if to_host:
            pairs = zip(results, given, strict=True)
            results = [result.copy_to_host(array, stream) for result, array in pairs]
        return results[0] if len(results) == 1 else tuple(results)

    def _add(self, function: Callable[..., None], signature: object) -> None:
        kinds, result = parts_of(signature)
        if result is not None:
            raise TypeError(f"guvectorized functions cannot return values, as {signature} does.")
        layouts = [*self._input_axes, *self._output_axes]
        if len(kinds) != len(layouts):
            raise TypeError(f"The layout has {len(layouts)} arguments, unlike {signature}.")
        names = function.__code__.co_varnames[: len(kinds)]
        parts = map(_part_for_thread, names, kinds, map(len, layouts))
        statement = f"_function({', '.join(parts)})"
        kernel = kernel_for_each(function, signature, names, statement)
        dtypes = tuple(kind.dtype for kind in kinds)
        inputs = len(self._input_axes)
        self._versions[dtypes[:inputs]] = _Version(dtypes[inputs:], kernel)

    def _split(self, args: tuple[Any, ...], out: Any) -> tuple[list[Any], list[Any]]:
        """The inputs, and for each output the caller's array or None."""
        inputs, outputs = len(self._input_axes), len(self._output_axes)
        if out is not None and len(args) > inputs:
            raise ValueError("cannot specify argument 'out' as both positional and keyword")
        if len(args) not in (inputs, inputs + outputs):
            raise TypeError(
                f"{self.__name__} takes {counted(inputs, 'input')} and, if you wish, "
                f"{counted(outputs, 'output')}, but is given {counted(len(args), 'argument')}."
            )
        arrays = list(map(_as_array, args))
        by_keyword = None if out is None else _as_array(out)
        return arrays[:inputs], arrays[inputs:] or [by_keyword] * outputs

    def _measure(self, inputs: list[Any]) -> tuple[Shape, dict[str, int]]:
        """The shape that is looped over, and the size of each axis that the layout names."""
        loops: list[Shape] = []
        sizes: dict[str, int] = {}
        for number, (array, axes) in enumerate(zip(inputs, self._input_axes, strict=True), 1):
            outer = array.ndim - len(axes)
            if outer < 0:
                raise ValueError(f"arg #{number}: insufficient inner dimension")
            loops.append(array.shape[:outer])
            for position, axis in enumerate(axes, outer):
                if sizes.setdefault(axis, array.shape[position]) != array.shape[position]:
                    raise ValueError(f"arg #{number}: shape[{position}] mismatch argument")
        loop = max(loops, key=prod)
        for number, shape in enumerate(loops, 1):
            if shape not in (loop, (), (1,)):
                raise ValueError(f"arg #{number}: outer dimension mismatch")
        return loop, sizes

    def _choose(self, inputs: list[Any]) -> Dtypes:
        """With no exact match, numba-cuda takes the first signature that narrows the inputs."""
        actual = tuple(array.dtype for array in inputs)
        narrower = (each for each in self._versions if all(map(np.can_cast, each, actual)))
        chosen = actual if actual in self._versions else next(narrower, None)
        if chosen is None:
            given = ", ".join(map(str, actual))
            raise TypeError(f"no matching signature: {self.__name__} is given ({given}).")
        return chosen


def _as_array(value: Any) -> Any:
    on_device = as_device_array(value)
    return np.asarray(value) if on_device is None else on_device


def _part_for_thread(name: str, kind: Form, core_axes: int) -> str:
    """The expression for one thread's share of an argument."""
    is_array = isinstance(kind, ArrayForm)
    if core_axes and not is_array:
        raise ValueError(f"gufunc signature mismatch: the layout makes {name} an array")
    if core_axes:
        return f"{name}[_i{', :' * core_axes}]"
    return f"{name}[_i : _i + 1]" if is_array else f"{name}[_i]"


def _rows(array: Any, dtype: np.dtype, core_axes: int, count: int, stream: StreamLike) -> Any:
    """An input on the device, with one axis of `count` in front of its core."""
    shape = (count, *array.shape[array.ndim - core_axes :])
    if not cuda.is_cuda_array(array):
        array = cuda.to_device(array.astype(dtype, copy=False), stream)
    elif array.dtype != dtype:
        raise TypeError(f"A device array of {array.dtype} cannot be converted to {dtype}.")
    if not core_axes and array.size == 1:
        return with_axes(array, shape, [])
    if array.ndim == core_axes or array.shape == shape:
        return with_axes(array, shape, list(array.strides))
    return array.reshape(shape)
