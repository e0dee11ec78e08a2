"""The programs of an introductory course give NumPy's answers."""

import math

import numpy as np
import pytest
from numba import float32, int32

RANDOM = np.random.default_rng(3)
TILE = 8

pytestmark = pytest.mark.slow


def test_a_tree_reduction_in_shared_memory(cuda):
    @cuda.jit
    def total(x, out):
        partial = cuda.shared.array(128, int32)
        t, mine = cuda.threadIdx.x, 0
        for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
            mine += x[i]
        partial[t] = mine
        cuda.syncthreads()
        step = cuda.blockDim.x // 2
        while step > 0:
            if t < step:
                partial[t] += partial[t + step]
            cuda.syncthreads()
            step //= 2
        if t == 0:
            cuda.atomic.add(out, 0, partial[0])

    x, out = RANDOM.integers(0, 100, 10_007, np.int32), np.zeros(1, np.int32)
    total[5, 128](x, out)
    assert out[0] == x.sum()


def test_a_tiled_matrix_product(cuda):
    @cuda.jit
    def product(a, b, c):
        tile_a = cuda.shared.array((TILE, TILE), float32)
        tile_b = cuda.shared.array(shape=(TILE, TILE), dtype=np.float32)
        column, row = cuda.grid(2)
        x, y, total = cuda.threadIdx.x, cuda.threadIdx.y, float32(0)
        for start in range(0, a.shape[1], TILE):
            tile_a[y, x] = a[row, start + x] if row < a.shape[0] and start + x < a.shape[1] else 0
            tile_b[y, x] = 0
            if column < b.shape[1] and start + y < b.shape[0]:
                tile_b[y, x] = b[start + y, column]
            cuda.syncthreads()
            for k in range(TILE):
                total += tile_a[y, k] * tile_b[k, x]
            cuda.syncthreads()
        if row < c.shape[0] and column < c.shape[1]:
            c[row, column] = total

    a, b = (RANDOM.integers(0, 9, shape).astype(np.float32) for shape in ((19, 21), (21, 10)))
    c = cuda.device_array((19, 10), np.float32)
    product[(2, 3), (TILE, TILE)](cuda.to_device(a), cuda.to_device(np.asfortranarray(b)), c)
    assert np.array_equal(c.copy_to_host(), a @ b)


def test_a_histogram_gathered_in_dynamic_shared_memory(cuda):
    @cuda.jit
    def histogram(x, bins):
        mine = cuda.shared.array(0, int32)
        t = cuda.threadIdx.x
        if t < bins.size:
            mine[t] = 0
        cuda.syncthreads()
        for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
            cuda.atomic.add(mine, x[i], 1)
        cuda.syncthreads()
        if t < bins.size:
            cuda.atomic.add(bins, t, mine[t])

    x, bins = RANDOM.integers(0, 20, 5000, np.uint8), np.zeros(20, np.int32)
    histogram[3, 64, 0, 80](x, bins)
    assert np.array_equal(bins, np.bincount(x))


def test_a_scan_with_barriers_in_a_device_function(cuda):
    @cuda.jit(device=True)
    def scan(values, t):
        step = 1
        while step < cuda.blockDim.x:
            left = values[t - step] if t >= step else 0
            cuda.syncthreads()
            values[t] += left
            cuda.syncthreads()
            step *= 2

    @cuda.jit
    def prefix_sums(x, odd):
        values, t = cuda.shared.array(64, int32), cuda.threadIdx.x
        values[t] = x[t]
        count = cuda.syncthreads_count(x[t] % 2)
        scan(values, t)
        x[t], odd[t] = values[t], count

    x, odd = RANDOM.integers(0, 9, 64, np.int32), np.zeros(64, np.int32)
    result = x.copy()
    prefix_sums[1, 64](result, odd)
    assert np.array_equal(result, x.cumsum()) and (odd == (x % 2).sum()).all()


def test_the_mandelbrot_set_with_complex_numbers(cuda):
    def escape(c, limit):
        z = 0j
        for step in range(limit):
            z = z * z + c
            if abs(z) > 2:
                return step
        return limit

    on_device = cuda.jit(device=True)(escape)

    @cuda.jit
    def draw(image):
        x, y = cuda.grid(2)
        image[y, x] = on_device(complex(x / 8 - 1.97, y / 8 - 1.03), 12)

    image = np.zeros((16, 24), np.uint8)
    draw[(3, 2), (8, 8)](image)
    points = [[complex(x / 8 - 1.97, y / 8 - 1.03) for x in range(24)] for y in range(16)]
    assert image.tolist() == [[escape(c, 12) for c in row] for row in points]


def test_a_3d_stencil_with_constant_and_local_arrays(cuda):
    weights = np.array([1.0, -2.0, 4.0])

    @cuda.jit
    def smooth(field, out):
        constant, near = cuda.const.array_like(weights), cuda.local.array(3, np.float64)
        i, j, k = cuda.grid(3)
        if i < out.shape[0] and j < out.shape[1] and k < out.shape[2]:
            row = field[i, j]
            for d in range(len(near)):
                near[d] = row[k + d]
            total = 0.0
            for weight, value in zip(constant, near):  # noqa: B905
                total += weight * value
            out[i, j, k] = math.sqrt(math.fabs(total))

    field, out = RANDOM.random((3, 5, 9)), np.zeros((3, 5, 7))
    smooth[(2, 2, 2), (2, 4, 4)](field, out)
    windows = np.lib.stride_tricks.sliding_window_view(field, 3, axis=2)
    assert np.allclose(out, np.sqrt(np.abs(windows @ weights)))


