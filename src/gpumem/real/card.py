"""NVIDIA's two packages, recorded. Importing this needs them installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from cuda.bindings import runtime
from numba import cuda

from gpumem.host.patches import Patches
from gpumem.real.clock import EventClock
from gpumem.real.driver import RecordedDriver
from gpumem.real.launch import RecordedLaunches
from gpumem.record.calls import Recorder
from gpumem.record.runtime import RecordedRuntime


class Card:
    def __init__(self, recorder: Recorder) -> None:
        name = cuda.get_current_device().name
        self.name: str = name.decode() if isinstance(name, bytes) else name
        self.cuda = cuda
        self.clock = EventClock(runtime)
        self.runtime = RecordedRuntime(runtime, recorder, self.clock)
        self._driver = RecordedDriver(recorder, self.clock)

    def start_recording(self, patches: Patches) -> None:
        self._driver.install(patches)
        RecordedLaunches(self._driver).install(patches)
        patches.replace("numba.cuda.core.config.CUDA_LOW_OCCUPANCY_WARNINGS", 0)
        patches.replace("numba.cuda.core.config.CUDA_WARN_ON_IMPLICIT_COPY", 0)

    def drain(self) -> None:
        """Wait for queued work. A failure there is the program's, so it goes in the trace."""
        if runtime.cudaDeviceSynchronize()[0]:
            self.runtime.cudaDeviceSynchronize()

    @contextmanager
    def measuring(self) -> Iterator[None]:
        with self._driver.recorder.hurrying(), self.clock.measuring():
            yield
