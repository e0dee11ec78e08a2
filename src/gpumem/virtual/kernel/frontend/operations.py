"""Thread indices, on-chip arrays, barriers, `print` and the like."""

import functools
import math
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils, types

from gpumem.errors import Unsupported
from gpumem.virtual.kernel.forms import refusal
from gpumem.virtual.kernel.frontend import arrays
from gpumem.virtual.kernel.frontend.builder import I64, word
from gpumem.virtual.kernel.frontend.callables import OPERATIONS, Operand, Plan, operation, require
from gpumem.virtual.kernel.frontend.unchecked import call_address
from gpumem.virtual.kernel.frontend.views import element_type
from gpumem.virtual.kernel.native import layout

_ALIGNMENT = 16
_MOST_STATIC_SHARED = 48 * 1024
_MOST_LOCAL = 512 * 1024
_LONGEST_SLEEP_NS = 1_000_000
_I32 = ir.IntType(32)


class Dim3(NamedTuple):
    x: int
    y: int
    z: int


def worker_field(lowering: Any, name: str) -> Any:
    return lowering.builder.field(lowering.worker, getattr(layout.Worker, name))


def _worker(lowering: Any, name: str) -> Any:
    return lowering.builder.load(worker_field(lowering, name))


def thread_field(lowering: Any, name: str) -> Any:
    return lowering.builder.field(_worker(lowering, "thread"), getattr(layout.Thread, name))


def _register(lowering: Any, name: str, axis: str) -> Any:
    if name == "threadIdx":
        value = lowering.builder.load(thread_field(lowering, axis))
    else:
        value = _worker(lowering, f"{name}_{axis}")
    # Knowing that an index is not negative spares its wrap-around.
    value.set_metadata("range", lowering.module.add_metadata([word(0), word(2**31)]))
    return value


def increase(lowering: Any, pointer: Any, amount: Any) -> None:
    lowering.builder.store(lowering.builder.add(lowering.builder.load(pointer), amount), pointer)


def _dim3(name: str) -> Plan:
    def emit(lowering: Any) -> Any:
        values = [lowering.builder.trunc(_register(lowering, name, axis), _I32) for axis in "xyz"]
        return cgutils.pack_array(lowering.builder, values)

    return types.NamedUniTuple(types.int32, 3, Dim3), emit


def _grid(name: str, ndim: types.Type) -> Plan:
    count = getattr(ndim, "literal_value", None)
    require(count in (1, 2, 3), f"cuda.{name} takes the constant 1, 2 or 3.")

    def along(lowering: Any, axis: str) -> Any:
        builder, threads = lowering.builder, _register(lowering, "blockDim", axis)
        if name == "gridsize":
            return builder.mul(_register(lowering, "gridDim", axis), threads)
        before = builder.mul(_register(lowering, "blockIdx", axis), threads)
        return builder.add(before, _register(lowering, "threadIdx", axis))

    def emit(lowering: Any, ndim: Operand) -> Any:
        values = [along(lowering, axis) for axis in "xyz"[:count]]
        return values[0] if count == 1 else cgutils.pack_array(lowering.builder, values)

    return types.int64 if count == 1 else types.UniTuple(types.int64, count), emit


@operation("warpsize")
def _warpsize() -> Plan:
    return types.int32, lambda lowering: _I32(layout.WARP)


@operation("laneid")
def _laneid() -> Plan:
    def emit(lowering: Any) -> Any:
        number = lowering.builder.load(thread_field(lowering, "number"))
        return lowering.builder.trunc(lowering.builder.and_(number, word(layout.WARP - 1)), _I32)

    return types.int32, emit


