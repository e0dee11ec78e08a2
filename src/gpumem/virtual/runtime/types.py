"""The runtime's enumerations, handles and structs."""

from enum import IntEnum
from types import SimpleNamespace
from typing import Any, SupportsInt, cast

from gpumem.virtual.left_out import recorded_api

Opaque = SupportsInt | None
"""The handle of a stream or an event, or its number."""


class Constant(IntEnum):
    """Prints with its name, as NVIDIA's do."""

    def __str__(self) -> str:
        return repr(self)

    def __format__(self, spec: str) -> str:
        return format(int(self), spec) if spec else repr(self)


def enumeration(name: str, members: dict[str, int]) -> Any:
    return cast(Any, Constant)(name, members, module=__name__)


def _numbered(name: str, prefix: str, members: str, first: int = 0) -> Any:
    return enumeration(name, {prefix + m: n for n, m in enumerate(members.split(), first)})


cudaError_t = enumeration("cudaError_t", {k: v[0] for k, v in recorded_api()["errors"].items()})
cudaDeviceAttr = enumeration("cudaDeviceAttr", recorded_api()["attributes"])
cudaMemcpyKind = _numbered(
    "cudaMemcpyKind", "cudaMemcpy", "HostToHost HostToDevice DeviceToHost DeviceToDevice Default"
)
cudaMemoryType = _numbered("cudaMemoryType", "cudaMemoryType", "Unregistered Host Device Managed")
cudaMemLocationType = _numbered(
    "cudaMemLocationType", "cudaMemLocationType", "Invalid Device Host HostNuma HostNumaCurrent"
)
cudaMemoryAdvise = _numbered(
    "cudaMemoryAdvise",
    "cudaMemAdvise",
    "SetReadMostly UnsetReadMostly SetPreferredLocation UnsetPreferredLocation "
    "SetAccessedBy UnsetAccessedBy",
    first=1,
)


class Handle:
    """Opaque: equal only to a handle of its own type, and always true."""

    _label = ""

    def __init__(self, init_value: int = 0) -> None:
        self._value = int(init_value)

    def __int__(self) -> int:
        return self._value

    __index__ = __int__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and int(other) == self._value

    def __hash__(self) -> int:
        return hash(self._value)

    def __repr__(self) -> str:
        return f"<{self._label} {self._value:#x}>"


class cudaStream_t(Handle):
    _label = "CUstream"

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._value


class cudaEvent_t(Handle):
    _label = "CUevent"


class _Struct(SimpleNamespace):
    def __repr__(self) -> str:
        return "\n".join(
            f"{name} : {hex(value) if name.endswith('Pointer') else value}"
            for name, value in vars(self).items()
        )


class cudaDeviceProp(_Struct):
    def __getattr__(self, name: str) -> Any:
        if name == "uuid":
            return _Struct(bytes=bytes(16))
        if name == "luid":
            return bytes(8)
        raise AttributeError(f"'cudaDeviceProp' object has no attribute {name!r}")


class cudaPointerAttributes(_Struct):
    pass


class cudaMemLocation(_Struct):
    def __init__(self) -> None:
        super().__init__(type=cudaMemLocationType.cudaMemLocationTypeInvalid, id=0)
