"""Gives each global in a function's IR its meaning on a GPU, or refuses it."""

import builtins
import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from numba.core import ir, ir_utils
from numba.core.registry import cpu_target

from gpumem.errors import Unsupported
from gpumem.virtual import left_out
from gpumem.virtual.frontends.numba.fingerprints import library_of
from gpumem.virtual.frontends.numba.forms import refusal
from gpumem.virtual.frontends.numba.names import DeviceName, LeftOut
from gpumem.virtual.frontends.numba.scope import Captured, Function, Opaque
from gpumem.virtual.frontends.numba.translation.callables import OPERATIONS, Callee

_VALUES = {"threadIdx", "blockIdx", "blockDim", "gridDim", "laneid", "warpsize"}
_UFUNCS = """
    sin cos tan arcsin arccos arctan arctan2 hypot sinh cosh tanh arcsinh arccosh arctanh
    deg2rad radians rad2deg degrees log log2 log10 maximum minimum fmax fmin
    greater greater_equal less less_equal not_equal equal
    logical_and logical_or logical_xor logical_not
    bitwise_and bitwise_or bitwise_xor invert left_shift right_shift
"""
_NUMPY_ON_A_CARD = {
    getattr(np, name) for name in (*_UFUNCS.split(), "ndindex", "ndenumerate", "finfo", "iinfo")
}
_NOT_ON_A_CARD = {list, dict, set, sorted, str, open, input, math.gcd, math.factorial, math.isqrt}
_ALLOCATES = "A kernel cannot allocate memory; use cuda.local.array, or pass an array in."


def rewrite(
    function_ir: ir.FunctionIR, callee_for: Callable[[Function | Captured], Callee]
) -> None:
    """Fold `module.name` into globals, and turn those that the GPU provides into callees."""
    definitions = ir_utils.build_definitions(function_ir.blocks)

    def constant(value: Any) -> Any:
        while isinstance(value, ir.Var) and len(definitions[value.name]) == 1:
            value = definitions[value.name][0]
        if isinstance(value, ir.Global | ir.FreeVar):
            return value.value
        if isinstance(value, ir.Expr) and value.op == "getattr":
            owner = constant(value.value)
            if isinstance(owner, ModuleType | DeviceName):
                return _member(owner, value)
        return _VARIABLE

    for block in function_ir.blocks.values():
        body: list[ir.Stmt] = []
        for statement in block.body:
            if isinstance(statement, ir.Assign):
                value, loc = statement.value, statement.loc
                _refuse_containers(value)
                known = _VARIABLE if isinstance(value, ir.Var) else constant(value)
                if known is not _VARIABLE:
                    name = value.attr if isinstance(value, ir.Expr) else value.name
                    meaning = _meaning(known, name, loc, callee_for)
                    if isinstance(known, Captured) or getattr(known, "path", "") in _VALUES:
                        statement.value = _call(meaning, [], block, body, loc)
                    else:
                        statement.value = ir.Global(name, meaning, loc)
                elif isinstance(value, ir.Expr) and value.op == "call":
                    _rewrite_method(statement, definitions, constant, block, body)
            body.append(statement)
        block.body = body
    function_ir._definitions = ir_utils.build_definitions(function_ir.blocks)


_VARIABLE = object()


def where(loc: ir.Loc) -> str:
    return f"line {loc.line}"


def _member(owner: Any, expression: ir.Expr) -> Any:
    if getattr(owner, "path", "") in _VALUES:
        return _VARIABLE
    if not hasattr(owner, expression.attr):
        name = f"cuda.{owner.path}" if isinstance(owner, DeviceName) else owner.__name__
        name = "cuda" if name.endswith("cuda") else name
        raise refusal(f"Unknown attribute '{expression.attr}' of {name}", expression.loc)
    return getattr(owner, expression.attr)


