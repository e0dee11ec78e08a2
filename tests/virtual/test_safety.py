"""Mistakes that would crash or corrupt a process with a card leave this one whole."""

import ctypes
import gc
import os
import signal
import sys
import threading
import weakref

import numpy as np
import pytest

from gpumem import session
from gpumem.cuda_utils import cuda_check
from gpumem.errors import Unsupported, UserError
from gpumem.session import cuda, cudart
from gpumem.trace.events import Launch
from gpumem.virtual import runtime

H2H, H2D, D2H, D2D, DEFAULT = range(5)
INVALID = "cudaErrorInvalidValue"


@pytest.fixture
def ones(gpu):
    block = cuda_check(cudart.cudaMalloc(4096))
    cudart.cudaMemset(block, 1, 4096)
    return block


class Guarded:
    """A 16-byte array with other memory straight after it."""

    def __init__(self):
        self.whole = bytearray(64)
        self.array = np.frombuffer(self.whole, np.uint8, 16)


@pytest.mark.parametrize("address", [8, 1 << 20, 0x5000_0000_1234, 2**63 + 8])
def test_a_wild_host_address_is_refused(ones, address):
    assert cudart.cudaMemcpy(address, ones, 64, D2H)[0].name == INVALID
    assert cudart.cudaMemcpy(ones, address, 64, H2D)[0].name == INVALID


def test_a_freed_device_address_is_never_taken_for_a_host_one(ones):
    cudart.cudaFree(ones)
    assert cudart.cudaMemcpy(np.zeros(8), ones, 64, DEFAULT)[0].name == INVALID


def test_a_copy_stops_at_the_end_of_a_host_array(ones):
    host = Guarded()
    assert cudart.cudaMemcpy(host.array.ctypes.data, ones, 4096, D2H) == (0,)
    assert host.whole == b"\1" * 16 + bytes(48)


def test_a_2d_copy_stops_at_the_end_of_a_host_array(ones):
    host = Guarded()
    assert cudart.cudaMemcpy2D(host.array, 7, ones, 5, 5, 100, D2H) == (0,)
    assert list(host.whole) == [1, 1, 1, 1, 1, 0, 0] * 2 + [1, 1] + [0] * 48


def test_reading_past_a_host_array_gives_junk(ones):
    host, result = Guarded(), np.zeros(1024, np.float32)
    cudart.cudaMemcpy(ones, host.array, 4096, H2D)
    cudart.cudaMemcpy(result, ones, 4096, D2H)
    assert (result[:4] == 0).all() and (result[4:] > 1e6).all()


def test_an_absurd_count_between_host_arrays_ends_at_once(gpu):
    target = np.zeros(4)
    assert cudart.cudaMemcpy(target, np.ones(4), 1 << 62, H2H) == (0,)
    assert cudart.cudaMemcpy2D(target, 8, np.ones(4), 8, 8, 1 << 60, H2H) == (0,)
    assert cudart.cudaMemcpy2D(target, 1 << 63, np.ones(4), 8, 8, 2, H2H)[0].name == INVALID
    assert target.tolist() == [1] * 4


def test_the_address_of_a_temporary_array_is_not_followed(gpu):
    size = 40 << 20
    block = cuda_check(cudart.cudaMalloc(size))
    assert cudart.cudaMemcpy(block, np.empty(size, np.uint8).ctypes.data, size, H2D) == (0,)
    assert cudart.cudaMemcpy(np.empty(size, np.uint8).ctypes.data, block, size, D2H) == (0,)


def test_python_objects_are_never_overwritten(ones):
    objects, text = np.array([None, "a"], object), bytes(range(8))
    cudart.cudaMemcpy(objects.ctypes.data, ones, 16, D2H)
    cudart.cudaMemcpy(text, ones, 8, D2H)
    assert (objects.tolist(), list(text)) == ([None, "a"], list(range(8)))
    assert cudart.cudaMemcpy(id(objects), ones, 16, D2H)[0].name == INVALID


def test_an_array_held_only_in_a_container_is_still_found(ones):
    nest = {"deep": [np.zeros(4, np.uint8)]}
    address = nest["deep"][0].__array_interface__["data"][0]
    assert cudart.cudaMemcpy(address, ones, 4, D2H) == (0,)
    assert nest["deep"][0].tolist() == [1] * 4


