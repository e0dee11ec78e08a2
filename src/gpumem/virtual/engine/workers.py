"""Sets cores to work on a launch, in a way that Interrupt can stop."""

import ctypes
import functools
import itertools
import math
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpumem.trace.kernel import Dim3
from gpumem.virtual.engine import linking
from gpumem.virtual.engine.native import structures as s
from gpumem.virtual.engine.native.build import Build
from gpumem.virtual.engine.task import Task

NO_LIMIT = 2**62
PATIENCE_SECONDS = 30
_POLL_SECONDS = 0.1
"""Windows delivers Ctrl-C only between waits."""


class Buffers(list[object]):
    """Keeps alive what machine code points to, since a thread may outlive an interrupted launch."""

    def keep(self, buffer: np.ndarray | ctypes.Structure) -> Any:
        """Returns its address, for a field of a structure."""
        self.append(buffer)
        if isinstance(buffer, np.ndarray):
            return buffer.__array_interface__["data"][0]
        return ctypes.addressof(buffer)


@functools.lru_cache(maxsize=64)
def _thread_table(block: Dim3) -> np.ndarray:
    table = np.zeros(math.prod(block), s.ThreadState)
    table["number"] = np.arange(len(table))
    table["index"] = np.stack(np.unravel_index(table["number"], block, order="F"), axis=1)
    return table.view(np.int64)


class Core:
    """A `Worker`, and the buffers that it points to. Cores of one launch share `stop`."""

    def __init__(self, task: Task, stop: np.ndarray | None = None) -> None:
        program, geometry = task.program, task.geometry
        self.task = task
        self.buffers = Buffers()
        self.stop = np.zeros(1, np.int64) if stop is None else stop
        self.worker = worker = s.Worker()
        keep = self.buffers.keep
        worker.grid_size[:], worker.block_size[:] = geometry.grid, geometry.block
        worker.thread_count = worker.running_count = geometry.block_threads
        worker.threads = keep(_thread_table(geometry.block).copy())
        worker.arguments, worker.stop = keep(task.packed), keep(self.stop)
        worker.local_bytes, worker.dynamic_bytes = program.local_bytes, geometry.shared_bytes
        worker.has_locks, worker.syncs_warps = program.has_locks, program.calls("sync_warp")
        worker.lanes_meet = program.calls("meet", "sync_warp")
        largest = max((access.size for access in program.accesses), default=0)
        worker.sink = keep(np.zeros(largest + s.WORD, np.uint8))
        worker.step_limit, worker.phase_bits = NO_LIMIT, task.phase_bits

    def load(self, build: Build) -> None:
        worker, program = self.worker, self.task.program
        worker.entry = linking.kernel_entry(program.llvm, program.called, build)
        worker.screening, worker.whole_blocks = build.screens, linking.runs_whole_blocks(build)
        if build.suspends and not worker.frames:
            frames = np.empty(worker.thread_count * s.FRAME_BYTES, np.uint8)
            worker.frames = self.buffers.keep(frames)

    def assign(self, first: int, last: int, chunk: int = 1, stride: int = 1) -> None:
        worker = self.worker
        worker.first_block, worker.last_block = first, last
        worker.chunk, worker.chunk_stride = chunk, stride

    def run(self) -> None:
        """Run the assigned blocks on the calling thread, without the GIL."""
        linking.scheduler_entry()(ctypes.addressof(self.worker))

    def halt(self) -> None:
        self.stop[0] = True


def _still_running(core: Core) -> str:
    return (
        f"gpumem: {core.task.program.name} has run for {PATIENCE_SECONDS} s, and is in block "
        f"{core.worker.block:,} of {core.task.geometry.blocks:,}. A loop in it may never end, "
        "or the launch may be too large for the virtual GPU. Interrupt (Ctrl-C) stops it."
    )


def run_together(cores: Sequence[Core], mistakes: Callable[[], Sequence[str]] = tuple) -> bool:
    """Run each core on a thread of its own. Returns whether the user interrupted them.

    If they take long, the user is told so, along with the `mistakes` found so far.
    """

    def work(core: Core, done: threading.Event) -> None:
        try:
            core.run()
        finally:
            done.set()

    def wait() -> None:
        polls = itertools.count(1)
        for done in started:
            while not done.wait(_POLL_SECONDS):
                if next(polls) == round(PATIENCE_SECONDS / _POLL_SECONDS):
                    notice = _still_running(cores[0])
                    print(notice, *mistakes(), sep="\n\n", file=sys.stderr, flush=True)

    started: list[threading.Event] = []
    try:
        for core in cores:
            done = threading.Event()
            threading.Thread(target=work, args=(core, done), daemon=True).start()
            started.append(done)
        wait()
    except BaseException as error:
        cores[0].halt()
        wait()
        if isinstance(error, KeyboardInterrupt):
            return True
        raise
    return False
