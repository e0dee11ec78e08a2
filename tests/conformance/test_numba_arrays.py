"""numba.cuda's arrays, streams and events."""

import ctypes

import numpy as np
import pytest

GRID = np.arange(12.0).reshape(3, 4)


@pytest.mark.parametrize(
    "host",
    [GRID, GRID.T, GRID[:0], np.broadcast_to(GRID[0], (3, 4)), np.array(3.0), GRID > 4, GRID * 1j],
    ids=["C", "F", "empty", "broadcast", "0-D", "bool", "complex"],
)
def test_an_array_comes_back_as_it_went(cuda, host):
    array = cuda.to_device(host)
    assert (array.shape, array.dtype, array.size) == (host.shape, host.dtype, host.size)
    assert np.array_equal(array.copy_to_host(), host)


@pytest.mark.parametrize(
    "item",
    [1, -1, (2, 3), (-1, -1), np.s_[1:], np.s_[:, 1], np.s_[:, 1:3], np.s_[::2, 1::2], np.s_[1:1]],
    ids=str,
)
def test_indexing_gives_what_numpy_gives(cuda, item):
    part = np.asarray(cuda.to_device(GRID)[item])
    assert part.shape == np.shape(GRID[item])
    assert np.array_equal(part, GRID[item])


@pytest.mark.parametrize(
    ("item", "value"),
    [((1, 2), 9), (1, 9), (np.s_[:, 1], 9), (np.s_[:, 1:3], [7, 8]), (np.s_[:], [1, 2, 3, 4])],
    ids=str,
)
def test_assignment_broadcasts_as_numpy_does(cuda, item, value):
    array, expected = cuda.to_device(GRID), GRID.copy()
    array[item] = expected[item] = value
    assert np.array_equal(array.copy_to_host(), expected)


def test_one_device_array_can_be_assigned_or_copied_to_another(cuda):
    source, target = cuda.to_device(GRID), cuda.device_array_like(GRID)
    target.copy_to_device(source)
    target[0] = source[2]
    assert np.array_equal(target.copy_to_host(), GRID[[2, 1, 2]])


def test_slices_and_reshapes_are_views_and_a_transpose_is_a_copy(cuda, gpu):
    array = cuda.to_device(GRID)
    transposed = array.T
    gpu.fill[1, 32](array.reshape(-1)[2:5], -1.0)
    assert array.ravel().copy_to_host()[1:6].tolist() == [1, -1, -1, -1, 5]
    assert np.array_equal(transposed.copy_to_host(), GRID.T)
    assert array.reshape(1, 6, 2).squeeze().shape == (6, 2)
    assert array.view(np.uint8).shape == (3, 32)
    assert [len(part) for part in array.ravel().split(5)] == [5, 5, 2]


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda d: d[3], IndexError),
        (lambda d: d[0, 0, 0], IndexError),
        (lambda d: d[[0, 1]], TypeError),
        (lambda d: d[...], TypeError),
        (lambda d: d + 1, TypeError),
        (lambda d: d.sum(), AttributeError),
        (lambda d: d.reshape(5), ValueError),
        (lambda d: d[:, :2].reshape(6), NotImplementedError),
        (lambda d: d[:, :2].ravel(), NotImplementedError),
        (lambda d: d[0][::-1].copy_to_host(), NotImplementedError),
        (lambda d: d.copy_to_host(np.zeros((3, 4), np.float32)), TypeError),
        (lambda d: d.copy_to_host(np.zeros(12)), ValueError),
        (lambda d: d[:, 1].copy_to_host(np.zeros(3)), ValueError),
        (lambda d: d.copy_to_device(np.zeros((4, 3))), ValueError),
        (lambda d: d[:, 1].copy_to_device(np.zeros(3)), ValueError),
        (lambda d: d.__setitem__(0, np.zeros(5)), ValueError),
    ],
)
def test_misuse_of_a_device_array_raises(cuda, misuse, error):
    with pytest.raises(error):
        misuse(cuda.to_device(GRID))


def test_a_bad_request_for_an_array_raises(cuda, gpu):
    with pytest.raises(ValueError, match="non-contiguous"):
        cuda.to_device(GRID[:, ::2])
    with pytest.raises(TypeError):
        cuda.device_array(4.0)
    with pytest.raises(cuda.cudadrv.driver.CudaAPIError, match="OUT_OF_MEMORY"):
        cuda.device_array(1 << 40)
    with pytest.raises(cuda.cudadrv.driver.CudaAPIError, match="INVALID_VALUE"):
        gpu.view(gpu.device(40), 1000).copy_to_host()


def test_records_are_read_and_written_by_field(cuda):
    points = np.array([(1, 2.0), (3, 4.0)], [("id", np.int64), ("x", np.float64)])
    array = cuda.to_device(points)
    array[1]["x"] = 9
    assert (array[1]["id"], array.copy_to_host()["x"].tolist()) == (3, [2, 9])
    assert cuda.to_device(points[0])["x"] == 2


