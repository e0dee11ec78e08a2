"""Runs one launch of a compiled kernel."""

import ctypes
import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gpumem.trace.kernel import Dim3, KernelReport, Traffic
from gpumem.virtual.kernel import access_log, report
from gpumem.virtual.kernel.arguments import Arguments
from gpumem.virtual.kernel.callbacks import Callbacks
from gpumem.virtual.kernel.compiler import Kernel
from gpumem.virtual.kernel.native import layout
from gpumem.virtual.kernel.region import Memory
from gpumem.virtual.kernel.streaming import stream
from gpumem.virtual.kernel.windows import Windows, address_of
from gpumem.virtual.kernel.workers import NO_LIMIT, Core, Shape, run_together

DRAWN_THREADS = 4096
DRAWN_ACCESSES = 16384
"""A launch within both limits has every access reported."""
STREAMING_ACCESSES = 1_500_000
"""From about here on, the streaming build repays the time taken to compile it."""
TUNED_WORK = 4_000_000
"""With this many accesses and loop passes for each access in its code, a tuned build repays too."""
TURN_TAKING_ELEMENTS = 1 << 22
"""With arrays this long, a grid-stride loop run thread by thread misses the cache at every step."""
_SAMPLE_STEPS = 4096
_UNTUNED_THREADS = 1024
_BRIEF_THREADS = 1 << 16
_FAULT_ROW = np.dtype(layout.FaultRow)

Explain = Callable[[KernelReport], Sequence[str]]
"""Gives what to say about the faults so far of a launch that is taking long."""


def run(
    kernel: Kernel,
    grid: Dim3,
    block: Dim3,
    shared_bytes: int,
    arguments: Sequence[Any],
    memory: Memory,
    explain: Explain = lambda report: (),
) -> KernelReport:
    """Run every thread, and write what they print to stdout. Interrupt ends the launch early."""
    return _Launch(kernel, Shape(grid, block), shared_bytes, arguments, memory).run(explain)


def _explained(explain: Explain, kernel: Kernel, shape: Shape, faults: np.ndarray) -> Sequence[str]:
    uncounted = Traffic(0, 0, 0, 0, 0, 0, ())
    return explain(KernelReport(uncounted, report.faults(kernel, shape, faults.copy())))


