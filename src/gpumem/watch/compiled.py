"""Host functions that Numba has compiled. Their lines cannot be followed as they run."""

import ast
from typing import Any

from gpumem.host.source import definition_of


def is_compiled_ufunc(function: Any) -> bool:
    """Whether `vectorize` or `guvectorize` made it for the host, and not for a GPU."""
    kind = type(function)
    return kind.__name__ in ("DUFunc", "GUFunc") and kind.__module__.startswith("numba.np.")


def compiled_definition(function: Any) -> ast.FunctionDef | None:
    """The source of a function that `njit` or `jit` compiles for the host, else None."""
    is_compiled = type(function).__name__ == "CPUDispatcher"
    return definition_of(function.py_func.__code__) if is_compiled else None
