"""Carries the virtual GPU's compiled checker from one warm process to the next.

The sandbox must not see the instructor's cache of kernels, which holds the solutions. So a warm
process is lent one file, takes its cache from it, and writes it back and closes it before any
student's code runs.
"""

import contextlib
import tempfile
import zipfile
from collections.abc import Iterator
from typing import IO

from gpumem.files import write_whole
from gpumem.virtual.kernel import cache

KEPT = "grader.zip"


@contextlib.contextmanager
def lent() -> Iterator[IO[bytes]]:
    """The grader's side. Like the rest of the cache, the file may be missing or read-only."""
    with tempfile.TemporaryFile() as file:
        with contextlib.suppress(OSError, RuntimeError):
            file.write((cache.folder().parent / KEPT).read_bytes())
            file.flush()
        yield file
        file.seek(0)
        with contextlib.suppress(OSError, RuntimeError):
            write_whole(cache.folder().parent / KEPT, file.read())


@contextlib.contextmanager
def borrowed(descriptor: int, edition: str) -> Iterator[None]:
    """The warm process's side. What another `edition` of gpumem compiled is dropped."""
    with open(descriptor, "r+b") as file:
        with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
            if archive.comment == edition.encode():
                archive.extractall(cache.folder())
        yield
        file.seek(0)
        file.truncate()
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = edition.encode()
            for path in sorted(cache.folder().glob("*")):
                archive.writestr(zipfile.ZipInfo(path.name), path.read_bytes())
