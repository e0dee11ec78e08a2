"""Prepares the process that hand-ins are forked from."""

import functools
import importlib
from typing import Any

import numpy as np
from traitlets.config import Config

import gpumem
from gpumem.grader.running.shell import Shell

PRELOADED = (
    "gpumem.checks.cell",
    "gpumem.cuda_utils",
    "gpumem.notebook.extension",
    "gpumem.pictures.coverage",
    "gpumem.pictures.memory_map",
    "gpumem.pictures.timeline",
    "numpy.ma",  # `np.unique` imports it when first called
)
PLOTTING = (
    "gpumem.bandwidth.classroom",
    "gpumem.bandwidth.plots.answers",
    "matplotlib.backends.backend_agg",
)


def warm_up() -> Shell:
    """Does once what every hand-in would otherwise wait for: imports, and Numba's first compile."""
    config = Config()
    config.HistoryManager.enabled = False
    shell = Shell.instance(config=config, cache_size=0)
    shell.prepare()
    for module in PRELOADED:
        importlib.import_module(module)
    # The package looks this name up when asked, and the guard restores only what is stored.
    vars(gpumem)["check"] = gpumem.check
    _launch_a_kernel()
    shell.guard.remember()
    return shell


def _launch_a_kernel() -> None:
    from gpumem import session
    from gpumem.session import cuda

    @cuda.jit
    def scale(a: Any, b: Any) -> None:
        for i in range(cuda.grid(1), a.size, cuda.gridsize(1)):
            a[i] = a[i] * b

    with session.fresh_virtual():
        scale[2, 32](cuda.to_device(np.ones(100, np.float32)), 2.0)


@functools.cache
def warm_up_plots(shell: Shell) -> None:
    """Without this, each hand-in would import matplotlib and list the system's fonts."""
    for module in PLOTTING:
        importlib.import_module(module)
    shell.guard.remember()
