"""Serves the student's imports of `numba.cuda` and `cuda.bindings.runtime`.

Only the student's own files are served, and `sys.modules` is left alone, so NVIDIA's packages
and libraries such as CuPy go on seeing each other.
"""

import builtins
import functools
import importlib
import os
import sys
from contextlib import suppress
from types import ModuleType
from typing import Any

from gpumem.errors import Unsupported
from gpumem.host import site
from gpumem.host.patches import Patches
from gpumem.session import facade
from gpumem.session.active import SESSION

IMPORTED_UNUSED = ("cuda.bindings.driver", "cuda.bindings.nvrtc")
"""NVIDIA's error-checking idiom imports these only to compare types. Any use is refused."""


def serve(patches: Patches) -> None:
    original = builtins.__import__

    def serving(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        top = name.partition(".")[0]
        if level or top not in PACKAGES or not _is_served(sys._getframe(1).f_code.co_filename):
            return original(name, globals, locals, fromlist, level)
        if top == "cuda" and {"driver", "core"} & {*name.split("."), *(fromlist or ())}:
            SESSION.current().recorder.uses_driver = True
        if name in SERVED:
            module = SERVED[name]
        elif SESSION.current().is_real or (top == "numba" and not name.startswith("numba.cuda.")):
            module = original(name, globals, locals, fromlist, level)
        else:
            module = _virtual_module(name)
            # Python's own message would name the module of gpumem that stands in.
            for member in fromlist or ():
                if member != "*" and not hasattr(module, member):
                    raise ImportError(f"cannot import name {member!r} from {name!r}", name=name)
        return module if fromlist else PACKAGES[top]

    patches.replace("builtins.__import__", serving)


def _virtual_module(name: str) -> Any:
    top, *parts = name.split(".")
    cuda = SESSION.current().cuda
    try:
        if top == "numba" and parts[1] in dir(cuda):
            with suppress(ModuleNotFoundError):
                return importlib.import_module(".".join([cuda.__name__, *parts[1:]]))
        return functools.reduce(getattr, parts, PACKAGES[top])
    except AttributeError:
        raise ModuleNotFoundError(f"No module named {name!r}", name=name) from None


def _is_served(filename: str) -> bool:
    return site.is_students(filename) or os.path.basename(filename) == "cuda_utils.py"


def _package(title: str, **members: ModuleType) -> ModuleType:
    def other(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        full = f"{title}.{name}"
        if SESSION.current().is_real:
            return importlib.import_module(full)
        if full in IMPORTED_UNUSED:
            from gpumem.virtual.left_out import left_out_module

            return left_out_module(full)
        if full == "cuda.cudart":
            raise ImportError(
                "cuda.cudart is the old name. Write `from cuda.bindings import runtime as cudart`."
            )
        raise Unsupported(
            f"The virtual GPU has no {full}. It serves numba.cuda and cuda.bindings.runtime."
        )

    package = ModuleType(title)
    vars(package).update(members, __getattr__=other)
    return package


_bindings = _package("cuda.bindings", runtime=facade.cudart)
PACKAGES = {"numba": facade.numba, "cuda": _package("cuda", bindings=_bindings)}
SERVED = {
    **PACKAGES,
    "numba.cuda": facade.cuda,
    "cuda.bindings": _bindings,
    "cuda.bindings.runtime": facade.cudart,
}
