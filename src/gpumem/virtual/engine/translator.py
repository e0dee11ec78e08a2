"""Translates the Python in `native/` into LLVM's language, so the engine needs no compiler.

The subset has assignments, `if`, `while`, `for` over a rising `range` or a constant, calls, and
`min` and `max` of two. A value is a 64-bit integer, or an address whose annotation says what lies
there; a variable keeps the kind of its first value. `//` and `%` take their operands as unsigned.
An expression with no local variable and no call is worked out here, by Python.
"""

import ast
import ctypes
import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import index as as_integer
from types import ModuleType, UnionType
from typing import Annotated, Any, NamedTuple, get_args, get_origin

from gpumem.virtual.engine.native.build import Build
from gpumem.virtual.engine.native.primitives import LLVM_BODIES, OUT_OF_LINE, private_copy

Native = Callable[..., Any]

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "udiv",
    ast.Mod: "urem",
    ast.LShift: "shl",
    ast.RShift: "ashr",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
}
_COMPARISONS: dict[type, str] = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "slt",
    ast.LtE: "sle",
    ast.Gt: "sgt",
    ast.GtE: "sge",
}


class _Value(NamedTuple):
    text: str
    kind: Any = int
    """Its annotation."""


class _Place(NamedTuple):
    """Where a value is kept. Two places with different `alias` tags never overlap."""

    pointer: str
    kind: Any
    alias: str = ""


def symbol(function: Native) -> str:
    return f"gpumem.{function.__module__.rpartition('.')[2]}.{function.__name__}"


def library() -> str:
    """The module that defines the `out_of_line` functions."""
    return _Module(Build(), is_library=True).text(OUT_OF_LINE)


def for_inlining(functions: Iterable[Native], build: Build) -> str:
    """A module that defines these functions for one build, and leaves the library to the linker."""
    return _Module(build, is_library=False).text(functions)


def _llvm_type(kind: Any) -> str:
    return "i64" if kind in (int, bool, None, Any) else "ptr"


def _plain(kind: Any) -> Any:
    return get_args(kind)[0] if isinstance(kind, UnionType) else kind


@functools.cache
def _signature(function: Native) -> tuple[dict[str, Any], Any]:
    """The kinds of its parameters and of its result. A result is always passed as a word."""
    wanted = [*inspect.signature(function).parameters, "return"]
    if list(getattr(function, "__annotations__", ())) != wanted:
        raise TypeError(f"{function.__name__} needs each parameter and its result annotated")
    parameters = {name: _plain(kind) for name, kind in function.__annotations__.items()}
    return parameters, parameters.pop("return")


@functools.cache
def _definitions(module: ModuleType) -> dict[str, ast.FunctionDef]:
    tree = ast.parse(inspect.getsource(module))
    return {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}


class _Module:
    def __init__(self, build: Build, is_library: bool) -> None:
        self.build, self._is_library = build, is_library
        self.needed: list[Native] = []
        self._tables: dict[tuple[int, ...], str] = {}
        self._aliases: dict[str, int] = {}

    def text(self, functions: Iterable[Native]) -> str:
        self.needed += functions
        exported = set(self.needed)
        parts = [self._function(function, function in exported) for function in self.needed]
        for table, name in self._tables.items():
            words = ", ".join(f"i64 {word}" for word in table)
            parts.append(f"{name} = private constant [{len(table)} x i64] [{words}]")
        parts.append('!0 = !{!"gpumem"}')
        for name, number in self._aliases.items():
            parts.append(f"!{number} = !{{!{number + 1}, !{number + 1}, i64 0}}")
            parts.append(f'!{number + 1} = !{{!"{name}", !0}}')
        return "\n".join(parts)

    def table(self, words: tuple[int, ...]) -> _Value:
        return _Value(self._tables.setdefault(words, f"@table{len(self._tables)}"), list[int])

    def alias(self, name: str) -> str:
        return f", !tbaa !{self._aliases.setdefault(name, 2 * len(self._aliases) + 1)}"

    def _function(self, function: Native, exported: bool) -> str:
        parameters, _ = _signature(function)
        listed = ", ".join(f"{_llvm_type(kind)} %{name}" for name, kind in parameters.items())
        head = f"i64 @{symbol(function)}({listed})"
        if function in OUT_OF_LINE and not self._is_library:
            return f"declare {head}"
        body = LLVM_BODIES.get(function) or _Body(function, self).lines()
        inlining = "noinline" if function in OUT_OF_LINE else "alwaysinline"
        opening = f"define {'' if exported else 'internal '}{head} {inlining} nounwind {{"
        return "\n".join([opening, *body, "ret i64 0", "}"])


