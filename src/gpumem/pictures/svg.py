"""The few SVG shapes that the pictures need.

Matplotlib takes a second to import and megabytes for a stepped picture; these take neither.
"""

import math
from html import escape

from gpumem.pictures import palette
from gpumem.units import shorten

Point = tuple[float, float]
WIDTH = 880
HATCH = "url(#hatch)"
"""The fill of whatever was never written or never touched."""


class Svg:
    def __init__(self, height: float, title: str, subtitle: str) -> None:
        self.width, self.height = WIDTH, round(height)
        self.description = f"{title}. {subtitle}"
        self._shapes: list[str] = []
        self.rect(0.5, 0.5, WIDTH - 1, self.height - 1, palette.PAPER, stroke=palette.RULE, rx=6)
        self.text(16, 27, shorten(title, 88), font_size=17, font_weight="bold")
        self.text(16, 48, shorten(subtitle, 120), fill=palette.MUTED)

    def rect(self, x: float, y: float, w: float, h: float, fill: str, **style: float | str) -> None:
        self._add("rect", x=x, y=y, width=w, height=h, fill=fill, **style)

    def text(self, x: float, y: float, words: str, **style: float | str) -> None:
        printable = "".join(letter if letter.isprintable() else " " for letter in words)
        self._add("text", escape(printable, quote=False), x=x, y=y, **style)

    def line(self, start: Point, end: Point, colour: str, **style: float | str) -> None:
        self._add("line", x1=start[0], y1=start[1], x2=end[0], y2=end[1], stroke=colour, **style)

    def dot(self, at: Point, colour: str) -> None:
        self._add("circle", cx=at[0], cy=at[1], r=4, fill=colour, stroke=palette.PAPER)

    def arrow(
        self, points: list[Point], colour: str, weight: float = 1.5, **style: float | str
    ) -> None:
        """Straight legs through the points, with a head at the last."""
        (x0, y0), (x, y) = points[-2:]
        size, angle = 6 + weight * 2, math.atan2(y - y0, x - x0)
        corners = [
            (x - size * math.cos(angle + turn), y - size * math.sin(angle + turn))
            for turn in (0.45, -0.45)
        ]
        neck = (x - size * 0.8 * math.cos(angle), y - size * 0.8 * math.sin(angle))
        shaft = _listed([*points[:-1], neck])
        style.update(stroke=colour, stroke_width=weight, stroke_linejoin="round")
        self._add("polyline", points=shaft, fill="none", **style)
        self._add("polygon", points=_listed([(x, y), *corners]), fill=colour)

    def legend(self, y: float, entries: list[tuple[str, str]]) -> None:
        x = 16.0
        for fill, meaning in entries:
            self.rect(x, y - 12, 18, 14, fill, stroke=palette.MUTED)
            self.text(x + 24, y, meaning, font_size=13)
            x += 46 + 6.8 * len(meaning)

    def markup(self) -> str:
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{self.width}" height="{self.height}" '
            f'viewBox="0 0 {self.width} {self.height}" fill="{palette.INK}" font-size="14" '
            'font-family="Helvetica,Arial,sans-serif"><pattern id="hatch" width="7" height="7" '
            'patternUnits="userSpaceOnUse" patternTransform="rotate(45)">'
            f'<rect width="7" height="7" fill="#fff"/><rect width="2" height="7" '
            f'fill="{palette.RULE}"/></pattern>{"".join(self._shapes)}</svg>'
        )

    def _add(self, tag: str, content: str = "", /, **attributes: float | str) -> None:
        listed = " ".join(
            f'{name.replace("_", "-")}="{round(value, 1) if isinstance(value, float) else value}"'
            for name, value in attributes.items()
        )
        self._shapes.append(f"<{tag} {listed}>{content}</{tag}>")


def _listed(points: list[Point]) -> str:
    return " ".join(f"{x:.0f},{y:.0f}" for x, y in points)
