"""Correct kernels give a card's values, and no fault."""

import cmath
import enum
import math
from collections import namedtuple
from dataclasses import replace

import numba
import numpy as np
import pytest
from numba import carray, float32, int32, types
from numba.extending import intrinsic

from gpumem.virtual import numba_cuda as cuda
from gpumem.virtual.frontends.numba.values import RecordArgument

TILE = 4
WEIGHTS = np.array([[1.0, 2.0], [3.0, 4.0]])
Vector = namedtuple("Vector", "elements length")
ROW = np.dtype([("elements", np.uint64), ("length", np.int32), ("pair", "f4", (2,))], align=True)


class Colour(enum.IntEnum):
    RED = 3


@intrinsic
def floats_at(context, address):
    pointer = types.CPointer(types.float32)

    def emit(context, builder, signature, arguments):
        return builder.inttoptr(arguments[0], context.get_value_type(pointer))

    return pointer(address), emit


def test_each_thread_of_a_3d_launch_knows_its_place(bench):
    @cuda.jit
    def place(out, sizes):
        x, y, z = cuda.grid(3)
        t = cuda.threadIdx
        out[z, y, x] = cuda.blockIdx.y * 1000 + t.z * 100 + t.x * 10 + (cuda.laneid == 5)
        if x + y + z == 0:
            sizes[0], sizes[1], sizes[2] = cuda.gridsize(3)
            sizes[3] = cuda.gridDim.z * cuda.blockDim.y * cuda.warpsize

    out, sizes = bench.empty((8, 6, 6), int), bench.empty(4, int)
    bench.clean(place, (2, 3, 4), (3, 2, 2), out, sizes)
    z, y, x = np.indices((8, 6, 6))
    lane = x % 3 + y % 2 * 3 + z % 2 * 6
    assert (bench.get(out) == y // 2 * 1000 + z % 2 * 100 + x % 3 * 10 + (lane == 5)).all()
    assert bench.get(sizes).tolist() == [6, 6, 8, 4 * 2 * 32]


def test_device_functions_take_keywords_defaults_and_signatures(bench):
    @cuda.jit(device=True)
    def affine(x, scale=2, shift=0.5):
        return x * scale + shift

    @cuda.jit("int32(int32)", device=True)
    def whole(x):
        return x

    @numba.njit
    def ends(a):
        return a[0], a[-1]

    @cuda.jit(device=True)
    def tail(a, start):
        if start >= len(a):
            return None
        return a[start:]

    @cuda.jit
    def use(a, out):
        def twice(x):
            return 2 * x + cuda.threadIdx.x

        out[0] = affine(a[1])
        out[1] = affine(1, shift=10)
        out[2] = whole(2.9)
        out[3] = affine(*ends(a))
        out[4] = tail(a, 9) is None
        out[5] = tail(a, 1)[0]
        out[6] = twice(Colour.RED)

    out = bench.empty(7, float)
    bench.clean(use, 1, 1, bench.put([2.0, 3.0, 4.0]), out)
    assert bench.get(out).tolist() == [6.5, 12, 2, 8.5, 1, 3, 6]


def test_a_signature_converts_numbers_and_rejects_other_arrays(bench):
    @cuda.jit("void(float32[:], float32)")
    def put(a, value):
        a[0] = value / 2

    a = bench.empty(1)
    bench.clean(put, 1, 1, a, 5)
    assert bench.get(a)[0] == 2.5
    with pytest.raises(TypeError, match="No matching definition"):
        bench.run(put, 1, 1, bench.empty(1, np.float64), 5)


def test_a_tiled_matrix_product_matches_numpy(bench):
    @cuda.jit
    def product(a, b, c):
        left = cuda.shared.array((TILE, TILE), float32)
        right = cuda.shared.array(shape=(TILE, TILE), dtype=a.dtype)
        x, y = cuda.grid(2)
        tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
        total = float32(0)
        for tile in range(cuda.gridDim.x):
            left[ty, tx] = a[y, tile * TILE + tx]
            right[ty, tx] = b[tile * TILE + ty, x]
            cuda.syncthreads()
            for k in range(TILE):
                total += left[ty, k] * right[k, tx]
            cuda.syncthreads()
        c[y, x] = total

    a, b = np.random.default_rng(0).integers(0, 9, (2, 12, 12)).astype(np.float32)
    c = bench.empty((12, 12))
    bench.clean(product, (3, 3), (TILE, TILE), bench.put(a), bench.put(b), c)
    assert (bench.get(c) == a @ b).all()


def test_a_barrier_works_in_a_device_function_over_dynamic_shared_memory(bench):
    @cuda.jit(device=True)
    def block_sum(value):
        partial = cuda.shared.array(0, np.float64)
        t, step = cuda.threadIdx.x, partial.size // 2
        partial[t] = value
        cuda.syncthreads()
        while step:
            if t < step:
                partial[t] += partial[t + step]
            cuda.syncthreads()
            step //= 2
        return partial[0]

    @cuda.jit
    def total(a, out):
        mine = block_sum(a[cuda.grid(1)])
        odd = cuda.syncthreads_count(cuda.threadIdx.x % 2)
        votes = cuda.syncthreads_and(cuda.threadIdx.x) + 2 * cuda.syncthreads_or(cuda.threadIdx.x)
        if cuda.threadIdx.x == 0:
            cuda.atomic.add(out, 0, mine)
            out[1], out[2] = odd, votes

    out = bench.zeros(3, float)
    bench.clean(total, 4, 64, bench.put(np.arange(256.0)), out, shared=64 * 8)
    assert bench.get(out).tolist() == [255 * 128, 32, 2]


def test_threads_that_have_returned_hold_up_no_barrier_and_locals_are_private(bench):
    @cuda.jit
    def rotate(a):
        i = cuda.grid(1)
        if i >= a.size:
            return
        mine = cuda.local.array(2, int32)
        mine[1] = a[(i + 1) % a.size]
        cuda.syncthreads()
        a[i] = mine[1]

    a = bench.put(np.arange(5))
    bench.clean(rotate, 1, 32, a)
    assert bench.get(a).tolist() == [1, 2, 3, 4, 0]


def test_atomics_return_the_old_value_and_lose_no_update(bench):
    @cuda.jit
    def contend(ints, wraps, reals, tickets):
        i = cuda.grid(1)
        tickets[cuda.atomic.add(ints, 0, 1)] = 1
        cuda.atomic.sub(ints, 1, 2)
        cuda.atomic.min(ints, 2, -i)
        cuda.atomic.or_(ints, 3, 1 << i % 4)
        cuda.atomic.xor(ints, 4, i == 7)
        cuda.atomic.and_(ints, 5, 6)
        cuda.atomic.inc(wraps, 0, 6)
        cuda.atomic.dec(wraps, 1, 6)
        if i > reals[0, 0]:
            cuda.atomic.max(reals, (0, 0), i)
        cuda.atomic.nanmax(reals, (0, 1), i)
        cuda.atomic.max(reals, (0, 2), i)

    ints, wraps = bench.put([0, 0, 0, 0, 0, 15], np.int32), bench.zeros(2, np.uint32)
    reals, tickets = bench.put([[0, np.nan, np.nan]]), bench.empty(100)
    report = bench.clean(contend, 4, 25, ints, wraps, reals, tickets)
    assert bench.get(ints).tolist() == [100, -200, -99, 15, 1, 6]
    assert bench.get(wraps).tolist() == [100 % 7, -100 % 7]
    np.testing.assert_equal(bench.get(reals), [[99, 99, np.nan]])
    assert bench.get(tickets).all()
    assert [each.atomic_only for each in report.footprints] == [True, True, False, False]


def test_a_spin_lock_is_no_race_and_the_report_says_what_went_unchecked(bench):
    @cuda.jit
    def locked(lock, total):
        while cuda.atomic.compare_and_swap(lock, 0, 1):
            pass
        total[0] += 1
        cuda.threadfence()
        cuda.atomic.exch(lock, 0, 0)

    total = bench.zeros(1)
    report = bench.clean(locked, 3, 8, bench.zeros(1, np.int32), total)
    assert bench.get(total)[0] == 24
    assert "a lock or a flag of its own" in report.thinned


def test_a_thread_can_wait_for_a_later_thread_of_its_block(bench):
    @cuda.jit
    def in_reverse(turn, order):
        mine = cuda.blockDim.x - 1 - cuda.threadIdx.x
        while cuda.atomic.add(turn, 0, 0) != mine:
            pass
        order[mine] = cuda.threadIdx.x
        cuda.atomic.add(turn, 0, 1)

    order = bench.empty(4)
    bench.clean(in_reverse, 1, 4, bench.zeros(1, np.int32), order)
    assert bench.get(order).tolist() == [3, 2, 1, 0]


def test_arithmetic_is_a_gpus(bench):
    @cuda.jit
    def compute(ints, reals, zero, near_one):
        ints[0] = 7 // zero
        ints[1] = 7 % zero
        ints[2] = 1 << (64 + zero)
        ints[3] = int32(1e30 + zero)
        ints[4] = -7 // (2 + zero)
        ints[5] = cuda.popc(zero + 7) + cuda.ffs(zero + 8) * 10 + cuda.clz(int32(1)) * 100
        ints[6] = cuda.selp(zero, 1, 2) + max(zero, 3, 2) + min((4, 5)) + abs(-1) + round(2.6)
        ints[7] = cuda.brev(np.uint32(1))
        reals[0] = 1 / zero
        reals[1] = max(math.nan, 1.0)
        reals[2] = near_one * near_one - 1
        reals[3] = math.floor(1e300)
        reals[4] = math.sqrt(zero - 1)

    ints, reals, near_one = bench.empty(8, int), bench.empty(5, float), 1 + 2.0**-30
    bench.clean(compute, 1, 1, ints, reals, 0, near_one)
    assert bench.get(ints).tolist() == [0, 0, 0, 2**31 - 1, -4, 3143, 13, 2**31]
    fused = 2.0**-29 + 2.0**-60
    np.testing.assert_equal(bench.get(reals), [np.inf, 1, fused, 1e300, np.nan])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_math_agrees_with_the_host(bench, dtype):
    unary = "acos asin asinh atan atanh ceil cos cosh degrees erf erfc exp exp2 expm1 fabs floor"
    unary += " gamma isfinite isinf isnan lgamma log log10 log1p log2 radians sin sinh sqrt tan"
    unary += " tanh trunc"
    binary = "atan2 copysign fmod hypot nextafter pow remainder"
    terms = [f"math.{name}(x)" for name in unary.split()]
    terms += [f"math.{name}(x, y)" for name in binary.split()]
    terms += ["math.modf(y)[0]", "math.frexp(y)[1]", "math.ldexp(x, 3)", "x**2", "x**y", "y % x"]
    terms += ["round(x, 1)", "np.sin(x)", "abs(cmath.exp(complex(x, y)))", "y // x", "int(y)"]
    names = {"math": math, "cmath": cmath, "np": np, "x": 0.625, "y": 2.75}
    body = "".join(f"\n out[{number}] = {term}" for number, term in enumerate(terms))
    exec(f"def compute(out, x, y):{body}", names)
    out = bench.empty(len(terms), float)
    bench.clean(cuda.jit(names["compute"]), 1, 1, out, dtype(0.625), dtype(2.75))
    np.testing.assert_allclose(bench.get(out), [eval(term, names) for term in terms], rtol=1e-6)


def test_print_formats_as_a_card_does_and_once(bench, capsys):
    @cuda.jit
    def talk(a):
        print("thread {}", cuda.threadIdx, a[0], a.shape, cuda.grid(1) == 1, np.uint64(-1))
        print()

    bench.clean(talk, 1, 2, bench.put([1.5]))
    lines = [f"thread {{}} ({n}, 0, 0) 1.500000 (1,) {n == 1} {2**64 - 1}\n\n" for n in (0, 1)]
    assert capsys.readouterr().out == "".join(lines)


def test_slices_views_and_iteration_see_the_same_bytes(bench):
    @cuda.jit
    def look(m, out):
        row = m[1]
        out[0] = row[-1] + m[2][0] * 100
        out[1] = m[:, 1].sum() + m.T[3, 0] * 100
        out[2] = m.reshape(-1, 2)[2, 1] + m.flat[7] * 100
        total = 0
        for index, (x, y) in enumerate(zip(row[::-2], m[0])):  # noqa: B905
            total += index * x * y
        out[3] = total
        first, second = m[2, :2]
        out[4] = first * second + m.max() + min(row) + row.mean()
        out[5] = row.view(np.int32)[2] + len(m) + m.ndim + m.strides[0]
        out[6:8] = 9
        out[8:10] = row[:2]
        out[10:] = (1, 2)

    out = bench.empty(12, float)
    bench.clean(look, 1, 1, bench.put(np.arange(12).reshape(3, 4)), out)
    assert bench.get(out).tolist() == [807, 315, 705, 5, 92.5, 42, 9, 9, 4, 5, 1, 2]


def test_strided_complex_and_boolean_arguments_work(bench):
    @cuda.jit
    def mix(columns, z, flags, pair, nothing):
        i = cuda.grid(1)
        if nothing is None and pair[1]:
            z[i] = z[i] * pair[0] + columns[i, 1]
            flags[i] = z[i].real > 0

    table = bench.put(np.arange(8.0).reshape(2, 4))
    z, flags = bench.put([1 + 2j, 3j]), bench.empty(2, bool)
    bench.clean(mix, 1, 2, replace(table, shape=(2, 2)), z, flags, (1j, True), None)
    assert bench.get(z).tolist() == [-1 + 1j, 2 + 0j]
    assert bench.get(flags).tolist() == [False, True]


def test_records_and_stored_addresses_are_followed(bench):
    @cuda.jit
    def scale(rows, copies, setting, vector):
        i = cuda.grid(1)
        row = rows[i]
        elements = floats_at(row.elements)
        for j in range(row["length"]):
            elements[j] *= setting.length
        row.pair[1] = carray(elements, row.length).sum()
        copies[i] = row
        vector.elements[i] = vector.length

    first, second = bench.put([1, 2], "f4"), bench.put([3], "f4")
    rows = bench.put(np.array([(first.address, 2, (0, 0)), (second.address, 1, (0, 0))], ROW))
    setting = RecordArgument(bench.put(np.array([(0, 10, (0, 0))], ROW)).address, ROW)
    copies, out = bench.empty(2, ROW), bench.empty(2)
    report = bench.clean(scale, 1, 2, rows, copies, setting, Vector(out, 7))
    assert bench.get(first).tolist() == [10, 20]
    assert bench.get(copies)["pair"][:, 1].tolist() == [30, 30]
    assert bench.get(out).tolist() == [7, 7]
    footprints = {each.address: each for each in report.footprints}
    assert footprints[second.address].written == (0, 4)
    assert footprints[copies.address].pointers == ((0, first.address), (24, second.address))


def test_a_global_device_array_is_live_and_a_host_array_is_frozen(bench):
    array = bench.put([5.0])

    class Symbol:
        __cuda_array_interface__ = {"shape": (1,), "typestr": "<f8", "data": (array.address, False)}

    symbol, table = Symbol(), np.array([1.0])

    @cuda.jit
    def bump():
        symbol[0] += table[0] + cuda.const.array_like(WEIGHTS)[1, 0]

    bench.clean(bump, 1, 1)
    table[0] = 100
    bench.clean(bump, 1, 1)
    assert bench.get(array)[0] == 13


def test_an_exception_ends_only_its_thread(bench):
    @cuda.jit
    def guarded(a):
        i = cuda.grid(1)
        if i == 1:
            raise ValueError("unseen without debug=True")
        a[i] = 1

    a = bench.zeros(3)
    bench.clean(guarded, 1, 3, a)
    assert bench.get(a).tolist() == [1, 0, 1]


@pytest.mark.parametrize("align", [True, False])
def test_records_are_reached_through_functions_fields_and_loops(bench, align):
    dtype = np.dtype([("x", "f4"), ("y", "i8"), ("v", "f4", (2,))], align=align)

    @cuda.jit(device=True)
    def set_x(record, value):
        record.x = value

    @cuda.jit
    def shuffle(rows, out):
        staged = cuda.shared.array(1, dtype)
        set_x(staged[0], 4)
        rows[0].x = staged[0].x
        rows[0].v = rows[1].v
        rows["y"][0] = rows.y[1] + 1
        for row in rows:
            out[0] += row.x

    rows, out = bench.put(np.array([(0, 0, (0, 0)), (1, 2, (5, 6))], dtype)), bench.zeros(1)
    bench.clean(shuffle, 1, 1, rows, out)
    first = bench.get(rows)[0]
    assert (first["x"], first["y"], first["v"].tolist(), bench.get(out)[0]) == (4, 3, [5, 6], 5)


def test_a_thread_with_more_variables_than_a_frame_holds_survives_a_barrier(bench):
    names, count = {"cuda": cuda}, 150
    loads = "".join(f"\n x{n} = a[{n}]" for n in range(count))
    total = " + ".join(f"x{n}" for n in range(count))
    exec(f"def hold(a, out):{loads}\n cuda.syncthreads()\n out[cuda.grid(1)] = {total}", names)
    out = bench.empty(4, int)
    bench.clean(cuda.jit(names["hold"]), 2, 2, bench.put(np.arange(count)), out)
    assert bench.get(out).tolist() == [sum(range(count))] * 4
