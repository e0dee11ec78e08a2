"""Records kernel launches on a card.

A launch costs the host only some tens of microseconds, so one that was seen before does little
here: it only adds to that one's count, or is recorded with that one's description.
"""

import functools
import re
import sys
import weakref
from collections.abc import Iterator
from types import FrameType
from typing import Any, TypeAlias

import numpy as np
from numba.cuda.args import ArgHint, Out
from numba.cuda.cudadrv.devicearray import DeviceNDArrayBase
from numba.cuda.dispatcher import CUDADispatcher, _LaunchConfiguration

from gpumem.host import site
from gpumem.host.patches import Patches, with_plain_imports
from gpumem.real.driver import DriverCall, RecordedDriver
from gpumem.record.calls import stream_handle
from gpumem.trace.events import Allocate, Argument, Free, Launch
from gpumem.trace.outcome import Outcome
from gpumem.trace.site import NOWHERE, Site

LAUNCHES_KEPT = 64
SCALARS = frozenset([int, float, bool, complex, *np.sctypeDict.values()]) - {np.void}

_plain_configure = CUDADispatcher.__getitem__
_type_name = functools.cache(str)

Configuration: TypeAlias = _LaunchConfiguration
"""What `kernel[grid, block]` gives. Numba gives the same object each time."""
Key = tuple[object, ...]
"""Equal for launches with the same configuration and arrays, from one place in the program."""
Fields = dict[str, Any]
"""Of a `Launch`."""


class RecordedLaunches:
    def __init__(self, driver: RecordedDriver) -> None:
        self._driver = driver
        self._recorder = driver.recorder
        self._described: dict[Key, tuple[Fields, Site]] = {}
        self._last: Launch | None = None
        self._run: dict[Key, Launch] = {}
        """Launches in one stream with no other event between, such as those of a solver's loop.
        One that repeats an earlier launch of the run changes nothing that the trace could tell."""

    def install(self, patches: Patches) -> None:
        recorder, clock = self._recorder, self._driver.clock

        def configure(dispatcher: CUDADispatcher, extents: Any) -> Configuration:
            try:
                return _plain_configure(dispatcher, extents)
            except (TypeError, ValueError) as error:
                self._record_refusal(dispatcher, extents, error)
                raise

        def launch(configuration: Configuration, *args: Any) -> None:
            try:
                key = _key(configuration, args, sys._getframe(1))
                events = recorder.trace.events
                unbroken = bool(events) and events[-1] is self._last
                if unbroken and (earlier := self._run.get(key)) and not clock.running:
                    configuration.dispatcher.call(args, configuration)
                    earlier.repeats += 1
                else:
                    self._extend_run(key, self._record(configuration, args, key), unbroken)
            except Exception as error:
                self._record_failure(configuration, args, error)
                raise

        patches.replace("numba.cuda.dispatcher.CUDADispatcher.__getitem__", configure)
        patches.replace("numba.cuda.dispatcher._LaunchConfiguration.__call__", launch)
        patches.replace("numba.cuda.args.Out.to_device", with_plain_imports(Out.to_device))

    def _extend_run(self, key: Key, launch: Launch, unbroken: bool) -> None:
        continues = unbroken and self._last is not None and self._last.stream == launch.stream
        if not continues or len(self._run) >= LAUNCHES_KEPT:
            self._run.clear()
        if key:
            self._last = self._run[key] = launch

    def _record(self, configuration: Configuration, args: tuple[Any, ...], key: Key) -> Launch:
        """Launch the kernel, and add an event for it."""
        driver, clock, stream = self._driver, self._driver.clock, 0
        if clock.running:
            # Compiling between the two events would count as the kernel's time.
            _compile(configuration.dispatcher, args)
            stream = stream_handle(configuration.stream)
        clock.before(stream)
        calls: list[DriverCall] = []
        driver.diverted = calls
        try:
            configuration.dispatcher.call(args, configuration)
        finally:
            driver.diverted = None
            outcome = clock.after(stream)
        if calls:
            return self._record_with_copies(configuration, args, calls, outcome)
        fields, line = self._described.get(key) or (_describe(configuration, args, {}), NOWHERE)
        if not self._recorder.has_looked_enough(line):
            line = NOWHERE  # The recorder then finds the line, and reads its variables.
        launch = self._recorder.add(Launch(site=line, outcome=outcome, **fields))
        if len(self._described) >= LAUNCHES_KEPT:
            self._described.clear()
        if key and line is NOWHERE:
            self._described[key] = fields, launch.site
        return launch

    def _record_with_copies(
        self,
        configuration: Configuration,
        args: tuple[Any, ...],
        calls: list[DriverCall],
        outcome: Outcome | None,
    ) -> Launch:
        recorder = self._recorder
        uploads = [call for name, call in calls if "HtoD" in name]
        downloads = [call for name, call in calls if "DtoH" in name]
        copies = {int(host): int(device) for device, host, *_ in uploads}
        copies |= {int(host): int(device) for host, device, *_ in downloads}
        sizes = {int(call[0]): call[2] for call in uploads}
        sizes |= {int(call[1]): call[2] for call in downloads}
        launch = Launch(outcome=outcome, **_describe(configuration, args, copies))
        hidden: Fields = {"stream": launch.stream, "owner": "numba", "hidden": True}

        for address, size in sizes.items():
            recorder.add(
                Allocate(call="launch", address=address, size=size, space="device", owner="numba")
            )
        for dst, src, size, *_ in uploads:
            recorder.copy("launch", int(dst), int(src), size, asynchronous=True, **hidden)
        recorder.add(launch)
        for dst, src, size, *stream in downloads:
            recorder.copy("launch", int(dst), int(src), size, asynchronous=bool(stream), **hidden)
        for address in sizes:
            recorder.add(Free(call="launch", address=address, owner="numba"))
        return launch

    def _record_refusal(self, dispatcher: CUDADispatcher, extents: Any, error: Exception) -> None:
        try:
            grid, block = (_dim3(extent) for extent in extents[:2])
        except (TypeError, ValueError):
            return
        kernel, name = dispatcher.py_func.__name__, type(error).__name__
        self._recorder.add(Launch(call="launch", kernel=kernel, grid=grid, block=block, error=name))

    def _record_failure(
        self, configuration: Configuration, args: tuple[Any, ...], error: Exception
    ) -> None:
        """A kernel that did not compile was never launched, and leaves no event."""
        if named := re.search(r"CUDA_ERROR_(\w+)", str(error)):
            name = "cudaError" + named[1].title().replace("_", "").replace("Failed", "Failure")
        elif min(*configuration.griddim, *configuration.blockdim) < 1:
            name = type(error).__name__
        else:
            return
        self._recorder.add(Launch(error=name, **_describe(configuration, args, {})))


