"""Device arrays, streams and events: the functions that make them."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpumem.virtual.left_out import other_members
from gpumem.virtual.numba_cuda.cudadrv import devicearray, driver, layout
from gpumem.virtual.numba_cuda.cudadrv.devicearray import DeviceNDArray
from gpumem.virtual.numba_cuda.cudadrv.driver import Event, Stream, StreamLike
from gpumem.virtual.numba_cuda.cudadrv.layout import Sizes
from gpumem.virtual.streams import DEFAULT, LEGACY, PER_THREAD

__all__ = [
    "as_cuda_array",
    "default_stream",
    "device_array",
    "device_array_like",
    "event",
    "external_stream",
    "from_cuda_array_interface",
    "is_cuda_array",
    "legacy_default_stream",
    "per_thread_default_stream",
    "stream",
    "synchronize",
    "to_device",
]


def to_device(
    obj: Any, stream: StreamLike = 0, copy: bool = True, to: DeviceNDArray | None = None
) -> Any:
    """Allocate device memory for a host array, or use `to`, and copy the array into it."""
    if to is not None:
        if copy and obj.size:
            devicearray.upload("to_device", to, obj, stream or to.stream)
        return to
    already = devicearray.as_device_array(obj)
    return devicearray.new_copy("to_device", obj, stream, copy) if already is None else already


def device_array(
    shape: Sizes,
    dtype: DTypeLike = np.float64,
    strides: Sizes | None = None,
    order: str = "C",
    stream: StreamLike = 0,
) -> DeviceNDArray:
    """An array in device memory, not cleared."""
    wanted = layout.requested(shape, strides, dtype, order)
    return devicearray.new_array("device_array", wanted, stream)


def device_array_like(ary: Any, stream: StreamLike = 0) -> DeviceNDArray:
    """An array in device memory with the shape and dtype of `ary`. Nothing is copied."""
    return devicearray.new_array("device_array_like", layout.like(ary), stream)


def from_cuda_array_interface(
    desc: dict[str, Any], owner: object = None, sync: bool = True
) -> DeviceNDArray:
    """A view of the memory that `desc` describes. It keeps only `owner` alive."""
    return devicearray.from_interface(desc, owner, sync)


def as_cuda_array(obj: Any, sync: bool = True) -> DeviceNDArray:
    """A view of any object with a `__cuda_array_interface__`."""
    if not is_cuda_array(obj):
        raise TypeError("*obj* doesn't implement the cuda array interface.")
    return devicearray.from_interface(obj.__cuda_array_interface__, obj, sync)


def is_cuda_array(obj: object) -> bool:
    return hasattr(obj, "__cuda_array_interface__")


def synchronize() -> None:
    """Wait for all the work in every stream."""
    driver.synchronize()


def stream() -> Stream:
    """A new stream, ordered against the default stream."""
    return Stream.create()


def default_stream() -> Stream:
    return Stream(DEFAULT)


def legacy_default_stream() -> Stream:
    return Stream(LEGACY)


def per_thread_default_stream() -> Stream:
    return Stream(PER_THREAD)


def external_stream(ptr: int) -> Stream:
    """Numba's view of a stream from cudaStreamCreate."""
    if not isinstance(ptr, int):
        raise TypeError("ptr for external stream must be an int")
    return Stream(ptr, external=True)


def event(timing: bool = True) -> Event:
    return Event(timing)


__getattr__ = other_members(__name__)
