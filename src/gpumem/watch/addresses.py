"""Stops ctypes from following a device address, which would end the process with a segfault."""

import ctypes
import gc
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, NoReturn

from gpumem.host import site
from gpumem.host.patches import Patches
from gpumem.trace.log import Trace
from gpumem.trace.observed import DeviceDereference

POINTER_ARGUMENTS = {
    # For each leading argument that is a pointer, whether it is written through.
    "string_at": (False,),
    "wstring_at": (False,),
    "memset": (True,),
    "memmove": (True, False),
}

_cast = ctypes.cast


class DevicePointerOnHost(RuntimeError):
    """Host code tried to read or write device memory directly."""


class Guard:
    def __init__(
        self, is_on_device: Callable[[int], bool], current_trace: Callable[[], Trace | None]
    ) -> None:
        self._is_on_device = is_on_device
        self._current_trace = current_trace

    def install(self, patches: Patches) -> None:
        for name, writes in POINTER_ARGUMENTS.items():
            patches.replace(f"ctypes.{name}", self._checking(name, writes))
        patches.replace("ctypes.cast", self._checking_cast())
        samples = (ctypes.c_int, ctypes.c_int * 1, ctypes.Structure, ctypes.POINTER(ctypes.c_int))
        for metaclass in {meta for sample in samples for meta in type(sample).__mro__}:
            if plain := vars(metaclass).get("from_address"):
                patches.undo_with("_ctypes.*.from_address", _set_from_address, metaclass, plain)
                _set_from_address(metaclass, self._checking_from_address(plain))

    def _checking(self, name: str, writes: tuple[bool, ...]) -> Callable[..., Any]:
        plain = getattr(ctypes, name)

        def checked(*arguments: Any, **options: Any) -> Any:
            for argument, write in zip(arguments, writes, strict=False):
                if self._is_on_device(_address(argument)):
                    self._refuse(f"ctypes.{name}", argument, write)
            return plain(*arguments, **options)

        return checked

    def _checking_cast(self) -> Callable[..., Any]:
        @wraps(_cast)
        def cast(obj: Any, typ: Any) -> Any:
            # A typed device pointer is fine in a struct. Only following it is wrong.
            if self._is_on_device(_address(obj)) and issubclass(typ, ctypes._Pointer):
                typ = guarded(typ)
            return _cast(obj, typ)

        guarded = cache(self._guarded)
        return cast

    def _checking_from_address(self, plain: Callable[[type, int], Any]) -> Callable[..., Any]:
        def from_address(cls: type, address: int) -> Any:
            if self._is_on_device(_address(address)):
                self._refuse("from_address", address, write=False)
            return plain(cls, address)

        return from_address

    def _guarded(self, pointer_type: Any) -> type:
        def read(pointer: Any, index: Any = 0) -> NoReturn:
            self._refuse("a ctypes pointer", pointer, write=False)

        def write(pointer: Any, index: Any, value: Any) -> NoReturn:
            self._refuse("a ctypes pointer", pointer, write=True)

        members = {"__getitem__": read, "__setitem__": write, "contents": property(read)}
        members["_type_"] = pointer_type._type_
        return type(pointer_type.__name__, (pointer_type,), members)

    def _refuse(self, call: str, value: Any, write: bool) -> NoReturn:
        address = _address(value)
        if trace := self._current_trace():
            trace.add(DeviceDereference(call=call, site=site.here(), address=address, write=write))
        raise DevicePointerOnHost(
            f"{address:#x} is an address in device memory, which the host cannot "
            f"{'write' if write else 'read'}. Move the data with cudaMemcpy."
        )


def _set_from_address(metaclass: type, method: object) -> None:
    """ctypes' metaclasses are immutable, so this writes to the dict behind the mapping proxy.

    Nothing gentler sees `(c_char * n).from_address(p)`. That type is made on the spot, by the
    immutable metaclass and from an immutable base. An audit hook can never be removed, and it
    taxes every `id()` and frame look-up, so every launch.
    """
    gc.get_referents(vars(metaclass))[0]["from_address"] = method
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(metaclass))


def _address(value: object) -> int:
    if isinstance(value, int):
        return value
    if isinstance(value, ctypes._Pointer | ctypes.c_void_p):
        return _cast(value, ctypes.c_void_p).value or 0
    return 0
