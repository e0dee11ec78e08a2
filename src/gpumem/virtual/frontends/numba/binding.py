"""A launch's Python arguments as the engine's: the parameters, then the kernel's global arrays."""

import functools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpumem.trace.events import Argument
from gpumem.virtual.engine.contract import CONSTANT_BASE, Binding, ByValue
from gpumem.virtual.frontends.numba.compiler import Kernel
from gpumem.virtual.frontends.numba.forms import Form, ScalarForm, TupleForm
from gpumem.virtual.frontends.numba.values import ArrayArgument, RecordArgument

_dtype_name = functools.lru_cache(str)


def bind(kernel: Kernel, values: Sequence[object]) -> Binding:
    arguments = [
        leaf
        for named in zip(kernel.parameters, kernel.forms, values, strict=True)
        for leaf in _leaves(*named)
    ]
    for captured in kernel.scope.captured:
        base = CONSTANT_BASE if captured.constant else 0
        arguments.append(_described(captured.name, captured.array, base))
    visible = kernel.scope.root.frozen.__globals__ | dict(
        zip(kernel.parameters, values, strict=True)
    )
    whole = {name: int(n) for name, n in visible.items() if isinstance(n, int | np.integer)}
    return Binding(arguments, whole)


def member_names(name: str, members: tuple[object, ...]) -> list[str]:
    """As a kernel would spell the members of a tuple that it is given."""
    fields = getattr(members, "_fields", ())
    return [f"{name}.{field}" for field in fields] or [f"{name}[{i}]" for i in range(len(members))]


def _leaves(name: str, form: Form, value: Any) -> Iterator[Argument | ByValue]:
    """In the order of `forms.leaves`."""
    if isinstance(form, TupleForm):
        for member in zip(member_names(name, value), form.items, value, strict=True):
            yield from _leaves(*member)
    elif isinstance(value, RecordArgument):
        yield _described(name, ArrayArgument(value.address, (), (), value.dtype, value.hidden_copy))
    elif isinstance(value, ArrayArgument):
        yield _described(name, value)
    elif isinstance(form, ScalarForm):
        yield ByValue(_converted(value, form.dtype).tobytes())


def _described(name: str, array: ArrayArgument, base: int = 0) -> Argument:
    dtype = _dtype_name(array.dtype), array.dtype.itemsize
    return Argument(
        name, base + array.address, *dtype, array.shape, array.strides, array.hidden_copy
    )


def _converted(value: object, dtype: np.dtype) -> np.ndarray:
    """A declared signature converts a number as C would, without complaint."""
    given = np.asarray(value)
    if given.dtype == dtype:
        return given
    with warnings.catch_warnings(action="ignore"):
        return given.astype(dtype)
