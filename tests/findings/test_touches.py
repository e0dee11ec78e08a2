"""Rules learn what a launch touched from one interface, whichever GPU ran it."""

import ast
import linecache
from pathlib import Path

import pytest

from gpumem.findings import kinds
from gpumem.findings.language import Language
from gpumem.findings.run import Run
from gpumem.findings.span import Span
from gpumem.findings.touches import Certainty
from gpumem.trace.events import Allocate, Argument, Launch
from gpumem.trace.kernel import Footprint, KernelReport, Traffic
from gpumem.trace.memory import MemoryState
from gpumem.trace.outcome import Outcome
from gpumem.trace.site import Site

OUT, IN = 1 << 40, 2 << 40
SOURCE = ["def double(c, a):\n", "    c[cuda.grid(1)] = a[cuda.grid(1)] * 2\n"]
ARRAYS = tuple(Argument(n, at, "float32", 4, (256,), (4,)) for n, at in (("c", OUT), ("a", IN)))
FOOTPRINTS = (Footprint(OUT, written=(0, 1024)), Footprint(IN, read=(0, 1024)))
OBSERVED = Outcome(done=True, report=KernelReport(Traffic(0, 0, 0, 0, 0, 0, ()), (), FOOTPRINTS))
SAYS_WHICH_GPU = {"outcome", "report", "basis", "is_virtual", "KernelReport", "Outcome"}
SAYS_WHICH_GPU |= {"ObservedTouches", "InferredTouches"}


def questions_about_the_gpu(source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(value=ast.Name(id="self"), attr="report"):
                pass  # This is how a rule gives its finding.
            case ast.Attribute(attr=name) | ast.alias(name=name) if name in SAYS_WHICH_GPU:
                yield name


def test_no_rule_asks_which_gpu_ran():
    assert list(questions_about_the_gpu("if launch.report: self.report()")) == ["report"]
    files = list(Path(kinds.__file__).parent.glob("*.py"))
    assert len(files) > len(kinds.RULES)
    for path in files:
        assert not list(questions_about_the_gpu(path.read_text(encoding="utf-8"))), path.name


@pytest.fixture
def launch(monkeypatch):
    """Gives what a launch of `double` touched, and the whole of its output and of its input."""
    monkeypatch.setitem(linecache.cache, "double.py", (0, None, SOURCE, "double.py"))

    def launch(outcome, threads=256, arguments=ARRAYS):
        memory = MemoryState()
        for address in (OUT, IN):
            memory.apply(Allocate(call="cudaMalloc", address=address, size=1024, space="device"))
        shape = {"grid": (1, 1, 1), "block": (threads, 1, 1), "defined": Site("double.py", 1)}
        event = Launch(call="launch", kernel="double", arguments=arguments, **shape)
        event.outcome = outcome
        touches = Run(memory, Language.PYTHON).touches(event)
        return touches, *(Span(block, 0, 1024) for block in memory.live())

    return launch


@pytest.mark.parametrize(
    ("outcome", "certainty"),
    [
        (OBSERVED, Certainty.EXACT),
        (None, Certainty.LIKELY_ALL),
        (Outcome(done=True, basis="measured"), Certainty.LIKELY_ALL),
    ],
)
def test_a_plain_kernel_is_inferred_to_touch_what_it_is_observed_to(launch, outcome, certainty):
    touches, c, a = launch(outcome)
    uses = [(use.span, use.write, use.certainty) for use in touches.uses()]
    assert uses == [(c, True, certainty), (a, False, certainty)]
    assert touches.writes(c.block) and not touches.writes(a.block)
    assert touches.leaves_unchanged(a) and not touches.leaves_unchanged(c)
    assert (touches.reads(ARRAYS[0], c), touches.reads(ARRAYS[1], a)) == (False, True)
    seen = ({IN}, {OUT}) if certainty is Certainty.EXACT else (set(), set())
    assert (touches.seen_read, touches.seen_written) == seen
    assert touches.shows_faults == (not touches.presumed) == (certainty is Certainty.EXACT)


def test_nothing_is_known_of_a_launch_that_is_still_queued(launch):
    touches, c, a = launch(Outcome())
    assert not (touches.uses() or touches.presumed or touches.writes(c.block))
    assert not (touches.leaves_unchanged(a) or touches.ignores(a.block))


@pytest.mark.parametrize("narrow", [{"threads": 32}, {"arguments": (Argument("c", OUT),)}])
def test_a_narrow_launch_or_a_bare_pointer_may_use_only_a_part(launch, narrow):
    touches, c, _ = launch(None, **narrow)
    use = touches.uses()[0]
    assert use.certainty is Certainty.SOME_PART
    assert use.reaches(c) and not use.reaches(Span(c.block, 0, 4))


def test_whether_a_bare_pointer_is_read_cannot_be_inferred(launch):
    pointer = Argument("a", IN + 24)
    touches, _, a = launch(None, arguments=(pointer,))
    assert touches.presumed == [(pointer, Span(a.block, 24, 1024, dense=False))]
    assert touches.reads(pointer, a) is None and not touches.leaves_unchanged(a)
