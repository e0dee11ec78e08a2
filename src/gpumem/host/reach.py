"""A bounded search of what the student's variables lead to, for addresses in any form."""

import builtins
import ctypes
import functools
import gc
import re
import sys
from array import array as PythonArray
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, ModuleType

import numpy as np

from gpumem.host import arrays, site, variables
from gpumem.trace.memory import POINTER_BYTES

OBJECTS_SEARCHED = 20_000
BYTES_SEARCHED = 32 << 20
LONGEST_FLOAT_TABLE = 4096
"""`np.zeros(n)` can keep addresses exactly. A longer array of floats is taken to be data."""
CONTAINERS = (list, tuple, dict, set, frozenset, deque)
CTYPES = (ctypes.Array, ctypes.Structure, ctypes.Union, ctypes._SimpleCData, ctypes._Pointer)
KEEP_NO_ADDRESSES = ("IPython", "ipykernel", "gpumem", "matplotlib", "numba", "logging", "unittest")
"""Packages whose objects lead on to most of the process."""
WRITTEN_ADDRESS = re.compile(r"0x[0-9a-fA-F]{9,15}\b|\b[1-9]\d{9,17}\b")


class UnsureError(Exception):
    """The variables lead to more than is searched, or to something that cannot be read."""


def objects(roots: Iterable[object]) -> Iterator[object]:
    """Each object that the roots lead to, leaving out libraries' modules and their code."""
    seen: dict[int, object] = {id(vars(builtins)): None}
    waiting = deque(roots)
    while waiting:
        value = waiting.popleft()
        if id(value) not in seen:
            seen[id(value)] = value
            yield value
            waiting.extend(_parts(value))
            if len(seen) + len(waiting) > OBJECTS_SEARCHED:
                raise UnsureError


def is_key(number: int, roots: Iterable[object]) -> bool:
    """Whether a dict or a set is found that has this number as a key."""
    try:
        return any(isinstance(value, dict | set) and number in value for value in objects(roots))
    except Exception:  # too many objects, or one that cannot be looked at
        return False


@functools.cache
def can_store_addresses(dtype: str) -> bool:
    """Of an element type's name. Raw bytes and records can."""
    return not re.fullmatch(r"bool|u?int(16|32)|(float|complex)\d+", dtype)


def _parts(value: object) -> list[object]:
    kind = type(value)
    if isinstance(value, CONTAINERS) and len(value) > OBJECTS_SEARCHED:
        raise UnsureError
    if isinstance(value, np.ndarray | np.void):
        if value.dtype.hasobject and value.size > OBJECTS_SEARCHED:
            raise UnsureError
        return [value.base, value.tolist() if value.dtype.hasobject else None]
    if issubclass(kind, ModuleType | type | FunctionType):
        return gc.get_referents(value) if _is_students(value) else []
    package = str(kind.__module__).partition(".")[0]
    return [] if package in KEEP_NO_ADDRESSES else gc.get_referents(value)


def _is_students(code: object) -> bool:
    if isinstance(code, FunctionType):
        return site.is_students(code.__code__.co_filename)
    module = code if isinstance(code, ModuleType) else sys.modules.get(str(code.__module__))
    details = vars(module) if module else {}
    file = details.get("__file__")
    return details.get("__name__") == "__main__" or bool(file and site.is_students(file))


class Search:
    """Finds the numbers from `low` to `high` that the student's objects keep."""

    def __init__(self, low: int, high: int) -> None:
        self.found: set[int] = set()
        self.device_tables = False
        """A device array was met whose elements could be addresses."""
        self._low, self._high = low, high
        self._bytes_left = BYTES_SEARCHED

    def run(self, root: object, is_accounted_for: Callable[[object], bool]) -> None:
        """Raises UnsureError. The caller knows where some pointers lead; those are left out."""
        try:
            for value in objects([root]):
                if (address := variables.address_of(value)) and not is_accounted_for(value):
                    self._number(address)
                self._contents(value)
        except Exception as error:  # even `isinstance` raises for a proxy whose object has gone
            raise UnsureError from error

    def _contents(self, value: object) -> None:
        kind = type(value)
        if isinstance(value, np.ndarray | np.void):
            self._array(np.asarray(value))
        elif isinstance(value, float):
            self._number(value)
        elif isinstance(value, range):
            self._number(value.start)
        elif isinstance(value, str):
            self._spend(len(value) * POINTER_BYTES)
            for written in WRITTEN_ADDRESS.findall(value):
                self._number(int(written, 0))
        elif isinstance(value, bytes | bytearray | PythonArray):
            self._bytes(np.frombuffer(value, np.uint8))
        elif isinstance(value, CTYPES):
            self._ctypes(value)
        elif variables.is_device_array(value):
            self.device_tables |= can_store_addresses(str(getattr(value, "dtype", "")))
        elif str(kind.__module__).startswith("cuda.") and hasattr(kind, "getPtr"):
            # NVIDIA's handles and structs keep their fields in C.
            if hasattr(kind, "__int__"):
                self._number(int(value))  # type: ignore[call-overload]
            elif kind.__name__ != "cudaDeviceProp":
                raise UnsureError

    def _array(self, array: np.ndarray) -> None:
        root = arrays.root_of(array)
        is_table = can_store_addresses(str(array.dtype)) and not array.dtype.hasobject
        if not root.flags.owndata:
            # Memory that the array only borrows may have been freed, so it is never read.
            if is_table and not isinstance(root.base, bytes | bytearray):
                raise UnsureError
        elif array.dtype == np.float64 and array.size <= LONGEST_FLOAT_TABLE:
            self._numbers(array)
        elif array.dtype.kind in "iu" and array.itemsize == POINTER_BYTES:
            self._spend(array.nbytes)
            self._numbers(array)
        elif is_table:
            self._bytes(array)

    def _ctypes(self, value: "ctypes._CData") -> None:
        self._number(ctypes.addressof(value))
        if value._b_needsfree_:
            self._bytes(np.frombuffer(bytes(value), np.uint8))
        elif getattr(value, "_type_", None) not in (ctypes.c_float, ctypes.c_double):
            raise UnsureError

    def _bytes(self, array: np.ndarray) -> None:
        """A packed struct may keep an address at any offset."""
        self._spend(array.nbytes * POINTER_BYTES)
        data = np.frombuffer(array.tobytes(), np.uint8)
        for shift in range(POINTER_BYTES):
            words = data[shift:]
            self._numbers(words[: words.size - words.size % POINTER_BYTES].view(np.uint64))

    def _numbers(self, numbers: np.ndarray) -> None:
        self.found.update(map(int, numbers[(numbers >= self._low) & (numbers <= self._high)]))

    def _number(self, number: float) -> None:
        if self._low <= number <= self._high:
            self.found.add(int(number))

    def _spend(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise UnsureError