def test_the_array_interface_works_both_ways(rt, cuda, gpu):
    array = cuda.to_device(np.arange(6, dtype=np.float32))
    interface = array[2:].__cuda_array_interface__
    address = array.device_ctypes_pointer.value + 8
    assert interface == {
        "shape": (4,),
        "strides": None,
        "data": (address, False),
        "typestr": "<f4",
        "stream": None,
        "version": 3,
    }
    assert gpu.read(address, 4).tolist() == [2, 3, 4, 5]

    class Foreign:
        __cuda_array_interface__ = interface

    gpu.fill[1, 32](Foreign(), 7.0)
    assert cuda.as_cuda_array(Foreign())[0] == 7
    assert array.copy_to_host().tolist() == [0, 1, 7, 7, 7, 7]
    assert cuda.is_cuda_array(array) and not cuda.is_cuda_array(GRID)


def test_an_array_can_be_built_on_a_memory_pointer(cuda, gpu):
    block = gpu.device()
    gpu.write(block, GRID)
    memory = cuda.MemoryPointer(cuda.current_context(), ctypes.c_void_p(block), GRID.nbytes)
    array = cuda.devicearray.DeviceNDArray(GRID.shape, GRID.strides, GRID.dtype, gpu_data=memory)
    assert np.array_equal(array.copy_to_host(), GRID)


def test_a_view_keeps_its_memory_allocated(cuda):
    tail = cuda.to_device(GRID)[2]
    others = [cuda.to_device(GRID * 0) for _ in range(20)]
    assert np.array_equal(tail.copy_to_host(), GRID[2]) and len(others) == 20


@pytest.mark.parametrize("kind", ["mapped", pytest.param("managed", marks=pytest.mark.managed)])
def test_a_kernel_works_in_place_on_a_shared_array(cuda, gpu, kind):
    array = getattr(cuda, f"{kind}_array")(4, np.float32)
    array[:] = 0
    gpu.slow_kernel(0, array, 2.0)
    before = array.tolist()
    cuda.synchronize()
    assert (before, array.tolist(), array.sum()) == ([0] * 4, [2] * 4, 8)
    assert isinstance(array, np.ndarray) and cuda.is_cuda_array(array)
    with pytest.raises(AttributeError, match="alloc_size"):
        array.copy_to_host()


def test_an_existing_array_can_be_pinned_or_mapped_for_a_while(rt, cuda, gpu):
    host = gpu.on_host(gpu.pageable())

    def memory_type():
        return rt.cudaPointerGetAttributes(host.ctypes.data)[1].type.name

    with cuda.pinned(host):
        assert memory_type() == "cudaMemoryTypeHost"
    with cuda.mapped(host) as array:
        gpu.slow_kernel(0, array, 2.0)
    assert (memory_type(), host[0]) == ("cudaMemoryTypeUnregistered", 2)


def test_a_pipeline_over_streams_gives_the_right_result(cuda):
    @cuda.jit
    def double(a):
        a[cuda.grid(1)] *= 2

    host = cuda.pinned_array((4, 256), np.float32)
    host[:] = np.arange(1024).reshape(4, 256)
    streams = [cuda.stream() for _ in range(2)]
    for number, chunk in enumerate(host):
        stream = streams[number % 2]
        array = cuda.to_device(chunk, stream=stream)
        double[1, 256, stream](array)
        array.copy_to_host(chunk)
    for stream in streams:
        stream.synchronize()
    assert np.array_equal(host.ravel(), np.arange(1024) * 2)


def test_events_time_a_kernel_once_it_is_over(cuda, gpu):
    start, end = cuda.event(), cuda.event()
    start.record()
    gpu.slow_kernel()
    end.record()
    assert not end.query()
    with pytest.raises(cuda.cudadrv.driver.CudaAPIError, match="NOT_READY"):
        start.elapsed_time(end)
    end.synchronize()
    assert end.query() and cuda.event_elapsed_time(start, end) > 0.5


def test_the_device_can_be_listed_and_chosen(cuda, capsys):
    assert cuda.is_available() and cuda.detect()
    assert cuda.get_current_device().name in capsys.readouterr().out
    assert cuda.select_device(0).id == cuda.gpus.current.id == cuda.list_devices()[0].id == 0
    with cuda.gpus[0]:
        assert cuda.get_current_device().WARP_SIZE == 32
    assert not hasattr(cuda, "malloc")


def test_device_memset_sets_bytes_and_does_not_wait(cuda, gpu):
    memset, array = cuda.driver.device_memset, cuda.to_device(np.full(4, -1, np.int32))
    with cuda.defer_cleanup():
        assert not gpu.waits(lambda: memset(array, 0, array.nbytes))
    memset(array[1:], 1, 4, cuda.stream())
    memset(array[3:].gpu_data, 255, 1)
    memset(array, 9, 0)
    assert array.copy_to_host().tolist() == [0, 0x01010101, 0, 255]
    for value in (-1, 256):
        with pytest.raises(OverflowError):
            memset(array, value, 4)
    with pytest.raises(cuda.driver.CudaAPIError, match="INVALID_VALUE"):
        memset(array, 0, 1 << 30)
