"""Finds the host array behind an address.

`a.ctypes.data` is a bare number. While a GPU is in use, NumPy's `ctypes` attribute also notes
the array that it was read from; failing that, the student's variables are searched.
"""

import ctypes
import inspect
import itertools
import weakref
from array import array as PythonArray
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy._core import _internal
from numpy.lib.array_utils import byte_bounds

from gpumem.host import site, variables
from gpumem.host.patches import Patches
from gpumem.trace.events import HostArray, Pointer

NOTES_KEPT = 256
MEMBERS_SEARCHED = 64
UNTYPED = np.dtype("V1")
OTHER_BUFFERS = (bytearray, PythonArray, ctypes.Array, ctypes.Structure, ctypes._SimpleCData)


class _Note(NamedTuple):
    owner: Callable[[], np.ndarray | None]
    nbytes: int
    dtype: np.dtype
    contiguous: bool


_notes: dict[int, _Note] = {}


def start_noting(patches: Patches) -> None:
    """Note each array whose `ctypes` is read."""

    class Noting(_internal._ctypes):
        def __init__(self, array: np.ndarray, ptr: Any = None) -> None:
            super().__init__(array, ptr)
            if ptr:
                _notes.pop(ptr, None)
                _notes[ptr] = _note(array)
                if len(_notes) > NOTES_KEPT:
                    _notes.pop(next(iter(_notes)), None)

    patches.replace("numpy._core._internal._ctypes", Noting)


def pointer(value: Any, pitch: int = 0) -> Pointer:
    """Describe whatever cuda.bindings accepts as a `void *`.

    As there, a 0-d array is a number, and a `c_void_p` is a buffer of its own eight bytes.
    """
    if isinstance(value, np.ndarray) and value.ndim:
        address = _start(value)
        return Pointer(address, _describe(address, _note(value)), pitch)
    if value is None or hasattr(type(value), "__int__"):
        address = int(value or 0)
        return Pointer(address, find(address), pitch)
    return pointer(np.frombuffer(value, UNTYPED), pitch)


def find(address: int) -> HostArray | None:
    located = _locate(address)
    return _describe(*located) if located else None


def owner(address: int) -> np.ndarray | None:
    """The live array that owns the memory at an address; holding it keeps that memory valid."""
    located = _locate(address)
    return located[1].owner() if located else None


def _locate(address: int) -> tuple[int, _Note] | None:
    exact = _notes.get(address)
    if exact and exact.owner() is not None:
        return address, exact
    noted = list(_notes.items())
    for start, note in reversed(noted):
        if start <= address < start + note.nbytes and note.owner() is not None:
            return start, note
    if (array := _among_variables(address)) is not None:
        return _start(array), _note(array, hold=True)
    # An older dead note says nothing: its memory may since have gone to something else.
    if exact and any(start == address for start, _ in noted[-2:]):
        return address, exact
    return None


def _among_variables(address: int) -> np.ndarray | None:
    frame = site.student_frame()
    if frame is None:
        return None
    scopes = [frame.f_globals]
    if frame.f_code.co_name != "<module>":
        scopes.insert(0, variables.of_frame(frame))
    for scope in scopes:
        for array in _buffers(scope):
            if 0 <= address - _start(array) < array.nbytes:
                return array
    return None


def _buffers(scope: dict[str, Any]) -> Iterator[np.ndarray]:
    """Each variable that is a buffer, then each such member of a container or object."""
    values = [value for name, value in list(scope.items()) if name != "__builtins__"]
    for value in itertools.chain(values, *map(_members, values)):
        if isinstance(value, np.ndarray):
            yield value
        elif isinstance(value, OTHER_BUFFERS):
            yield np.frombuffer(memoryview(value), UNTYPED)


def _members(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        value = value.values()
    elif not isinstance(value, list | tuple):
        plain = not callable(value) and not inspect.ismodule(value)
        value = vars(value).values() if plain and type(value).__dictoffset__ else ()
    yield from list(itertools.islice(value, MEMBERS_SEARCHED))


def _start(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


def root_of(array: np.ndarray) -> np.ndarray:
    """The array that a view is part of."""
    return root_of(array.base) if isinstance(array.base, np.ndarray) else array


def _note(array: np.ndarray, hold: bool = False) -> _Note:
    root = root_of(array)
    owner = (lambda: root) if hold else weakref.ref(root)
    return _Note(owner, array.nbytes, array.dtype, array.flags.forc)


def _describe(address: int, note: _Note) -> HostArray:
    root, dtype = note.owner(), note.dtype
    room = note.nbytes if root is None else byte_bounds(root)[1] - address
    used = sum(dtype[name].itemsize for name in dtype.names) if dtype.names else dtype.itemsize
    return HostArray(
        address,
        note.nbytes,
        dtype.itemsize,
        "" if dtype == UNTYPED else str(dtype),
        note.contiguous,
        room,
        padding=dtype.itemsize - used,
        dangling=root is None,
    )
