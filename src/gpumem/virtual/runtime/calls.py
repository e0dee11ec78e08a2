"""What every runtime function has in common: C's arguments, and a tuple led by an error code."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from gpumem.virtual.device import Device, current
from gpumem.virtual.runtime.types import Opaque, cudaError_t
from gpumem.virtual.status import NOT_READY, Failure
from gpumem.virtual.strangers import refuse_from_card
from gpumem.virtual.streams import PER_THREAD, CudaEvent, Stream

Result = tuple[Any, ...]

_UNPACK = ". Each call returns its error code first: write `err, p = cudart.cudaMalloc(size)`."


def returns(values: int) -> Callable[[Callable[..., Any]], Callable[..., Result]]:
    """Make a runtime function of one that returns that many values, or raises `Failure`."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Result]:
        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Result:
            device = current()
            with device.lock:
                device.collect()
                try:
                    result = function(*args, **kwargs)
                except Failure as failure:
                    if failure.error != NOT_READY:
                        device.last_error = failure.error
                    return cudaError_t[failure.error], *[None] * values
            return cudaError_t.cudaSuccess, *(result if values > 1 else [result] * values)

        return call

    return decorate


def working() -> Device:
    """The device, for a call that a sticky error stops."""
    device = current()
    device.check()
    return device


def size_t(value: object) -> int:
    return _integer(value, 0, 1 << 64, "size_t")


def unsigned(value: object) -> int:
    return _integer(value, 0, 1 << 32, "unsigned int")


def signed(value: object) -> int:
    return _integer(value, -(1 << 31), 1 << 31, "int")


def constant(value: object, parameter: str) -> int:
    """Any integer will do, so the members of NVIDIA's own enumerations do too."""
    if value is None:
        raise TypeError(f"Argument {parameter!r} must not be None")
    return signed(value)


def pointer(value: Any) -> int:
    """A `void *`: None, a number, or the start of a contiguous buffer, which a c_void_p is too."""
    if value is None:
        return 0
    if isinstance(value, np.ndarray) and value.ndim:
        if not value.flags.forc:
            raise ValueError("ndarray is not contiguous")
        return value.__array_interface__["data"][0]
    try:
        return size_t(value)
    except (TypeError, OverflowError):
        pass
    try:
        return np.frombuffer(value, np.uint8).__array_interface__["data"][0]
    except TypeError:
        paired = isinstance(value, tuple) and value and isinstance(value[0], cudaError_t)
        raise TypeError(
            f"Provided argument is of type {type(value)} but expected Type None, int or object "
            "with Buffer Protocol" + _UNPACK * bool(paired)
        ) from None


def stream_of(value: Opaque) -> Stream:
    handle = size_t(0 if value is None else value)
    if handle > PER_THREAD:
        refuse_from_card(value, "This stream")
    return working().stream(handle)


def event_of(value: Opaque) -> CudaEvent:
    refuse_from_card(value, "This event")
    handle = size_t(0 if value is None else value)
    return working().event(handle)


def _integer(value: Any, low: int, high: int, c_type: str) -> int:
    if not hasattr(type(value), "__int__") and not hasattr(type(value), "__index__"):
        raise TypeError("an integer is required")
    number = int(value)
    if number < 0 <= low:
        raise OverflowError(f"can't convert negative value to {c_type}")
    if not low <= number < high:
        raise OverflowError(f"value too large to convert to {c_type}")
    return number
