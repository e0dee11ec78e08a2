"""What a kernel's source says that it does with each array. A real GPU reports nothing more."""

import ast
import linecache
import textwrap
from functools import lru_cache
from inspect import getblock
from tokenize import TokenError
from typing import NamedTuple

from gpumem.findings.wording import element_type
from gpumem.trace.events import Argument, Launch

LAYOUT = {"size", "shape", "ndim", "dtype", "strides"}


class Role(NamedTuple):
    reads: bool = False
    stores: bool = False
    """It assigns to elements."""
    updates: bool = False
    """It changes elements from their old values, as `+=` does."""
    atomic: bool = False
    """It changes elements with `cuda.atomic`."""
    unclear: bool = False
    """It slices the array or hands it on, so it may do more than is seen."""

    @property
    def writes(self) -> bool:
        return self.stores or self.updates or self.atomic

    @property
    def only_reads(self) -> bool:
        return self.reads and not (self.writes or self.unclear)

    @property
    def needs_values(self) -> bool:
        """Whether all that it does with the array depends on what was there before."""
        return (self.reads or self.writes) and not (self.stores or self.unclear)


def role_of(array: Argument, launch: Launch) -> Role:
    if element_type(array.dtype) is None:
        return Role(unclear=True)
    definition = definition_of(launch)
    return _role(definition, array.name, len(array.shape)) if definition else Role(unclear=True)


def definition_of(launch: Launch) -> ast.Module | None:
    """The kernel's source, where Python kept it."""
    lines = linecache.getlines(launch.defined.file)[launch.defined.line - 1 :]
    return _parse(tuple(lines)) if lines else None


@lru_cache(maxsize=256)
def _parse(lines: tuple[str, ...]) -> ast.Module | None:
    try:
        return ast.parse(textwrap.dedent("".join(getblock(list(lines)))))
    except (SyntaxError, TokenError):
        return None


@lru_cache(maxsize=256)
def _role(tree: ast.Module, name: str, dimensions: int) -> Role:
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    uses = [
        _use(node, parents, dimensions)
        for node in parents
        if isinstance(node, ast.Name) and node.id == name
    ]
    return Role(**{use: True for use in uses or ["unclear"] if use})


def _use(array: ast.Name, parents: dict[ast.AST, ast.AST], dimensions: int) -> str:
    """The field of `Role` that one mention of the array sets, or "" if it touches no element."""
    match parent := parents[array]:
        case ast.Attribute(attr=attribute) if attribute in LAYOUT:
            return ""
        case ast.Call(func=ast.Name(id="len")):
            return ""
        case ast.Call(func=function, args=[first, *_]) if first is array:
            return "atomic" if "atomic." in ast.unparse(function) else "unclear"
        case ast.Subscript(value=value, slice=index, ctx=context) if value is array:
            indices = index.elts if isinstance(index, ast.Tuple) else [index]
            if len(indices) == dimensions and not any(isinstance(i, ast.Slice) for i in indices):
                if isinstance(context, ast.Load):
                    return "reads"
                return "updates" if isinstance(parents[parent], ast.AugAssign) else "stores"
    return "unclear"
