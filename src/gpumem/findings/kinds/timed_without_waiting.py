"""A host clock read before and after queued work, with no wait between."""

from gpumem.findings.language import Language
from gpumem.findings.rule import Rule
from gpumem.findings.stopwatch import Stopwatch
from gpumem.findings.wording import at_line, work_of
from gpumem.trace.events import Launch, Work
from gpumem.trace.observed import ClockRead
from gpumem.trace.ordering import Stamp


class TimedWithoutWaiting(Stopwatch, Rule):
    kind = "timed-without-waiting"
    severity = "advice"
    episode = "04-synchronisation"

    def timed(self, stop: ClockRead, work: list[tuple[Work, Stamp]]) -> None:
        running = [each for each, stamp in work if not self.run.ordering.finished(stamp)]
        if not running:
            return
        first = next((each for each in running if isinstance(each, Launch)), running[0])
        tool = self.language is Language.PYTHON and not stop.call.startswith("time.")
        wait = self.language.pick(python="`cuda.synchronize()`", cpp="`cudaDeviceSynchronize()`")
        where = "" if tool else f" {at_line(first.site, stop.site)}"
        self.report(
            stop,
            f"{stop.call} {'stops its clock' if tool else 'is read'} while {work_of(first)}{where} "
            "may still be running.",
            f"{'A launch' if isinstance(first, Launch) else 'An asynchronous copy'} only queues "
            "the work and returns at once, so this times the call, not the work.",
            f"Call {wait} {'inside the timed code' if tool else 'before this read'}, "
            "or time the work between two CUDA events.",
        )
