"""Runs a student's script as `python` would, on the GPU in use."""

import atexit
import gc
import inspect
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from gpumem.host import site
from gpumem.session.active import SESSION


def run_script(path: Path, arguments: Sequence[str] = ()) -> int:
    """Gives the script's exit status. `__main__`, `argv` and `path` stay the script's own."""
    main = ModuleType("__main__")
    main.__file__ = str(path)
    sys.modules["__main__"] = main
    sys.argv = [str(path), *arguments]
    sys.path.insert(0, str(path.resolve().parent))
    site.claim(str(path))
    at_exit = _intercept_exit_functions()
    status = _status_of(lambda: exec(compile(path.read_bytes(), path, "exec"), vars(main)))
    # A program may leave its frees to the very end, so the end must come before the verdict.
    for thread in threading.enumerate():
        if status == 0 and thread is not threading.current_thread() and not thread.daemon:
            thread.join()
    for function in reversed(at_exit):
        _status_of(function)
    if status == 0:
        _drop_objects(vars(main))
    return status


def _status_of(program: Callable[[], Any]) -> int:
    try:
        program()
    except SystemExit as stop:
        if isinstance(stop.code, int | None):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except (Exception, KeyboardInterrupt) as error:
        report = traceback.TracebackException.from_exception(error)
        own = [frame for frame in report.stack if site.is_students(frame.filename)]
        report.stack = traceback.StackSummary.from_list(own)
        print("".join(report.format()), end="", file=sys.stderr)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _intercept_exit_functions() -> list[partial[Any]]:
    functions: list[partial[Any]] = []
    register, unregister = atexit.register, atexit.unregister

    def registering(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not site.is_students(sys._getframe(1).f_code.co_filename):
            return register(function, *args, **kwargs)
        functions.append(partial(function, *args, **kwargs))
        return function

    def unregistering(function: Any, /) -> None:
        functions[:] = [other for other in functions if other.func != function]
        unregister(function)

    SESSION.patches.replace("atexit.register", registering)
    SESSION.patches.replace("atexit.unregister", unregistering)
    return functions


def _drop_objects(namespace: dict[str, Any]) -> None:
    """Lets each `__del__` run, while the modules and functions that it needs are still there."""
    for name in reversed(list(namespace)):
        if not (name.startswith("__") or _is_code(namespace[name])):
            del namespace[name]
    gc.collect()


def _is_code(value: Any) -> bool:
    return inspect.ismodule(value) or callable(value)
