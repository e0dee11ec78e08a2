import base64
import re
from xml.etree import ElementTree

import pytest

from gpumem.pictures import coverage, memory_map, timeline
from gpumem.pictures.picture import MOST_STEPS
from gpumem.pictures.scenes import scenes
from gpumem.pictures.schedule import schedule
from gpumem.trace.events import Allocate, Copy, HostArray, Pointer, Variables, Work
from gpumem.trace.log import Trace

PRELUDE = """\
import numpy as np
from numba import cuda
from cuda.bindings import runtime as cudart
from gpumem.cuda_utils import cuda_check, device_view
ANY = cudart.cudaMemcpyKind.cudaMemcpyDefault
@cuda.jit
def fill(v):
    v[cuda.grid(1)] = 1
a = np.zeros(40, np.float32)
a_d = cuda_check(cudart.cudaMalloc(160))
"""
PIPELINE = """
n = 1 << 20
host = cuda.pinned_array(4 * n, np.float32)
host[:] = 0
device = cuda.device_array(4 * n, np.float32)
streams = [cuda.stream() for _ in range(STREAMS)]
for k in range(4):
    s, part = streams[k % STREAMS], slice(k * n, (k + 1) * n)
    device[part].copy_to_device(host[part], stream=s)
    fill[n // 256, 256, s](device[part])
    device[part].copy_to_host(host[part], stream=s)
cuda.synchronize()
"""
STRUCTS = """
table = np.array([a.ctypes.data, a_d], np.uint64)
table_d = cuda_check(cudart.cudaMalloc(16))
cudart.cudaMemcpy(table_d, table, 16, ANY)
"""
LONG = """
nodes = [cuda_check(cudart.cudaMalloc(16)) for _ in range(1000)]
for _ in range(8000):
    cudart.cudaMemcpy(a_d, a, 160, ANY)
    cudart.cudaMemset(nodes[0], 0, 16)
    cudart.cudaMemcpy(a, a_d, 160, ANY)
"""


@pytest.fixture
def trace_of(run_program):
    def trace_of(source):
        ran = run_program(PRELUDE + source)
        assert ran.error is None
        return ran.trace

    return trace_of


def texts(picture):
    """The words in each drawing, first step first. Parsing also proves the SVG well formed."""
    drawings = [base64.b64decode(data) for data in re.findall(r'base64,([^"]+)', picture.html)]
    return ["|".join(ElementTree.fromstring(svg).itertext()) for svg in reversed(drawings)]


def test_the_map_steps_through_a_blocks_life(trace_of):
    trace = trace_of("cudart.cudaMemcpy(a_d, a, 40, ANY)\ncudart.cudaFree(a_d)")
    allocated, copied, freed = texts(memory_map.draw(trace))
    assert "a_d|160 bytes, never written" in allocated
    assert "copied 40 bytes from a (host) to a_d (device)" in copied
    assert "160 bytes, 40 written" in copied
    assert "160 bytes, freed" in freed


def test_a_block_is_leaked_when_its_address_is_lost_or_the_program_ends(trace_of):
    trace = trace_of("a_d = cuda_check(cudart.cudaMalloc(8))")
    assert "160 bytes, leaked: address lost" in repr(memory_map.draw(trace))
    assert "8 bytes, never written" in repr(memory_map.draw(trace))
    assert "8 bytes, leaked: never freed" in repr(memory_map.draw(trace, ended=True))


def test_a_block_kept_under_another_name_is_not_leaked(trace_of):
    trace = trace_of("kept = [a_d]\na_d = cuda_check(cudart.cudaMalloc(8))")
    assert "leaked" not in repr(memory_map.draw(trace))


def test_stored_addresses_are_drawn_to_either_side(trace_of):
    words = repr(memory_map.draw(trace_of(STRUCTS)))
    assert "table_d stores the address of host a." in words
    assert "table_d stores the address of device a_d." in words


