"""Text that is the same for two functions, or two constants, only if they compile alike."""

import contextlib
import dis
import enum
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from gpumem.virtual.frontends.numba.names import DeviceName

_LIBRARIES = {"builtins", "math", "cmath", "_operator", "operator", "random", "numpy", "numba"}


def library_of(value: Any) -> str:
    """The module that a function, a method or a class comes from."""
    return getattr(value, "__module__", None) or type(getattr(value, "__self__", value)).__module__


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def globals_of(function: FunctionType) -> Iterator[tuple[str, Any]]:
    steps = (step for part in nested(function.__code__) for step in dis.get_instructions(part))
    for name in sorted({step.argval for step in steps if step.opname == "LOAD_GLOBAL"}):
        with contextlib.suppress(KeyError):
            yield name, function.__globals__[name]


def free_variables(function: FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:
            raise NameError(f"{function.__name__} uses {name}, which has no value yet") from None


def describe_code(code: CodeType) -> str:
    parts = [
        (
            part.co_code,
            [repr(value) for value in part.co_consts if not isinstance(value, CodeType)],
            (part.co_names, part.co_varnames, part.co_freevars, part.co_argcount),
            [(start, line and line - code.co_firstlineno) for start, _, line in part.co_lines()],
        )
        for part in nested(code)
    ]
    return repr(parts)


def describe(value: Any, seen: set[int]) -> str | None:
    """Text that settles what a constant means in a kernel; None if it is no such constant."""
    if isinstance(value, np.void):
        return None
    if isinstance(value, enum.Enum):
        return f"{value.name} of {describe(type(value), seen)}"
    if value is None or isinstance(value, int | float | complex | str | np.dtype | DeviceName):
        return f"{type(value).__name__} {value!r}"
    if isinstance(value, np.generic):
        return f"{value.dtype} {value.tobytes()!r}"
    if isinstance(value, tuple):
        items = [describe(item, seen) for item in value]
        return f"{describe(type(value), seen)}{items}" if all(items) else None
    if isinstance(value, type) and issubclass(value, tuple):
        return f"{value.__name__}{getattr(value, '_fields', '')}"
    if isinstance(value, enum.EnumMeta):
        return repr([value.__mro__, dict(value.__members__)])
    if type(value).__name__ == "_Intrinsic":
        return _describe_intrinsic(value._defn, seen)
    if type(value).__module__.startswith("numba.core.types"):
        return f"type {value!r}"
    library = library_of(value)
    if callable(value) and library.partition(".")[0] in _LIBRARIES:
        return f"{library}.{getattr(value, '__qualname__', None) or getattr(value, '__name__', '')}"
    return None


def _describe_intrinsic(function: FunctionType, seen: set[int]) -> str:
    """An intrinsic is Python that runs at compile time, so any value may shape its code."""
    if id(function) in seen:
        return "again"
    seen.add(id(function))
    parts = [describe_code(function.__code__), repr(function.__defaults__)]
    for _, value in (*globals_of(function), *free_variables(function)):
        if isinstance(value, ModuleType):
            parts.append(value.__name__)
        elif described := describe(value, seen):
            parts.append(described)
        elif isinstance(value, FunctionType):
            parts.append(_describe_intrinsic(value, seen))
        else:
            parts.append(repr(value))
    return repr(parts)
