"""`cuda.atomic`. No two cores update one element, so a load and a store will do."""

import functools

from llvmlite import ir
from numba.core import cgutils, types

from gpumem.virtual.engine.contract import Effect
from gpumem.virtual.frontends.numba.translation import arrays
from gpumem.virtual.frontends.numba.translation.builder import I64, GpuBuilder, word
from gpumem.virtual.frontends.numba.translation.callables import (
    OPERATIONS,
    Operand,
    Plan,
    operation,
    require,
)
from gpumem.virtual.frontends.numba.translation.lowering import Lowering
from gpumem.virtual.frontends.numba.translation.numbers import extreme

_UNSIGNED = (types.uint32, types.uint64)
_INTEGERS = (types.int32, types.int64, *_UNSIGNED)
_NUMBERS = (types.float32, types.float64, *_INTEGERS)
_ELEMENTS = {
    **dict.fromkeys(("add", "sub", "max", "min", "nanmax", "nanmin"), _NUMBERS),
    **dict.fromkeys(("and_", "or_", "xor", "exch", "cas"), _INTEGERS),
    **dict.fromkeys(("inc", "dec"), _UNSIGNED),
}
_MONOTONE = {"max", "min", "nanmax", "nanmin", "and_", "or_"}


def _combine(
    builder: GpuBuilder, name: str, kind: types.Type, old: ir.Value, *values: ir.Value
) -> ir.Value:
    value, real = values[-1], isinstance(kind, types.Float)
    if name == "exch":
        return value
    if name == "cas":
        return builder.select(builder.icmp_unsigned("==", old, values[0]), value, old)
    if name == "inc":
        wraps = builder.icmp_unsigned(">=", old, value)
        return builder.select(wraps, old.type(0), builder.add(old, old.type(1)))
    if name == "dec":
        less = builder.sub(old, old.type(1))
        return builder.select(builder.icmp_unsigned(">=", less, value), value, less)
    if real and name in ("max", "min"):
        beaten = builder.fcmp_ordered("<" if name == "max" else ">", old, value)
        return builder.select(beaten, value, old)
    if name.endswith(("max", "min")):
        return extreme(builder, name[-3:], kind, old, value)
    if real:
        # The addition happens in the memory system, where no product can be fused into it.
        return getattr(ir.IRBuilder, f"f{name}")(builder, old, value)
    return getattr(builder, name)(old, value)


def _effect(lowering: Lowering, name: str, element: types.Type, value: types.Type) -> Effect:
    if name == "exch":
        return "exchange"
    # Adding 0 is how a kernel reads a flag that another thread sets.
    if name == "cas" or (name == "add" and getattr(value, "literal_value", None) == 0):
        return "lock"
    if name in ("add", "sub") and element in _INTEGERS and not lowering.result_is_used():
        return "sum"
    return "monotone" if name in _MONOTONE else "atomic"


def _is_real(kind: types.Type) -> bool:
    """Whether it is a real number, or is one unless it is None."""
    number = kind.type if isinstance(kind, types.Optional) else kind
    return isinstance(number, types.Integer | types.Float | types.Boolean)


def _atomic(name: str, array: types.Type, index: types.Type, *values: types.Type) -> Plan:
    title, count = f"cuda.atomic.{name}", 2 if name == "cas" else 1
    usage = f"{title}(array, index, {'old, ' * (count - 1)}value)"
    require(len(values) == count, f"{title} takes the array and the index apart: {usage}.")
    require(isinstance(array, types.Array), f"{title} takes an array first, not {array}.")
    require(array.mutable, f"{title} cannot change a global NumPy array.")
    allowed = ", ".join(map(str, _ELEMENTS[name]))
    require(array.dtype in _ELEMENTS[name], f"{title} works on {allowed}, not {array.dtype}.")
    indices = arrays.index_types(index)
    named = len(indices) == array.ndim and all(map(_is_real, indices))
    require(named, f"{title} needs a number as the index for each axis of {array}.")
    require(all(map(_is_real, values)), f"{title} takes a real number.")

    def emit(
        lowering: Lowering, target: Operand, position: Operand, *operands: Operand
    ) -> ir.Value:
        builder, effect = lowering.builder, _effect(lowering, name, array.dtype, operands[0].type)
        given = [lowering.cast(operand, array.dtype) for operand in operands]
        # Unlike a subscript, an atomic converts its indices, so a float will do.
        whole = [lowering.cast(each, types.intp) for each in lowering.items(position)]
        packed = cgutils.pack_array(builder, whole, I64)
        element = arrays.locate(
            lowering, target, Operand(packed, types.UniTuple(types.intp, len(whole)))
        )
        pointer = lowering.access(element, given[0].type, effect)
        old = builder.load(pointer, align=1)
        builder.store(_combine(builder, name, array.dtype, old, *given), pointer, align=1)
        return old

    return array.dtype, emit


for _name in _ELEMENTS:
    OPERATIONS[f"atomic.{_name}"] = functools.partial(_atomic, _name)


@operation("atomic.compare_and_swap")
def _compare_and_swap(array: types.Type, old: types.Type, value: types.Type) -> Plan:
    result, emit = _atomic("cas", array, types.intp, old, value)
    first = Operand(word(0), types.intp)
    return result, lambda lowering, array, old, value: emit(lowering, array, first, old, value)
