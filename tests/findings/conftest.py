"""Runs a wrong program and its mended twin, and compares what is said about each."""

import dataclasses
import itertools
import linecache
import textwrap
from types import SimpleNamespace

import pytest

from gpumem import session
from gpumem.findings.analysis import Analysis
from gpumem.trace.events import Launch, Work
from gpumem.trace.log import Trace
from gpumem.trace.site import Site

# Every program starts with the same kernels, so that each is compiled once.
PRELUDE = """\
import ctypes, time, timeit
import numpy as np
from numba import cuda, float32
from cuda.bindings import runtime as rt
from gpumem.cuda_utils import cuda_check as ok, device_view as view

H2D, D2H = rt.cudaMemcpyKind.cudaMemcpyHostToDevice, rt.cudaMemcpyKind.cudaMemcpyDeviceToHost
H2H, D2D = rt.cudaMemcpyKind.cudaMemcpyHostToHost, rt.cudaMemcpyKind.cudaMemcpyDeviceToDevice
DEFAULT = rt.cudaMemcpyKind.cudaMemcpyDefault

@cuda.jit
def double(c, a):
    i = cuda.grid(1)
    if i < c.size:
        c[i] = a[i] * 2

@cuda.jit
def bump(x):
    i = cuda.grid(1)
    if i < x.size:
        x[i] += 1

@cuda.jit
def total(out, x):
    i = cuda.grid(1)
    if i < x.size:
        cuda.atomic.add(out, 0, x[i])

def f32(address, n=1000):
    return view(address, n, np.float32)

def as_array(address, n=1000):
    return np.ctypeslib.as_array((ctypes.c_float * n).from_address(address))

def non_blocking():
    return ok(rt.cudaStreamCreateWithFlags(rt.cudaStreamNonBlocking))

n = 1000
a = np.arange(n, dtype=np.float32)
c = np.zeros(n, dtype=np.float32)
"""


def as_on_a_card(ran):
    """The findings from the same calls, without all that only the virtual GPU can see."""
    bare = Trace()
    for event in ran.trace.events:
        blind = {"outcome": None} if isinstance(event, Work) else {}
        if isinstance(event, Launch):
            code = ran.namespace[event.kernel].py_func.__code__
            blind["defined"] = Site(code.co_filename, code.co_firstlineno)
        bare.add(dataclasses.replace(event, **blind))
    return Analysis(bare).all(final=ran.error is None)


@pytest.fixture
def run(run_program):
    return lambda source: run_program(PRELUDE + textwrap.dedent(source))


@pytest.fixture
def correct(run):
    """Asserts that a program runs, and that it gets no finding but the advice named."""

    def check(source, advice=()):
        ran = run(source)
        if ran.error:
            raise ran.error
        assert {f.kind for f in ran.findings} == set(advice), "\n".join(map(str, ran.findings))
        for finding in ran.findings + as_on_a_card(ran):
            assert finding.severity == "advice" and finding.kind in advice, str(finding)
        return ran

    return check


@pytest.fixture
def mistake(run, correct):
    """Asserts that a program gets one finding, and that its twin gets none.

    The finding is at the line that ends in `# <-`, or that holds the text `at`. `mend` maps
    wrong text to right text. `card` says whether a card's trace is enough to find it.
    """

    def check(kind, source, *, mend, says, card, at="# <-", also=(), severity=None):
        ran = run(source)
        told = "\n".join([*map(str, ran.findings), repr(ran.error)])
        assert sorted(f.kind for f in ran.findings) == sorted([kind, *also]), told
        finding = next(f for f in ran.findings if f.kind == kind)
        lines = (PRELUDE + textwrap.dedent(source)).splitlines()
        assert at in lines[finding.line - 1], told
        for words in says:
            assert words in finding.message, told
        assert severity in (None, finding.severity)
        on_card = [f.kind for f in as_on_a_card(ran)]
        assert (kind in on_card) == card, on_card
        for wrong, right in mend.items():
            assert wrong in source
            source = source.replace(wrong, right)
        correct(source)
        return ran

    return check


@pytest.fixture
def prelude():
    return PRELUDE


_cells = itertools.count()


@pytest.fixture
def run_cell():
    """Runs cells in one namespace, as a notebook does, and gives what is said under each."""
    namespace = {"__name__": "__main__"}
    with session.chosen("virtual") as gpu:

        def run(source, drain=True):
            source, name = textwrap.dedent(source), f"cell_{next(_cells)}.py"
            linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
            since = gpu.trace.count
            exec(compile(source, name, "exec"), namespace)
            if drain:
                gpu.device.drain()
            gpu.recorder.note_variables(namespace)
            gpu.watch.buffers.forget()
            findings, notes = gpu.analysis.new(), gpu.analysis.new_notes()
            return SimpleNamespace(findings=findings, notes=notes, file=name, since=since)

        run.gpu = gpu
        run(PRELUDE)
        yield run
