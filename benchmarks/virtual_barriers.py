"""Kernels with barriers or atomics on the virtual GPU, checks on, beside two peers.

    python benchmarks/virtual_barriers.py [--no-oclgrind]

One peer is a plain one-core `@njit` loop that does the same job unchecked. The other is Oclgrind,
which does the same kind of work as the virtual GPU: it runs the kernel, written in OpenCL C, on
every core with its checks for races and uninitialised values. It gets a smaller problem, so its
ratio is for each unit of work. Each time is the best of a few, after a run that compiles.
"""

import argparse
import math
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numba import float32, int32, njit

from gpumem import session
from gpumem.session import cuda

TILE, PADDED, BINS, THREADS = 16, 17, 256, 256
REPEATS = 5


@cuda.jit
def transpose(a, out):
    tile = cuda.shared.array((TILE, PADDED), float32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    left, top = cuda.blockIdx.x * TILE, cuda.blockIdx.y * TILE
    tile[ty, tx] = a[top + ty, left + tx]
    cuda.syncthreads()
    out[left + ty, top + tx] = tile[tx, ty]


@njit
def transpose_loop(a, out):
    for row in range(a.shape[0]):
        for column in range(a.shape[1]):
            out[column, row] = a[row, column]


@cuda.jit
def product(a, b, out):
    of_a, of_b = cuda.shared.array((TILE, TILE), float32), cuda.shared.array((TILE, TILE), float32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    column, row = cuda.grid(2)
    total = float32(0)
    for start in range(0, a.shape[1], TILE):
        of_a[ty, tx] = a[row, start + tx]
        of_b[ty, tx] = b[start + ty, column]
        cuda.syncthreads()
        for k in range(TILE):
            total += of_a[ty, k] * of_b[k, tx]
        cuda.syncthreads()
    out[row, column] = total


@njit
def product_loop(a, b, out):
    for row in range(a.shape[0]):
        for column in range(b.shape[1]):
            total = float32(0)
            for k in range(a.shape[1]):
                total += a[row, k] * b[k, column]
            out[row, column] = total


@cuda.jit
def histogram(values, out):
    i = cuda.grid(1)
    if i < values.size:
        cuda.atomic.add(out, values[i], 1)


@cuda.jit
def shared_histogram(values, out):
    own = cuda.shared.array(BINS, int32)
    own[cuda.threadIdx.x] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
        cuda.atomic.add(own, values[i], 1)
    cuda.syncthreads()
    cuda.atomic.add(out, cuda.threadIdx.x, own[cuda.threadIdx.x])


@njit
def histogram_loop(values, out):
    for value in values:
        out[value] += 1


OPENCL = """
#define tx get_local_id(0)
#define ty get_local_id(1)
kernel void transpose(global float *a, global float *out) {
    local float tile[16][17];
    size_t n = get_global_size(0), left = get_group_id(0) * 16, top = get_group_id(1) * 16;
    tile[ty][tx] = a[(top + ty) * n + left + tx];
    barrier(CLK_LOCAL_MEM_FENCE);
    out[(left + ty) * n + top + tx] = tile[tx][ty];
}
kernel void product(global float *a, global float *b, global float *out) {
    local float of_a[16][16], of_b[16][16];
    size_t n = get_global_size(0), column = get_global_id(0), row = get_global_id(1);
    float total = 0;
    for (size_t start = 0; start < n; start += 16) {
        of_a[ty][tx] = a[row * n + start + tx];
        of_b[ty][tx] = b[(start + ty) * n + column];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < 16; k++) total += of_a[ty][k] * of_b[k][tx];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[row * n + column] = total;
}
kernel void histogram(global int *values, global int *out) {
    atomic_add(out + values[get_global_id(0)], 1);
}
kernel void shared_histogram(global int *values, global int *out) {
    local int own[256];
    own[tx] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (size_t i = get_global_id(0); i < 32 * get_global_size(0); i += get_global_size(0))
        atomic_add(own + values[i], 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(out + tx, own[tx]);
}
"""


class Problem(NamedTuple):
    arrays: list[np.ndarray]
    """The last is the output."""
    grid: tuple[int, int]
    block: tuple[int, int]
    work: int


def matrices(count, power):
    def problem(n):
        rng = np.random.default_rng(0)
        arrays = [rng.random((n, n), np.float32) for _ in range(count)]
        return Problem(arrays, (n // TILE, n // TILE), (TILE, TILE), n**power)

    return problem


def samples(each):
    def problem(n):
        values = np.random.default_rng(0).integers(0, BINS, n, np.int32)
        return Problem(
            [values, np.zeros(BINS, np.int32)], (n // THREADS // each, 1), (THREADS, 1), n
        )

    return problem


class Job(NamedTuple):
    kernel: Callable
    loop: Callable
    problem: Callable[[int], Problem]
    size: int
    size_for_oclgrind: int


# No side is a power of two, at which the plain loops would fight the cache and flatter us.
JOBS = [
    Job(transpose, transpose_loop, matrices(2, 2), 4000, 256),
    Job(product, product_loop, matrices(3, 3), 496, 96),
    Job(histogram, histogram_loop, samples(1), 256 * 100_000, 1 << 16),
    Job(shared_histogram, histogram_loop, samples(32), 256 * 100_000, 1 << 17),
]


def best(work, repeats=REPEATS):
    def once():
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def on_virtual_gpu_and_in_loop(job):
    problem = job.problem(job.size)
    with session.fresh_virtual() as gpu:
        on_device = list(map(cuda.to_device, problem.arrays))

        def launch():
            job.kernel[problem.grid, problem.block](*on_device)
            cuda.synchronize()

        launch()
        job.loop(*problem.arrays)
        np.testing.assert_allclose(on_device[-1].copy_to_host(), problem.arrays[-1], rtol=1e-4)
        seconds = best(launch)
        assert not [finding for finding in gpu.findings() if finding.severity == "error"]
    return seconds / problem.work, best(lambda: job.loop(*problem.arrays)) / problem.work


def in_oclgrind(job):
    """Seconds for each unit of work, less those of starting and compiling for a single block."""
    problem = job.problem(job.size_for_oclgrind)

    def run(folder, grid):
        threads = [blocks * size for blocks, size in zip(grid, problem.block, strict=True)]
        lines = ["kernels.cl", job.kernel.__name__, "{} {} 1".format(*threads)]
        lines.append("{} {} 1".format(*problem.block))
        for array in problem.arrays:
            kind = "float" if array.dtype == np.float32 else "int"
            lines.append(f"<size={array.nbytes} {kind}> " + " ".join(map(str, array.flat)))
        (folder / "job.sim").write_text("\n".join(lines) + "\n", encoding="utf-8")
        command = ["oclgrind-kernel", "--data-races", "--uninitialized", "job.sim"]

        def simulate():
            said = subprocess.run(command, cwd=folder, capture_output=True, check=True).stderr
            assert not said, said

        return best(simulate, 2)

    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "kernels.cl").write_text(OPENCL, encoding="utf-8")
        seconds = run(Path(name), problem.grid) - run(Path(name), (1, 1))
    return seconds / (problem.work * (1 - 1 / math.prod(problem.grid)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-oclgrind", action="store_true")
    with_oclgrind = not parser.parse_args().no_oclgrind
    if with_oclgrind and not shutil.which("oclgrind-kernel"):
        parser.error("Oclgrind is not installed: apt install oclgrind, or pass --no-oclgrind")
    print("| kernel | size | loop, ns a unit | virtual GPU, ns | × the loop | Oclgrind × ours |")
    print("|---|--:|--:|--:|--:|--:|")
    for job in JOBS:
        ours, loop = on_virtual_gpu_and_in_loop(job)
        theirs = f"{in_oclgrind(job) / ours:,.0f}" if with_oclgrind else ""
        cells = f"{job.size:,} | {loop * 1e9:.2f} | {ours * 1e9:.2f} | {ours / loop:.1f} | {theirs}"
        print(f"| {job.kernel.__name__} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
