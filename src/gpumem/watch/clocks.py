"""Notices when the student's code reads a host clock."""

import functools
import pkgutil
import sys
import time
import timeit
from collections.abc import Callable
from types import FrameType
from typing import Any

from gpumem.host import site
from gpumem.host.patches import Patches
from gpumem.trace.log import Trace
from gpumem.trace.observed import ClockRead
from gpumem.trace.site import Site

CLOCKS = ("time", "time_ns", "perf_counter", "perf_counter_ns", "monotonic", "monotonic_ns")

CurrentTrace = Callable[[], Trace | None]


class Clock:
    """Stands in for a function of `time`. Like a built-in, it does not bind as a method."""

    def __init__(self, name: str, current: CurrentTrace) -> None:
        self.read = getattr(time, name)
        self._call = f"time.{name}"
        self._current = current
        functools.update_wrapper(self, self.read)

    def __call__(self) -> Any:
        caller = sys._getframe().f_back
        if caller is not None:
            code = caller.f_code
            if code.co_filename == "<magic-timeit>":
                line = site.site_of(site.student_frame(above=caller))
                _record_magic(self._current(), "%timeit", caller, line)
            elif site.is_students(code.co_filename):
                _record(self._current(), ClockRead(call=self._call, site=site.site_of(caller)))
            elif code.co_name == "time" and caller.f_globals.get("__name__") == TIME_MAGIC:
                _record_magic(self._current(), "%time", caller, site.here())
        return self.read()

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self._call,)


TIME_MAGIC = "IPython.core.magics.execution"
STARTING_TIMES = ("_t0", "wall_st")
"""The variables in which %timeit and %time keep their first reading."""


def wrap(patches: Patches, current: CurrentTrace) -> None:
    clocks = {name: Clock(name, current) for name in CLOCKS}
    _swap([(clock.read, clock) for clock in clocks.values()])
    patches.undo_with("time.*", _swap, [(clock, clock.read) for clock in clocks.values()])

    plain = timeit.Timer.timeit

    @functools.wraps(plain)
    def timed(self: timeit.Timer, *arguments: Any, **options: Any) -> float:
        _record(current(), ClockRead(call="timeit", site=site.here(), starts=True))
        seconds = plain(self, *arguments, **options)
        _record(current(), ClockRead(call="timeit", site=site.here()))
        return seconds

    patches.replace("timeit.Timer.timeit", timed)


def _swap(pairs: list[tuple[Any, Any]]) -> None:
    """`__main__` is included for a notebook that imported a clock by name before it began."""
    replacements = {id(old): new for old, new in pairs}
    for module in (time, timeit, sys.modules.get("__main__")):
        namespace = getattr(module, "__dict__", {})
        for name, value in list(namespace.items()):
            if id(value) in replacements:
                namespace[name] = replacements[id(value)]


def _record_magic(trace: Trace | None, call: str, frame: FrameType, where: Site) -> None:
    starts = not any(name in frame.f_locals for name in STARTING_TIMES)
    _record(trace, ClockRead(call=call, site=where, starts=starts))


def _record(trace: Trace | None, read: ClockRead) -> None:
    if trace is None or not read.site.line:
        return
    # A loop that only reads the clock must not push the CUDA calls out of the trace.
    for earlier in reversed(trace.events[-4:]):
        if not isinstance(earlier, ClockRead):
            break
        if (earlier.site, earlier.starts) == (read.site, read.starts):
            return
    trace.add(read)
