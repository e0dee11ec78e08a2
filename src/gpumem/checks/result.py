"""The verdict on one exercise, in the three forms that a check cell shows."""

from dataclasses import asdict, dataclass, field
from html import escape
from typing import Any, Literal

from markdown_it import MarkdownIt

MIME = "application/vnd.gpumem.check+json"
VERSION = 1
WAITS_FOR = "This counts once"
"""Starts the message of a part that lost only because another did. It is no reason."""

Status = Literal["passed", "failed", "not-done", "broken", "recorded"]

# Each status has a sign as well as a colour. The tints are translucent, so as to suit both themes.
_LOOK = {
    "passed": ("✓", "Passed", "#009e73"),
    "failed": ("✗", "Not yet", "#d55e00"),
    "not-done": ("○", "Not done yet", "#888888"),
    "broken": ("!", "The check could not run", "#d55e00"),
    "recorded": ("●", "Recorded", "#0072b2"),
}


@dataclass
class Part:
    label: str
    share: float
    """Its share of the exercise's points."""
    earned: float = 0.0
    """The fraction of that share which the answer earned."""
    message: str = ""
    kind: str = ""
    line: int = 0
    code: str = ""
    hidden: bool = False
    """It was a hidden case that cost the points."""
    cause: str = ""
    """Why it lost points, in words that are the same for every student with that slip."""
    follows: str = ""
    """The label of the earlier part whose slip cost this one too."""
    cell: str = ""
    """Which cell `line` is in, where that is not the answer's own."""


@dataclass(repr=False)
class Result:
    exercise: str
    status: Status
    points: float
    parts: list[Part] = field(default_factory=list)
    message: str = ""
    explanation: str = ""
    pictures: list[str] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)
    not_run: list[str] = field(default_factory=list)
    """Names whose cells have not been run. The answer was not judged, and may be anything."""

    @property
    def fraction(self) -> float:
        return round(sum(part.share * part.earned for part in self.parts), 9)

    @property
    def score(self) -> float:
        # nbgrader stops at a score above the cell's points, which rounding could give.
        if self.status == "passed":
            return float(self.points)
        return float(min(self.points, round(self.points * self.fraction, 2)))

    @property
    def text(self) -> str:
        """All its messages."""
        return "\n".join(filter(None, [self.message, *(part.message for part in self.parts)]))

    def payload(self) -> dict[str, Any]:
        return {
            "version": VERSION,
            "exercise": self.exercise,
            "status": self.status,
            "score": self.score,
            "points": float(self.points),
            "fraction": self.fraction,
            "parts": [asdict(part) for part in self.parts],
            "message": self.message,
            "data": self.data,
            "not_run": self.not_run,
        }

    def html(self) -> str:
        sign, title, colour = _LOOK[self.status]
        if self.not_run:
            title = "Not checked"
        judged = self.status != "recorded" and not self.not_run
        earned = f"{self.score:g} of" if judged else "worth"
        body = [
            f'<div style="font-size:1.1em"><b>{sign} {title}</b> · '
            f"{earned} {self.points:g} point{'s' * (self.points != 1)}</div>"
        ]
        if self.message:
            body.append(f"<div>{message_html(self.message)}</div>")
        above = ""
        for part in self.parts:
            repeated = part.message == above and WAITS_FOR not in above
            body.append(self._part_html(part, repeated))
            above = part.message or above
        if self.status == "passed":
            explanation = MarkdownIt().enable("table").render(self.explanation)
            body.append(f'<div style="margin-top:.6em">{explanation}</div>')
        return (
            f'<div class="gpumem-check gpumem-{self.status}" style="padding:.5em .9em;'
            f'border-left:5px solid {colour};background:{colour}18;line-height:1.5">'
            f"{''.join(body)}</div>{''.join(self.pictures)}"
        )

    def _part_html(self, part: Part, repeated: bool) -> str:
        worth = self.points * part.share
        detail = ""
        if part.message:
            detail = "For the reason above." if repeated else message_html(part.message)
        if part.code and not repeated:
            cell = f" of {message_html(part.cell)}" if part.cell else ""
            detail += f"<br>Line {part.line}{cell}: <code>{escape(part.code)}</code>"
        return (
            f'<div style="margin-top:.3em">{"✓" if part.earned == 1 else "✗"} '
            f"<b>{message_html(part.label)}</b> "
            f"({round(worth * part.earned, 2):g} of {round(worth, 2):g})"
            f'<div style="margin-left:1.2em">{detail}</div></div>'
        )

    def __repr__(self) -> str:
        return repr(self.score)

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        return {"text/html": self.html(), MIME: self.payload()}


def payloads(notebook: dict[str, Any]) -> list[dict[str, Any]]:
    """The payload of each check that has run in a notebook."""
    outputs = (output for cell in notebook["cells"] for output in cell.get("outputs", []))
    return [output["data"][MIME] for output in outputs if MIME in output.get("data", {})]


def message_html(message: str) -> str:
    """A message may quote the student's own values, so nothing in it is markup but backticks."""
    return (
        MarkdownIt("zero", {"breaks": True}).enable(["backticks", "newline"]).renderInline(message)
    )
