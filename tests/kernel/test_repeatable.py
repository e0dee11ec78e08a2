"""Neither the number of cores nor the build that runs a kernel shows in its results."""

import numpy as np
import pytest
from numba import float32

from gpumem.virtual import numba_cuda as cuda
from gpumem.virtual.engine import checking, launch, screening, workers


@cuda.jit
def overreach(out, a):
    i = cuda.grid(1)
    out[i] = a[4096 + 2001 if i == 2000 else i] + 7


@pytest.mark.parametrize("cores", [1, 2, 5])
@pytest.mark.parametrize(("saved", "result"), [(1 << 20, 57), (0, 7)])
def test_a_stray_read_sees_nothing_of_the_attempt(bench, monkeypatch, cores, saved, result):
    monkeypatch.setattr(launch, "SCREENED_ACCESSES", 0)
    monkeypatch.setattr(checking, "DRAWN_THREADS", 0)
    monkeypatch.setattr(screening, "ALWAYS_SAVED_BYTES", saved)
    monkeypatch.setattr(screening, "cores_available", lambda: cores)
    a, out = bench.zeros(4096), bench.put(np.full(4096, 50), np.float32)
    report = bench.run(overreach, 16, 256, out, a)
    assert [fault.kind for fault in report.faults] == ["past-array"]
    assert bench.get(out)[2000] == result


@cuda.jit
def every_fault(out, a, fresh):
    tile, i = cuda.shared.array(64, float32), cuda.grid(1)
    tile[cuda.threadIdx.x] = a[i + 1] * 0.1 + fresh[i]
    cuda.syncthreads()
    out[i // 2] += tile[63 - cuda.threadIdx.x]


def test_the_tuned_build_gives_the_values_and_faults_of_the_plain_one(bench, monkeypatch):
    monkeypatch.setattr(checking, "DRAWN_THREADS", 0)
    monkeypatch.setattr(checking, "_UNTUNED_THREADS", 0)
    results = []
    for work in (1e9, 0):
        monkeypatch.setattr(checking, "TUNED_WORK", work)
        own = type(bench)()
        out, a = own.zeros(128), own.put(np.arange(256), np.float32)
        report = own.run(every_fault, 4, 64, out, a, own.empty(256))
        traffic = report.traffic.loads, report.traffic.stores, report.traffic.active_threads
        results.append((report.faults, report.footprints, traffic, own.get(out).tolist()))
    assert {fault.kind for fault in results[0][0]} == {"past-array", "unwritten", "race"}
    assert results[0] == results[1]


@cuda.jit
def races_beside_a_lock(lock, totals):
    totals[1] += 1
    while cuda.atomic.cas(lock, 0, 0, 1):
        pass
    totals[0] += 1
    cuda.threadfence()
    cuda.atomic.exch(lock, 0, 0)


def test_the_tuned_build_tells_locked_updates_from_racy_ones(bench, monkeypatch):
    for limit in ("DRAWN_THREADS", "_UNTUNED_THREADS", "TUNED_WORK"):
        monkeypatch.setattr(checking, limit, 0)
    totals = bench.zeros(2)
    report = bench.run(races_beside_a_lock, 4, 64, bench.zeros(1, np.int32), totals)
    assert [(fault.kind, fault.index) for fault in report.faults] == [("race", (1,))]
    assert bench.get(totals).tolist() == [256, 1]


def test_a_kernel_that_runs_long_is_named_with_its_block(bench, monkeypatch, capsys):
    @cuda.jit
    def endless(flag):
        while cuda.atomic.add(flag, 0, 0) == 0:
            pass

    def tell_and_end(core):
        message = plain(core)
        bench.regions[0].data[0] = 1
        return message

    plain = workers._still_running
    monkeypatch.setattr(workers, "PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(workers, "_still_running", tell_and_end)
    bench.run(endless, 1, 1, bench.zeros(1, np.int32))
    assert "endless has run for 0.1 s, and is in block 0 of 1" in capsys.readouterr().err


@cuda.jit
def count_residues(counts, a):
    i = cuda.grid(1)
    counts[i % 3] += a[i]


@pytest.mark.parametrize("cores", [1, 2, 5])
def test_the_same_updates_are_lost_on_any_number_of_cores(bench, monkeypatch, cores):
    monkeypatch.setattr(launch, "SCREENED_ACCESSES", 0)
    monkeypatch.setattr(checking, "DRAWN_THREADS", 0)
    monkeypatch.setattr(screening, "cores_available", lambda: cores)
    counts = bench.put([100, 200, 300], np.float32)
    report = bench.run(count_residues, 16, 256, counts, bench.put(np.arange(1, 4097), np.float32))
    assert [fault.kind for fault in report.faults] == ["race"]
    assert bench.get(counts).tolist() == [101, 202, 303]
