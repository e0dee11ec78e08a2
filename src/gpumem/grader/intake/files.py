"""Lists the files in folders and archives.

Nothing is ever extracted: members are read into memory, so no name can lead outside a folder.
"""

import io
import lzma
import os
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import IO, Any

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
UNOPENED = (".rar", ".7z")
DEEPEST_NESTING = 4
MOST_MEMBERS = 20_000
LITTER = {"__MACOSX", "__pycache__", "site-packages", "Thumbs.db", "desktop.ini"}
# zipfile raises RuntimeError for a password and NotImplementedError for an unknown compression.
READ_ERRORS = (
    OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, tarfile.TarError, zlib.error,
    lzma.LZMAError,
)  # fmt: skip


class Unreadable(Exception):
    """A file that cannot be graded: `status` goes into grades.csv and the message says why."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class File:
    parts: tuple[str, ...]
    size: int
    modified: float
    opener: Callable[[], Any]
    submitted: datetime | None = None
    """When it was handed in, if the platform's name for it says; with no zone, in the course's."""

    @property
    def name(self) -> str:
        return self.parts[-1]

    @property
    def path(self) -> str:
        return "/".join(self.parts)

    @property
    def is_archive(self) -> bool:
        return self.name.lower().endswith(ARCHIVE_SUFFIXES)

    def read(self) -> bytes:
        try:
            with self.opener() as stream:
                return stream.read(self.size)
        except READ_ERRORS as error:
            raise _damaged(self.path, error) from error


def _damaged(path: str, error: Exception) -> Unreadable:
    if "encrypted" in str(error):
        return Unreadable("bad-archive", f"{path} needs a password.")
    if isinstance(error, PermissionError | FileNotFoundError):
        return Unreadable("unreadable-file", f"{path} cannot be opened: {error.strerror}.")
    return Unreadable("bad-archive", f"{path} is damaged or cut short ({error}).")


def is_litter(name: str) -> bool:
    return name in LITTER or (name.startswith(".") and name not in ("..", ".ipynb"))


def printable(name: str) -> str:
    # macOS stores accents decomposed, and a name on disk need not be valid UTF-8.
    return unicodedata.normalize("NFC", name.encode("utf-8", "replace").decode())


def folder_files(root: Path, leave_out: Path | None = None) -> Iterator[File]:
    """Links inside a student's folder are passed over: one could point at the solutions."""

    def walk(folder: Path, parts: tuple[str, ...]) -> Iterator[File]:
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            path, here = Path(entry.path), (*parts, printable(entry.name))
            if is_litter(entry.name) or (parts and entry.is_symlink()) or path == leave_out:
                continue
            if entry.is_dir():
                if os.access(path, os.R_OK | os.X_OK):
                    yield from walk(path, here)
            elif entry.is_file():
                stat = entry.stat()
                yield File(here, stat.st_size, stat.st_mtime, partial(io.FileIO, path))

    return walk(root, ())


def archive_files(stream: IO[bytes], label: str) -> Iterator[File]:
    try:
        is_zip = zipfile.is_zipfile(stream) or label.lower().endswith(".zip")
        stream.seek(0)
        for file in _zip_files(stream) if is_zip else _tar_files(stream):
            if file.parts and not any(map(is_litter, file.parts)):
                yield file
    except READ_ERRORS as error:
        raise _damaged(label, error) from error


def _split(name: str) -> tuple[str, ...]:
    parts = printable(name).replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", ".", ".."))


def _zip_files(stream: IO[bytes]) -> Iterator[File]:
    archive = zipfile.ZipFile(stream)
    for member in archive.infolist():
        if member.filename.endswith(("/", "\\")):
            continue
        try:
            modified = datetime(*member.date_time, tzinfo=UTC).timestamp()
        except ValueError:
            modified = 0.0
        name = _zip_name(member.filename)
        yield File(_split(name), member.file_size, modified, partial(archive.open, member))


def _zip_name(name: str) -> str:
    """Many programs write UTF-8 names without the flag that says so."""
    try:
        return name.encode("cp437").decode("utf-8")
    except UnicodeError:
        return name


def _tar_files(stream: IO[bytes]) -> Iterator[File]:
    archive = tarfile.open(fileobj=stream)  # noqa: SIM115 (its members are read later)
    for member in archive:
        if member.isfile():
            opener = partial(archive.extractfile, member)
            yield File(_split(member.name), member.size, member.mtime, opener)


class Unpacker:
    """Opens one student's nested archives, within a budget of bytes for all that is read."""

    def __init__(self, budget: int) -> None:
        self._budget = self._left = budget
        self._members = 0
        self.problems: list[tuple[File, Unreadable]] = []

    def read(self, file: File) -> bytes:
        if file.size > self._left:
            raise self._too_large(file)
        self._left -= file.size
        return file.read()

    def _too_large(self, file: File) -> Unreadable:
        limit = f"{self._budget / 1e6:g} MB"
        return Unreadable("too-large", f"{file.path} takes the hand-in over its limit of {limit}.")

    def flatten(self, files: Iterable[File], depth: int = 0) -> Iterator[File]:
        for file in files:
            if not file.is_archive:
                yield file
                continue
            try:
                yield from self.flatten(self._open(file, depth), depth + 1)
            except Unreadable as problem:
                self.problems.append((file, problem))

    def _open(self, archive: File, depth: int) -> Iterator[File]:
        if depth == DEEPEST_NESTING:
            raise Unreadable("bad-archive", f"{archive.path} is nested too deeply.")
        if archive.size == 0:
            raise Unreadable("empty-file", f"{archive.path} is empty (0 bytes).")
        unpacked = 0
        for file in archive_files(io.BytesIO(self.read(archive)), archive.path):
            self._members += 1
            if self._members > MOST_MEMBERS:
                raise Unreadable("too-large", f"{archive.path} holds over {MOST_MEMBERS:,} files.")
            # Listing a compressed tar decompresses it, so its size counts even if nothing is read.
            unpacked += file.size
            if unpacked > self._budget:
                raise self._too_large(archive)
            yield replace(file, parts=archive.parts + file.parts, submitted=archive.submitted)
