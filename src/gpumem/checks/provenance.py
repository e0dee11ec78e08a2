"""Follows values through an answer's kernels, to see whether the GPU did all of the work.

Random values are as good as labels. If the GPU did it all, then whatever a kernel read is the
input or an earlier kernel's output, and every element of the result is a kernel's output. That
holds however the values travelled: in chunks, converted, padded, or in managed memory.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gpumem.findings.wording import element_type
from gpumem.trace.events import Argument, Event, Launch
from gpumem.trace.outcome import Outcome

if TYPE_CHECKING:
    from gpumem.session import Gpu
    from gpumem.virtual.engine.region import Region

SAMPLE = 1024
"""Of a long array, this many elements are followed at each end, and as many in between."""
CONSTANTS = 8
"""An array with no more different values than this holds settings, not data."""
STRANGE_SHARE = 0.25
"""Up to this share of what a kernel seems to read may be padding between rows or arrays."""
MOST_VALUES = 1 << 26
"""Past this many written values an answer gets the benefit of the doubt."""


class Values:
    """Numbers, compared as float32 so that a change of precision on the way does not matter."""

    def __init__(self, values: np.ndarray) -> None:
        self._values = values

    @cached_property
    def _sorted(self) -> np.ndarray:
        return np.sort(self._values.astype(np.float32, copy=False), axis=None)

    def lacks(self, wanted: np.ndarray) -> np.ndarray:
        """Those of `wanted` that are not among these."""
        if not self._values.size:
            return wanted
        places = np.searchsorted(self._sorted, wanted).clip(max=self._sorted.size - 1)
        return wanted[self._sorted[places] != wanted]


@dataclass(frozen=True)
class Array:
    """A kernel's argument, as the run of elements that it spans in its allocation."""

    name: str
    region: "Region"
    offset: int
    elements: np.ndarray

    def within(self, span: tuple[int, int]) -> slice:
        """The elements that lie in a span of the allocation's bytes."""
        start, stop = (max(0, edge - self.offset) // self.elements.itemsize for edge in span)
        return slice(start, stop)


@dataclass(frozen=True)
class Reading:
    launch: Launch
    name: str
    values: np.ndarray
    earlier: int
    """How many outputs had been written by then."""


class Provenance:
    def __init__(self, gpu: "Gpu", inputs: Sequence[np.ndarray]) -> None:
        self._gpu = gpu
        self._inputs = inputs
        self._given = [Values(array) for array in inputs]
        self._launches: dict[int, Launch] = {}
        self._samples: list[tuple[Array, np.ndarray, np.ndarray]] = []
        self._readings: deque[Reading] = deque()
        """Those not yet accounted for."""
        self._outputs: list[Values] = []
        self._count = 0
        gpu.trace.watchers.append(self._see)
        gpu.device.kernel_watchers.append(self._around_kernel)

    def strange_reading(self) -> Reading | None:
        """The first array that a kernel read and that holds what the host worked out."""
        if self._count > MOST_VALUES:
            return None
        while self._readings:
            reading = self._readings[0]
            values = np.unique(reading.values)
            latest_first = self._outputs[: reading.earlier][::-1]
            strange = _lacking(values, [*self._given, *latest_first])
            if strange.size > max(CONSTANTS, STRANGE_SHARE * values.size):
                return reading
            self._readings.popleft()
        return None

    def changed(self, result: np.ndarray) -> int:
        """How many elements of a result differ from the input, and so needed computing."""
        alike = [array for array in self._inputs if array.shape == result.shape]
        return min((int(np.count_nonzero(array != result)) for array in alike), default=result.size)

    def computed(self, result: np.ndarray) -> bool:
        """Whether each element of a result was written by a kernel, or is still the input's."""
        places = _sample(result.size)
        values = result.flat[places]
        changed = np.isfinite(values)
        for array in self._inputs:
            if array.shape == result.shape:
                changed &= array.flat[places] != values
        wanted = values[changed].astype(np.float32)
        return self._count > MOST_VALUES or not _lacking(wanted, self._outputs[::-1]).size

    def _see(self, event: Event) -> None:
        if isinstance(event, Launch) and event.outcome:
            self._launches[id(event.outcome)] = event

    def _around_kernel(self, outcome: Outcome) -> None:
        launch = self._launches.get(id(outcome))
        if launch is None or self._count > MOST_VALUES:
            return
        if outcome.report is None:
            self._samples = list(self._sample_arguments(launch))
            return
        footprints = {footprint.address: footprint for footprint in outcome.report.footprints}
        earlier = len(self._outputs)
        for array, places, before in self._samples:
            footprint = footprints.get(array.region.address)
            if footprint and footprint.read and footprint.dense:
                read = array.within(footprint.read)
                values = before[(read.start <= places) & (places < read.stop)]
                self._readings.append(Reading(launch, array.name, values, earlier))
            if footprint and footprint.written:
                written = array.elements[array.within(footprint.written)].astype(np.float32)
                self._outputs.append(Values(written))
                self._count += written.size
        self._samples = []

    def _sample_arguments(self, launch: Launch) -> Iterator[tuple[Array, np.ndarray, np.ndarray]]:
        for argument in launch.arguments:
            if array := self._array(argument):
                elements = array.elements
                # Integers may be indices, and what nothing has written came from nobody.
                is_data = elements.dtype.kind == "f"
                is_data &= not array.region.unwritten(array.offset, elements.nbytes)
                places = _sample(elements.size * is_data)
                yield array, places, elements[places].astype(np.float32)

    def _array(self, argument: Argument) -> Array | None:
        dtype = element_type(argument.dtype)
        region = self._gpu.device.memory.region_at(argument.address)
        if dtype is None or dtype.kind not in "iuf" or region is None or region.freed:
            return None
        start, stop = (argument.address - region.address + offset for offset in argument.reach)
        start = max(0, start)
        data = region.data[start:stop]
        whole = data[: data.size - data.size % dtype.itemsize]
        return Array(argument.name, region, start, whole.view(dtype))


def _sample(size: int) -> np.ndarray:
    """Positions in an array. A part that is left to the host tends to lie at one end."""
    if size <= 3 * SAMPLE:
        return np.arange(size)
    between = np.linspace(SAMPLE, size - SAMPLE - 1, SAMPLE).astype(np.intp)
    return np.concatenate([np.arange(SAMPLE), between, np.arange(size - SAMPLE, size)])


def _lacking(wanted: np.ndarray, sources: Sequence[Values]) -> np.ndarray:
    for source in sources:
        if not wanted.size:
            break
        wanted = source.lacks(wanted)
    return wanted
