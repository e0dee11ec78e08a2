"""Frees the memory that would leak when some of a notebook's variables are replaced."""

from collections.abc import Collection, Iterable

from gpumem.findings.kinds.bad_free import FREED_BY
from gpumem.host import reach, variables
from gpumem.session import Gpu
from gpumem.trace.memory import MemoryState


def free_what_only_these_hold(
    names: Collection[str], namespace: dict[str, object], gpu: Gpu
) -> int:
    """Gives the number of allocations freed. If another variable may hold one, it stays."""
    memory = gpu.trace.memory()
    # They leave for the search, which would find them through any function's globals.
    going = {name: namespace.pop(name) for name in names}
    try:
        kept = _reachable([*_held_by(namespace, memory), *_held_deep_in(namespace)], memory)
    except reach.UnsureError:
        return 0
    finally:
        namespace.update(going)
    lost = [memory.blocks[start] for start in _reachable(_held_by(going, memory), memory) - kept]
    own = [allocation for allocation in lost if allocation.owner == "program"]
    for allocation in own:
        getattr(gpu.runtime, FREED_BY[allocation.space])(allocation.address)
    return len(own)


def _held_by(namespace: dict[str, object], memory: MemoryState) -> list[int]:
    """A stale pointer holds nothing, even if another allocation has taken its address."""
    allocations = map(memory.allocation_of, variables.addresses(namespace))
    return [each.address for each in allocations if each and not each.freed]


def _held_deep_in(namespace: dict[str, object]) -> set[int]:
    """The addresses in long lists, arrays and objects."""
    plain = {id(value) for _, value in variables.flattened(namespace)}
    search = reach.Search(variables.LOWEST_ADDRESS, variables.HIGHEST_ADDRESS)
    search.run(namespace, is_accounted_for=lambda value: id(value) in plain)
    return search.found


def _reachable(addresses: Iterable[int], memory: MemoryState) -> set[int]:
    """The starts of the live allocations that these addresses lead to."""
    return {allocation.address for allocation in memory.reachable(addresses, live=True)}
