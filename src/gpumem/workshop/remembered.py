"""Keeps each check's last real result, which a run after a restart overwrites in the notebook."""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gpumem.checks.result import payloads
from gpumem.errors import UserError
from gpumem.files import write_whole

FILE = ".gpumem-results.json"
VERSION = 1
CHECK = re.compile(r"""gpumem\.check\(\s*["']([^"']+)["']""")


@dataclass(frozen=True)
class Outcome:
    score: float
    status: str


def outcomes(folder: Path, path: Path) -> dict[str, Outcome]:
    """Each check's result in a saved notebook, by its exercise's address.

    Where a check was run but could not judge, that is its last result for the very same answer.
    """
    cells = json.loads(path.read_bytes())["cells"]
    stored = _load(folder)
    known = dict(stored or {})
    found = {}
    for cell in cells:
        results = payloads({"cells": [cell]})
        for result in results:
            if not result.get("not_run") and result["status"] != "broken":
                found[result["exercise"]] = outcome = Outcome(result["score"], result["status"])
                if key := _key(result["exercise"], cells):
                    known[key] = outcome
        # Before `%load_ext gpumem` has run, a check gives an error and no result.
        for address in CHECK.findall(_source(cell)) if cell.get("outputs") else ():
            if address not in found and (key := _key(address, cells)) in known:
                found[address] = known[key]
    if stored is not None and known != stored:
        document = {"version": VERSION, "results": {k: asdict(v) for k, v in known.items()}}
        with suppress(OSError, UserError):  # The points can be shown in a read-only folder too.
            write_whole(folder / FILE, json.dumps(document, indent=1))
    return found


def _source(cell: dict[str, Any]) -> str:
    return "".join(cell["source"])


def _key(address: str, cells: list[dict[str, Any]]) -> str:
    """Stands for an exercise and the text of its answer, if the notebook has one."""
    answers = [
        _source(cell)
        for cell in cells
        if _source(cell).startswith(f"# Exercise: {address}\n")
        or cell.get("metadata", {}).get("nbgrader", {}).get("grade_id") == address.partition("/")[2]
    ]
    return f"{address} {hashlib.sha256(repr(answers).encode()).hexdigest()[:16]}" if answers else ""


def _load(folder: Path) -> dict[str, Outcome] | None:
    """None for a newer gpumem's file, which is left as it is."""
    try:
        document = json.loads((folder / FILE).read_bytes())
        if document["version"] != VERSION:
            return None
        return {key: Outcome(**fields) for key, fields in document["results"].items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}  # The next run of each check fills it again.


def after_save(os_path: str, model: dict[str, Any], contents_manager: Any) -> None:
    """Jupyter's hook, so that a result is remembered whether or not the start page has seen it."""
    if model["type"] == "notebook":
        # A failure here would be shown as a failure to save.
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            outcomes(Path(contents_manager.root_dir), Path(os_path))
