"""Thread indices, on-chip arrays, barriers, `print` and the like."""

import functools
import math
from typing import NamedTuple

from llvmlite import ir
from numba.core import cgutils, types

from gpumem.errors import Unsupported
from gpumem.virtual.engine.contract import SHARED_BASE, WARP, Message
from gpumem.virtual.frontends.numba.forms import refusal
from gpumem.virtual.frontends.numba.translation import arrays
from gpumem.virtual.frontends.numba.translation.builder import I64, word
from gpumem.virtual.frontends.numba.translation.callables import (
    OPERATIONS,
    Operand,
    Plan,
    operation,
    require,
)
from gpumem.virtual.frontends.numba.translation.lowering import Lowering
from gpumem.virtual.frontends.numba.translation.views import element_type

_ALIGNMENT = 16
_MOST_STATIC_SHARED = 48 * 1024
_MOST_LOCAL = 512 * 1024
_REGISTERS = {
    "threadIdx": "thread_index",
    "blockIdx": "block_index",
    "blockDim": "block_size",
    "gridDim": "grid_size",
}
_I32 = ir.IntType(32)


class Dim3(NamedTuple):
    x: int
    y: int
    z: int


def _register(lowering: Lowering, name: str, axis: str) -> ir.Value:
    return lowering.ask(_REGISTERS[name], word("xyz".index(axis)))


def _dim3(name: str) -> Plan:
    def emit(lowering: Lowering) -> ir.Value:
        values = [lowering.builder.trunc(_register(lowering, name, axis), _I32) for axis in "xyz"]
        return cgutils.pack_array(lowering.builder, values)

    return types.NamedUniTuple(types.int32, 3, Dim3), emit


def _grid(name: str, ndim: types.Type) -> Plan:
    count = getattr(ndim, "literal_value", None)
    require(count in (1, 2, 3), f"cuda.{name} takes the constant 1, 2 or 3.")

    def along(lowering: Lowering, axis: str) -> ir.Value:
        builder, threads = lowering.builder, _register(lowering, "blockDim", axis)
        if name == "gridsize":
            return builder.mul(_register(lowering, "gridDim", axis), threads)
        before = builder.mul(_register(lowering, "blockIdx", axis), threads)
        return builder.add(before, _register(lowering, "threadIdx", axis))

    def emit(lowering: Lowering, ndim: Operand) -> ir.Value:
        values = [along(lowering, axis) for axis in "xyz"[:count]]
        return values[0] if count == 1 else cgutils.pack_array(lowering.builder, values)

    return types.int64 if count == 1 else types.UniTuple(types.int64, count), emit


@operation("warpsize")
def _warpsize() -> Plan:
    return types.int32, lambda lowering: _I32(WARP)


@operation("laneid")
def _laneid() -> Plan:
    return types.int32, lambda lowering: lowering.builder.trunc(lowering.ask("lane"), _I32)


def _on_chip(
    space: str, shape: types.Type, dtype: types.Type, alignment: types.Type | None = None
) -> Plan:
    extents = [getattr(kind, "literal_value", None) for kind in arrays.index_types(shape)]
    require(
        all(isinstance(extent, int) and extent >= 0 for extent in extents),
        f"The shape of a cuda.{space}.array must be a constant that is known when the kernel "
        "compiles: a literal or a global, and not an argument or a calculation.",
    )
    sizes = [int(extent or 0) for extent in extents]
    dynamic = space == "shared" and sizes == [0]
    require(dynamic or all(sizes), f"A cuda.{space}.array cannot have the shape {tuple(sizes)}.")
    kind = types.Array(element_type(dtype), len(sizes), "C")

    def emit(lowering: Lowering, *operands: Operand, **named: Operand) -> ir.Value:
        builder, program = lowering.builder, lowering.program
        itemsize = lowering.size(kind.dtype)
        size = math.ceil(math.prod(sizes) * itemsize / _ALIGNMENT) * _ALIGNMENT
        window, axes = lowering.ask(f"{space}_window"), [word(extent) for extent in sizes]
        if dynamic:
            address = lowering.ask("dynamic_address")
            axes = [builder.udiv(lowering.ask("dynamic_bytes"), word(itemsize))]
        elif space == "shared":
            address = word(SHARED_BASE + program.shared_bytes)
            program.shared_bytes += size
        else:
            address = builder.add(lowering.ask("local_address"), word(program.local_bytes))
            program.local_bytes += size
        for used, most, what in (
            (program.shared_bytes, _MOST_STATIC_SHARED, "static shared memory a block"),
            (program.local_bytes, _MOST_LOCAL, "local memory a thread"),
        ):
            if used > most:
                message = f"The kernel needs {used:,} bytes of {what}; a GPU allows {most:,}."
                raise refusal(message, lowering.loc)
        return arrays.make_array(lowering.context, builder, kind, window, address, axes)

    return kind, emit