def test_a_long_trace_stays_small_and_says_what_it_left_out(trace_of):
    trace = trace_of(LONG)
    picture = memory_map.draw(trace)
    assert len(texts(picture)) == MOST_STEPS
    assert "calls left out" in texts(picture)[MOST_STEPS // 2]
    assert "1,000 allocations, line 12" in repr(picture)
    assert max(len(picture.html), len(timeline.draw(trace).html)) < 250_000


def test_a_students_text_stays_text(trace_of):
    picture = memory_map.draw(trace_of('cudart.cudaFree(a_d)  # "><script>&\x08'))
    assert "<script" not in picture.html
    assert '"><script>&' in texts(picture)[-1]


@pytest.mark.parametrize(("streams", "title"), [(1, "Nothing overlaps"), (4, "Streams overlap")])
def test_the_timeline_states_whether_streams_overlap(trace_of, streams, title):
    trace = trace_of(PIPELINE.replace("STREAMS", str(streams)))
    (words,) = texts(timeline.draw(trace, card="a card"))
    assert words.startswith(title)
    assert "modelled, for a card" in words
    plan = schedule(trace, 0)
    assert len(plan.streams) == streams
    assert plan.waits[-1].end == max(bar.end for bars in plan.streams.values() for bar in bars)


@pytest.mark.parametrize(("wait", "title"), [("", "never waits"), ("cuda.synchronize()", "waits ")])
def test_with_kernels_alone_the_timeline_states_the_wait(trace_of, wait, title):
    trace = trace_of(f"fill[5, 8](device_view(a_d, 40, np.float32))\n{wait}")
    assert repr(timeline.draw(trace)).startswith(f"The host {title}")


def test_without_times_the_timeline_shows_order_and_says_so(trace_of):
    trace = trace_of(PIPELINE.replace("STREAMS", "2"))
    for work in trace.of(Work):
        work.outcome = None
    (words,) = texts(timeline.draw(trace))
    assert "may overlap" in words
    assert "not to scale" in words
    assert "time (" not in words


@pytest.mark.parametrize(
    ("launch", "title"),
    [
        ("3, 16", "8 threads fell off the end of v"),
        ("2, 16", "8 elements got no thread"),
        ("5, 8", "Every element was touched by exactly one thread"),
    ],
)
def test_coverage_states_what_the_threads_reached(trace_of, launch, title):
    trace = trace_of(f"fill[{launch}](device_view(a_d, 40, np.float32))")
    assert repr(coverage.draw(trace)).startswith(title)


@pytest.mark.parametrize("picture", [memory_map, timeline, coverage])
def test_an_empty_trace_gives_a_sentence(picture):
    assert repr(picture.draw(Trace())).endswith("yet.")


GROW = """
def grow(scratch_d):
    {free}
    scratch_d = cuda_check(cudart.cudaMalloc(8000))
    return scratch_d
grow(a_d)
"""


@pytest.mark.parametrize("free", ["pass", "cudart.cudaFree(scratch_d)"])
def test_a_variable_is_drawn_at_the_allocation_that_its_line_assigns(trace_of, free):
    trace = trace_of(GROW.format(free=free))
    # A check draws the calls of an answer, and nothing after them.
    del trace.events[trace.of(Allocate)[-1].number + 1 :]
    trace.count = len(trace.events)
    boxes = scenes(trace, 0, ended=False)[-1].boxes.values()
    assert [(box.name, box.size) for box in boxes if box.holders] == [("scratch_d", 8000)]


def test_one_free_among_a_lines_many_allocations_frees_one(trace_of):
    source = "def main():\n    p = cuda_check(cudart.cudaMalloc(8))\n    return p\n"
    words = repr(memory_map.draw(trace_of(source + "q = main()\n" * 6 + "cudart.cudaFree(q)")))
    assert words.startswith("cudaFree freed q.")
    assert "5 allocations, line 12: 40 bytes, leaked" in words
    assert "q: 8 bytes, freed" in words


def test_a_new_host_array_does_not_take_the_name_or_size_of_one_that_has_gone():
    trace, host, device = Trace(), 1 << 40, 1 << 41
    trace.add(Allocate(call="cudaMalloc", address=device, size=800, space="device", target="d"))
    for variables, count in [({"a": host}, 100), ({"a": 2 * device}, 50)]:
        array = HostArray(host, count * 8, 8, "float64", True, count * 8)
        trace.add(Variables(call="", addresses={**variables, "d": device}))
        trace.add(Copy(call="cudaMemcpy", dst=Pointer(device), src=Pointer(host, array), width=8))
    assert "host array: 50 × float64" in repr(memory_map.draw(trace))
