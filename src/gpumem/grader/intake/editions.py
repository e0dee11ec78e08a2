"""Knows the lessons' own cells, in each edition of the course that a student may have been given.

A hand-in and the instructor's notebook may come from different versions of gpumem. A cell that is
in one and not in the other is then no work of the student's.
"""

import hashlib
import json
from functools import cache
from pathlib import Path

from gpumem.builder import notebooks
from gpumem.course import location
from gpumem.errors import UserError
from gpumem.grader.cells import plain

RELEASED = Path(__file__).with_name("editions.json")
"""The fingerprints of every released cell, by episode. grading/record_edition.py adds to it."""
VERSION = 1


def fingerprint(source: str) -> str:
    return hashlib.sha256(plain(source).encode()).hexdigest()[:10]


def is_handed_out(episode: str, source: str) -> bool:
    mark = fingerprint(source)
    return mark in released().get(episode, ()) or mark in _installed(location.root(), episode)


@cache
def released() -> dict[str, set[str]]:
    episodes = json.loads(RELEASED.read_text(encoding="utf-8"))["episodes"]
    return {episode: set(marks.split()) for episode, marks in episodes.items()}


def installed(episode: str) -> set[str]:
    """The fingerprints of an episode in this gpumem's course, with its links either way."""
    notebook = notebooks.student_notebook(episode)
    marks = {fingerprint(cell.source) for cell in notebook.cells}
    return marks | {fingerprint(cell.source) for cell in notebooks.links_beside(notebook).cells}


@cache
def _installed(course: Path, episode: str) -> set[str]:
    try:
        return installed(episode)
    except UserError:
        return set()  # It is the instructor's own.
