"""Reads the cells out of a handed-in notebook, however it was saved."""

import json
import re
from dataclasses import dataclass
from typing import Any

from gpumem.grader.intake.files import Unreadable


@dataclass(frozen=True)
class Cell:
    """All that is kept of a student's cell: its outputs and other metadata are never used."""

    kind: str
    source: str
    id: str = ""
    grade_id: str = ""
    tags: tuple[str, ...] = ()


def read_cells(data: bytes, path: str) -> list[Cell]:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeError:
        text = data.decode("cp1252", "replace")
    text = text.strip("\ufeff\0\x1a \t\r\n")
    if not text:
        raise Unreadable("empty-file", f"{path} is empty.")
    if not text.startswith("{"):
        raise Unreadable("not-a-notebook", f"{path} is {_what(text)}, not a Jupyter notebook.")
    try:
        document = json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        raise _broken(text, error, path) from error
    except (RecursionError, ValueError) as error:
        raise Unreadable("damaged-file", f"{path} is not valid JSON.") from error
    cells = document.get("cells")
    if not isinstance(cells, list):
        raise Unreadable("not-a-notebook", f"{path} is JSON, but not a Jupyter notebook.")
    if not cells:
        raise Unreadable("empty-file", f"{path} has no cells.")
    return [_cell(cell) for cell in cells if isinstance(cell, dict)]


def _what(text: str) -> str:
    kinds = {"%PDF": "a PDF", "PK": "an archive or Office file", "<": "a web page"}
    return next((kind for start, kind in kinds.items() if text.startswith(start)), "other text")


def _broken(text: str, error: json.JSONDecodeError, path: str) -> Unreadable:
    if re.search(r"^<{7} ", text, re.MULTILINE):
        return Unreadable("damaged-file", f"{path} holds an unresolved git merge conflict.")
    at_end = error.msg.startswith("Unterminated") or len(text) - error.pos < 8
    if at_end and not text.endswith("\n}"):
        return Unreadable("truncated-file", f"{path} is cut short at line {error.lineno}.")
    return Unreadable("damaged-file", f"{path} is damaged at line {error.lineno}: {error.msg}.")


def _field(mapping: Any, *keys: str) -> Any:
    for key in keys:
        mapping = mapping.get(key) if isinstance(mapping, dict) else None
    return mapping or ""


def _cell(cell: dict[str, Any]) -> Cell:
    source = _field(cell, "source")
    text = "".join(map(str, source)) if isinstance(source, list) else str(source)
    tags = _field(cell, "metadata", "tags")
    return Cell(
        kind="code" if cell.get("cell_type") == "code" else "markdown",
        source=re.sub(r"\r\n?", "\n", text).lstrip("\ufeff").encode("utf-8", "replace").decode(),
        # Colab keeps the id in the metadata.
        id=str(_field(cell, "id") or _field(cell, "metadata", "id")),
        grade_id=str(_field(cell, "metadata", "nbgrader", "grade_id")),
        tags=tuple(map(str, tags)) if isinstance(tags, list) else (),
    )
