"""The grader's own versioned records of work done."""

import hashlib
import json
from datetime import datetime
from pathlib import Path
from typing import Any

from gpumem.errors import UserError
from gpumem.files import write_whole

VERSION = 1


def save(path: Path, document: dict[str, Any]) -> None:
    write_whole(path, json.dumps({"version": VERSION, **document}, default=datetime.isoformat))


def load(path: Path, if_damaged: str = "") -> dict[str, Any]:
    """Empty if the file is absent or damaged, which only means that its work is done again.

    For a record that cannot be made again, `if_damaged` is the advice of an error.
    """
    try:
        document = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        if if_damaged:
            raise UserError(f"{path} is damaged. {if_damaged}") from error
        return {}
    if document.pop("version", None) != VERSION:
        raise UserError(f"{path} was written by a newer gpumem. Upgrade, or use another --out.")
    return document


def digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode("utf-8", "replace")).hexdigest()
