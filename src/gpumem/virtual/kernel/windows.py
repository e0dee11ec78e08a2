"""The memory that one launch can see, described to the checker as windows."""

import ctypes
import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from gpumem.virtual import junk
from gpumem.virtual.kernel.arguments import Arguments
from gpumem.virtual.kernel.compiler import Kernel
from gpumem.virtual.kernel.native import layout
from gpumem.virtual.kernel.program import ANYWHERE
from gpumem.virtual.kernel.region import Memory, Region
from gpumem.virtual.kernel.values import ArrayArgument

MOST_CELLS = 1 << 24
"""Races are looked for in this many elements of each allocation, at 16 bytes an element."""
_SILENT_OVERRUN = 48 * 1024
"""How far beyond its shared, local or constant memory a kernel can stray before a card objects."""
_GRANULE = 1 << layout.GRANULE_BITS
NOTHING_YET = 2**63 - 1


@dataclass(slots=True)
class Opened:
    """A live allocation's window, and the race cells of its writers if it has any."""

    region: Region
    window: layout.Window
    writers: np.ndarray | None


def address_of(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


class Windows:
    """Opens a window on an allocation when an argument or a stored address first leads there."""

    def __init__(
        self, kernel: Kernel, arguments: Arguments, memory: Memory, threads: int, shared_bytes: int
    ) -> None:
        self.program = program = kernel.program
        self.memory = memory
        self.opened: dict[Region, Opened] = {}
        self.known = np.zeros(layout.SCANNED_WINDOWS, np.int64)
        self.known_count = 0
        self._alive: list[object] = []
        self._on_chip_bytes: list[np.ndarray] = []
        self._gaps: dict[tuple[int, int], layout.Window] = {}
        self._smallest = math.gcd(*(access.size for access in program.accesses)) or 1
        self.views: defaultdict[Region | None, list[tuple[str, ArrayArgument]]] = defaultdict(list)
        for origin, array in arguments.arrays:
            if array.address < layout.SHARED_BASE:
                self.views[memory.region_at(array.address)].append((origin, array))

        # The checker falls back on the first known window.
        self._know(self._new(layout.IGNORED_BASE, layout.SPACE_BYTES, state=layout.IGNORED))
        shared_size, local_size = program.shared_bytes + shared_bytes, program.local_bytes * threads
        self.shared = self._on_chip(layout.SHARED_BASE, layout.SHARED, shared_size)
        self.local = self._on_chip(layout.LOCAL_BASE, layout.LOCAL, local_size)
        constants = np.frombuffer(kernel.scope.constants, np.uint8)
        self.constant = self._new(layout.CONSTANT_BASE, constants.size, memory=layout.CONSTANT)
        if constants.size:
            self.constant.host = self._keep(constants)
            self._know(self.constant)
        if shared_size:
            self._add_cells(self.shared, self._smallest)

    def freshen(self) -> None:
        """Fill shared and local memory with junk. Each block leaves its bytes to the next."""
        for data in self._on_chip_bytes:
            junk.fill(data)

    def home_of(self, address: int) -> int:
        """The address of the window that holds a device address."""
        return ctypes.addressof(self._window(address % 2**64))

    def _window(self, address: int) -> layout.Window:
        if address >= layout.SHARED_BASE - _SILENT_OVERRUN:
            spaces = (self.shared, self.local, self.constant)
            for window in spaces:
                if 0 <= address - window.base < window.size:
                    return window
            near = any(
                each.size and -_SILENT_OVERRUN <= address - each.base < each.size + _SILENT_OVERRUN
                for each in spaces
            )
            return self._dead(address, None, mapped=near)
        region = self.memory.region_at(address)
        if region is None or region.freed:
            return self._dead(address, region, self.memory.is_mapped(address))
        if region not in self.opened:
            self.opened[region] = self._open(region)
        return self.opened[region].window

    def _dead(self, address: int, freed: Region | None, mapped: bool) -> layout.Window:
        """A small window around an address that no live allocation holds."""
        start = address - address % _GRANULE
        end = start + _GRANULE
        if address < layout.SHARED_BASE - _SILENT_OVERRUN:
            start = start if self.memory.region_at(start) is freed else address
            end = end if self.memory.region_at(end - 1) is freed else address + 1
        else:
            start = address
        if (start, end) not in self._gaps:
            state = layout.FREED if freed else layout.GAP
            self._gaps[start, end] = self._new(start, end - start, state, mapped=mapped)
        return self._gaps[start, end]

    def _open(self, region: Region) -> Opened:
        window = self._new(region.address, region.size)
        window.host = self._keep(region.data)
        if (shadow := region.shadow()) is not None:
            window.written = self._keep(shadow)
        self._know(window)
        views, writes = self.views.get(region, []), self.program.writes
        if ANYWHERE not in writes and not any(origin in writes for origin, _ in views):
            return Opened(region, window, None)
        piece = self._smallest
        if not self.program.reinterprets:
            steps = [(a.dtype.itemsize, a.address - region.address, *a.strides) for _, a in views]
            piece = math.gcd(*(step for each in steps for step in each)) or piece
        # A packed record's field may lie at any offset.
        packed = any(a.dtype.names and not a.dtype.isalignedstruct for _, a in views)
        return Opened(region, window, self._add_cells(window, 1 if packed else piece))

    def _add_cells(self, window: layout.Window, piece: int) -> np.ndarray:
        window.cell_shift = min(piece & -piece, layout.WORD).bit_length() - 1
        needed = (window.size - 1 >> window.cell_shift) + 1
        window.cells = min(needed, MOST_CELLS)
        timed = self.program.orders_itself
        window.times = window.cells * layout.WORD if timed else 0
        writers, readers = (np.zeros((2 if timed else 1, window.cells), np.int64) for _ in range(2))
        window.writers, window.readers = self._keep(writers), self._keep(readers)
        return writers[0]

    def _on_chip(self, base: int, memory: int, size: int) -> layout.Window:
        window = self._new(base, size, memory=memory)
        if size:
            self._on_chip_bytes.append(np.zeros(size, np.uint8))
            window.host = address_of(self._on_chip_bytes[-1])
            window.written = self._keep(np.zeros(size // 8 + layout.WORD, np.uint8))
            self._know(window)
        return window

    def _new(
        self,
        base: int,
        size: int,
        state: int = layout.LIVE,
        memory: int = layout.GLOBAL,
        mapped: bool = True,
    ) -> layout.Window:
        window = layout.Window(base, size, 0, memory, state, mapped)
        window.read_low = window.write_low = NOTHING_YET
        self._alive.append(window)
        return window

    def _know(self, window: layout.Window) -> None:
        if self.known_count < layout.SCANNED_WINDOWS:
            self.known[self.known_count] = ctypes.addressof(window)
            self.known_count += 1

    def _keep(self, array: np.ndarray) -> int:
        self._alive.append(array)
        return address_of(array)
