"""Host functions that Numba has compiled. Their lines cannot be followed as they run."""

import ast
from typing import Any

from gpumem.host.source import tree_of


def is_compiled_ufunc(function: Any) -> bool:
    """Whether `vectorize` or `guvectorize` made it for the host, and not for a GPU."""
    kind = type(function)
    return kind.__name__ in ("DUFunc", "GUFunc") and kind.__module__.startswith("numba.np.")


def compiled_definition(function: Any) -> ast.FunctionDef | None:
    """The source of a function that `njit` or `jit` compiles for the host, else None."""
    if type(function).__name__ != "CPUDispatcher":
        return None
    code = function.py_func.__code__
    for node in ast.walk(tree_of(code.co_filename, code)):
        if isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            if (node.name, first) == (code.co_name, code.co_firstlineno):
                return node
    return None
