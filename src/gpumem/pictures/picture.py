"""A picture as HTML that needs no script and no live kernel."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from gpumem.pictures import palette
from gpumem.pictures.svg import Svg

MOST_STEPS = 20
# Without the last attribute, JupyterLab takes the arrow keys for its own shortcuts.
RADIO = 'type="radio" name="step" data-lm-suppress-shortcuts="true"'

# JupyterLab strips style sheets from a notebook that it does not trust. The steps are then a
# strip that scrolls, last step first in view, and the buttons stay hidden.
STEPPER_STYLE = (
    ".gpumem-steps .bar{display:flex!important;flex-wrap:wrap;gap:4px;align-items:center;"
    "margin:4px 0;font:14px sans-serif}"
    ".gpumem-steps label{position:relative;min-width:16px;padding:3px 7px;text-align:center;"
    f"cursor:pointer;border:1px solid {palette.RULE};border-radius:4px}}"
    ".gpumem-steps input{position:absolute;opacity:0}"
    f".gpumem-steps label:has(:checked){{background:{palette.DEVICE};color:#fff}}"
    f".gpumem-steps label:has(:focus-visible){{outline:2px solid {palette.HOST}}}"
    ".gpumem-steps .strip{display:block!important}.gpumem-steps .strip>div{display:none}"
)


@dataclass(frozen=True, repr=False)
class Picture:
    html: str
    description: str
    """The picture in words: its alt text, and what a terminal shows."""

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return self.description


def still(drawing: Svg) -> Picture:
    return Picture(_image(drawing), drawing.description)


def nothing_to_draw(reason: str) -> Picture:
    return Picture(f"<p><i>{escape(reason)}</i></p>", reason)


def steps(drawings: Sequence[Svg]) -> Picture:
    """Drawings to step through, with the last one showing."""
    count = len(drawings)
    if count == 1:
        return still(drawings[0])
    buttons = "".join(
        f"<label><input {RADIO}{' checked' * (step == count)}>{step}</label>"
        for step in range(1, count + 1)
    )
    frames = "".join(f'<div style="min-width:100%">{_image(d)}</div>' for d in reversed(drawings))
    html = (
        f'<form class="gpumem-steps">{stepper_style(count)}'
        f'<div class="bar" style="display:none">Step {buttons} (click, then ← →)</div>'
        '<div class="strip" style="display:flex;flex-direction:row-reverse;overflow-x:auto">'
        f"{frames}</div></form>"
    )
    return Picture(html, drawings[-1].description)


def stepper_style(count: int) -> str:
    """The style element that steps through a picture of at most `count` drawings."""
    shown = ",".join(
        f".gpumem-steps:has(label:nth-of-type({step}) :checked) .strip>:nth-last-child({step})"
        for step in range(1, count + 1)
    )
    return f"<style>{STEPPER_STYLE}{shown}{{display:block}}</style>"


def _image(drawing: Svg) -> str:
    data = base64.b64encode(drawing.markup().encode()).decode()
    return (
        f'<img src="data:image/svg+xml;base64,{data}" alt="{escape(drawing.description)}" '
        f'width="{drawing.width}" style="max-width:100%;height:auto">'
    )