@operation("const.array_like")
def _constant_array(ndarray: types.Type) -> Plan:
    frozen = isinstance(ndarray, types.Array) and not ndarray.mutable
    require(frozen, "cuda.const.array_like takes a global NumPy array.")
    return ndarray, lambda lowering, ndarray: ndarray.value


@operation("syncthreads")
def _syncthreads() -> Plan:
    return types.none, lambda lowering: lowering.ask("barrier", lowering.barrier())


def _vote(rule: str, predicate: types.Type) -> Plan:
    def emit(lowering: Lowering, predicate: Operand) -> ir.Value:
        builder = lowering.builder
        mine = builder.zext(lowering.cast(predicate, types.boolean), I64)
        count = lowering.ask("barrier_count", lowering.barrier(), mine)
        if rule == "count":
            return builder.trunc(count, _I32)
        needed = lowering.ask("barrier_arrivals") if rule == "and" else word(1)
        return builder.zext(builder.icmp_signed(">=", count, needed), _I32)

    return types.int32, emit


@operation("threadfence", "threadfence_system", "threadfence_block")
def _fence() -> Plan:
    return types.none, lambda lowering: lowering.ask("fence")


@operation("nanosleep")
def _nanosleep(ns: types.Type) -> Plan:
    def emit(lowering: Lowering, ns: Operand) -> None:
        lowering.ask("sleep", lowering.builder.zext(lowering.cast(ns, types.uint32), I64))

    return types.none, emit


def _format(lowering: Lowering, item: Operand, words: list[ir.Value], kinds: list[str]) -> str:
    """The template for one printed item. Its values go on `words`, each with a `struct` code."""
    if isinstance(item.type, types.StringLiteral):
        return item.type.literal_value.replace("{", "{{").replace("}", "}}")
    if isinstance(item.type, types.BaseTuple):
        parts = [_format(lowering, part, words, kinds) for part in lowering.items(item)]
        return f"({', '.join(parts)}{',' * (len(parts) == 1)})"
    if isinstance(item.type, types.Float):
        kind, code, template = types.float64, "d", "{:f}"
    elif isinstance(item.type, types.Boolean):
        kind, code, template = types.int64, "?7x", "{}"
    elif isinstance(item.type, types.Integer):
        kind, code, template = types.int64, "q" if item.type.signed else "Q", "{}"
    elif isinstance(item.type, types.UnicodeType):
        raise Unsupported("printing a string that is not a constant")
    else:
        message = f"A kernel prints numbers, tuples and constant strings, not {item.type}."
        raise refusal(message, lowering.loc)
    words.append(lowering.builder.bits(lowering.cast(item, kind)))
    kinds.append(code)
    return template


@operation("print")
def _print(*kinds: types.Type) -> Plan:
    def emit(lowering: Lowering, *items: Operand) -> None:
        builder, program = lowering.builder, lowering.program
        words: list[ir.Value] = []
        codes: list[str] = []
        template = " ".join(_format(lowering, item, words, codes) for item in items)
        program.messages.append(Message("".join(codes), template + "\n"))
        values = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, words, I64))
        lowering.ask(
            "print_message", word(len(program.messages) - 1), builder.ptrtoint(values, I64)
        )

    return types.none, emit


for _planner, _prefix, _suffix, _names in (
    (_dim3, "", "", "threadIdx blockIdx blockDim gridDim"),
    (_grid, "", "", "grid gridsize"),
    (_on_chip, "", ".array", "shared local"),
    (_vote, "syncthreads_", "", "count and or"),
):
    for _name in _names.split():
        OPERATIONS[f"{_prefix}{_name}{_suffix}"] = functools.partial(_planner, _name)
