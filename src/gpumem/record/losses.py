"""Finds the allocations whose address the program has lost for good.

One is lost if nothing refers to the number that it returned, no other form of its address is found
among the variables, and no memory that is out of sight can have been given it.
"""

from bisect import bisect_left
from collections.abc import Mapping

from gpumem.host import reach
from gpumem.record.origins import Origins
from gpumem.trace.events import SUCCESS, Copy, Event, Free, Launch
from gpumem.trace.memory import Block, MemoryState


class Losses:
    def __init__(self, memory: MemoryState, origins: Origins) -> None:
        self._memory = memory
        self._origins = origins
        self._stored: dict[int, int] = {}
        """By an allocation's address, the latest event that may have put addresses in it."""
        self._last_launch = -1

    def see(self, event: Event) -> None:
        if event.error != SUCCESS:
            return
        if isinstance(event, Launch):
            self._last_launch = event.number
            for array in event.arguments:
                if reach.can_store_addresses(array.dtype):
                    self._may_store(array.address, event)
        elif isinstance(event, Copy):
            sent, source = event.src.array, self._memory.block_at(event.src.address)
            if sent:
                carries = reach.can_store_addresses(sent.dtype)
            else:
                carries = source is None or self._last_store(source) >= 0
            if carries:
                self._may_store(event.dst.address, event)
        elif isinstance(event, Free):
            self._stored.pop(event.address, None)

    def find(self, namespace: Mapping[str, object]) -> list[Block]:
        """Those lost since this was last asked."""
        live = [block for block in self._memory.live() if not block.lost]
        own = [block for block in live if block.owner == "program" and block.space != "registered"]
        held = self._origins.held()
        unheld = [block for block in own if id(block) not in held]
        if not unheld:
            return []
        search = reach.Search(
            min(block.address for block in unheld),
            max(block.address + block.size for block in unheld),
        )
        try:
            search.run(namespace, lambda value: self._origins.known(value) is not None)
        except reach.UnsureError:
            return []
        found = sorted(search.found)
        lost = [block for block in unheld if not _has_any(block, found)]
        return self._not_stored(lost, live, self._last_launch if search.device_tables else -1)

    def _not_stored(self, lost: list[Block], live: list[Block], latest: float) -> list[Block]:
        """Leave out those that were there when memory still in reach may have taken addresses."""
        while True:
            gone = set(map(id, lost))
            stores = [self._last_store(block) for block in live if id(block) not in gone]
            latest = max([latest, *stores])
            later = [block for block in lost if block.allocated.number > latest]
            if len(later) == len(lost):
                return lost
            lost = later

    def _last_store(self, block: Block) -> float:
        # The host can write to such memory at any time, through no array that could be searched.
        if block.owner == "program" and block.space in ("pinned", "managed"):
            return float("inf")
        return self._stored.get(block.address, -1)

    def _may_store(self, address: int, event: Event) -> None:
        if (block := self._memory.block_at(address)) and not block.freed:
            self._stored[block.address] = event.number


def _has_any(block: Block, addresses: list[int]) -> bool:
    """An address just past the end counts, since the start can be worked out from it."""
    at = bisect_left(addresses, block.address)
    return at < len(addresses) and addresses[at] <= block.address + block.size
