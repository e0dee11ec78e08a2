"""The operations of `native.raw`."""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.np.numpy_support import from_dtype

from gpumem.virtual.kernel.frontend.builder import I64, POINTER
from gpumem.virtual.kernel.frontend.callables import OPERATIONS, Operand, Plan, operation
from gpumem.virtual.kernel.native import layout


@functools.cache
def _record(name: str) -> types.Record:
    fields = [(field[0], np.int64) for field in getattr(layout, name)._fields_]
    record = from_dtype(np.dtype(fields, align=True))
    # Numba spells out every field in a record's name, and formats that name often.
    record.name = name
    return record


def _pointer(lowering: Any, address: Operand, kind: ir.Type = POINTER) -> Any:
    return lowering.builder.inttoptr(lowering.cast(address, types.int64), kind)


def _structure_at(name: str, address: types.Type) -> Plan:
    kind = _record(name)
    return kind, lambda lowering, at: _pointer(lowering, at, lowering.context.get_value_type(kind))


for _name in ("Window", "Thread", "FaultRow", "LogRow", "History"):
    OPERATIONS[f"raw.{_name}"] = functools.partial(_structure_at, _name)


@operation("raw.worker")
def _worker() -> Plan:
    kind = _record("Worker")
    return kind, lambda lowering: lowering.builder.bitcast(
        lowering.worker, lowering.context.get_value_type(kind)
    )


@operation("raw.worker_address")
def _worker_address() -> Plan:
    return types.int64, lambda lowering: lowering.builder.ptrtoint(lowering.worker, I64)


@operation("raw.peek")
def _peek(address: types.Type) -> Plan:
    def emit(lowering: Any, address: Operand) -> Any:
        return lowering.builder.load(_pointer(lowering, address, I64.as_pointer()), align=1)

    return types.int64, emit


@operation("raw.poke")
def _poke(address: types.Type, value: types.Type) -> Plan:
    def emit(lowering: Any, address: Operand, value: Operand) -> None:
        pointer = _pointer(lowering, address, I64.as_pointer())
        lowering.builder.store(lowering.cast(value, types.int64), pointer, align=1)

    return types.none, emit


def _block_operation(name: str, lowering: Any, to: Operand, source: Any, size: Operand) -> None:
    arguments = _pointer(lowering, to), source, size.value, cgutils.false_bit
    lowering.builder.function_call(name, ir.VoidType(), *arguments)


@operation("raw.clear")
def _clear(*kinds: types.Type) -> Plan:
    return types.none, lambda lowering, to, size: _block_operation(
        "llvm.memset.p0.i64", lowering, to, ir.IntType(8)(0), size
    )


@operation("raw.move")
def _move(*kinds: types.Type) -> Plan:
    return types.none, lambda lowering, to, source, size: _block_operation(
        "llvm.memcpy.p0.p0.i64", lowering, to, _pointer(lowering, source), size
    )


def call_address(builder: Any, address: Any, first: Any, second: Any) -> Any:
    function = builder.inttoptr(address, ir.FunctionType(I64, [I64, I64]).as_pointer())
    return builder.own_call(function, [first, second])


@operation("raw.call")
def _call(*kinds: types.Type) -> Plan:
    return types.int64, lambda lowering, *words: call_address(
        lowering.builder, *(word.value for word in words)
    )
