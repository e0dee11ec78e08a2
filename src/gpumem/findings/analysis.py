"""Reads a trace, a little at a time, and says what went wrong."""

from collections.abc import Hashable
from functools import partial

from gpumem.findings.finding import Finding, Note
from gpumem.findings.kinds import RULES
from gpumem.findings.language import Language
from gpumem.findings.notes import NOTE_READERS
from gpumem.findings.repeats import without_repeats
from gpumem.findings.rule import Reader
from gpumem.findings.run import Key, Recent, Run
from gpumem.trace.events import STICKY, SUCCESS, Event, Launch, Reset
from gpumem.trace.log import Trace
from gpumem.trace.observed import Observed


class Analysis:
    """Does no work until it is asked, or until the trace is about to drop its older events."""

    def __init__(self, trace: Trace, language: Language = Language.PYTHON) -> None:
        self._trace = trace
        self._next = 0
        self._run = Run(trace.origin.copy(), language)
        readers: list[type[Reader]] = [*RULES, *NOTE_READERS]
        self._readers = [reader(self._run) for reader in readers if language in reader.languages]
        self._readers_of: dict[type[Event], list[Reader]] = {}
        self._earlier: Recent[Key, Finding] = Recent()
        self._earlier_notes: Recent[Hashable, Note] = Recent()
        self._unsaid: list[Note] = []
        trace.before_drop.append(self._catch_up)

    def new(self) -> list[Finding]:
        """The findings of the cell that has just ended: those since this was last called.

        A mistake that is made again in a later cell is named again.
        """
        self._conclude(final=False)
        for reader in self._readers:
            reader.end_cell()
        found = self._run.found
        self._unsaid = list(self._run.noted.values())
        self._earlier.update(found)
        self._earlier_notes.update(self._run.noted)
        self._run.end_cell()
        # The GPU finishes while the student reads, so one cell does not race with the next.
        self._run.ordering.all_complete(self._next - 1)
        return _in_order(found)

    def new_notes(self) -> list[Note]:
        """The notes that go with the last call of `new`."""
        notes, self._unsaid = self._unsaid, []
        return notes

    def all(self, final: bool = False) -> list[Finding]:
        """Every finding so far. `final` says that the program ran to its end, and adds leaks."""
        self._conclude(final)
        return _in_order({**self._earlier, **self._run.found})

    def notes(self) -> list[Note]:
        """Every note so far."""
        self._catch_up()
        return list({**self._earlier_notes, **self._run.noted}.values())

    def _conclude(self, final: bool) -> None:
        self._catch_up()
        for reader in self._readers:
            reader.conclude(final)

    def _catch_up(self) -> None:
        self._run.look_at_finished_work()
        events = self._trace.since(self._next)
        self._next = self._trace.count
        for event in without_repeats(events):
            self._read(event)

    def _read(self, event: Event) -> None:
        run = self._run
        run.stamp = run.ordering.apply(event, run.memory.host_waits(event))
        run.memory.call_as(event.operands)
        if event.error == SUCCESS:
            for reader in self._interested(type(event)):
                reader.succeeded(event)
        elif event.error in STICKY:
            for reader in self._readers:
                if not run.crashed:
                    reader.stuck(event)
            run.crashed = True
        elif not run.crashed:
            for reader in self._interested(type(event)):
                reader.failed(event)
        run.memory.apply(event)
        if event.call and not isinstance(event, Observed):
            run.latest[event.call] = event.number
        if isinstance(event, Launch) and event.outcome:
            run.once_run(event, partial(self._ran, event))
        elif isinstance(event, Reset) and event.error == SUCCESS:
            run.crashed = False
        run.memory.call_as(())

    def _ran(self, launch: Launch) -> None:
        if report := launch.report:
            touches = self._run.touches(launch)
            for reader in self._readers:
                reader.ran(launch, touches)
            self._run.crashed |= report.error is not None

    def _interested(self, kind: type[Event]) -> list[Reader]:
        if kind not in self._readers_of:
            self._readers_of[kind] = [r for r in self._readers if issubclass(kind, r.reads)]
        return self._readers_of[kind]


def _in_order(found: dict[Key, Finding]) -> list[Finding]:
    return sorted(found.values(), key=lambda finding: finding.event)
