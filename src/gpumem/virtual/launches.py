"""Checks a launch against the card's limits, and queues it."""

import math
import time
from functools import partial
from typing import Any

from gpumem.trace.kernel import Dim3
from gpumem.trace.outcome import Outcome
from gpumem.virtual.device import Device
from gpumem.virtual.status import Failure
from gpumem.virtual.streams import Operation

LONGEST_SLEEP = 0.25


def excess(device: Device, grid: Dim3, block: Dim3, shared_bytes: int) -> str:
    """Which of the card's limits this configuration breaks, as a sentence; else nothing."""
    limits = device.card.properties
    if math.prod(block) > (most := limits["maxThreadsPerBlock"]):
        return f"A block has {math.prod(block):,} threads, and the limit is {most:,}."
    for name, sizes, key in (("block", block, "maxThreadsDim"), ("grid", grid, "maxGridSize")):
        for axis, size, most in zip("xyz", sizes, limits[key], strict=True):
            if size > most:
                return f"The {name}'s {axis} size is {size:,}, and the limit is {most:,}."
    if not 0 <= shared_bytes <= (most := limits["sharedMemPerBlock"]):
        return f"A block has {shared_bytes:,} bytes of shared memory, and the limit is {most:,}."
    return ""


def prepare(
    device: Device,
    kernel: Any,
    grid: Dim3,
    block: Dim3,
    shared_bytes: int,
    arguments: tuple[Any, ...],
) -> Operation:
    """The operation for a launch."""
    from gpumem.virtual.kernel.launch import run as run_kernel

    def run(outcome: Outcome) -> float:
        for watcher in device.kernel_watchers:
            watcher(outcome)
        began = time.monotonic()
        explain = partial(device.explain, outcome)
        report = run_kernel(kernel, grid, block, shared_bytes, arguments, device.memory, explain)
        outcome.report = report
        for watcher in device.kernel_watchers:
            watcher(outcome)
        for footprint in report.footprints:
            if footprint.written:
                device.memory.note_device_write(footprint.address)
        if report.interrupted:
            raise KeyboardInterrupt
        if report.error:
            device.sticky_error = report.error
            raise Failure(report.error)
        # A kernel that sleeps is how a program shows, with a host clock, which calls wait.
        asleep = min(report.traffic.sleep_ns * 1e-9, LONGEST_SLEEP)
        if (rest := began + asleep - time.monotonic()) > 0:
            time.sleep(rest)
        return device.card.kernel_seconds(grid, block, report.traffic)

    # Small grids leave multiprocessors idle, so kernels of other streams run beside them.
    fills_card = 2 * math.prod(grid) > device.card.properties["multiProcessorCount"]
    engine = device.queue.compute if fills_card else None
    return Operation(run, engine, likeness=(kernel.name, grid, block))
