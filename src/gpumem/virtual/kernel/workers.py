"""Sets a core to work on a launch, in a way that Interrupt can stop."""

import ctypes
import functools
import itertools
import math
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpumem.trace.kernel import Dim3
from gpumem.virtual.kernel.compiler import Kernel, program_for
from gpumem.virtual.kernel.native import checker, layout, machine_code, scheduler, warps
from gpumem.virtual.kernel.native.hooks import Build
from gpumem.virtual.kernel.scope import Scope
from gpumem.virtual.kernel.values import Jitted
from gpumem.virtual.kernel.windows import address_of

NO_LIMIT = 2**62
PATIENCE_SECONDS = 30
_POLL_SECONDS = 0.1
"""Windows delivers Ctrl-C only between waits."""


@dataclass(slots=True, frozen=True)
class Shape:
    grid: Dim3
    block: Dim3

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)

    @property
    def threads(self) -> int:
        """In each block."""
        return math.prod(self.block)

    @property
    def phase_bits(self) -> int:
        """The bits of a race cell that are left over to count barriers."""
        return max(layout.PHASE_BITS - (self.blocks + 1).bit_length(), 1)


class _Runtime(NamedTuple):
    run_blocks: Callable[[int, int], int]
    check: int
    find: int


@functools.cache
def _module(root: Callable[[], None]) -> str:
    return program_for(Scope(Jitted(root)), (), trusted=True).llvm


@functools.cache
def _library(root: Callable[[], None]) -> Callable[[str], int]:
    return machine_code.library(_module(root))


@functools.cache
def _runtime() -> _Runtime:
    address = _library(scheduler.exports)
    signature = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p)
    return _Runtime(signature(address("run_blocks")), address("check"), address("find"))


def compile_checker() -> None:
    """Does in advance all the compiling that is the same for every kernel."""
    _runtime()
    _module(checker.exports)


@functools.lru_cache(maxsize=64)
def _thread_table(block: Dim3) -> np.ndarray:
    table = np.zeros((math.prod(block), layout.THREAD_BYTES // layout.WORD), np.int64)
    numbers = np.arange(len(table))
    table[:, :4] = np.stack([*np.unravel_index(numbers, block[::-1])[::-1], numbers], axis=1)
    return table


class Core:
    """A `layout.Worker`, and the buffers that it points to."""

    def __init__(self, kernel: Kernel, shape: Shape, arguments: np.ndarray) -> None:
        self.program = kernel.program
        self.worker = worker = layout.Worker()
        self.alive: list[object] = []
        """All that the worker points to, since a thread may outlive an interrupted launch."""
        self.mistakes_so_far: Callable[[], Sequence[str]] = tuple
        worker.gridDim_x, worker.gridDim_y, worker.gridDim_z = shape.grid
        worker.blockDim_x, worker.blockDim_y, worker.blockDim_z = shape.block
        worker.thread_count = worker.running_count = shape.threads
        worker.threads = self.keep(_thread_table(shape.block).copy())
        worker.arguments = self.keep(arguments)
        largest = max((access.size for access in self.program.accesses), default=0)
        worker.sink = self.keep(np.zeros(largest + layout.WORD, np.uint8))
        worker.limit = NO_LIMIT
        worker.phase_bits = shape.phase_bits
        _, worker.check, worker.find = _runtime()
        if self.program.meets:
            worker.release_warps = _library(warps.release_warps)("release_warps")

    def keep(self, buffer: np.ndarray) -> int:
        self.alive.append(buffer)
        return address_of(buffer)

    def load(
        self, streaming: bool, turns: bool, in_place: bool = False, tuned: bool = False
    ) -> None:
        """Choose the build of the kernel that it runs."""
        worker, suspends = self.worker, turns or self.program.barriers
        build = Build(streaming, turns, self.program.barriers, in_place, tuned)
        checks = _module(checker.exports) if tuned else ""
        worker.entry = machine_code.kernel_entry(self.program.llvm, build, checks)
        worker.whole_blocks = streaming and not suspends
        if suspends and not worker.frames:
            worker.frames = self.keep(np.empty(worker.thread_count * layout.FRAME_BYTES, np.uint8))

    def assign(self, first: int, last: int, chunk: int = 1, stride: int = 1) -> None:
        worker = self.worker
        worker.first_block, worker.last_block = first, last
        worker.chunk, worker.chunk_stride = chunk, stride

    def run(self) -> None:
        """Run the assigned blocks on the calling thread, without the GIL."""
        result = ctypes.c_int64()
        _runtime().run_blocks(ctypes.addressof(result), ctypes.addressof(self.worker))


def halt(worker: layout.Worker) -> None:
    worker.stop, worker.limit = 1, -1


def _still_running(name: str, worker: layout.Worker) -> str:
    blocks = worker.gridDim_x * worker.gridDim_y * worker.gridDim_z
    return (
        f"gpumem: {name} has run for {PATIENCE_SECONDS} s, and is in block {worker.block:,} of "
        f"{blocks:,}. A loop in it may never end, or the launch may be too large "
        "for the virtual GPU. Interrupt (Ctrl-C) stops it."
    )


def run_together(cores: Sequence[Core], name: str) -> bool:
    """Run each core on a thread of its own. Returns whether the user interrupted them."""

    def work(core: Core, done: threading.Event) -> None:
        try:
            core.run()
            if core.worker.failed:
                halt_all()
        finally:
            done.set()

    def halt_all() -> None:
        for core in cores:
            halt(core.worker)

    def wait() -> None:
        polls = itertools.count(1)
        for done in started:
            while not done.wait(_POLL_SECONDS):
                if next(polls) == round(PATIENCE_SECONDS / _POLL_SECONDS):
                    notice = _still_running(name, cores[0].worker)
                    mistakes = cores[0].mistakes_so_far()
                    print(notice, *mistakes, sep="\n\n", file=sys.stderr, flush=True)

    started: list[threading.Event] = []
    try:
        for core in cores:
            done = threading.Event()
            threading.Thread(target=work, args=(core, done), daemon=True).start()
            started.append(done)
        wait()
    except BaseException as error:
        halt_all()
        wait()
        if isinstance(error, KeyboardInterrupt):
            return True
        raise
    return False
