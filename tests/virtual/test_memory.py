import gc
import itertools
import sys

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpumem import session
from gpumem.cuda_utils import cuda_check
from gpumem.session import cuda, cudart
from gpumem.trace.events import Allocate, Copy, Free
from gpumem.virtual import capacity, runtime
from gpumem.virtual.memory import FIRST_ADDRESS, PAGE, AddressSpace

MB = 1 << 20
H2D, D2H, D2D = 1, 2, 3


def malloc(size):
    return cuda_check(cudart.cudaMalloc(size))


@pytest.fixture
def small_laptop(monkeypatch):
    monkeypatch.setattr(capacity, "host_memory", lambda: (2048 * MB, 1536 * MB))


@pytest.mark.parametrize("size", [4000, 3 * MB])
def test_fresh_memory_is_the_same_junk_at_the_same_address_on_every_run(size):
    def fresh():
        with session.fresh_virtual():
            address, values = malloc(size), np.zeros(size // 4, np.float32)
            cuda_check(cudart.cudaMemcpy(values, address, size, D2H))
            return address, values

    (first_address, first), (second_address, second) = fresh(), fresh()
    assert first_address == second_address and np.array_equal(first, second)
    assert np.isfinite(first).all() and (first > 1e6).all()


def test_a_partial_copy_leaves_junk_in_the_rest_of_a_large_block(gpu):
    block, values = malloc(3 * MB), np.zeros(3 * MB // 4, np.float32)
    cudart.cudaMemcpy(block, values, 8, H2D)
    cudart.cudaMemcpy(values, block, 3 * MB, D2H)
    assert (values[:2] == 0).all() and (values[2:] > 1e6).all()
    assert gpu.trace.of(Copy)[-1].outcome.unwritten == 3 * MB - 8


def test_never_written_bytes_stay_so_through_a_pitched_device_copy(gpu):
    source, target, host = malloc(64), malloc(256), np.zeros(256, np.uint8)
    cudart.cudaMemset(source, 1, 24)
    cudart.cudaMemset(target, 1, 256)
    cudart.cudaMemcpy2D(target, 64, source, 16, 16, 4, D2D)
    cudart.cudaMemcpy(host, target, 256, D2H)
    assert gpu.trace.of(Copy)[-1].outcome.unwritten == 40


def test_two_open_devices_share_no_address_or_handle(gpu):
    outer, stream = malloc(16), cuda_check(cudart.cudaStreamCreate())
    with session.fresh_virtual():
        assert malloc(16) != outer
        assert cuda_check(cudart.cudaStreamCreate()) != stream
    assert cudart.cudaMemset(outer, 0, 16) == (0,)


def test_the_device_has_what_the_laptop_can_spare_and_no_more(small_laptop, gpu):
    free, total = cuda_check(cudart.cudaMemGetInfo())
    assert free == total == 1024 * MB
    assert cudart.cudaMalloc(free + 1)[0].name == "cudaErrorMemoryAllocation"
    assert cudart.cudaMallocHost(1536 * MB)[0].name == "cudaErrorMemoryAllocation"
    block = malloc(free)
    assert cudart.cudaMemGetInfo()[1] == 0
    assert cudart.cudaMalloc(1)[0].name == "cudaErrorMemoryAllocation"
    cudart.cudaFree(block)
    malloc(1)
    assert cudart.cudaMemGetInfo()[1] == total - PAGE


def test_an_allocation_fails_if_other_programs_have_since_taken_the_memory(gpu, monkeypatch):
    cudart.cudaMemGetInfo()
    monkeypatch.setattr(capacity, "host_memory", lambda: (8192 * MB, 300 * MB))
    assert cudart.cudaMalloc(100 * MB)[0].name == "cudaErrorMemoryAllocation"


def test_an_untouched_block_takes_no_host_memory(gpu):
    before = psutil.Process().memory_info().rss
    malloc(200 * MB)
    assert psutil.Process().memory_info().rss - before < 20 * MB


def test_queued_frees_make_room_before_an_allocation_fails(small_laptop, gpu):
    for _ in range(5):
        cuda_check(cudart.cudaFreeAsync(cuda_check(cudart.cudaMallocAsync(600 * MB, 0)), 0))
    assert [event.error for event in gpu.trace.of(Allocate)] == ["cudaSuccess"] * 5


def test_a_dropped_array_is_freed_only_after_the_work_that_uses_it(gpu):
    stream, result = cuda.stream(), cuda.pinned_array(4)
    cuda.to_device(np.ones(4), stream=stream).copy_to_host(result)
    other = cuda.to_device(np.zeros(4), stream=stream)
    assert not gpu.trace.of(Free)
    stream.synchronize()
    gpu.device.collect()
    assert result.tolist() == [1] * 4 and other.size == 4
    assert [free.address for free in gpu.trace.of(Free)] == [gpu.trace.of(Allocate)[1].address]


def test_a_loop_that_drops_arrays_and_never_waits_holds_few_of_them(gpu):
    stream = cuda.stream()
    for _ in range(12):
        array = cuda.device_array(100 * MB, np.uint8)
        array[:1].copy_to_device(np.zeros(1, np.uint8), stream)
        assert gpu.device.memory.used <= 700 * MB


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.sampled_from([0, 0, 1, 512, 513, 700_000, MB, MB + 1, 5 * MB]), max_size=30))
def test_live_blocks_never_overlap_and_freeing_all_returns_everything(sizes):
    memory, live = AddressSpace(FIRST_ADDRESS, 1 << 40), []
    for step, size in enumerate(sizes):
        if size:
            live.append(memory.allocate(size))
        elif live:
            memory.free(live.pop(step % len(live)))
        spans = sorted((b.region.address, b.region.address + b.region.size) for b in live)
        assert all(end <= start for (_, end), (start, _) in itertools.pairwise(spans))
        assert all(memory.find(b.region.address + b.region.size - 1) is b for b in live)
        assert all(b.region.data.size == b.region.size for b in live)
    memory.free_all()
    assert memory.used == 0
    assert memory.allocate(MB).region.address == FIRST_ADDRESS


def test_calls_that_nothing_waits_for_do_not_grow_the_process():
    def objects_after(rounds):
        for _ in range(rounds):
            stream = runtime.cudaStreamCreate()[1]
            block = runtime.cudaMallocAsync(8, stream)[1]
            runtime.cudaMemsetAsync(block, 0, 8, stream)
            runtime.cudaEventRecord(event, stream)
            runtime.cudaStreamWaitEvent(forgotten, event, 0)
            runtime.cudaFreeAsync(block, stream)
            runtime.cudaStreamDestroy(stream)
        gc.collect()
        return sys.getallocatedblocks()

    with session.fresh_virtual():
        event, forgotten = runtime.cudaEventCreate()[1], runtime.cudaStreamCreateWithFlags(1)[1]
        settled = objects_after(2400)
        growth = objects_after(3 * 769) - settled
    assert growth < 2000
