"""What the call that a frame is making says: which pointers it names, and where its result goes.

The source is only read. None of the student's code runs.
"""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import FrameType, FunctionType

from gpumem.host import site, source, variables
from gpumem.host.variables import UNKNOWN


@dataclass
class CallSource:
    node: ast.expr | None
    """A call, or a subscript of a device array. None where there is no source."""
    address_target: str = ""
    """Where the address goes, if this is an allocation of the runtime's."""
    array_target: str = ""
    """Where the whole result goes."""

    @property
    def function(self) -> str:
        match self.node:
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
                return name
        return ""

    def references(self, scope: Mapping[str, object]) -> Iterator[tuple[str, object]]:
        """The text and the value of each variable or member that may be one of its pointers."""
        if isinstance(self.node, ast.Call):
            node = self.node
            receiver = [node.func.value] if isinstance(node.func, ast.Attribute) else []
            for part in (*receiver, *node.args, *(keyword.value for keyword in node.keywords)):
                yield from _references(part, scope)
        elif self.node is not None:
            yield from _references(self.node, scope)


def _read_call(frame: FrameType) -> CallSource:
    code = frame.f_code
    found = source.call_at(source.tree_of(code.co_filename, code), code, frame.f_lasti)
    return _with_targets(*found) if found else CallSource(None)


call_in = site.by_instruction(_read_call, CallSource(None))


def _with_targets(call: ast.expr, statement: ast.stmt) -> CallSource:
    found = CallSource(call)
    for target, value in _assignments(statement):
        parts = target.elts if isinstance(target, ast.Tuple | ast.List) else []
        if value is call:
            found.array_target = _text(target)
            found.address_target = _text(parts[1]) if len(parts) > 1 else ""
        elif _unwraps(value, call):
            # Only cudaMallocPitch gives more than an address, and the address comes first.
            found.address_target = _text(parts[0] if parts else target)
    return found


def _assignments(statement: ast.stmt) -> list[tuple[ast.expr, ast.expr]]:
    match statement:
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
            return list(zip(targets, values, strict=False))
        case ast.Assign(targets=[target, *_], value=value):
            return [(target, value)]
        case ast.AnnAssign(target=target, value=ast.expr() as value):
            return [(target, value)]
    return []


def _unwraps(value: ast.expr, call: ast.expr) -> bool:
    """Whether it takes the address from `(error, address)`: `cuda_check(call)` or `call[1]`."""
    match value:
        case ast.Call(func=ast.Name(), args=[inner], keywords=[]):
            return inner is call
        case ast.Subscript(value=inner, slice=ast.Constant(value=1)):
            return inner is call
    return False


def _text(target: ast.expr) -> str:
    """A target that goes on meaning one thing, as `pointers[i]` does not."""
    match target:
        case ast.Name(id=name):
            return "" if name == "_" else name
        case ast.Attribute(value=owner) | ast.Subscript(value=owner, slice=ast.Constant()):
            return ast.unparse(target) if _text(owner) else ""
    return ""


def _references(node: ast.expr, scope: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    if (value := _value(node, scope)) is not UNKNOWN:
        yield from variables.members(ast.unparse(node), value)
        return
    # Only forms whose result is sure to point where their part does.
    match node:
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            yield from _references(left, scope)
            yield from _references(right, scope)
        case ast.Call(func=function, args=[pointer, *_]):
            called = _value(function, scope)
            if isinstance(called, FunctionType) and called.__name__ == "device_view":
                yield from _references(pointer, scope)
        case ast.Subscript(value=array):
            if variables.address_of(_value(array, scope)):
                yield from _references(array, scope)
        case ast.Starred(value=values):
            yield from _references(values, scope)


def _value(node: ast.expr, scope: Mapping[str, object]) -> object:
    match node:
        case ast.Name(id=name):
            return scope.get(name, UNKNOWN)
        case ast.Attribute(value=inner, attr=attribute):
            return variables.attribute_of(_value(inner, scope), attribute)
        case ast.Subscript(value=inner, slice=index):
            key = index.value if isinstance(index, ast.Constant) else _value(index, scope)
            return variables.item_of(_value(inner, scope), key)
    return UNKNOWN
