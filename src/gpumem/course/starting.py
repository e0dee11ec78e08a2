"""Starts an instructor's own course/, from a small example or from the whole stock course."""

import shutil
from pathlib import Path
from typing import Literal

from gpumem.course import location
from gpumem.errors import UserError

EXAMPLES = "examples"


def start(folder: Path, kind: Literal["course", "exam", "copy"]) -> None:
    stock = location.STOCK
    if kind == "copy":
        copies = {name: stock / name for name in ("grading/answers", "course")}
    else:
        example = stock / "course" / EXAMPLES / kind
        copies = {path.name: path for path in sorted(example.iterdir(), reverse=True)}
    for name in copies:
        if (folder / name).exists():
            raise UserError(f"{folder / name} exists already. Name another folder.")
    # Only contents are copied: an installed package's files may be read-only.
    for name, source in copies.items():
        for path in sorted(source.rglob("*")):
            inside = path.relative_to(source)
            if path.is_file() and not {EXAMPLES, "__pycache__"} & set(inside.parts):
                (folder / name / inside).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, folder / name / inside)
