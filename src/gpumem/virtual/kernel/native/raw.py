"""Unchecked operations for the checker and the scheduler, which are compiled as kernels are."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from gpumem.virtual.kernel.names import DeviceName
from gpumem.virtual.kernel.values import Jitted

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    """Mark a function as one that compiled code can call."""
    return cast(F, Jitted(function))


def _operation(name: str) -> Any:
    return DeviceName(f"raw.{name}")


worker = _operation("worker")
"""worker() is the `layout.Worker` of this core, and worker_address() its address."""
worker_address = _operation("worker_address")
window_at = _operation("Window")
thread_at = _operation("Thread")
history_at = _operation("History")
fault_at = _operation("FaultRow")
log_at = _operation("LogRow")
peek = _operation("peek")
"""peek(address) and poke(address, value) move 64 bits, aligned or not."""
poke = _operation("poke")
clear = _operation("clear")
"""clear(address, size) and move(destination, source, size) count bytes."""
move = _operation("move")
call = _operation("call")
"""call(address, a, b) calls a C function of two words."""
