"""Functions of numbers that a GPU has and Numba's CPU target lacks, or types differently."""

import functools
import math
from collections.abc import Callable

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.base import BaseContext
from numba.core.registry import cpu_target
from numba.cpython.numbers import real_divmod_func_body

from gpumem.virtual.frontends.numba.translation.builder import GpuBuilder
from gpumem.virtual.frontends.numba.translation.callables import (
    OPERATIONS,
    Operand,
    Plan,
    operation,
    require,
)
from gpumem.virtual.frontends.numba.translation.lowering import Lowering

_REAL = types.Integer | types.Float | types.Boolean


def extreme(
    builder: GpuBuilder, name: str, kind: types.Type, first: ir.Value, second: ir.Value
) -> ir.Value:
    """The "max" or "min" of two values. A GPU's passes over a NaN."""
    if isinstance(kind, types.Float):
        # LLVM's maximumnum says just this, but keeps the NaN on some processors with AVX-512.
        first = builder.select(builder.fcmp_unordered("uno", first, first), second, first)
        second = builder.select(builder.fcmp_unordered("uno", second, second), first, second)
        return builder.intrinsic(f"{name}imum", first, second)
    return builder.intrinsic(("s" if getattr(kind, "signed", False) else "u") + name, first, second)


def _extreme(name: str, *kinds: types.Type) -> Plan:
    if len(kinds) == 1 and isinstance(kinds[0], types.Array):
        return OPERATIONS[f"array.{name}"](*kinds)
    if len(kinds) == 1 and isinstance(kinds[0], types.BaseTuple) and len(kinds[0]) > 1:
        result, each = _extreme(name, *kinds[0])
        return result, lambda lowering, whole: each(lowering, *lowering.items(whole))
    numbers = len(kinds) > 1 and all(isinstance(kind, _REAL) for kind in kinds)
    require(numbers, f"{name} takes two or more real numbers, not {kinds}.")
    result = cpu_target.typing_context.unify_types(*map(types.unliteral, kinds))

    def emit(lowering: Lowering, *operands: Operand) -> ir.Value:
        values = [lowering.cast(operand, result) for operand in operands]
        return functools.reduce(functools.partial(extreme, lowering.builder, name, result), values)

    return result, emit


def _of_reals(name: str, count: int, compute: Callable[..., ir.Value], *kinds: types.Type) -> Plan:
    numbers = len(kinds) == count and all(isinstance(kind, _REAL) for kind in kinds)
    require(numbers, f"{name} takes {count} real number(s), not {kinds}.")
    result = types.float32 if set(kinds) == {types.float32} else types.float64

    def emit(lowering: Lowering, *operands: Operand) -> ir.Value:
        return compute(lowering.builder, *(lowering.cast(each, result) for each in operands))

    return result, emit


def _intrinsic(name: str) -> Callable[..., ir.Value]:
    return lambda builder, *values: builder.intrinsic(name, *values)


def _from_c(name: str) -> Callable[..., ir.Value]:
    def compute(builder: GpuBuilder, *values: ir.Value) -> ir.Value:
        kind = values[0].type
        return builder.function_call(name + "f" * (kind == ir.FloatType()), kind, *values)

    return compute


for _key, _count, _compute in (
    (math.floor, 1, _intrinsic("floor")),
    (math.ceil, 1, _intrinsic("ceil")),
    (math.trunc, 1, _intrinsic("trunc")),
    (math.fmod, 2, _from_c("fmod")),
    (math.remainder, 2, _from_c("remainder")),
    ("cbrt", 1, _from_c("cbrt")),
    ("fma", 3, _intrinsic("fma")),
):
    OPERATIONS[_key] = functools.partial(
        _of_reals, str(getattr(_key, "__name__", _key)), _count, _compute
    )
OPERATIONS[max] = functools.partial(_extreme, "max")
OPERATIONS[min] = functools.partial(_extreme, "min")


@operation(int)
def _int(x: types.Type) -> Plan:
    require(isinstance(x, _REAL), f"int takes a real number, not {x}.")
    result = types.unliteral(x) if isinstance(x, types.Integer) else types.int64
    return result, lambda lowering, x: lowering.cast(x, result)


def define_remainder(context: BaseContext, module: ir.Module, kind: ir.Type) -> None:
    """Numba's function behind `%` and `//` on floats, built with a GPU's remainder."""
    name = context.mangler(".numba.python.rem", [kind])
    if name not in module.globals:
        function = ir.Function(module, ir.FunctionType(kind, [kind, kind, kind.as_pointer()]), name)
        builder = GpuBuilder(function.append_basic_block())
        quotient, remainder = real_divmod_func_body(context, builder, *function.args[:2])
        builder.store(remainder, function.args[2])
        builder.ret(quotient)


@operation(math.modf)
def _modf(x: types.Type) -> Plan:
    def compute(builder: GpuBuilder, value: ir.Value) -> ir.Value:
        whole = builder.intrinsic("trunc", value)
        infinite = builder.fcmp_ordered("==", value, whole)
        part = builder.select(infinite, value.type(0), ir.IRBuilder.fsub(builder, value, whole))
        return cgutils.pack_array(builder, [builder.intrinsic("copysign", part, value), whole])

    result, emit = _of_reals("modf", 1, compute, x)
    return types.UniTuple(result, 2), emit


def _of_bits(name: str, x: types.Type) -> Plan:
    require(isinstance(x, types.Integer), f"cuda.{name} takes an integer, not {x}.")
    result = types.uint32 if name == "ffs" else types.unliteral(x)

    def emit(lowering: Lowering, x: Operand) -> ir.Value:
        builder, value = lowering.builder, x.value
        if name == "clz":
            return builder.intrinsic("ctlz", value, cgutils.false_bit)
        if name != "ffs":
            return builder.intrinsic("ctpop" if name == "popc" else "bitreverse", value)
        first = builder.add(builder.intrinsic("cttz", value, cgutils.false_bit), value.type(1))
        found = builder.select(cgutils.is_null(builder, value), value, first)
        return lowering.cast(Operand(found, x.type), result)

    return result, emit


for _name in ("popc", "brev", "clz", "ffs"):
    OPERATIONS[_name] = functools.partial(_of_bits, _name)


@operation("selp")
def _selp(test: types.Type, a: types.Type, b: types.Type) -> Plan:
    require(types.unliteral(a) == types.unliteral(b), "cuda.selp chooses between like values.")
    return types.unliteral(a), lambda lowering, test, a, b: lowering.builder.select(
        lowering.cast(test, types.boolean), a.value, b.value
    )
