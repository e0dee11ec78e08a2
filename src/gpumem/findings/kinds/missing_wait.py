"""Two uses of the same bytes, one of them a write, with nothing to order them."""

from functools import partial
from math import prod
from typing import NamedTuple

from gpumem.findings.kernel_source import role_of
from gpumem.findings.rule import Rule
from gpumem.findings.run import Recent, Run, Span, is_checked, kernel_of
from gpumem.findings.wording import line_of, name_of, sentence, threads_of, work_of
from gpumem.trace.events import DEFAULT_STREAM, Copy, Event, Free, Launch, Memset, Work
from gpumem.trace.observed import HostAccess
from gpumem.trace.ordering import Stamp
from gpumem.trace.site import Site

ACCESSES_KEPT = 64


class Access(NamedTuple):
    event: Event
    stamp: Stamp
    span: Span
    write: bool
    atomic: bool = False


class MissingWait(Rule):
    kind = "missing-wait"
    severity = "error"
    episode = "09-pinned-and-streams"
    reads = (Work, Free, HostAccess)

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._accesses: Recent[int, Recent[tuple[int, int, int, bool], Access]] = Recent()
        self._work: Recent[int, Work] = Recent()
        self._host_wrote: Recent[Site, bool] = Recent()
        self._changed: list[Copy] = []

    def succeeded(self, event: Event) -> None:
        stamp = self.run.stamp
        if isinstance(event, HostAccess):
            if work := self._work.get(event.work):
                if event.write:
                    self._host_wrote[work.site] = True
                look = partial(self._host_access, event, work)
                if isinstance(work, Launch):
                    self.run.once_run(work, look)
                else:
                    look()
        elif stamp and isinstance(event, Free):
            if block := self.run.memory.block_at(event.address):
                self._add(Access(event, stamp, Span(block, 0, block.size), write=True))
        elif stamp and isinstance(event, Launch):
            self._work[event.number] = event
            self.run.once_run(event, partial(self._launch, event, stamp))
        elif stamp and isinstance(event, Copy | Memset):
            self._work[event.number] = event
            if isinstance(event, Copy):
                self.run.once_run(event, partial(self._note_changed_source, event))
                if source := self.run.span(event, event.src):
                    self._add(Access(event, stamp, source, write=False))
            if target := self.run.span(event, event.dst):
                self._add(Access(event, stamp, target, write=True))

    def conclude(self, final: bool) -> None:
        for copy in self._changed:
            if copy.site not in self._host_wrote:
                source = self.run.memory.block_at(copy.src.address)
                name = name_of(source, copy.site) if source else "its source"
                what = f"The host changes {name} after this call, before the copy has read it."
                self.report(copy, what, *_host_advice(copy, write=True))
        self._changed.clear()

    def _note_changed_source(self, copy: Copy) -> None:
        if copy.outcome and copy.outcome.source_changed and len(self._changed) < ACCESSES_KEPT:
            source = self.run.memory.block_at(copy.src.address)
            # Work that the host queued may have changed it, in order or not.
            accesses = self._accesses.get(source.allocated.number) if source else None
            if not (accesses and any(access.write for access in accesses.values())):
                self._changed.append(copy)

    def _launch(self, launch: Launch, stamp: Stamp) -> None:
        if report := launch.report:
            atomic = {each.address for each in report.footprints if each.atomic_only}
            for write in (True, False):
                for span in self.run.touched(report, write):
                    self._add(Access(launch, stamp, span, write, span.block.address in atomic))
        elif not is_checked(launch):
            for array, span in self.run.arguments(launch):
                role = role_of(array, launch)
                only_atomic = role.atomic and not (role.reads or role.stores or role.updates)
                # Where the source does not say, memory that holds nothing yet is an output.
                empty = role.unclear and not (span.block.written or span.block.perhaps_written)
                if any(role):
                    self._add(Access(launch, stamp, span, role.writes or empty, only_atomic))

    def _add(self, access: Access) -> None:
        span = access.span
        number = span.block.allocated.number
        if number not in self._accesses:
            self._accesses[number] = Recent(ACCESSES_KEPT)
        others = self._accesses[number]
        for other in reversed(others.values()):
            if other.stamp.stream != access.stamp.stream and _conflict(other, access):
                self._between_streams(*sorted((other, access), key=lambda a: a.event.number))
                break
        others[access.stamp.stream, span.start, span.stop, access.write] = access

    def _between_streams(self, first: Access, second: Access) -> None:
        site, block = second.event.site, first.span.block
        for key, finding in list(self.run.found.items()):
            echo = finding.kind in ("uninitialised-read", "use-after-free")
            if echo and finding.event in (first.event.number, second.event.number):
                self.run.withdraw(key)
        default = DEFAULT_STREAM in (first.stamp.stream, second.stamp.stream)
        self.report(
            second.event,
            f"{sentence(work_of(second.event))} {_verb(second)} {name_of(block, site)} while "
            f"{work_of(first.event)} at {line_of(first.event.site, site)}, in another stream, may "
            f"still be {'writing' if first.write else 'reading'} it.",
            "A non-blocking stream is not ordered against the default stream, not even by a plain "
            "cudaMemcpy."
            if default
            else "Work is ordered only within a stream. Different streams run in any order.",
            "Put both in one stream, or wait between them: synchronise the first stream, or record "
            "an event in it and make the second stream wait for that event.",
            cause=frozenset((first.stamp.stream, second.stamp.stream, block.allocated.site))
            if default
            else block.allocated.site,
            spoils=[block],
        )

    def _host_access(self, event: HostAccess, work: Work) -> None:
        block = self.run.memory.block_at(event.address)
        if block is None:
            return
        start = event.address - block.address
        span = Span(block, start, start + event.size)
        writing = isinstance(work, Memset) or (
            isinstance(work, Copy) and self.run.memory.block_at(work.dst.address) is block
        )
        if isinstance(work, Launch):
            if report := work.report:
                writing, reading = (
                    any(span.surely_meets(used) for used in self.run.touched(report, write))
                    for write in (True, False)
                )
            else:
                roles = [
                    role_of(array, work)
                    for array, given in self.run.arguments(work)
                    if not is_checked(work) and given.overlaps(span)
                    if _covers(span, given) or _thread_for_each(work, given)
                ]
                writing, reading = any(role.writes for role in roles), any(map(any, roles))
            if not (writing or (reading and event.write)):
                return
        self.report(
            event,
            f"The host {'writes' if event.write else 'reads'} {event.name} while {work_of(work)} "
            f"at {line_of(work.site, event.site)} may still be "
            f"{'writing' if writing else 'reading'} it.",
            *_host_advice(work, event.write),
            cause=(work.site, "host", isinstance(work, Launch) and kernel_of(work)),
        )


