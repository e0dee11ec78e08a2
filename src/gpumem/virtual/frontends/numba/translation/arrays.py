"""Arrays in a kernel. `data` is a device address, and `meminfo` the window that it belongs to."""

from collections.abc import Sequence
from typing import NamedTuple

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.base import BaseContext
from numba.np.arrayobj import populate_array

from gpumem.virtual.engine.contract import MOST_AXES, Effect
from gpumem.virtual.frontends.numba.translation.builder import I64, GpuBuilder, word
from gpumem.virtual.frontends.numba.translation.callables import Operand
from gpumem.virtual.frontends.numba.translation.lowering import Element, Lowering


def make_array(
    context: BaseContext,
    builder: GpuBuilder,
    kind: types.Array,
    window: ir.Value,
    address: ir.Value,
    shape: Sequence[ir.Value],
    strides: Sequence[ir.Value] | None = None,
) -> ir.Value:
    itemsize = word(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    if strides is None:
        strides, step = [], itemsize
        for extent in reversed(shape):
            strides.insert(0, step)
            step = builder.mul(step, extent)
    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(address, array.data.type)
    meminfo = builder.inttoptr(window, array.meminfo.type)
    populate_array(array, data, list(shape), list(strides), itemsize, meminfo)
    return array._getvalue()


class Parts(NamedTuple):
    window: ir.Value
    address: ir.Value
    shape: list[ir.Value]
    strides: list[ir.Value]


def parts(lowering: Lowering, array: Operand) -> Parts:
    builder, model = lowering.builder, lowering.context.data_model_manager[array.type]
    window, data, shape, strides = (
        model.get(builder, array.value, name) for name in ("meminfo", "data", "shape", "strides")
    )
    return Parts(
        builder.ptrtoint(window, I64),
        builder.ptrtoint(data, I64),
        cgutils.unpack_tuple(builder, shape),
        cgutils.unpack_tuple(builder, strides),
    )


def index_types(index: types.Type) -> list[types.Type]:
    return list(index) if isinstance(index, types.BaseTuple) else [index]


def names_element(array: types.Type, index: types.Type) -> bool:
    if isinstance(array, types.CPointer):
        return isinstance(index, types.Integer)
    kinds = index_types(index)
    return len(kinds) == array.ndim and all(isinstance(kind, types.Integer) for kind in kinds)


def unchain(lowering: Lowering, array: Operand, index: Operand) -> tuple[Operand, list[Operand]]:
    """Treat `m[i][j]` as `m[i, j]`, so that `i` is checked, but only if the row is used."""
    whole, leading = lowering.rows.get(array.variable, (array, []))
    return whole, leading + lowering.items(index)


def locate(lowering: Lowering, array: Operand, index: Operand) -> Element:
    """The element of an array or a pointer. A negative index counts from an array's end."""
    builder = lowering.builder
    if isinstance(array.type, types.CPointer):
        start, position = builder.ptrtoint(array.value, I64), lowering.cast(index, types.intp)
        lowering.ask("note_index", word(0), position, word(0))
        address = builder.add(start, builder.mul(position, word(lowering.size(array.type.dtype))))
        return Element(address, array.variable, lowering.ask("window_at", start), None, 1)
    array, indices = unchain(lowering, array, index)
    window, address, shape, strides = parts(lowering, array)
    outside = cgutils.false_bit
    for axis, each in enumerate(indices):
        position = lowering.cast(each, types.intp)
        if axis < MOST_AXES:
            lowering.ask("note_index", word(axis), position, shape[axis])
        if each.type.signed:
            negative = builder.icmp_signed("<", position, word(0))
            position = builder.select(negative, builder.add(position, shape[axis]), position)
        outside = builder.or_(outside, builder.icmp_unsigned(">=", position, shape[axis]))
        packed = array.type.layout == "C" and axis == array.type.ndim - 1
        stride = word(lowering.size(array.type.dtype)) if packed else strides[axis]
        address = builder.add(address, builder.mul(position, stride))
    return Element(address, array.variable, window, outside, min(len(shape), MOST_AXES))


def load(lowering: Lowering, array: Operand, index: Operand, for_writing: bool) -> ir.Value:
    """An element's value. That of a record is its address, and its fields are checked later."""
    kind, element = array.type.dtype, locate(lowering, array, index)
    data = lowering.context.get_data_type(kind)
    if isinstance(kind, types.Record):
        effect: Effect = "write" if for_writing else "read"
        return lowering.access(element, data, effect, align=1, address_only=True)
    pointer = lowering.access(element, data, "read", align=_alignment(array))
    return lowering.context.data_model_manager[kind].from_data(
        lowering.builder, lowering.builder.load(pointer, align=1)
    )


def store(lowering: Lowering, array: Operand, index: Operand, value: Operand) -> None:
    kind = array.type.dtype
    with lowering.checking(value.variable):
        data = lowering.context.data_model_manager[kind].as_data(
            lowering.builder, lowering.cast(value, kind)
        )
    element = locate(lowering, array, index)
    pointer = lowering.access(element, data.type, "write", data, _alignment(array))
    lowering.builder.store(data, pointer, align=1)


def _alignment(array: Operand) -> int | None:
    """A field of packed records is moved byte by byte, so it may lie anywhere."""
    return None if getattr(array.type, "aligned", True) else 1