class _Launch:
    def __init__(
        self, kernel: Kernel, shape: Shape, shared_bytes: int, values: Sequence[Any], memory: Memory
    ) -> None:
        self.kernel, self.program, self.shape = kernel, kernel.program, shape
        self.arguments = Arguments(kernel, values)
        self.integers = report.integers(kernel, values)
        self.windows = windows = Windows(
            kernel, self.arguments, memory, shape.threads, shared_bytes
        )
        self.core = Core(kernel, shape, self.arguments.pack(windows.home_of))
        self.worker = worker = self.core.worker
        worker.shared, worker.local = map(ctypes.addressof, (windows.shared, windows.local))
        worker.local_bytes, worker.dynamic_bytes = self.program.local_bytes, shared_bytes
        worker.known, worker.known_count = address_of(windows.known), windows.known_count
        worker.syncs_warps = self.program.syncs_warps
        worker.locks = self.program.orders_itself
        worker.histories = self.core.keep(np.zeros(shape.threads * layout.HISTORY_BYTES, np.uint8))
        worker.recent = self.core.keep(np.zeros(layout.RECENT_WINDOWS, np.int64))
        self.callbacks = Callbacks(self.core, windows)

    def sample(self) -> tuple[np.ndarray, ...]:
        """Run the first warp of a few blocks a little way, with their stores thrown away."""
        worker, shape = self.worker, self.shape
        self.core.load(streaming=False, turns=False)
        worker.dry, worker.limit, worker.running_count = (
            1,
            _SAMPLE_STEPS,
            min(layout.WARP, shape.threads),
        )
        log = self._start_log(layout.WARP * layout.LANE_ACCESSES)
        warps = []
        # Odd blocks show whether a block's size knocks its accesses out of alignment.
        for block in sorted({0, 1, shape.blocks // 2 | 1}):
            if block < shape.blocks:
                worker.log_count = 0
                self.core.assign(block, block)
                self.core.run()
                if worker.log_count:
                    warps.append(access_log.warp(log[: worker.log_count], shape))
        worker.dry, worker.limit, worker.running_count = 0, NO_LIMIT, shape.threads
        worker.log_count = worker.log_capacity = worker.active_threads = worker.sleep = 0
        worker.votes = worker.raised = worker.failed = worker.loop_passes = 0
        self.callbacks.raise_failure()
        return tuple(warps)

    def run(self, explain: Explain) -> KernelReport:
        program, worker, shape = self.program, self.worker, self.shape
        warps = self.sample()
        threads = shape.blocks * shape.threads
        longest = max((math.prod(array.shape) for _, array in self.arguments.arrays), default=0)
        turns = program.turns and longest >= TURN_TAKING_ELEMENTS
        each = max((len(warp) // min(layout.WARP, shape.threads) for warp in warps), default=0)
        accesses = max(threads * each, 3 * longest * (each == layout.LANE_ACCESSES))
        if threads > DRAWN_THREADS or each == layout.LANE_ACCESSES:
            streamed = accesses >= STREAMING_ACCESSES and stream(
                self.kernel, shape, self.arguments, self.windows, turns
            )
            if streamed:
                return KernelReport(
                    self._traffic(warps, streamed.active_threads),
                    footprints=report.footprints(self.windows),
                    interrupted=streamed.interrupted,
                    integers=self.integers,
                )

        places = len(program.accesses) * layout.FAULT_KINDS
        faults = np.zeros(places, _FAULT_ROW)
        worker.faults = self.core.keep(faults)
        worker.fault_blocks = self.core.keep(np.zeros(places * shape.threads, np.int64))
        log = self._start_log(DRAWN_ACCESSES if threads <= DRAWN_THREADS else 0)
        self.windows.freshen()
        self.core.mistakes_so_far = partial(_explained, explain, self.kernel, shape, faults)
        interrupted = self._run_checked(turns)
        if printed := self.callbacks.printed():
            sys.stdout.write(printed)
        self.callbacks.raise_failure()
        drawn = len(log) and worker.log_count <= len(log) and not interrupted
        return KernelReport(
            self._traffic(warps, worker.active_threads),
            report.faults(self.kernel, shape, faults) if worker.fault_count else (),
            report.footprints(self.windows),
            access_log.touches(program, log[: worker.log_count]) if drawn else None,
            layout.ERRORS[worker.error],
            report.thinning(self.windows),
            interrupted,
            report.raised(self.kernel, shape, worker),
            self.integers,
        )

    def _run_checked(self, turns: bool) -> bool:
        """Returns whether it was interrupted."""
        program, shape, windows = self.program, self.shape, self.windows
        # A thread that spins on an atomic must let the thread that it waits for run.
        turns = turns or program.spins
        self.core.load(streaming=False, turns=turns)
        if shape.blocks * shape.threads <= _UNTUNED_THREADS or shape.blocks == 1:
            return self._run_blocks(0, shape.blocks - 1)
        # The choice of build goes by a count of the first block's work, so it is repeatable.
        if self._run_blocks(0, 0):
            return True
        used = [windows.shared, windows.local, *(each.window for each in windows.opened.values())]
        work = self.worker.loop_passes + sum(window.loads + window.stores for window in used)
        if work * shape.blocks >= TUNED_WORK * len(program.accesses):
            self.core.load(streaming=False, turns=turns, tuned=True)
        return self._run_blocks(1, shape.blocks - 1)

    def _run_blocks(self, first: int, last: int) -> bool:
        self.core.assign(first, last)
        threads = (last + 1 - first) * self.shape.threads
        if self.program.loops or self.program.formats or threads > _BRIEF_THREADS:
            return run_together([self.core], self.kernel.name)
        self.core.run()
        return False

    def _start_log(self, rows: int) -> np.ndarray:
        log = np.empty((rows, layout.LOG_BYTES // layout.WORD), np.int64)
        self.worker.log, self.worker.log_capacity = self.core.keep(log), rows
        return log

    def _traffic(self, warps: tuple[np.ndarray, ...], active_threads: int) -> Traffic:
        windows = [opened.window for opened in self.windows.opened.values()]
        return Traffic(
            loads=sum(window.loads for window in windows),
            stores=sum(window.stores for window in windows),
            bytes_loaded=sum(window.bytes_loaded for window in windows),
            bytes_stored=sum(window.bytes_stored for window in windows),
            active_threads=active_threads,
            sleep_ns=self.worker.sleep,
            warps=warps,
            divides=self.program.divides,
        )