def test_a_registered_array_lives_until_it_is_unregistered(ones):
    host = np.zeros(4096, np.uint8)
    address, alive = host.ctypes.data, weakref.ref(host)
    cudart.cudaHostRegister(address, 4096, 0)
    cudart.cudaMemcpyAsync(address, ones, 4096, D2H, 0)
    del host
    cudart.cudaDeviceSynchronize()
    assert alive().sum() == 4096
    cudart.cudaHostUnregister(address)
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("size", [64, 40 << 20])
def test_freed_pinned_memory_can_still_be_touched(size):
    with session.fresh_virtual():
        address = cuda_check(cudart.cudaMallocHost(size))
        view = (ctypes.c_ubyte * size).from_address(address)
        cudart.cudaFreeHost(address)
    gc.collect()
    view[size - 1] = 9
    assert view[size - 1] == 9


def test_numbas_host_arrays_outlive_their_device():
    with session.fresh_virtual():
        managed, on_device = cuda.managed_array(4), cuda.device_array(4)
        managed[:] = 3
    with session.fresh_virtual():
        cuda.managed_array(4)[:] = 5
        assert managed.tolist() == [3] * 4
        with pytest.raises(UserError, match="made on another GPU"):
            on_device.copy_to_host()


@pytest.mark.skipif(sys.platform != "linux", reason="the cover is best effort elsewhere")
def test_a_host_read_of_a_device_address_survives_and_sees_none_of_the_data(ones):
    assert ctypes.CDLL(None).memcmp(ctypes.c_void_p(ones), bytes(4), ctypes.c_size_t(4)) == 0


def test_a_destroyed_stream_or_event_is_refused(gpu):
    stream, event = cuda_check(cudart.cudaStreamCreate()), cuda_check(cudart.cudaEventCreate())
    cudart.cudaStreamDestroy(stream), cudart.cudaEventDestroy(event)
    results = cudart.cudaStreamSynchronize(stream), cudart.cudaEventRecord(event, 0)
    assert [result[0].name for result in results] == ["cudaErrorInvalidResourceHandle"] * 2


def test_threads_may_share_the_device(gpu):
    results = {}

    def work(value):
        arrays = [cuda.to_device(np.full(100, value)) for _ in range(50)]
        results[value] = {int(array.copy_to_host().sum()) for array in arrays}

    threads = [threading.Thread(target=work, args=(value,)) for value in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {value: {100 * value} for value in range(4)}


@pytest.mark.skipif(sys.platform == "win32", reason="SIGINT cannot be sent to one process")
def test_an_interrupt_drops_the_queue_and_leaves_the_device_usable(gpu):
    @cuda.jit
    def spin(flag):
        while flag[0] == 0:
            pass
        flag[0] = 7

    flag = cuda.to_device(np.zeros(1))
    spin[1, 1](flag)
    spin[1, 1](flag)
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        cuda.synchronize()
    assert [launch.outcome.abandoned for launch in gpu.trace.of(Launch)] == [False, True]
    flag[0] = 1
    spin[1, 1](flag)
    assert flag[0] == 7


@pytest.mark.parametrize(
    ("use", "name"),
    [
        (lambda: cudart.cudaGraphCreate(0), "cudaGraphCreate"),
        (lambda: cudart.cudaFuncCache.cudaFuncCachePreferL1, "cudaFuncCache"),
        (lambda: cuda.declare_device("f", "void()"), "cuda.declare_device"),
        (lambda: cuda.driver.host_to_device(0, 0, 0), "driver.host_to_device"),
        (lambda: cuda.current_context().memalloc(8), "Context.memalloc"),
        (lambda: cuda.device_array(1).gpu_data.memset(0), "MemoryPointer.memset"),
        (lambda: type("Pool", (cuda.BaseCUDAMemoryManager,), {}), "BaseCUDAMemoryManager"),
        (lambda: cuda.get_current_device().DMA_BUF_SUPPORTED, "DMA_BUF_SUPPORTED"),
        (lambda: cuda.stream().add_callback(print), "add_callback"),
        (lambda: cuda.jit(lambda a: None).inspect_asm(), "inspect_asm"),
        (lambda: cuda.jit("void(f4[:])", link=["a.cu"])(lambda a: None), "link"),
    ],
)
def test_what_is_left_out_is_refused_by_name(gpu, use, name):
    with pytest.raises(Unsupported, match=name):
        use()


def test_a_call_with_no_device_says_how_to_get_one():
    with pytest.raises(UserError, match="load_ext"):
        runtime.cudaMalloc(4)
