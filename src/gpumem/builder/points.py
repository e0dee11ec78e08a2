"""How a notebook's text states points, and how to restate them after a change."""

import re

_NUMBER_OF_POINTS = r"[\d.]+ points?"
_LAST_LINE = re.compile(rf"\n\n\*{_NUMBER_OF_POINTS}\*\s*\Z")
_IN_TITLE = re.compile(rf"\A(# .*\n\n\*.*\d exercises? · ){_NUMBER_OF_POINTS}")


def counted(number: float, noun: str = "point") -> str:
    return f"{number:g} {noun}{'' if number == 1 else 's'}"


def is_stated(task: str) -> bool:
    return bool(_LAST_LINE.search(task))


def stated(task: str, points: float) -> str:
    """The task, with these points as its last line."""
    return f"{unstated(task)}\n\n*{counted(points)}*"


def unstated(task: str) -> str:
    return _LAST_LINE.sub("", task)


def retotalled(markdown: str, points: float) -> str:
    """If this is an episode's title, with these points as its total."""
    return _IN_TITLE.sub(lambda title: title[1] + counted(points), markdown)