def _conflict(one: Access, other: Access) -> bool:
    if not (one.write or other.write) or (one.atomic and other.atomic):
        return False
    if not (one.span.surely_meets(other.span) and one.stamp.overlaps(other.stamp)):
        return False
    # On a card, a kernel may use only a part of an array that it is given.
    guessed = [a for a in (one, other) if isinstance(a.event, Launch) and not is_checked(a.event)]
    if len(guessed) == 2:
        return all(_thread_for_each(a.event, a.span) for a in guessed)
    return not guessed or _covers((other if guessed[0] is one else one).span, guessed[0].span)


def _thread_for_each(launch: Event, span: Span) -> bool:
    """Whether a launch is wide enough to be meant for the whole of an array."""
    return isinstance(launch, Launch) and any(
        array.address == span.block.address + span.start and threads_of(launch) >= prod(array.shape)
        for array in launch.arguments
    )


def _covers(outer: Span, inner: Span) -> bool:
    return outer.block is inner.block and outer.start <= inner.start and inner.stop <= outer.stop


def _verb(access: Access) -> str:
    return "frees" if isinstance(access.event, Free) else "writes" if access.write else "reads"


def _host_advice(work: Work, write: bool) -> tuple[str, str]:
    returns = "A launch" if isinstance(work, Launch) else f"With this memory, {work.call}"
    result = (
        "the GPU may see the new values, or overwrite them" if write else "the host sees old data"
    )
    wait = (
        "`cudaDeviceSynchronize()` or `cuda.synchronize()`"
        if work.stream == DEFAULT_STREAM
        else "`cudaStreamSynchronize(stream)` (for a Numba stream, `stream.synchronize()`)"
    )
    return f"{returns} returns before the work is done, so {result}.", f"Wait first, with {wait}."
