"""The virtual GPU's names agree with its manual, and with NVIDIA's packages."""

import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

from gpumem.errors import Unsupported
from gpumem.virtual import numba_cuda, runtime
from gpumem.virtual.left_out import LeftOut

MANUAL = (Path(__file__).parents[2] / "docs" / "virtual-gpu.md").read_text(encoding="utf-8")
VIRTUAL = numba_cuda.__name__
FUNCTIONS = {
    name: value
    for name, value in vars(runtime).items()
    if name in dir(runtime) and inspect.isfunction(value)
}


def names_listed(start, end):
    table = MANUAL.partition(start)[2].partition(end)[0]
    return set(re.findall(r"`(\w+)`", table))


def test_the_manual_lists_exactly_the_runtime_functions_that_work():
    assert names_listed("`cuda.bindings.runtime` follows", "`numba.cuda` follows") == set(FUNCTIONS)


def test_every_numba_name_in_the_manual_works():
    array = numba_cuda.devicearray.DeviceNDArray
    listed = names_listed("`numba.cuda` follows", "Some of NVIDIA's")
    assert len(listed) > 30
    for name in listed:
        assert hasattr(array, name) or not isinstance(getattr(numba_cuda, name), LeftOut), name


def test_parameters_and_enumerations_are_nvidias(gpu):
    real = pytest.importorskip("cuda.bindings.runtime")
    for name, function in FUNCTIONS.items():
        theirs = inspect.signature(getattr(real, name)).parameters
        assert list(inspect.signature(function).parameters) == list(theirs), name
    for name in ("cudaMemcpyKind", "cudaMemoryType", "cudaMemoryAdvise", "cudaMemLocationType"):
        for member in getattr(runtime, name):
            assert getattr(getattr(real, name), member.name) == member
    block, kind = runtime.cudaMalloc(4)[1], real.cudaMemcpyKind.cudaMemcpyHostToDevice
    result = runtime.cudaMemcpyAsync(block, b"abcd", 4, kind, real.cudaStream_t(0))
    assert result == (real.cudaError_t.cudaSuccess,)


@pytest.mark.parametrize(
    ("line", "error", "words"),
    [
        ("from numba.cuda.testing import skip_on_cudasim", Unsupported, "cuda.testing"),
        ("import numba.cuda.tests.support", Unsupported, "cuda.tests"),
        ("from numba.cuda.cudadrv.nvvm import NVVM", Unsupported, "cudadrv.nvvm"),
        ("from numba.cuda.random import rotl; rotl(1, 2)", Unsupported, "random.rotl"),
        ("from numba.cuda.random import rotr", ImportError, "'rotr' from 'numba.cuda.random'"),
        ("import numba.cuda.tessting", ModuleNotFoundError, "'numba.cuda.tessting'"),
        ("from numba import cuda; cuda.driver.memzet", AttributeError, "numba.cuda.cudadrv.driver"),
    ],
)
def test_an_import_that_fails_names_nvidias_module(run_program, line, error, words):
    raised = run_program(line).error
    assert type(raised) is error and words in str(raised) and "gpumem" not in str(raised)


def test_every_module_of_numba_cuda_imports_or_is_refused_by_name(run_program):
    real = pytest.importorskip("numba.cuda.cudadrv")
    for package in (importlib.import_module("numba.cuda"), real):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            if "._" not in module.name:
                error = run_program(f"import {module.name}").error
                assert error is None or isinstance(error, Unsupported), module.name


@pytest.mark.parametrize(
    "path",
    ["api", "args", "decorators", "dispatcher", "random", "cudadrv.devicearray", "cudadrv.driver"],
)
def test_every_name_that_a_module_of_numba_cuda_defines_can_be_imported(path):
    pytest.importorskip("numba_cuda")
    real, ours = (importlib.import_module(f"{top}.{path}") for top in ("numba.cuda", VIRTUAL))
    defined = [n for n, v in vars(real).items() if getattr(v, "__module__", "") == real.__name__]
    assert defined
    assert [name for name in defined if name[0] != "_" and not hasattr(ours, name)] == []
