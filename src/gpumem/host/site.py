"""Finds the student's own line beneath a call."""

import functools
import glob
import os
import sys
import sysconfig
from collections.abc import Callable
from types import CodeType, FrameType
from typing import TypeVar

from gpumem.trace.site import NOWHERE, Site

T = TypeVar("T")

INSTRUCTIONS_KEPT = 1024
_LIBRARIES = tuple(
    os.path.join(folder, "")
    for folder in (
        os.path.dirname(os.path.dirname(__file__)),
        os.path.dirname(os.__file__),
        sysconfig.get_path("purelib"),
    )
)


class _Verdicts(dict[str, bool]):
    def __missing__(self, filename: str) -> bool:
        self[filename] = not (
            filename.startswith((*_LIBRARIES, "<frozen "))
            or _is_installed(filename)
            or os.path.basename(filename) == "cuda_utils.py"
        )
        return self[filename]


_verdicts = _Verdicts()
is_students: Callable[[str], bool] = _verdicts.__getitem__
"""Of a file's name. It is asked of each frame under each CUDA call, so it is a bare look-up."""


def hide(filename: str) -> None:
    """Treat a file as library code: calls made in it count for the line that called it."""
    _verdicts[filename] = False


def claim(filename: str) -> None:
    """Treat a file as the student's, wherever it lies."""
    _verdicts[filename] = True


def _is_installed(filename: str) -> bool:
    """Whether it lies in a folder of installed packages. On clusters those have any name."""
    folders = (os.path.join(entry, "") for entry in sys.path if os.path.isabs(entry))
    return any(filename.startswith(folder) and _holds_packages(folder) for folder in folders)


@functools.cache
def _holds_packages(folder: str) -> bool:
    named = os.path.basename(os.path.dirname(folder)) in ("site-packages", "dist-packages")
    return named or bool(glob.glob("*.dist-info", root_dir=folder))


def student_frame(above: FrameType | None = None) -> FrameType | None:
    """The innermost of the student's frames, or the innermost outside `above`."""
    frame = above.f_back if above else sys._getframe(1)
    while frame is not None and not is_students(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def by_instruction(read: Callable[[FrameType], T], no_frame: T) -> Callable[[FrameType | None], T]:
    """Cache what `read` makes of the instruction that a frame stands at."""
    # By the code's identity, as hashing it is slow. Keeping the code keeps its id from reuse.
    known: dict[tuple[int, int], tuple[CodeType, T]] = {}

    def cached(frame: FrameType | None) -> T:
        if frame is None:
            return no_frame
        key = id(frame.f_code), frame.f_lasti
        if (entry := known.get(key)) is None:
            if len(known) >= INSTRUCTIONS_KEPT:
                known.clear()
            entry = known[key] = frame.f_code, read(frame)
        return entry[1]

    return cached


site_of = by_instruction(lambda frame: Site(frame.f_code.co_filename, frame.f_lineno or 0), NOWHERE)


def start_of(code: CodeType) -> Site:
    """Where a function is defined, if it is the student's."""
    return Site(code.co_filename, code.co_firstlineno) if is_students(code.co_filename) else NOWHERE


def here() -> Site:
    return site_of(student_frame())
