"""Hands files out to a folder, and remembers them, so that an upgrade never replaces work."""

import hashlib
import json
from collections.abc import Mapping
from datetime import datetime
from itertools import count
from pathlib import Path

from gpumem.errors import UserError
from gpumem.files import write_whole

FILE = ".gpumem-files.json"
VERSION = 1
START_PAGE = "00-start.ipynb"
BACKUPS = "backups"


def is_course(folder: Path) -> bool:
    """Whether `gpumem lab` made it. Either its record or its start page may have been lost."""
    try:
        return (folder / START_PAGE).is_file() or START_PAGE.encode() in (
            folder / FILE
        ).read_bytes()
    except OSError:
        return False


class Ledger:
    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise UserError(f"{folder} is a file, not a folder")
        self.folder = folder
        self.updated: list[str] = []
        self.behind: list[str] = []
        """Files with work in them, of which there is a newer version."""
        self.type_along = False
        self._given: dict[str, str] = {}
        try:
            saved = json.loads((folder / FILE).read_text(encoding="utf-8"))
            if saved["version"] != VERSION:
                raise UserError(f"{folder} was made by a newer gpumem: upgrade this one")
            self._given, self.type_along = dict(saved["files"]), saved["type_along"]
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            pass  # With no record, every file that differs from ours counts as work.

    @property
    def is_new(self) -> bool:
        return not self._given

    def offer(self, files: Mapping[str, str]) -> None:
        """Write each file that is missing, or is out of date and has no work in it."""
        for name, text in files.items():
            path = self.folder / name
            new = fingerprint(name, text.encode())
            found = fingerprint(name, path.read_bytes()) if path.exists() else None
            if found not in (None, new, self._given.get(name)):
                if self._given.get(name, new) != new:
                    self.behind.append(name)
                continue
            if found != new:
                write_whole(path, text)
                self.updated += [name] * bool(found)
            self._given[name] = new
        self._save()

    def reset(self, name: str, text: str) -> Path | None:
        """Start a file afresh, and say where the old one went."""
        path = self.folder / name
        backup = None
        if path.exists():
            stem = f"{path.stem} {datetime.now():%Y-%m-%d %H.%M.%S}"
            names = (f"{stem}{f' ({n})' * bool(n)}{path.suffix}" for n in count())
            backup = next(p for n in names if not (p := self.folder / BACKUPS / n).exists())
            backup.parent.mkdir(exist_ok=True)
            path.rename(backup)
        self.offer({name: text})
        return backup

    def _save(self) -> None:
        record = {"version": VERSION, "type_along": self.type_along, "files": self._given}
        write_whole(self.folder / FILE, json.dumps(record, indent=1))


def fingerprint(name: str, content: bytes) -> str:
    """Of a notebook, only what was typed counts: opening or running it is no work to lose."""
    if name.endswith(".ipynb"):
        try:
            sources = ["".join(cell["source"]) for cell in json.loads(content)["cells"]]
            content = json.dumps([source for source in sources if source.strip()]).encode()
        except (ValueError, KeyError, TypeError):
            pass  # A damaged notebook may still hold work, and matches nothing of ours.
    return hashlib.sha256(content).hexdigest()
