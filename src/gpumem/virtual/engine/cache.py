"""Compiled code kept on disk. The cache may be missing, read-only or damaged at any time."""

import contextlib
import functools
import gc
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import platformdirs

_FOLDER = "kernels-v1"
_DIGEST_BYTES = 32
_MOST_FILES = 4000


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    """What `make` returns, from disk if it has been made before. `key` must settle what it is."""
    name = hashlib.sha256(key.encode("utf-8", "backslashreplace")).hexdigest()[:40]
    path = None
    # A user with no home directory gets a RuntimeError.
    with contextlib.suppress(OSError, RuntimeError):
        path = folder() / name
        stored = path.read_bytes()
        if stored[:_DIGEST_BYTES] == _seal(name, stored[_DIGEST_BYTES:]):
            return stored[_DIGEST_BYTES:]
    with _at_full_speed():
        content = make()
    if path is not None:
        with contextlib.suppress(OSError):
            _store(path, _seal(name, content) + content)
    return content


@contextlib.contextmanager
def _at_full_speed() -> Iterator[None]:
    """Without the garbage collector, or the line tracer that runs while pinned memory is lent."""
    tracer, collecting = sys.gettrace(), gc.isenabled()
    sys.settrace(None)
    gc.disable()
    try:
        yield
    finally:
        sys.settrace(tracer)
        if collecting:
            gc.enable()


def folder() -> Path:
    chosen = os.environ.get("GPUMEM_CACHE_DIR")
    return Path(chosen or platformdirs.user_cache_dir("gpumem", appauthor=False)) / _FOLDER


@functools.cache
def edition(package_file: str) -> str:
    """For a key: it changes with the source of the package that holds this file."""
    digest = hashlib.sha256(sys.version.encode())
    for source in sorted(Path(package_file).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()


def _seal(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def _store(path: Path, content: bytes) -> None:
    # The files are machine code, so no other user may write here.
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=path.parent)
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(content)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
    files = list(os.scandir(path.parent))
    if len(files) > _MOST_FILES:
        for old in sorted(files, key=lambda entry: entry.stat().st_mtime)[: _MOST_FILES // 2]:
            os.unlink(old)
