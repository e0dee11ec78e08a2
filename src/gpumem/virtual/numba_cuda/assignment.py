"""Assignment between device arrays that no single copy can express, done by a kernel."""

from typing import Any

from gpumem.virtual.frontends.numba.names import DEVICE_NAMES
from gpumem.virtual.numba_cuda.cudadrv.devicearray import DeviceNDArray
from gpumem.virtual.numba_cuda.decorators import jit

_AXES = 3
grid: Any = DEVICE_NAMES["grid"]


@jit
def assign_elements(target: Any, source: Any) -> None:
    rows, columns = target.shape[1], target.shape[2]
    i = grid(1)
    if i < target.size:
        plane, row, column = i // (rows * columns), i // columns % rows, i % columns
        target[plane, row, column] = source[plane, row, column]


def assign(target: DeviceNDArray, source: Any) -> None:
    """Queue `target[...] = source` in the target's stream, with broadcasting."""
    strides = [0 if n == 1 else step for n, step in zip(source.shape, source.strides, strict=True)]
    source = with_axes(source, target.shape, strides)
    if target.ndim > _AXES:
        for index in range(len(target)):
            assign(target[index], source[index])
        return
    shape = (1,) * (_AXES - target.ndim) + target.shape
    arrays = (with_axes(array, shape, list(array.strides)) for array in (target, source))
    assign_elements.forall(target.size, stream=target.stream)(*arrays)


def with_axes(array: Any, shape: tuple[int, ...], strides: list[int]) -> DeviceNDArray:
    """The same memory in another shape, repeated along the leading axes that have no stride."""
    strides = [0] * (len(shape) - len(strides)) + strides
    return DeviceNDArray(shape, strides, array.dtype, gpu_data=array.gpu_data)
