import ctypes
import sys

import numpy as np
import pytest

from gpumem import watch
from gpumem.findings.analysis import Analysis
from gpumem.host import site
from gpumem.host.patches import Patches
from gpumem.record.calls import Recorder
from gpumem.trace.events import Allocate, Free, Variables
from gpumem.trace.log import Trace
from gpumem.watch.addresses import Guard

DEVICE = 1 << 45


def allocate(recorder, address, size):
    recorder.add(Allocate(call="cudaMalloc", address=address, size=size, space="device"))


def test_a_host_array_at_a_freed_blocks_address_is_an_ordinary_array():
    recorder = Recorder(Trace(), on_card=True)
    analysis, memory = Analysis(recorder.trace), watch.Watch(recorder, lambda: None).memory
    guard = Guard(lambda address: memory.space_of(address) == "device", lambda: recorder.trace)
    with Patches() as patches:
        guard.install(patches)
        array = np.ones(100)
        address = array.ctypes.data
        allocate(recorder, address, array.nbytes)
        recorder.add(Free(call="cudaFree", address=address))
        assert ctypes.c_double.from_address(address).value == 1
        allocate(recorder, DEVICE, array.nbytes)
        recorder.copy("cudaMemcpy", DEVICE, address, array.nbytes, kind="cudaMemcpyHostToDevice")
    assert analysis.all(final=False) == []


@pytest.mark.parametrize(("library", "kinds"), [("other", ["uninitialised-read"]), ("cupy", [])])
def test_a_block_that_another_library_may_have_written_is_not_called_unwritten(
    monkeypatch, library, kinds
):
    monkeypatch.setitem(sys.modules, library, np)
    recorder = Recorder(Trace(), on_card=True)
    analysis = Analysis(recorder.trace)
    allocate(recorder, DEVICE, 800)
    recorder.copy("cudaMemcpy", np.empty(100), DEVICE, 800, kind="cudaMemcpyDeviceToHost")
    assert [finding.kind for finding in analysis.all(final=False)] == kinds


def test_a_hurried_recorder_reads_no_variables_and_tells_its_watchers_afterwards():
    recorder, told = Recorder(Trace()), []
    recorder.trace.watchers.append(told.append)
    address = DEVICE
    with recorder.hurrying():
        allocate(recorder, address, 8)
        assert told == []
    assert told == recorder.trace.events
    assert recorder.trace.of(Variables) == []


def test_packages_installed_under_any_name_are_not_the_students(tmp_path, monkeypatch):
    (tmp_path / "modules" / "library-1.0.dist-info").mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path / "modules")
    monkeypatch.syspath_prepend(tmp_path)
    assert not site.is_students(str(tmp_path / "modules" / "library" / "core.py"))
    assert site.is_students(str(tmp_path / "mine.py"))