def test_an_atomic_gives_the_old_value_to_each_thread(cuda):
    @cuda.jit
    def compact(x, kept, count, extremes, winner):
        i = cuda.grid(1)
        if x[i] > 0.5:
            kept[cuda.atomic.add(count, 0, 1)] = x[i]
        cuda.atomic.max(extremes, (0, 0), x[i])
        cuda.atomic.min(extremes, (0, 1), x[i])
        if cuda.atomic.compare_and_swap(winner, 0, 1) == 0:
            cuda.atomic.add(count, 1, 1)

    x, kept, count = RANDOM.random(256), np.zeros(256), np.zeros(2, np.int32)
    extremes = np.array([[0.0, 1.0]])
    compact[4, 64](x, kept, count, extremes, np.zeros(1, np.int32))
    assert sorted(kept[: count[0]]) == sorted(x[x > 0.5]) and count[1] == 1
    assert extremes.tolist() == [[x.max(), x.min()]]


def test_a_reduction_made_from_a_function(cuda):
    x = RANDOM.integers(0, 100, 70_001).astype(np.float64)
    total = cuda.reduce(lambda a, b: a + b)
    assert total(x) == x.sum()
    assert total(cuda.to_device(x), size=10, init=5) == x[:10].sum() + 5
    assert total(x[:0], init=2) == 2


def test_print_shows_integers_floats_and_text(cuda, capfd):
    @cuda.jit
    def report(a):
        print("thread", cuda.threadIdx.x, a[0], -2.5, a[0] > 1)

    report[1, 2](cuda.to_device(np.array([1.5], np.float32)))
    cuda.synchronize()
    assert sorted(capfd.readouterr().out.splitlines()) == [
        f"thread {t} 1.500000 -2.500000 True" for t in range(2)
    ]


def test_each_lane_of_a_warp_gets_what_its_partner_offered(cuda):
    full = 0xFFFFFFFF

    @cuda.jit
    def shuffles(out, a):
        t = cuda.grid(1)
        out[0, t] = cuda.shfl_sync(full, a[t], 35)
        out[1, t] = cuda.shfl_up_sync(full, a[t], 2)
        out[2, t] = cuda.shfl_down_sync(full, a[t], 5)
        out[3, t] = cuda.shfl_xor_sync(full, t, 9)
        out[4, t] = cuda.ballot_sync(full, t % 3 == 0)
        out[5, t] = cuda.all_sync(full, t < 40) + 2 * cuda.any_sync(full, t > 70)
        out[6, t] = cuda.eq_sync(full, t < 40) + 2 * cuda.popc(cuda.lanemask_lt())
        if t % 32 < 8:
            out[7, t] = cuda.shfl_xor_sync(0xFF, a[t], 1)
        out[8, t] = cuda.shfl_sync(full, -t, 7)

    t = np.arange(128)
    a, lane = (t * 1.5).astype(np.float32), t % 32
    out = cuda.to_device(np.zeros((9, 128)))
    shuffles[2, 64](out, cuda.to_device(a))
    ballots = np.packbits(t % 3 == 0, bitorder="little").view(np.int32)
    expected = [
        a[t - lane + 3],
        a[np.where(lane >= 2, t - 2, t)],
        a[np.where(lane < 27, t + 5, t)],
        t ^ 9,
        ballots[t // 32],
        (t < 32) + 2 * (t >= 64),
        (t // 32 != 1) + 2 * lane,
        np.where(lane < 8, a[t ^ 1], 0),
        lane - t - 7,
    ]
    np.testing.assert_array_equal(out.copy_to_host(), expected)


@pytest.mark.parametrize("index", ["float", "optional", "boolean"])
def test_an_atomic_on_one_axis_converts_its_index_and_its_value(cuda, index):
    @cuda.jit(device=True)
    def whole(x):
        return int(x) if x >= 0 else None

    @cuda.jit(device=True)
    def as_float(x):
        return x

    @cuda.jit(device=True)
    def is_large(x):
        return x >= 1

    slot = {"float": as_float, "optional": whole, "boolean": is_large}[index]

    @cuda.jit
    def tally(x, counts, largest, taken):
        value = x[cuda.grid(1)]
        if value >= 0:
            cuda.atomic.add(counts, slot(value), 1)
            cuda.atomic.max(largest, slot(value), whole(10 * value))
            cuda.atomic.cas(taken, slot(value), 0, 7)

    counts, largest, taken = (np.zeros(3, np.int32) for _ in range(3))
    tally[1, 5](np.array([1.75, 0.25, -3, 2.5, 1.0]), counts, largest, taken)
    expected = [[1, 2, 1], [2, 17, 25], [7, 7, 7]]
    if index == "boolean":
        expected = [[1, 3, 0], [2, 25, 0], [7, 7, 0]]
    assert [counts.tolist(), largest.tolist(), taken.tolist()] == expected


def test_an_atomic_on_two_axes_converts_both_indices(cuda):
    @cuda.jit
    def tally(counts, column):
        cuda.atomic.add(counts, (True, column), 1)
        cuda.atomic.add(counts, (column - 2, -column), 5)

    counts = np.zeros((2, 3), np.int32)
    tally[1, 2](counts, 2.75)
    assert counts.tolist() == [[0, 10, 0], [0, 0, 2]]


def test_a_counter_with_no_atomic_loses_most_of_its_updates(cuda):
    @cuda.jit
    def count(totals):
        on_chip = cuda.shared.array(1, int32)
        if cuda.threadIdx.x == 0:
            on_chip[0] = 0
        cuda.syncthreads()
        on_chip[0] += 1
        totals[0] += 1
        cuda.syncthreads()
        if cuda.grid(1) == 0:
            totals[1] = on_chip[0]

    totals = np.zeros(2, np.int32)
    count[4, 64](totals)
    assert 1 <= totals[0] <= 8 and 1 <= totals[1] <= 2
