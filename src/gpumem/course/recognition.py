"""Tells from the cells that a kernel has run which lesson its notebook is."""

import functools
from collections.abc import Collection

from gpumem.course import directives, location, manifest
from gpumem.course import episode as episodes
from gpumem.course.lesson import Lesson, code_of
from gpumem.errors import UserError


def recognise(sources: Collection[str], file: str = "") -> Lesson | None:
    """The lesson that most of these cells are from, unless two have an equal claim.

    The name of the notebook's file counts as one cell more.
    """
    claims = {}
    for lesson in _lessons():
        # Answer, check and catch-up cells hold an address such as "03-copies/upload".
        own = [text for text in sources if lesson.find(text) or f"{lesson.name}/" in text]
        claims[lesson] = len(own) + (file == lesson.name)
    most = max(claims.values(), default=0)
    best = [lesson for lesson, claim in claims.items() if claim == most]
    return best[0] if most and len(best) == 1 else None


def _lessons() -> list[Lesson]:
    try:
        return [Lesson(episodes.load(entry.name)) for entry in manifest.load().episodes]
    except UserError:
        return []  # An exam is released without its source.


def may_read(source: str) -> bool:
    """Whether some episode has this cell with a `:reads:`. It is much quicker than loading them."""
    try:
        paths = location.source().glob("episodes/*.md")
    except UserError:
        return False
    texts = (path.read_text(encoding="utf-8") for path in paths)
    return any(code_of(source) in _reading_cells(text) for text in texts if "\n:reads:" in text)


@functools.lru_cache(maxsize=32)
def _reading_cells(markdown: str) -> set[str]:
    fences = (piece for piece in directives.split(markdown) if not isinstance(piece, str))
    return {code_of(fence.body) for fence in fences if fence.option("reads")}
