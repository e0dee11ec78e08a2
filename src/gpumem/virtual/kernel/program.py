"""A compiled function as plain data, free of file names, addresses and Numba objects."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

ANYWHERE = "anywhere"
"""The origin of memory reached through a pointer. The others are `parameter(i)`, `captured(i)`."""


def parameter(index: int) -> str:
    return f"parameter {index}"


def captured(index: int) -> str:
    return f"captured {index}"


class Access(NamedTuple):
    """A place in the code that touches memory or waits at a barrier."""

    function: int
    """Which of the scope's functions it is in."""
    line: int
    """Counted from that function's first line, so that a cell can move."""
    name: str
    size: int
    rank: int
    """How many indices it has. One through a record or an iterator has none."""
    indexed_array: bool


@dataclass
class Program:
    llvm: str = ""
    accesses: list[Access] = field(default_factory=list)
    formats: list[list[str]] = field(default_factory=list)
    """For each `print`: the kinds of its values, then a template for `str.format`."""
    raises: list[list[Any]] = field(default_factory=list)
    """For each exception that a debug build reports: its function, line, class and arguments."""
    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    """The origins of all the memory that it may write."""
    shared_bytes: int = 0
    local_bytes: int = 0
    loops: bool = False
    turns: bool = False
    """It has loops in which threads can take turns."""
    spins: bool = False
    """In one of those loops a thread may be waiting for another."""
    barriers: bool = False
    meets: bool = False
    """It has shuffles, votes or `syncwarp`."""
    syncs_warps: bool = False
    atomics: bool = False
    locks: bool = False
    """It has fences, exchanges or atomic reads, by which atomics can order plain accesses."""
    divides: bool = False
    stores_addresses: bool = False
    reinterprets: bool = False
    """It may touch an array in pieces other than the array's own elements."""
    streams: bool = True
    """All it does is index the arrays that it is given."""

    @property
    def orders_itself(self) -> bool:
        return self.atomics and self.locks

    def __post_init__(self) -> None:
        self.accesses = [Access(*access) for access in self.accesses]
