"""The findings of a launch that is still running, and may never end."""

from dataclasses import replace

from gpumem.findings.analysis import Analysis
from gpumem.findings.finding import Finding
from gpumem.findings.language import Language
from gpumem.trace.events import Launch
from gpumem.trace.kernel import KernelReport
from gpumem.trace.log import Trace
from gpumem.trace.outcome import Outcome


def errors_so_far(
    trace: Trace, running: Outcome, report: KernelReport, language: Language = Language.PYTHON
) -> list[Finding]:
    """What would be said of the launch with this outcome, if it ended now with this report."""
    for position, event in enumerate(trace.events):
        if isinstance(event, Launch) and event.outcome is running:
            ended = replace(event, outcome=replace(running, done=True, report=report))
            imagined = Trace()
            imagined.origin, imagined.count = trace.origin, event.number + 1
            imagined.events = [*trace.events[:position], ended]
            found = Analysis(imagined, language).all()
            return [f for f in found if f.event == event.number and f.severity == "error"]
    return []
