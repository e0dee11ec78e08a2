"""A kernel's arguments on their way to the device, and back if they were host arrays."""

from typing import Any

import numpy as np

from gpumem.host.variables import SCALARS
from gpumem.virtual.device import current
from gpumem.virtual.frontends.numba.binding import member_names
from gpumem.virtual.frontends.numba.values import ArrayArgument, RecordArgument
from gpumem.virtual.left_out import other_members
from gpumem.virtual.numba_cuda.cudadrv import devicearray, driver, layout
from gpumem.virtual.numba_cuda.cudadrv.devicearray import DeviceNDArrayBase, DeviceRecord
from gpumem.virtual.numba_cuda.cudadrv.driver import StreamLike
from gpumem.virtual.strangers import refuse_stranger


class ArgHint:
    """Wraps a host array, to say which of its two copies the kernel needs."""

    copied_in = copied_out = True

    def __init__(self, value: object) -> None:
        self.value = value


class In(ArgHint):
    copied_out = False


class Out(ArgHint):
    copied_in = False


class InOut(ArgHint):
    pass


def outline(value: object) -> object:
    """An argument as the compiler sees it. Nothing is copied, and no address is filled in."""
    if type(value) in SCALARS:
        return value
    if isinstance(value, ArgHint):
        return outline(value.value)
    if isinstance(value, tuple):
        return _rebuilt(value, [outline(member) for member in value])
    if isinstance(value, np.void | DeviceRecord):
        return RecordArgument(0, value.dtype)
    if isinstance(value, np.ndarray | DeviceNDArrayBase):
        return ArrayArgument(0, *layout.of(value))
    if (interface := getattr(value, "__cuda_array_interface__", None)) is not None:
        return outline(devicearray.from_interface(interface, sync=False))
    return value


class Passing:
    """The arguments of one launch, with hidden copies made of those in host memory."""

    def __init__(self, stream: StreamLike) -> None:
        self.stream = stream
        self._copies: list[tuple[np.ndarray | None, DeviceNDArrayBase]] = []

    def to_device(self, name: str, value: object) -> object:
        if type(value) in SCALARS:
            return value
        hint = value if isinstance(value, ArgHint) else InOut(value)
        value = hint.value
        if isinstance(value, tuple):
            return _rebuilt(value, list(map(self.to_device, member_names(name, value), value)))
        array = devicearray.as_device_array(value)
        hidden = array is None
        if hidden:
            if not isinstance(value, np.ndarray | np.void):
                return value
            array = self._hidden_copy(value, hint)
        if array.gpu_data.device is not current():
            refuse_stranger(f"The array given as {name}")
        if isinstance(array, DeviceRecord):
            return RecordArgument(array.gpu_data.device_pointer, array.dtype, hidden)
        return ArrayArgument(array.gpu_data.device_pointer, *layout.of(array), hidden)

    def copy_back(self) -> None:
        for host, array in self._copies:
            if host is not None:
                size = array.alloc_size
                driver.transfer("launch", host, array.gpu_data, size, self.stream, hidden=True)

    def release(self) -> None:
        self._copies.clear()

    def _hidden_copy(self, value: np.ndarray | np.void, hint: ArgHint) -> DeviceNDArrayBase:
        if isinstance(value, devicearray.HostNDArray):
            raise TypeError(
                f"A kernel cannot take a slice or copy of a {type(value).__name__}. "
                "Pass the whole array, or a slice of cuda.as_cuda_array(array)."
            )
        stream = self.stream or driver.Stream(0)
        if int(stream) and not value.dtype.names:
            raise RuntimeError(
                "NumPy only supports stream=None. A launch in a stream needs device arrays: "
                "make them with cuda.to_device(array, stream=stream)."
            )
        array = devicearray.new_copy("launch", value, stream, hint.copied_in, hidden=True)
        # A record is a view of its array, and Numba writes it back, unlike C.
        host = np.asarray(value)
        self._copies.append((host if hint.copied_out and host.flags.writeable else None, array))
        return array


def _rebuilt(original: tuple[object, ...], members: list[Any]) -> tuple[object, ...]:
    return type(original)(*members) if hasattr(original, "_fields") else tuple(members)


__getattr__ = other_members(__name__)
