"""From what the checker noted to the plain data of the trace."""

import builtins
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from gpumem.trace.kernel import Dim3, Fault, Footprint, Thread
from gpumem.virtual.kernel.compiler import Kernel
from gpumem.virtual.kernel.native import layout
from gpumem.virtual.kernel.region import Memory, Region
from gpumem.virtual.kernel.windows import MOST_CELLS, Opened, Windows
from gpumem.virtual.kernel.workers import Shape

_POINTER_SEARCH_BYTES = 4096
_MOST_POINTERS = 16


def faults(kernel: Kernel, shape: Shape, rows: np.ndarray) -> tuple[Fault, ...]:
    """The first fault of each kind for each line and array, in the order in which they came."""
    first: dict[Any, Fault] = {}
    for number in sorted(np.flatnonzero(rows["count"]), key=lambda n: rows["order"][n]):
        fault = _fault(kernel, shape, int(number) % layout.FAULT_KINDS, rows[number])
        first.setdefault((fault.kind, fault.site, fault.array), fault)
    # Shared memory that is read before its writer has run lacks a barrier, not a writer.
    early = {f.other_site for f in first.values() if f.kind == "race" and f.memory == "shared"}
    return tuple(
        fault
        for fault in first.values()
        if not (fault.kind == "unwritten" and fault.memory == "shared" and fault.site in early)
    )


def _fault(kernel: Kernel, shape: Shape, kind: int, row: np.void) -> Fault:
    values = layout.FaultRow.from_buffer_copy(row.tobytes())
    access = kernel.program.accesses[values.tag >> 2]
    axes = range(access.rank)
    other: dict[str, Any] = {}
    if values.other:
        stamp, tag = divmod(values.other, 1 << layout.TAG_BITS)
        phase, thread = divmod(stamp, 1 << layout.THREAD_BITS)
        other = {
            "other": _thread(shape, (phase >> shape.phase_bits) - 1, thread),
            "other_site": kernel.site(tag >> 2),
            "other_write": kind == layout.RACE and tag & 3 != layout.READ,
        }
    return Fault(
        kind=cast(Any, layout.FAULTS[kind]),
        site=kernel.site(values.tag >> 2),
        thread=_thread(shape, values.block, values.thread),
        count=values.count,
        array=access.name,
        memory=cast(Any, layout.MEMORIES[values.memory]),
        write=kind not in (layout.BARRIER, layout.UNWRITTEN) and values.tag & 3 != layout.READ,
        index=tuple(getattr(values, f"index{axis}") for axis in axes),
        shape=tuple(getattr(values, f"extent{axis}") for axis in axes if access.indexed_array),
        itemsize=access.size,
        address=values.address % 2**64,
        **other,
    )


def _thread(shape: Shape, block: int, thread: int) -> Thread:
    def unravel(number: int, sizes: Dim3) -> Dim3:
        return number % sizes[0], number // sizes[0] % sizes[1], number // (sizes[0] * sizes[1])

    return Thread(unravel(block, shape.grid), unravel(thread, shape.block))


def raised(kernel: Kernel, shape: Shape, worker: layout.Worker) -> Exception | None:
    if not worker.raised:
        return None
    function, line, name, arguments = kernel.program.raises[worker.raised - 1]
    code = kernel.scope.functions[function].code
    block, thread = _thread(shape, worker.raised_block, worker.raised_thread)
    # Numba gives the indices as z, y, x.
    where = (
        f"In function {code.co_name!r}, file {code.co_filename}, line "
        f"{code.co_firstlineno + line}, tid={list(thread[::-1])} ctaid={list(block[::-1])}"
    )
    message = f"{where}: {arguments[0]}" if arguments else where
    return getattr(builtins, name, Exception)(message, *arguments[1:])


def integers(kernel: Kernel, arguments: Sequence[Any]) -> dict[str, int]:
    named = kernel.scope.root.frozen.__globals__ | dict(
        zip(kernel.parameters, arguments, strict=True)
    )
    return {name: int(n) for name, n in named.items() if isinstance(n, int | np.integer)}


def footprints(windows: Windows) -> tuple[Footprint, ...]:
    used = (each for each in windows.opened.values() if each.window.loads or each.window.stores)
    return tuple(_footprint(each, windows) for each in used)


def _footprint(opened: Opened, windows: Windows) -> Footprint:
    region, window = opened.region, opened.window
    read = (window.read_low, window.read_high) if window.loads else None
    written = (window.write_low, window.write_high) if window.stores else None
    dense = not read or window.bytes_loaded >= read[1] - read[0]
    if written:
        dense &= window.bytes_stored >= written[1] - written[0]
        if dense and opened.writers is not None:
            shift = window.cell_shift
            dense = bool(opened.writers[written[0] >> shift : written[1] >> shift].all())
    holds_addresses = written and windows.program.stores_addresses
    return Footprint(
        region.address,
        read,
        written,
        region.unwritten(),
        dense,
        atomic_only=window.atomics == window.stores == window.loads,
        pointers=_pointers(region, windows.memory) if holds_addresses else (),
    )


def _pointers(region: Region, memory: Memory) -> tuple[tuple[int, int], ...]:
    size = min(region.size, _POINTER_SEARCH_BYTES) // layout.WORD * layout.WORD
    words = region.data[:size].view(np.int64)
    found = []
    for number in np.flatnonzero((words >= 1 << 32) & (words < layout.SHARED_BASE)).tolist():
        offset, address = number * layout.WORD, int(words[number])
        if memory.region_at(address) and not region.unwritten(offset, layout.WORD):
            found.append((offset, address))
            if len(found) == _MOST_POINTERS:
                break
    return tuple(found)


def thinning(windows: Windows) -> str:
    if windows.program.orders_itself:
        return (
            "Races were not looked for between accesses that its atomics may order: "
            "this kernel builds a lock or a flag of its own."
        )
    if windows.program.syncs_warps:
        return "Races were not looked for between the lanes of a warp: this kernel uses syncwarp."
    for opened in windows.opened.values():
        window = opened.window
        if window.cells and window.stores and window.write_high > window.cells << window.cell_shift:
            return f"Races were looked for in the first {MOST_CELLS:,} elements of each allocation."
    return ""