class _Body:
    """The instructions of one function. Every variable is on the stack until LLVM optimises."""

    def __init__(self, function: Native, module: _Module) -> None:
        self._function, self._module = function, module
        self._globals = {**function.__globals__, "BUILD": module.build}
        self._numbers = itertools.count()
        self._stack: list[str] = []
        self._code: list[str] = []
        self._variables: dict[str, _Place] = {}

    def lines(self) -> list[str]:
        for name, kind in _signature(self._function)[0].items():
            self._assign(ast.Name(name), _Value(f"%{name}", kind))
        self._statements(
            _definitions(inspect.getmodule(self._function))[self._function.__name__].body
        )
        return self._stack + self._code

    def _statements(self, body: list[ast.stmt]) -> bool:
        """Returns whether they are known to return, so that nothing after them is translated."""
        for node in body:
            try:
                if self._statement(node):
                    return True
            except SyntaxError:
                raise
            except Exception as error:
                raise self._refusal(node, f" ({error})") from error
        return False

    def _statement(self, node: ast.stmt) -> bool:
        match node:
            case ast.Expr(ast.Constant()):
                pass
            case ast.Expr(value):
                self._value(value)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                for pair in list(zip(targets, map(self._value, values), strict=True)):
                    self._assign(*pair)
            case ast.Assign(targets, value):
                result = self._value(value)
                for target in targets:
                    self._assign(target, result)
            case ast.AnnAssign(target, annotation, ast.expr() as value):
                self._assign(target, self._convert(self._value(value), self._evaluate(annotation)))
            case ast.AugAssign(target, operator, value):
                self._assign(target, self._value(ast.BinOp(target, operator, value)))
            case ast.Return(returned):
                self._code.append(f"ret i64 {self._word(returned or ast.Constant(0))}")
                self._start(self._label())
                return True
            case ast.If(test, body, otherwise) if self._is_constant(test):
                return self._statements(body if self._evaluate(test) else otherwise)
            case ast.If(test, body, otherwise):
                with self._branch(self._truth(self._value(test))) as turn_to_else:
                    self._statements(body)
                    turn_to_else()
                    self._statements(otherwise)
            case ast.While(test, body, []):
                self._loop(test, body)
            case ast.For(target, items, body, []) if self._is_constant(items):
                for item in self._evaluate(items):
                    self._statements([ast.Assign([target], ast.Constant(item)), *body])
            case ast.For(target, ast.Call(ast.Name("range"), [*limits]), body, []):
                self._count(target, limits, body)
            case _:
                raise self._refusal(node)
        return False

    def _count(self, target: ast.expr, limits: list[ast.expr], body: list[ast.stmt]) -> None:
        limits = [ast.Constant(0), *limits] if len(limits) == 1 else limits
        start, end, step, *_ = *limits, ast.Constant(1)
        if self._is_constant(step) and self._evaluate(step) < 1:
            raise ValueError("a range counts upwards")
        counter, last = self._kept(start), self._kept(end)
        advance = ast.AugAssign(counter, ast.Add(), step)
        test = ast.Compare(counter, [ast.Lt()], [last])
        self._loop(test, [ast.Assign([target], counter), *body, advance])

    def _kept(self, node: ast.expr) -> ast.Name:
        """A new variable that starts with an expression's value."""
        name = ast.Name(f"kept{next(self._numbers)}")
        self._assign(name, self._value(node))
        return name

    def _loop(self, test: ast.expr, body: list[ast.stmt]) -> None:
        top, inside, end = self._label(), self._label(), self._label()
        self._jump(top, then=top)
        self._code.append(f"br i1 {self._truth(self._value(test))}, label %{inside}, label %{end}")
        self._start(inside)
        self._statements(body)
        self._jump(top, then=end)

    @contextmanager
    def _branch(self, condition: str) -> Iterator[Callable[[], None]]:
        yes, no, end = self._label(), self._label(), self._label()
        self._code.append(f"br i1 {condition}, label %{yes}, label %{no}")
        self._start(yes)
        yield lambda: self._jump(end, then=no)
        self._jump(end, then=end)

    def _value(self, node: ast.expr) -> _Value:
        if self._is_constant(node):
            known = self._evaluate(node)
            if type(known) is tuple:
                return self._module.table(known)
            return _Value(str(int(as_integer(known or 0))))
        match node:
            case ast.Name() | ast.Attribute() | ast.Subscript():
                return self._load(self._place(node))
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                operands = f"{self._word(left)}, {self._word(right)}"
                return self._emit(f"{_OPERATORS[type(operator)]} i64 {operands}")
            case ast.Compare(left, [comparison], [right]) if type(comparison) in _COMPARISONS:
                operands = f"{self._word(left)}, {self._word(right)}"
                holds = self._emit(f"icmp {_COMPARISONS[type(comparison)]} i64 {operands}")
                return self._emit(f"zext i1 {holds.text} to i64")
            case ast.UnaryOp(ast.Not(), operand):
                return self._value(ast.Compare(operand, [ast.Eq()], [ast.Constant(0)]))
            case ast.BoolOp(operator, [first, *others]):
                kept = self._kept(first)
                rest = ast.BoolOp(operator, others) if len(others) > 1 else others[0]
                either = isinstance(operator, ast.Or)
                return self._value(ast.IfExp(kept, *((kept, rest) if either else (rest, kept))))
            case ast.IfExp(test, yes, no):
                chosen = ast.Name(f"chosen{next(self._numbers)}")
                self._statement(
                    ast.If(test, [ast.Assign([chosen], yes)], [ast.Assign([chosen], no)])
                )
                return self._value(chosen)
            case ast.Call(callee, arguments, []):
                return self._call(self._evaluate(callee), [self._value(each) for each in arguments])
        raise self._refusal(node)

    def _call(self, callee: Native, arguments: list[_Value]) -> _Value:
        if callee in (min, max):
            first, second = (self._convert(each, int).text for each in arguments)
            return self._emit(f"call i64 @llvm.s{callee.__name__}.i64(i64 {first}, i64 {second})")
        if callee is private_copy:
            ((original, kind),) = arguments
            own, size = self._allocate(f"[{ctypes.sizeof(kind)} x i8]"), ctypes.sizeof(kind)
            operands = f"ptr {own}, ptr {original}, i64 {size}, i1 false"
            self._code.append(f"call void @llvm.memcpy.p0.p0.i64({operands})")
            return _Value(own, kind)
        parameters, result = _signature(callee)
        if len(arguments) != len(parameters):
            raise TypeError(f"{callee.__name__} takes {len(parameters)} arguments")
        if callee not in self._module.needed:
            self._module.needed.append(callee)
        passed = (self._convert(*pair) for pair in zip(arguments, parameters.values(), strict=True))
        listed = ", ".join(f"{_llvm_type(kind)} {text}" for text, kind in passed)
        return self._convert(self._emit(f"call i64 @{symbol(callee)}({listed})"), result)

    def _place(self, node: ast.expr) -> _Place:
        match node:
            case ast.Name(name):
                return self._variables[name]
            case ast.Attribute(value, name):
                start, owner = self._value(value)
                at = self._emit(f"getelementptr i8, ptr {start}, i64 {getattr(owner, name).offset}")
                alias = self._module.alias(f"{owner.__name__}.{name}")
                return _Place(at.text, _plain(owner.__annotations__[name]), alias)
            case ast.Subscript(value, index):
                start, table = self._value(value)
                item: Any = bytes if table is bytearray else get_args(table)[0]
                stored = "i8" if item is bytes else "i64"
                if get_origin(table) is list and item is not int:
                    stored, item = f"[{ctypes.sizeof(item)} x i8]", Annotated[item, "in place"]
                at = self._emit(f"getelementptr {stored}, ptr {start}, i64 {self._word(index)}")
                return _Place(at.text, item, self._module.alias(getattr(value, "attr", "table")))
        raise self._refusal(node)

    def _load(self, place: _Place) -> _Value:
        if get_origin(place.kind) is Annotated:
            return _Value(place.pointer, get_args(place.kind)[0])
        if place.kind is bytes:
            byte = self._emit(f"load i8, ptr {place.pointer}{place.alias}")
            return self._emit(f"zext i8 {byte.text} to i64")
        instruction = f"load {_llvm_type(place.kind)}, ptr {place.pointer}{place.alias}"
        return self._emit(instruction, place.kind)

    def _assign(self, target: ast.expr, value: _Value) -> None:
        if isinstance(target, ast.Name) and target.id not in self._variables:
            self._variables[target.id] = _Place(self._allocate(_llvm_type(value.kind)), value.kind)
        place = self._place(target)
        if place.kind is bytes:
            stored = f"i8 {self._emit(f'trunc i64 {value.text} to i8').text}"
        else:
            stored = f"{_llvm_type(place.kind)} {self._convert(value, place.kind).text}"
        self._code.append(f"store {stored}, ptr {place.pointer}{place.alias}")

    def _convert(self, value: _Value, kind: Any) -> _Value:
        have, wanted = _llvm_type(value.kind), _llvm_type(kind)
        if have == wanted:
            return _Value(value.text, kind)
        cast = "inttoptr" if wanted == "ptr" else "ptrtoint"
        return self._emit(f"{cast} {have} {value.text} to {wanted}", kind)

    def _word(self, node: ast.expr) -> str:
        return self._convert(self._value(node), int).text

    def _truth(self, value: _Value) -> str:
        return self._emit(f"icmp ne i64 {self._convert(value, int).text}, 0").text

    def _is_constant(self, node: ast.expr) -> bool:
        for part in ast.walk(node):
            if isinstance(part, ast.Name) and part.id in self._variables:
                return False
            if isinstance(part, ast.Call) and getattr(part.func, "id", "") != "len":
                return False
        return True

    def _evaluate(self, node: ast.expr) -> Any:
        return (
            node.value if isinstance(node, ast.Constant) else eval(ast.unparse(node), self._globals)
        )

    def _emit(self, instruction: str, kind: Any = int) -> _Value:
        name = f"%.{next(self._numbers)}"
        self._code.append(f"{name} = {instruction}")
        return _Value(name, kind)

    def _allocate(self, llvm_type: str) -> str:
        name = f"%.{next(self._numbers)}"
        self._stack.append(f"{name} = alloca {llvm_type}, align 8")
        return name

    def _label(self) -> str:
        return f"label.{next(self._numbers)}"

    def _start(self, label: str) -> None:
        self._code.append(f"{label}:")

    def _jump(self, to: str, then: str) -> None:
        self._code += [f"br label %{to}", f"{then}:"]

    def _refusal(self, node: ast.stmt | ast.expr, reason: str = "") -> SyntaxError:
        code = self._function.__code__
        line = getattr(node, "lineno", code.co_firstlineno)
        text = ast.unparse(ast.fix_missing_locations(node)).partition("\n")[0]
        return SyntaxError(
            f"Native code cannot use `{text}`{reason}", (code.co_filename, line, 1, "")
        )
