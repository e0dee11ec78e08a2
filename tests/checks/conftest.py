import itertools
import linecache

import pytest

from gpumem import session

_cells = itertools.count()

IMPORTS = """\
import sys, warnings
import numpy as np
from gpumem.cuda_utils import cuda_check, device_view
from gpumem.session import cuda, cudart
KIND = cudart.cudaMemcpyKind.cudaMemcpyDefault
"""


@pytest.fixture
def notebook():
    """Runs cells on a virtual GPU that stays in use, as a notebook's does. Gives the variables."""
    with session.fresh_virtual():
        yield run_cells


def run_cells(*cells):
    namespace = {"__name__": "__main__"}
    for cell in (IMPORTS, *cells):
        name = f"<cell {next(_cells)}>"
        linecache.cache[name] = (len(cell), None, cell.splitlines(keepends=True), name)
        exec(compile(cell, name, "exec"), namespace)
    return namespace


@pytest.fixture(scope="module")
def own_checks(request, tmp_path_factory):
    """Makes the test module's `CHECKS` the check file of the episode "ep"."""
    root = tmp_path_factory.mktemp("course")
    (root / "course" / "checks").mkdir(parents=True)
    (root / "course" / "checks" / "ep.py").write_text(request.module.CHECKS, encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GPUMEM_COURSE", str(root))
        yield
