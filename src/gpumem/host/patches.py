"""Everything that gpumem changes in Python, NumPy, IPython and numba-cuda, and why.

Those in `REASONS` are made through a `Patches`, which refuses any other, and undoes its own
when it closes. The session holds them, and closes them with its GPUs.
"""

import builtins
import pkgutil
from collections.abc import Callable
from contextlib import ExitStack
from fnmatch import fnmatchcase
from types import FunctionType
from typing import TYPE_CHECKING, Any
from unittest import mock

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

REASONS = {
    # While any GPU is in use.
    "builtins.__import__": "Serves `numba.cuda` and the runtime, to the student's files only.",
    "numpy._core._internal._ctypes": "Notes which array `a.ctypes.data`, a bare number, is from.",
    "time.*": "Sees the student read a clock. `__main__` may hold one by name too.",
    "timeit.*": "Sees an interval timed with the clock that `timeit` bound earlier.",
    "ctypes.*": "Stops the functions that follow an address from crashing on a device's.",
    "_ctypes.*.from_address": "The same, for the method that each ctypes type has.",
    # While a script runs.
    "atexit.*register": "Runs the script's exit functions, which may free, before the verdict.",
    # While a real GPU is in use.
    "numba.cuda.cudadrv.driver.driver.cu*": "Records Numba's allocations, copies and waits.",
    "numba.cuda.cudadrv.driver._PendingDeallocs.add_item": "Numba frees late; this records when.",
    "numba.cuda.dispatcher._LaunchConfiguration.__call__": "Records each launch, Numba's own too.",
    "numba.cuda.dispatcher.CUDADispatcher.__getitem__": "Records a configuration that is refused.",
    "numba.cuda.args.Out.to_device": "Spares its four imports, for each array, the hook above.",
    "numba.cuda.core.config.CUDA_LOW_OCCUPANCY_WARNINGS": "The course's grids are small by design.",
    "numba.cuda.core.config.CUDA_WARN_ON_IMPLICIT_COPY": "A hidden copy gets a finding instead.",
    # While the extension is loaded. The guide, which can be loaded alone, holds its own.
    "shell.events": "Marks where a cell's calls begin, and shows findings and advice under it.",
    "shell.compile.cache": "Learns which cell each of IPython's file names stands for.",
    "shell.magics_manager": "Adds `%%virtual`.",
    "shell.extension_manager": "Loads the guide, and lets `%load_ext gpumem` be run again.",
    "shell.ast_transformers": "Holds back a lesson's cell that cannot work yet.",
    "shell.custom_exceptions": "Ends a traceback at the student's line, or names a cell to run.",
}
MADE_DIRECTLY = {
    # Put back by the code that makes it.
    "sys.settrace": "Follows the student's lines while the GPU may be using host memory.",
    "sys.setprofile": "Finds the frame of an answer that a check calls.",
    "gc.disable": "Speeds up compiling a kernel, as does pausing the trace function.",
    # Kept, as the process is there to run one script, to grade or to build.
    "sys.argv": "Is the script's own, as under `python`.",
    "sys.path": "Has the folder of the script, or of the hand-in.",
    "sys.modules": "Has the script as `__main__`, and each file of checks.",
    "sys.std*": "Collects what a hand-in prints.",
    "gc.freeze": "Keeps the grader's forks from copying memory that they share.",
    "linecache.cache": "Gives a source to an answer that the builder tries.",
}

_PLAIN_BUILTINS = dict(vars(builtins))


class Patches(ExitStack):
    def replace(self, target: str, stand_in: object) -> None:
        """Put `stand_in` at a dotted name, such as "ctypes.cast"."""
        owner, _, name = target.rpartition(".")
        self.replace_on(pkgutil.resolve_name(owner), name, stand_in, target)

    def replace_on(self, owner: object, name: str, stand_in: object, target: str) -> None:
        _require_listed(target)
        self.enter_context(mock.patch.object(owner, name, stand_in))

    def undo_with(self, target: str, undo: Callable[..., object], *arguments: Any) -> None:
        """Take on a change that is not a plain replacement, and that the caller makes."""
        _require_listed(target)
        self.callback(undo, *arguments)

    def hook(self, shell: "InteractiveShell", event: str, function: Callable[..., None]) -> None:
        shell.events.register(event, function)
        self.undo_with("shell.events", shell.events.unregister, event, function)


def with_plain_imports(function: FunctionType) -> FunctionType:
    """A copy whose `import` statements go straight to Python, past any patch of `__import__`."""
    return FunctionType(
        function.__code__,
        function.__globals__ | {"__builtins__": _PLAIN_BUILTINS},
        argdefs=function.__defaults__,
        closure=function.__closure__,
    )


def _require_listed(target: str) -> None:
    if not any(fnmatchcase(target, listed) for listed in REASONS):
        raise LookupError(f"{target} is patched, but {__name__}.REASONS gives no reason.")
