"""Which of a notebook's variables a cell could use as they are."""

import ast
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field

from gpumem.checks.source import function_of, statements_of
from gpumem.host import variables
from gpumem.trace.log import Trace


@dataclass
class Readiness:
    defined: set[str]
    freed: set[str] = field(default_factory=set)
    """Those that point to memory which has been given back."""
    unwritten: set[str] = field(default_factory=set)
    """Those that point to memory which nothing has filled."""
    unfinished: set[str] = field(default_factory=set)
    """Functions and kernels that would reach a starter's `raise NotImplementedError()`."""

    @property
    def usable(self) -> set[str]:
        return self.defined - self.freed - self.unfinished


def of(namespace: Mapping[str, object], trace: Trace) -> Readiness:
    found = Readiness(set(namespace))
    memory = functools.cache(trace.memory)
    for name, value in namespace.items():
        if not name.startswith("_") and _is_unfinished(value):
            found.unfinished.add(name)
        for member in variables.addresses({name: value}):
            block = memory().allocation_of(member)
            if block and block.freed:
                found.freed.add(name)
            elif block and not (block.written or block.perhaps_written):
                found.unwritten.add(name)
    return found


def _is_unfinished(value: object) -> bool:
    function = function_of(value)
    if function is None or "NotImplementedError" not in function.__code__.co_names:
        return False
    statements = sorted(statements_of(function.__code__), key=lambda statement: statement.lineno)
    if function is not value and len(statements) > 1:
        statements.pop()  # As a kernel's last line, a `raise` stops nothing.
    # One that is indented further is under a condition, and may never be reached.
    outer = [each for each in statements if each.col_offset == statements[0].col_offset]
    exits = [each for each in outer if isinstance(each, ast.Return | ast.Raise)]
    return bool(exits) and isinstance(exits[0], ast.Raise)
