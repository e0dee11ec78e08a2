"""The engine runs a program that no Python kernel made, with a bare pointer and a struct."""

import re
import struct
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from gpumem import findings, session
from gpumem.session import cuda
from gpumem.trace.events import Argument
from gpumem.trace.kernel import Fault
from gpumem.trace.site import Site
from gpumem.virtual import device
from gpumem.virtual.engine import checking, launch, screening
from gpumem.virtual.engine.contract import Access, Binding, ByValue, Geometry, Program
from gpumem.virtual.engine.native.structures import FAULTS
from gpumem.virtual.status import Failure

# struct Vector { float *data; float scale; };
# __global__ void scale(float *out, Vector v) { out[i] = v.scale * SOURCE[i]; }
SCALE = """
define void @gpumem.thread(ptr %w) alwaysinline {
  %block = call i64 @gpumem.calls.block_index(ptr %w, i64 0)
  %size = call i64 @gpumem.calls.block_size(ptr %w, i64 0)
  %thread = call i64 @gpumem.calls.thread_index(ptr %w, i64 0)
  %before = mul i64 %block, %size
  %i = add i64 %before, %thread
  %offset = mul i64 %i, 4
  %start = call i64 @gpumem.calls.arguments(ptr %w)
  %arguments = inttoptr i64 %start to ptr
  %all = load {i64, {i64, float}}, ptr %arguments
  %out = extractvalue {i64, {i64, float}} %all, 0
  %data = extractvalue {i64, {i64, float}} %all, 1, 0
  %scale = extractvalue {i64, {i64, float}} %all, 1, 1
  %out.window = call i64 @gpumem.calls.argument_window(ptr %w, i64 0)
  %source.window = WINDOW
  %from = add i64 SOURCE, %offset
  %to = add i64 %out, %offset
  call i64 @gpumem.calls.note_index(ptr %w, i64 0, i64 %i, i64 0)
  %read = call i64 @gpumem.calls.access(ptr %w, i64 0, i64 %source.window, i64 %from, i64 0, i64 0)
  %read.at = inttoptr i64 %read to ptr
  %old = load float, ptr %read.at
  %new = fmul float %old, %scale
  %write = call i64 @gpumem.calls.access(ptr %w, i64 1, i64 %out.window, i64 %to, i64 0, i64 0)
  %write.at = inttoptr i64 %write to ptr
  store float %new, ptr %write.at
  ret void
}
declare i64 @gpumem.calls.block_index(ptr, i64)
declare i64 @gpumem.calls.block_size(ptr, i64)
declare i64 @gpumem.calls.thread_index(ptr, i64)
declare i64 @gpumem.calls.arguments(ptr)
declare i64 @gpumem.calls.argument_window(ptr, i64)
declare i64 @gpumem.calls.note_index(ptr, i64, i64, i64)
declare i64 @gpumem.calls.access(ptr, i64, i64, i64, i64, i64)
"""
LINE = Site("scale.cu", 2)


def program(in_place=False):
    if in_place:
        text = SCALE.replace("WINDOW", "add i64 %out.window, 0").replace("SOURCE", "%out")
    else:
        text = SCALE.replace("WINDOW", "call i64 @gpumem.calls.window_at(ptr %w, i64 %data)")
        text = text.replace("SOURCE", "%data") + "declare i64 @gpumem.calls.window_at(ptr, i64)"
    accesses = [Access(LINE, "read", "v.data", 4, 4, 1), Access(LINE, "write", "out", 4, 4, 1)]
    return Program("scale", llvm=text, accesses=accesses, reads={0}, writes={0})


def binding(out, data):
    out, data = (array.__cuda_array_interface__["data"][0] for array in (out, data))
    vector = ByValue(struct.pack("Qf", data, 3), (Argument("v.data", data),))
    return Binding([Argument("out", out), vector])


def start(kernel, blocks, threads, bind):
    return device.current().launch(kernel, Geometry((blocks, 1, 1), (threads, 1, 1)), 0, bind)


@pytest.fixture
def gpu():
    with session.fresh_virtual() as fresh:
        yield fresh


def test_a_launch_is_queued_recorded_and_run(gpu):
    out, data = cuda.device_array(8, np.float32), cuda.to_device(np.arange(8, dtype=np.float32))
    event = start(program(), 2, 4, lambda: binding(out, data))
    assert event in gpu.trace.events and event.report is None
    assert [argument.name for argument in event.arguments] == ["out", "v.data"]
    assert out.copy_to_host().tolist() == list(range(0, 24, 3))
    assert (event.report.faults, event.report.traffic.loads) == ((), 8)


def test_a_bare_pointer_is_held_to_its_allocation_at_its_line(gpu):
    out, data = cuda.device_array(7, np.float32), cuda.to_device(np.arange(8, dtype=np.float32))
    event = start(program(), 2, 4, lambda: binding(out, data))
    cuda.synchronize()
    (fault,) = event.report.faults
    assert (fault.kind, fault.site, fault.array, fault.index) == ("past-block", LINE, "out", (7,))
    assert [found.site for found in gpu.findings() if found.kind == "out-of-bounds"] == [LINE]


@pytest.mark.parametrize(("length", "passes"), [(64, True), (63, False)])
def test_the_screen_holds_a_bare_pointer_too(gpu, monkeypatch, length, passes):
    results = []
    monkeypatch.setattr(checking, "DRAWN_THREADS", 0)
    monkeypatch.setattr(launch, "SCREENED_ACCESSES", 0)
    monkeypatch.setattr(
        launch, "screen", lambda *a: results.append(screening.screen(*a)) or results[0]
    )
    out = cuda.to_device(np.ones(length, np.float32))
    event = start(program(in_place=True), 8, 8, lambda: binding(out, out))
    assert out.copy_to_host().tolist() == [3] * length
    assert (results[0] is not None, not event.report.faults) == (passes, passes)


@pytest.mark.parametrize(("blocks", "threads", "cause"), [(1, 2048, "1,024"), (0, 1, "at least 1")])
def test_a_refused_launch_is_recorded_and_binds_nothing(gpu, blocks, threads, cause):
    with pytest.raises(Failure) as refusal:
        start(program(), blocks, threads, pytest.fail)
    assert cause in refusal.value.cause
    assert gpu.trace.events[-1].error == "cudaErrorInvalidValue"


def test_every_kind_of_fault_is_in_the_trace_and_has_a_rule_that_words_it():
    rules = Path(findings.__file__).parent.glob("kinds/*.py")
    asked = re.findall(r"\.faults\((.*?)\)", "".join(p.read_text("utf-8") for p in rules))
    worded = set(re.findall(r'"([\w-]+)"', "".join(asked)))
    assert set(FAULTS) == set(get_args(Fault.__annotations__["kind"])) == worded
