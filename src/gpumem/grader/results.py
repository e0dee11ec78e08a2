"""Reads a check's result out of a test cell. It came from the student's process, so its shape
is checked before use."""

from dataclasses import dataclass
from typing import Any

from nbformat import NotebookNode

from gpumem.checks.result import MIME

NO_RESULT = "NoResult"
"""The name of the error that stands in the outputs of a test that gave no valid result."""
PART_TEXTS = ("label", "message", "kind", "code", "cause", "follows")


@dataclass(frozen=True)
class Part:
    label: str
    earned: float = 0
    line: int = 0
    message: str = ""
    kind: str = ""
    code: str = ""
    cause: str = ""
    follows: str = ""


@dataclass(frozen=True)
class CheckResult:
    status: str
    score: float
    parts: list[Part]
    data: dict[str, Any]
    html: str
    message: str
    not_run: list[str]


def exercise_name(cell: NotebookNode) -> str:
    return cell.metadata.get("gpumem", {}).get("exercise") or cell.metadata.nbgrader.grade_id


def read_result(cell: NotebookNode) -> CheckResult | None:
    for output in cell.get("outputs", []):
        if output.output_type == "execute_result":
            try:
                payload = output.data[MIME]
                return CheckResult(
                    status=str(payload["status"]),
                    score=float(payload["score"]),
                    parts=[_part(part) for part in payload["parts"]],
                    data=dict(payload["data"]),
                    html=output.data.get("text/html", ""),
                    message=str(payload.get("message") or ""),
                    not_run=[str(name) for name in payload.get("not_run", [])],
                )
            except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
                return None
    return None


def _part(stored: dict[str, Any]) -> Part:
    texts = {name: str(stored.get(name) or "") for name in PART_TEXTS}
    return Part(earned=float(stored["earned"]), line=int(stored.get("line") or 0), **texts)
