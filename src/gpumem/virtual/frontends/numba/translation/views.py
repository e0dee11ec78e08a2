"""Operations that give memory a new shape or type, and touch none of it."""

import functools

import numba
from llvmlite import ir
from numba.core import types
from numba.core.typing.npydecl import parse_dtype

from gpumem.virtual.frontends.numba.translation import arrays
from gpumem.virtual.frontends.numba.translation.builder import I64, word
from gpumem.virtual.frontends.numba.translation.callables import Operand, Plan, operation, require
from gpumem.virtual.frontends.numba.translation.lowering import Lowering


def element_type(dtype: types.Type) -> types.Type:
    element = parse_dtype(dtype)
    require(element is not None, f"{dtype} is no element type; use one such as np.float32.")
    return element


@operation(numba.carray)
def _carray(ptr: types.Type, shape: types.Type, dtype: types.Type | None = None) -> Plan:
    typed = isinstance(ptr, types.CPointer)
    require(typed or (ptr == types.voidptr and dtype), "carray takes a typed pointer.")
    extents = arrays.index_types(shape)
    require(all(isinstance(each, types.Integer) for each in extents), "A shape is of integers.")
    kind = types.Array(element_type(dtype) if dtype else ptr.dtype, len(extents), "C")

    def emit(
        lowering: Lowering, ptr: Operand, shape: Operand, dtype: Operand | None = None
    ) -> ir.Value:
        builder = lowering.builder
        lowering.program.reinterprets = True
        axes = lowering.items(shape)
        address = builder.ptrtoint(ptr.value, I64)
        sizes = [builder.intrinsic("smax", lowering.cast(a, types.intp), word(0)) for a in axes]
        window = lowering.ask("window_at", address)
        return arrays.make_array(lowering.context, builder, kind, window, address, sizes)

    return kind, emit


@operation("array.view")
def _view(array: types.Type, dtype: types.Type) -> Plan:
    if isinstance(array, types.Integer | types.Float):
        other = element_type(dtype)
        require(getattr(other, "bitwidth", 0) == array.bitwidth, "A number's view keeps its size.")
        return other, lambda lowering, number, dtype: lowering.builder.bitcast(
            number.value, lowering.context.get_value_type(other)
        )
    contiguous = isinstance(array, types.Array) and array.layout == "C" and array.ndim
    require(contiguous, "Only a contiguous array can be viewed as another type.")
    kind = array.copy(dtype=element_type(dtype))

    def emit(lowering: Lowering, array: Operand, dtype: Operand) -> ir.Value:
        builder = lowering.builder
        lowering.program.reinterprets = True
        window, address, shape, _ = arrays.parts(lowering, array)
        row = builder.mul(shape[-1], word(lowering.size(array.type.dtype)))
        shape[-1] = builder.udiv(row, word(lowering.size(kind.dtype)))
        return arrays.make_array(lowering.context, builder, kind, window, address, shape)

    return kind, emit


@operation("array.reshape")
def _reshape(array: types.Type, *shape: types.Type) -> Plan:
    contiguous = isinstance(array, types.Array) and array.layout == "C"
    require(contiguous, "Only a contiguous array can be reshaped.")
    extents = [extent for part in shape for extent in arrays.index_types(part)]
    require(all(isinstance(each, types.Integer) for each in extents), "A shape is of integers.")
    kind = array.copy(ndim=len(extents))

    def emit(lowering: Lowering, array: Operand, *shape: Operand) -> ir.Value:
        builder = lowering.builder
        lowering.program.shapes_hold = False
        window, address, old, _ = arrays.parts(lowering, array)
        new = [lowering.cast(each, types.intp) for part in shape for each in lowering.items(part)]
        size = functools.reduce(builder.mul, old, word(1))
        known = functools.reduce(
            builder.mul, [builder.intrinsic("smax", n, word(1)) for n in new], word(1)
        )
        rest = builder.udiv(size, builder.intrinsic("umax", known, word(1)))
        new = [builder.select(builder.icmp_signed("<", n, word(0)), rest, n) for n in new]
        lowering.end_thread_if(
            builder.icmp_signed("!=", functools.reduce(builder.mul, new, word(1)), size)
        )
        return arrays.make_array(lowering.context, builder, kind, window, address, new)

    return kind, emit