def _on_chip(space: str, shape: types.Type, dtype: types.Type, alignment: Any = None) -> Plan:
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

    def emit(lowering: Any, *operands: Operand, **named: Operand) -> Any:
        builder, program = lowering.builder, lowering.program
        program.streams = False
        itemsize = lowering.size(kind.dtype)
        size = -(-math.prod(sizes) * itemsize // _ALIGNMENT) * _ALIGNMENT
        home, axes = _worker(lowering, space), [word(extent) for extent in sizes]
        if dynamic:
            # Every dynamic array starts at the same address, after the static ones.
            program.reinterprets = True
            room = _worker(lowering, "dynamic_bytes")
            total = builder.load(builder.field(home, layout.Window.size))
            address = builder.add(word(layout.SHARED_BASE), builder.sub(total, room))
            axes = [builder.udiv(room, word(itemsize))]
        elif space == "shared":
            address = word(layout.SHARED_BASE + program.shared_bytes)
            program.shared_bytes += size
        else:
            number = builder.load(thread_field(lowering, "number"))
            start = builder.mul(number, _worker(lowering, "local_bytes"))
            address = builder.add(start, word(layout.LOCAL_BASE + program.local_bytes))
            program.local_bytes += size
        for used, most, what in (
            (program.shared_bytes, _MOST_STATIC_SHARED, "static shared memory a block"),
            (program.local_bytes, _MOST_LOCAL, "local memory a thread"),
        ):
            if used > most:
                message = f"The kernel needs {used:,} bytes of {what}; a GPU allows {most:,}."
                raise refusal(message, lowering.loc)
        return arrays.make_array(lowering.context, builder, kind, home, address, axes)

    return kind, emit


@operation("const.array_like")
def _constant_array(ndarray: types.Type) -> Plan:
    frozen = isinstance(ndarray, types.Array) and not ndarray.mutable
    require(frozen, "cuda.const.array_like takes a global NumPy array.")
    return ndarray, lambda lowering, ndarray: ndarray.value


def wait(lowering: Any) -> None:
    lowering.program.barriers, lowering.program.streams = True, False
    lowering.builder.store(lowering.tag(layout.WRITE, ""), thread_field(lowering, "waiting"))
    lowering.builder.function_call("gpumem.suspend", ir.VoidType())


@operation("syncthreads")
def _syncthreads() -> Plan:
    return types.none, wait


def _vote(rule: str, predicate: types.Type) -> Plan:
    def emit(lowering: Any, predicate: Operand) -> Any:
        builder = lowering.builder
        mine = builder.zext(lowering.cast(predicate, types.boolean), I64)
        increase(lowering, worker_field(lowering, "votes"), mine)
        wait(lowering)
        tally = _worker(lowering, "tally")
        if rule == "count":
            return builder.trunc(tally, _I32)
        needed = _worker(lowering, "arrived") if rule == "and" else word(1)
        return builder.zext(builder.icmp_signed(">=", tally, needed), _I32)

    return types.int32, emit


@operation("threadfence", "threadfence_system", "threadfence_block")
def _fence() -> Plan:
    def emit(lowering: Any) -> None:
        lowering.program.locks = True
        lowering.builder.store(word(1), worker_field(lowering, "fenced"))

    return types.none, emit


@operation("nanosleep")
def _nanosleep(ns: types.Type) -> Plan:
    def emit(lowering: Any, ns: Operand) -> None:
        lowering.program.streams = False
        asked = lowering.builder.zext(lowering.cast(ns, types.uint32), I64)
        slept = lowering.builder.intrinsic("umin", asked, word(_LONGEST_SLEEP_NS))
        increase(lowering, thread_field(lowering, "sleep"), slept)

    return types.none, emit


def _format(lowering: Any, item: Operand, words: list[Any], kinds: list[str]) -> str:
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
    def emit(lowering: Any, *items: Operand) -> None:
        builder, program = lowering.builder, lowering.program
        words: list[Any] = []
        codes: list[str] = []
        template = " ".join(_format(lowering, item, words, codes) for item in items)
        program.streams = False
        program.formats.append(["".join(codes), template])
        values = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, words, I64))
        number = word(len(program.formats) - 1)
        call_address(builder, _worker(lowering, "say"), number, builder.ptrtoint(values, I64))

    return types.none, emit


for _planner, _prefix, _suffix, _names in (
    (_dim3, "", "", "threadIdx blockIdx blockDim gridDim"),
    (_grid, "", "", "grid gridsize"),
    (_on_chip, "", ".array", "shared local"),
    (_vote, "syncthreads_", "", "count and or"),
):
    for _name in _names.split():
        OPERATIONS[f"{_prefix}{_name}{_suffix}"] = functools.partial(_planner, _name)