def _key(configuration: Configuration, args: tuple[Any, ...], caller: FrameType | None) -> Key:
    """Empty unless each argument is a number or one of Numba's device arrays."""
    if (caller := site.at_or_above(caller)) is None:
        return ()
    # Code is slow to hash, and a line number to find. A weak reference keeps its hash.
    code = caller.f_code
    key: Key = (configuration, code.co_filename, weakref.ref(code), caller.f_lasti)
    for arg in args:
        if isinstance(arg, DeviceNDArrayBase):
            # Numba keeps this for its own use in a launch. The public property is far slower.
            key += (arg._strided_memory_view_shim.ptr, arg.dtype, arg.shape, arg.strides)
        elif type(arg) not in SCALARS:
            return ()
    return key


def _describe(
    configuration: Configuration, args: tuple[Any, ...], copies: dict[int, int]
) -> Fields:
    """`copies` gives, by a host array's address, that of the copy which Numba made of it."""
    function = configuration.dispatcher.py_func
    code = function.__code__
    named = zip(code.co_varnames[: code.co_argcount], args, strict=False)
    is_own = site.is_students(code.co_filename)
    return {
        "call": "launch",
        "kernel": function.__name__,
        "defined": Site(code.co_filename, code.co_firstlineno) if is_own else NOWHERE,
        "grid": _dim3(configuration.griddim),
        "block": _dim3(configuration.blockdim),
        "shared_bytes": configuration.sharedmem,
        "stream": stream_handle(configuration.stream),
        "arguments": tuple(each for name, arg in named for each in _arrays(name, arg, copies)),
    }


def _compile(dispatcher: CUDADispatcher, args: tuple[Any, ...]) -> None:
    if not dispatcher.overloads:
        dispatcher.compile(tuple(dispatcher.typeof_pyval(arg) for arg in args))


def _dim3(extent: Any) -> tuple[int, int, int]:
    x, y, z, *_ = *(extent if np.iterable(extent) else [extent]), 1, 1
    return int(x), int(y), int(z)


def _arrays(name: str, value: Any, copies: dict[int, int]) -> Iterator[Argument]:
    if isinstance(value, ArgHint):
        value = value.value
    if isinstance(value, DeviceNDArrayBase):
        address, dtype = value.device_ctypes_pointer.value or 0, value.dtype
        yield Argument(name, address, _type_name(dtype), dtype.itemsize, value.shape, value.strides)
    elif isinstance(value, tuple):
        fields = getattr(value, "_fields", None)
        for position, member in enumerate(value):
            inner = f"{name}.{fields[position]}" if fields else f"{name}[{position}]"
            yield from _arrays(inner, member, copies)
    elif isinstance(value, np.ndarray):
        address = copies.get(value.__array_interface__["data"][0], 0)
        layout = (str(value.dtype), value.itemsize, value.shape, value.strides)
        yield Argument(name, address, *layout, hidden_copy=True)
    elif interface := getattr(value, "__cuda_array_interface__", None):
        dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
        packed = tuple(int(np.prod(shape[at + 1 :])) * dtype.itemsize for at in range(len(shape)))
        strides = tuple(interface.get("strides") or packed)
        yield Argument(name, interface["data"][0], str(dtype), dtype.itemsize, shape, strides)
