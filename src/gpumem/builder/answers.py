"""The known wrong and right answers in grading/answers/."""

import tomllib
from dataclasses import dataclass

from gpumem.builder import notebooks, regions
from gpumem.checks import catalogue
from gpumem.course import episode as episodes
from gpumem.course import location
from gpumem.errors import UserError


@dataclass(frozen=True)
class Answer:
    exercise: str
    about: str
    code: str
    """The whole answer cell."""
    score: float
    says: tuple[str, ...] = ()
    right: bool = False
    line: str | None = None
    """Text of the line that its first lost part points at, or "" if it must point at none."""
    needs: tuple[str, ...] = ()
    """Names that it uses from cells which are not `given`, or lie further down."""


def load(name: str) -> list[Answer]:
    episode = episodes.load(name)
    solutions = {exercise.name: regions.solved(exercise.source) for exercise in episode.exercises}
    path = location.root() / "grading" / "answers" / f"{episode.name}.toml"
    if not path.exists():
        return []
    try:
        entries = tomllib.loads(path.read_text(encoding="utf-8"))
        if unknown := entries.keys() - solutions.keys():
            raise ValueError(f"the episode has no exercise {unknown.pop()}")
        return [
            _answer(episode.name, exercise, entry, solutions[exercise])
            for exercise, answers in entries.items()
            for entry in answers
        ]
    except KeyError as error:
        raise UserError(f"{path}: an answer has no {error}") from error
    except (OSError, ValueError) as error:
        raise UserError(f"{path}: {error}") from error


def _answer(episode: str, exercise: str, entry: dict, solution: str) -> Answer:
    code = entry.get("code", solution).strip("\n")
    for old, new in entry.get("replace", ()):
        if old not in code:
            raise ValueError(f"{exercise}, {entry['about']!r}: the solution has no {old!r}")
        code = code.replace(old, new)
    if code == solution:
        raise ValueError(f"{exercise}, {entry['about']!r} is the solution itself")
    says = entry.get("says", ())
    return Answer(
        exercise,
        entry["about"],
        notebooks.answer_source(episode, exercise, code),
        entry["score"],
        (says,) if isinstance(says, str) else tuple(says),
        right=entry["score"] == catalogue.find(f"{episode}/{exercise}").points,
        line=entry.get("line"),
        needs=tuple(entry.get("needs", ())),
    )
