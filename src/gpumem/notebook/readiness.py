"""Which of a notebook's variables a cell could use as they are."""

import ast
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field

from gpumem.host import source, variables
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
        for address in variables.addresses({name: value}).values():
            block = memory().block_at(address)
            if block and block.freed:
                found.freed.add(name)
            elif block and not (block.written or block.perhaps_written):
                found.unwritten.add(name)
    return found


def _is_unfinished(value: object) -> bool:
    if not callable(value):
        return False
    code = getattr(getattr(value, "py_func", value), "__code__", None)
    if code is None or "NotImplementedError" not in code.co_names:
        return False
    for node in source.parsed(code.co_filename).body:
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            exits = [line for line in node.body if isinstance(line, ast.Return | ast.Raise)]
            return bool(exits) and isinstance(exits[0], ast.Raise)
    return False
