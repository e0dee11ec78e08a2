"""How many threads a kernel's source asks for, where each takes one element behind a guard."""

import ast
import operator
import re
from collections import Counter
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from gpumem.findings.kernel_source import definition_of, role_of
from gpumem.trace.events import Argument, Launch

ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
GRID_AXES = {
    spelling.format(number=number, axis=axis): number
    for number, axis in enumerate("xyz")
    for spelling in (
        "grid(2)[{number}]",
        "grid(3)[{number}]",
        "blockIdx.{axis} * blockDim.{axis} + threadIdx.{axis}",
        "blockDim.{axis} * blockIdx.{axis} + threadIdx.{axis}",
        "threadIdx.{axis} + blockIdx.{axis} * blockDim.{axis}",
        "threadIdx.{axis} + blockDim.{axis} * blockIdx.{axis}",
    )
} | {"grid(1)": 0}
"""The ways to write a thread's position in the grid, and the axis of each."""


class Demand(NamedTuple):
    """One axis of an array, each element of which needs a thread along an axis of the grid."""

    axis: int
    grid_axis: int
    elements: int


class KernelIndices:
    """Whatever the source does not make plain is left out."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._arrays = {array.name: array for array in launch.arguments}
        self._integers = launch.report.integers if launch.report else {}
        definition = definition_of(launch)
        self._nodes = list(ast.walk(definition)) if definition else []
        self._bindings = Counter(
            node.arg if isinstance(node, ast.arg) else node.id
            for node in self._nodes
            if isinstance(node, ast.arg)
            or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
        )
        self._values = {
            name: value for name, value in self._assignments() if self._bindings[name] == 1
        }

    def demands(self, array: Argument) -> Iterator[Demand]:
        if role_of(array, self._launch).unclear or self._bindings[array.name] > 1:
            return
        subscripts = list(self._subscripts(array.name))
        for axis, extent in enumerate(array.shape):
            spellings = {ast.unparse(each[axis]) if axis < len(each) else "" for each in subscripts}
            index = spellings.pop() if len(spellings) == 1 else ""
            grid_axis = GRID_AXES.get(self._written_out(index))
            if grid_axis is not None and (bound := self._guard(index)) is not None:
                yield Demand(axis, grid_axis, min(bound, extent))

    def _assignments(self) -> Iterator[tuple[str, ast.expr]]:
        for node in self._nodes:
            match node:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    yield name, value
                case ast.Assign(targets=[ast.Tuple(elts=targets)], value=value):
                    items = value.elts if isinstance(value, ast.Tuple) else []
                    items = items or [
                        ast.Subscript(value, ast.Constant(n)) for n in range(len(targets))
                    ]
                    for target, item in zip(targets, items, strict=False):
                        if isinstance(target, ast.Name):
                            yield target.id, item

    def _subscripts(self, array: str) -> Iterator[list[ast.expr]]:
        """The indices of each use of an element, by a subscript or by an atomic."""
        for node in self._nodes:
            match node:
                case (
                    ast.Subscript(value=ast.Name(id=name), slice=index)
                    | ast.Call(args=[ast.Name(id=name), index, *_])
                ) if name == array:
                    yield index.elts if isinstance(index, ast.Tuple) else [index]

    def _written_out(self, name: str) -> str:
        """A variable's value as text, with the variables in it written out too and no `cuda.`."""

        def text_of(variable: str) -> str:
            return ast.unparse(self._values[variable]) if variable in self._values else variable

        text = re.sub(r"(?<![\w.])\w+", lambda word: text_of(word[0]), text_of(name))
        return re.sub(r"(?:numba\.)?cuda\.", "", text)

    def _guard(self, index: str) -> int | None:
        """The least value that the index is compared with, if all of them are known."""
        bounds: list[int | None] = []
        for node in self._nodes:
            if isinstance(node, ast.Compare):
                sides = [node.left, *node.comparators]
                others = [side for side in sides if ast.unparse(side) != index]
                if any(_computes_with(side, index) for side in others):
                    return None
                if len(others) < len(sides):
                    # A comparison with 0 or 1 singles out the first element, and is no guard.
                    bounds += [self._number(s) for s in others if ast.unparse(s) not in ("0", "1")]
        known = [bound for bound in bounds if bound is not None]
        return min(known) if known and len(known) == len(bounds) else None

    def _number(self, node: ast.expr, depth: int = 8) -> int | None:
        match node:
            case ast.Constant(value=int(number)):
                return number
            case ast.Name(id=name) if name in self._values and depth:
                return self._number(self._values[name], depth - 1)
            case ast.Name(id=name) if self._bindings[name] <= 1:
                return self._integers.get(name)
            case ast.Attribute(value=ast.Name(id=name), attr="size") if name in self._arrays:
                return prod(self._arrays[name].shape)
            case ast.Call(func=ast.Name(id="len"), args=[ast.Name(id=name)]):
                return self._extent(name, 0)
            case ast.Subscript(
                value=ast.Attribute(value=ast.Name(id=name), attr="shape"),
                slice=ast.Constant(value=int(axis)),
            ):
                return self._extent(name, axis)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in ARITHMETIC:
                first, second = self._number(left, depth), self._number(right, depth)
                if first is not None and second:
                    return ARITHMETIC[type(op)](first, second)
        return None

    def _extent(self, array: str, axis: int) -> int | None:
        shape = self._arrays[array].shape if array in self._arrays else ()
        return shape[axis] if axis < len(shape) else None


def _computes_with(node: ast.expr, index: str) -> bool:
    """Whether a value is worked out from the index, as `2 * i` is and `a[i]` is not."""
    if isinstance(node, ast.BinOp):
        return _computes_with(node.left, index) or _computes_with(node.right, index)
    return ast.unparse(node) == index
