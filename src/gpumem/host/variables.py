"""The student's variables, and the addresses that they hold."""

import inspect
import sys
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any, SupportsInt

import numpy as np

LOWEST_ADDRESS = 1 << 32
HIGHEST_ADDRESS = 1 << 57
MEMBERS_SEEN = 8
SCALARS = frozenset([int, float, bool, complex, *np.sctypeDict.values()]) - {np.void}
UNKNOWN: Any = object()
"""A value that cannot be told without running the student's code."""


def of_frame(frame: FrameType) -> dict[str, Any]:
    """A copy of a frame's own variables."""
    snapshot = frame.f_locals
    variables = dict(snapshot)
    # Before Python 3.13 a function keeps this snapshot, which would keep deleted arrays alive.
    # Under a line tracer it is written back to the frame, so there it must stay.
    is_function = frame.f_code.co_flags & inspect.CO_OPTIMIZED
    if sys.version_info < (3, 13) and is_function and frame.f_trace is None:
        snapshot.clear()
    return variables


def flattened(namespace: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each variable, and the members of short lists, tuples and dicts."""
    for name, value in list(namespace.items()):
        if isinstance(name, str) and not name.startswith("_") and name not in ("In", "Out"):
            yield from members(name, value)


def members(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, list | tuple | dict):
        yield name, value
    elif len(value) <= MEMBERS_SEEN:
        if fields := getattr(value, "_fields", None):
            yield from ((f"{name}.{f}", v) for f, v in zip(fields, value, strict=True))
        else:
            items = value.items() if isinstance(value, dict) else enumerate(value)
            yield from ((f"{name}[{key!r}]", member) for key, member in items)


def attribute_of(owner: object, name: str) -> Any:
    """One that is stored. No property or `__getattr__` of the student's runs."""
    if issubclass(type(owner), tuple) and name in getattr(type(owner), "_fields", ()):
        return getattr(owner, name)
    return vars(owner).get(name, UNKNOWN) if type(owner).__dictoffset__ else UNKNOWN


def item_of(container: Any, key: object) -> Any:
    """Of a plain dict, a list or a tuple."""
    if type(container) is dict and isinstance(key, str | int):
        return container.get(key, UNKNOWN)
    if issubclass(type(container), list | tuple) and isinstance(key, int):
        return container[key] if -len(container) <= key < len(container) else UNKNOWN
    return UNKNOWN


def addresses(namespace: Mapping[str, Any]) -> dict[str, int]:
    held = ((name, address_of(value)) for name, value in flattened(namespace))
    return {name: address for name, address in held if address}


def address_of(value: Any) -> int:
    """Where a number, a NumPy array or a device array points; 0 for anything else."""
    if isinstance(value, int | np.uint64 | np.int64):
        return separate(value) if LOWEST_ADDRESS <= value < HIGHEST_ADDRESS else 0
    if isinstance(value, np.ndarray):
        return int(value.__array_interface__["data"][0])
    return separate(device_pointer(value)) if is_device_array(value) else 0


def size_of(value: Any) -> int | None:
    """The bytes of a NumPy array or of one of Numba's."""
    return value.nbytes if hasattr(type(value), "nbytes") else None


def separate(number: SupportsInt) -> int:
    """An equal `int` that is another object. The trace must not keep the student's own alive."""
    return int(number) + 1 - 1


def is_device_array(value: object) -> bool:
    # Asked of the type, so that no `__getattr__` of the student's runs.
    return hasattr(type(value), "__cuda_array_interface__") and not isinstance(value, np.ndarray)


def device_pointer(array: Any) -> int:
    try:
        return int(array.__cuda_array_interface__["data"][0] or 0)
    except Exception:  # another library's property, such as that of a CPU tensor
        return 0
