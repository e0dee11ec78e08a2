"""Talks to one hand-in's process, and watches it from outside."""

import contextlib
import json
import queue
import threading
import time
from typing import Any

import psutil

from gpumem.grader.running.job import Limits
from gpumem.grader.running.launchers import Launcher

POLL_SECONDS = 0.2
LISTING_SECONDS = 0.5
WAITING_FACTOR = 5
MOST_PROCESSES = 64
REPLY_MARGIN = 20_000_000


class Stopped(Exception):
    """The process is of no further use. The message completes "This cell ..."."""

    def __init__(self, message: str, by_clock: bool = False) -> None:
        super().__init__(message)
        self.by_clock = by_clock


class Connection:
    def __init__(self, launcher: Launcher, limits: Limits, plots: bool) -> None:
        self._launcher, self._limits = launcher, limits
        self._requests, self._replies = launcher.begin(plots)
        self._lines: queue.Queue[bytes] = queue.Queue()
        self._processor: dict[int, float] = {}
        self._processes: list[psutil.Process] = []
        self._listed = 0.0
        self.last_seconds = 0.0
        """What the last request cost: processor time, which does not depend on the machine's load,
        or a share of the time that it waited."""
        self.last_processor_seconds = 0.0

    def close(self) -> None:
        self._launcher.end()
        for pipe in (self._requests, self._replies):
            with contextlib.suppress(OSError):
                pipe.close()

    def _exchange(self, request: bytes, longest: int) -> None:
        try:
            self._requests.write(request)
            self._requests.flush()
            self._lines.put(self._replies.readline(longest))
        except (OSError, ValueError):
            self._lines.put(b"")

    def ask(self, request: dict[str, Any], seconds: float) -> dict[str, Any]:
        """The reply comes from a process that student code runs in: it is only ever data."""
        longest = self._limits.output_bytes + REPLY_MARGIN
        message = json.dumps(request).encode() + b"\n"
        threading.Thread(target=self._exchange, args=(message, longest), daemon=True).start()
        began, used = time.monotonic(), sum(self._processor.values())
        line = None
        while line is None:
            with contextlib.suppress(queue.Empty):
                line = self._lines.get(timeout=POLL_SECONDS)
            self._inspect()
            waited = (time.monotonic() - began) / WAITING_FACTOR
            self.last_processor_seconds = sum(self._processor.values()) - used
            self.last_seconds = max(self.last_processor_seconds, waited)
            if line is None and self.last_processor_seconds > seconds:
                raise Stopped(f"did not end within its {seconds:g} s. Is a loop endless?")
            if line is None and waited > seconds:
                limit = f"{seconds * WAITING_FACTOR:g} s by the clock"
                raise Stopped(f"did not end within {limit}. Does it wait for something?", True)
        try:
            reply = json.loads(line)
        except (ValueError, RecursionError):
            reply = None
        if not isinstance(reply, dict):
            raise Stopped("ended or crashed the Python process.")
        if "flooded" in reply:
            raise Stopped(f"wrote more than {self._limits.output_bytes / 1e6:g} MB of output.")
        return reply

    def _inspect(self) -> None:
        # Listing reads all of /proc, which costs more than most cells do.
        if not self._processes or time.monotonic() - self._listed > LISTING_SECONDS:
            self._processes, self._listed = self._launcher.processes(), time.monotonic()
        processes, memory = self._processes, 0
        for process in processes:
            with contextlib.suppress(psutil.Error), process.oneshot():
                self._processor[process.pid] = sum(process.cpu_times()[:2])
                memory += process.memory_info().rss
        if len(processes) > MOST_PROCESSES:
            raise Stopped(f"started more than {MOST_PROCESSES} processes.")
        if memory > self._limits.memory_bytes:
            raise Stopped(f"used more than {self._limits.memory_bytes / 1e6:g} MB of memory.")
        if self._written() > self._limits.scratch_bytes:
            raise Stopped(f"wrote more than {self._limits.scratch_bytes / 1e6:g} MB to files.")

    def _written(self) -> int:
        total = 0
        with contextlib.suppress(OSError):
            for path in self._launcher.scratch.rglob("*") if self._launcher.scratch else ():
                total += path.lstat().st_size
        return total
