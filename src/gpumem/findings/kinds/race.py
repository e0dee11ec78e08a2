"""Two threads of one launch use the same element, unordered, and one of them writes."""

import re
from math import prod

from gpumem.findings.rule import Rule
from gpumem.findings.run import faults_of, kernel_of
from gpumem.findings.wording import element_of, line_of, listed, thread_of
from gpumem.trace.events import Launch
from gpumem.trace.kernel import Fault, KernelReport


class Race(Rule):
    kind = "race"
    severity = "error"
    episode = "07-debugging"

    def ran(self, launch: Launch, report: KernelReport) -> None:
        if faults_of(launch, "barrier"):
            return
        for fault in faults_of(launch, "race"):
            why, remedy = _why_and_remedy(fault)
            names = self._aliases(fault, launch)
            if len(names) > 1:
                why = f"{listed(names)} are the same memory in this launch. {why}"
                remedy = f"Pass separate arrays as {listed(names)}, and swap them between launches."
            self.report(
                launch,
                _what(fault, launch),
                why,
                remedy,
                site=fault.site,
                # One missing barrier races on every shared array that it should guard.
                cause=(kernel_of(launch), "shared" if fault.memory == "shared" else names[0]),
                spoils=[span.block for span in self.run.touched(report, write=True)],
            )

    def _aliases(self, fault: Fault, launch: Launch) -> list[str]:
        """Every argument that includes the contested element."""
        names = [
            array.name
            for array, span in self.run.arguments(launch)
            if span.dense and span.start <= fault.address - span.block.address < span.stop
        ]
        return names if fault.memory == "global" and names else [fault.array]


def _what(fault: Fault, launch: Launch) -> str:
    other = f"another ({thread_of(fault.other, launch)})" if fault.other else "another"
    where = f" at {line_of(fault.other_site, fault.site)}" if fault.other_site else ""
    return (
        f"In {launch.kernel}, one thread ({thread_of(fault.thread, launch)}) "
        f"{'writes' if fault.write else 'reads'} {element_of(fault)}, and {other} "
        f"{'writes' if fault.other_write else 'reads'} it"
        f"{'' if fault.other_site == fault.site else where}, with nothing to order the two."
    )


def _why_and_remedy(fault: Fault) -> tuple[str, str]:
    array, text = fault.array, fault.site.text
    name = re.escape(array)
    update = re.search(rf"(?:^|[:;])\s*{name}\[.*\]\s*([-+*/])=(?!.*\b{name}\[)", text)
    one_line = fault.other_site == fault.site
    twins = fault.other and fault.other.thread == fault.thread.thread
    if twins and fault.memory == "global" and one_line and update and update[1] in "*/":
        return (
            "These threads have the same `threadIdx`, in different blocks, and use one element.",
            "Index with `cuda.grid(1)`, which differs in every thread of the launch.",
        )
    if update and one_line and update[1] in "+-":
        return (
            "Threads run at the same time. `+=` is a read and then a write, so two threads can "
            "read the same old value, and one update is lost.",
            f"Use `cuda.atomic.add({array}, index, value)`.",
        )
    if fault.memory == "shared":
        return (
            "The threads of a block do not move in step, so shared memory may hold the old value "
            "or the new one.",
            "Put `cuda.syncthreads()` between the write and the read, where every thread of the "
            "block reaches it."
            if fault.write != fault.other_write
            else "Let each thread write its own element, or use `cuda.atomic`.",
        )
    if "atomic" in text + (fault.other_site.text if fault.other_site else "") and not one_line:
        return (
            "An atomic is safe only against other atomics, and `cuda.syncthreads()` orders only "
            "the threads of one block.",
            f"Set {array} before the launch, and read the result after it.",
        )
    if fault.write and fault.other_write:
        return (
            "Threads run in no fixed order, so which value is left is a matter of chance.",
            "Give each element one thread (check the index: `cuda.grid(1)` differs in every "
            "thread, `threadIdx.x` does not), or combine the values with `cuda.atomic`.",
        )
    return (
        "Threads run in no fixed order, so the reader may get the old value or the new one. "
        "`cuda.syncthreads()` orders only the threads of one block.",
        f"Write to a second array instead of updating {array} in place, or use two launches."
        + " To combine values in one element, use `cuda.atomic`." * (prod(fault.shape) == 1),
    )
