"""A kernel is compiled once, unless something that it depends on has changed."""

from types import ModuleType

import numpy as np
import pytest

from gpumem.virtual import numba_cuda as cuda
from gpumem.virtual.engine import cache
from gpumem.virtual.frontends.numba import compiler
from gpumem.virtual.frontends.numba.translation import unit

CELL = """
@cuda.jit(device=True)
def inner():
    return STEP + settings.extra + TABLE[0]

@cuda.jit
def outer(a, i):
    a[i] = inner()
"""


def run_cell(name="cell", blank_lines=0, step=1, extra=0, table=0.0):
    settings = ModuleType("settings")
    settings.extra = extra
    names = {"cuda": cuda, "STEP": step, "settings": settings, "TABLE": np.array([table])}
    exec(compile("\n" * blank_lines + CELL, name, "exec"), names)
    return names["outer"]


@pytest.fixture
def translations(bench, monkeypatch, tmp_path):
    """The kernels that Numba has been asked to translate, starting from empty caches."""
    bench.clean(run_cell(), 1, 1, bench.zeros(1), 0)
    monkeypatch.setenv("GPUMEM_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiler, "_programs", {})
    seen, translate = [], unit.translate
    monkeypatch.setattr(unit, "translate", lambda *args: seen.append(args) or translate(*args))
    return seen


def test_a_rerun_cell_is_not_compiled_again_yet_faults_follow_its_lines(bench, translations):
    a = bench.zeros(1)
    sites = [bench.run(run_cell(*cell), 1, 1, a, 1).faults[0].site for cell in (("a", 0), ("b", 5))]
    assert sites == [("a", 8), ("b", 13)]
    assert len(translations) == 1


def test_a_changed_global_gives_a_changed_result(bench, translations):
    a, results = bench.zeros(1), []
    for change in ({}, {"step": 2}, {"extra": 10}, {"table": 100.0}):
        bench.clean(run_cell(**change), 1, 1, a, 0)
        results.append(bench.get(a)[0])
    assert results == [1, 2, 11, 101]
    assert len(translations) == 3


def test_the_disk_serves_a_new_process_unless_it_is_damaged(bench, translations, tmp_path):
    def as_new_process():
        compiler._programs.clear()
        bench.clean(run_cell(), 1, 1, bench.zeros(1), 0)
        return len(translations)

    assert [as_new_process(), as_new_process()] == [1, 1]
    for path in tmp_path.glob("*/*"):
        path.write_bytes(path.read_bytes()[:-1])
    assert [as_new_process(), as_new_process()] == [2, 2]


def test_a_cache_that_cannot_be_written_is_done_without(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("GPUMEM_CACHE_DIR", str(tmp_path / "file"))
    assert cache.cached("key", lambda: b"made") == b"made"


def test_the_cache_does_not_grow_without_bound(monkeypatch, tmp_path):
    monkeypatch.setenv("GPUMEM_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "_MOST_FILES", 4)
    for number in range(20):
        cache.cached(str(number), bytes)
    assert 0 < len(list(tmp_path.glob("*/*"))) <= 4