def _call(
    callee: Callee, arguments: list[ir.Var], block: ir.Block, body: list[ir.Stmt], loc: ir.Loc
) -> ir.Expr:
    variable = block.scope.redefine("$callee", loc)
    body.append(ir.Assign(ir.Global(callee.name, callee, loc), variable, loc))
    return ir.Expr.call(variable, arguments, (), loc)


def _rewrite_method(
    statement: ir.Assign,
    definitions: dict[str, list[ir.Inst]],
    constant: Callable[[ir.Inst], object],
    block: ir.Block,
    body: list[ir.Stmt],
) -> None:
    """Numba's own array methods would read memory unchecked, so `a.sum()` becomes `sum(a)`."""
    call = statement.value
    method = definitions[call.func.name][0]
    if not (isinstance(method, ir.Expr) and method.op == "getattr"):
        return
    planner = OPERATIONS.get(f"array.{method.attr}")
    if planner and constant(method) is _VARIABLE:
        callee = Callee(method.attr, planner)
        statement.value = _call(callee, [method.value, *call.args], block, body, call.loc)
        statement.value.kws = call.kws


def _refuse_containers(value: Any) -> None:
    kinds = {"build_list": "list", "build_set": "set", "build_map": "dict"}
    if isinstance(value, ir.Expr) and value.op in kinds:
        raise refusal(f"This makes a {kinds[value.op]}. {_ALLOCATES}", value.loc)
    if isinstance(value, ir.Yield):
        raise refusal("A kernel cannot be a generator.", value.loc)


def _meaning(
    value: Any, name: str, loc: ir.Loc, callee_for: Callable[[Function | Captured], Callee]
) -> Any:
    if isinstance(value, Function | Captured):
        return callee_for(value)
    if isinstance(value, LeftOut):
        raise Unsupported(f"{where(loc)}: the virtual GPU leaves out cuda.{value.path}.")
    if isinstance(value, DeviceName):
        planner = OPERATIONS.get(value.path)
        return Callee(f"cuda.{value.path}", planner) if planner else ModuleType(value.path)
    if isinstance(value, Opaque):
        raise _unusable(value.value, name, loc)
    if not callable(value):
        return value
    if value in OPERATIONS:
        return Callee(name, OPERATIONS[value])
    module = library_of(value)
    if value is np.float16 or str(value) == "float16":
        raise Unsupported(f"{where(loc)}: the virtual GPU leaves out float16.")
    if name == "prange" and module.startswith("numba"):
        return builtins.range
    scalar_type = isinstance(value, type) and issubclass(value, np.generic)
    if module.startswith("numpy") and not scalar_type and value not in _NUMPY_ON_A_CARD:
        advice = f"Use math.{name}." if hasattr(math, name) else _ALLOCATES
        if "random" in module:
            advice = "Draw the numbers on the host, and pass them in."
        raise refusal(f"NumPy's {name} is not available in a CUDA kernel. {advice}", loc)
    if module == "random" or value in _NOT_ON_A_CARD:
        raise refusal(f"{name} is not available in a CUDA kernel.", loc)
    return value


def _unusable(value: Any, name: str, loc: ir.Loc) -> Exception:
    kind = type(value).__name__
    overloaded = kind == "function" and cpu_target.typing_context._get_global_type(value)
    if overloaded or isinstance(value, np.void | tuple):
        what = "numba.extending overloads" if overloaded else "global records and tuples of arrays"
        return Unsupported(f"{where(loc)}: the virtual GPU leaves out {what}, such as {name}.")
    if isinstance(value, left_out.LeftOut):
        return Unsupported(f"{where(loc)}: the virtual GPU leaves out {value.__name__}.")
    advice = "Only numbers, tuples, arrays and device functions can be globals of a kernel."
    if kind == "function":
        advice = "A kernel can call only a device function: one under @cuda.jit(device=True)."
    return refusal(f"Untyped global name '{name}': a kernel cannot use a {kind}. {advice}", loc)
