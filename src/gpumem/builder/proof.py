"""Proves an episode's checks: its solution, its starters and every known answer."""

import io
import linecache
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import gpumem
from gpumem.builder import answers, notebooks, regions
from gpumem.builder.answers import Answer
from gpumem.checks import catalogue
from gpumem.checks.judging import judge
from gpumem.course import episode as episodes
from gpumem.course.episode import Code, Exercise
from gpumem.course.lesson import Lesson
from gpumem.errors import UserError


@dataclass(frozen=True)
class Verdict:
    subject: str
    fault: str
    """What differs from the promise, or ""."""
    messages: str = ""


def prove(name: str) -> Iterator[Verdict]:
    """Runs only the `given` and answer cells, as grading does. It takes over this process."""
    episode = episodes.load(name)
    known = answers.load(name)
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    namespace = shell.user_ns
    before = dict(namespace)
    for block in episode.blocks:
        if isinstance(block, Code) and block.given:
            _run_cell(block.source, f"a given cell of {episode.name}")
        elif isinstance(block, Exercise):
            own = [answer for answer in known if answer.exercise == block.name]
            if known and not _suffice(own):
                needs = "it needs two wrong answers, each with `says`, and a right one"
                yield Verdict(f"{episode.name}/{block.name}", needs)
            yield from _prove_exercise(episode.name, block, own, namespace)
    _restore(namespace, {**before, "gpumem": gpumem})


def _run_cell(source: str, which: str) -> None:
    with redirect_stdout(io.StringIO()) as printed:
        outcome = InteractiveShell.instance().run_cell(source)
    if not outcome.success:
        raise UserError(f"{which} fails:\n{printed.getvalue()}")


def _define(episode: str, name: str, namespace: dict[str, Any]) -> None:
    """Runs the lesson's cells that a name comes from, with their solutions."""
    lesson = Lesson(episodes.load(episode))
    goal = lesson.defining(name)
    if goal is None:
        raise UserError(f"an answer needs `{name}`, which no cell of {episode} defines")
    for cell in lesson.to_run(goal, namespace):
        _run_cell(regions.solved(cell.block.source), cell.description)


def _suffice(known: list[Answer]) -> bool:
    wrong = [answer for answer in known if not answer.right]
    return 2 <= len(wrong) < len(known) and all(answer.says for answer in wrong)


def _restore(namespace: dict[str, Any], before: dict[str, Any]) -> None:
    namespace.clear()
    namespace.update(before)


def _prove_exercise(
    episode: str, exercise: Exercise, known: list[Answer], namespace: dict[str, Any]
) -> Iterator[Verdict]:
    address = f"{episode}/{exercise.name}"
    source = notebooks.answer_source(episode, exercise.name, exercise.source)
    starter = Answer(exercise.name, "the starter", regions.starter(source), 0)
    for answer in [starter, *known]:
        before = dict(namespace)
        for name in answer.needs:
            _define(episode, name, namespace)
        yield _try(address, answer, namespace)
        _restore(namespace, before)
    points = catalogue.find(address).points
    solution = Answer(exercise.name, "the solution", regions.solved(source), points)
    yield _try(address, solution, namespace)


def _try(address: str, answer: Answer, namespace: dict[str, Any]) -> Verdict:
    subject = f"{address}: {answer.about}"
    file = f"<cell {subject}>"
    linecache.cache[file] = (len(answer.code), None, answer.code.splitlines(keepends=True), file)
    try:
        exec(compile(answer.code, file, "exec"), namespace)
    except Exception as error:
        return Verdict(subject, f"the cell raises {type(error).__name__}: {error}")
    # Untouched notebooks must earn nothing from the visible cases alone, too.
    result = judge(address, namespace, hidden=answer.about != "the starter")
    faults = [f"it does not say {words!r}" for words in answer.says if words not in result.text]
    if result.status == "broken":
        faults.append("the check is broken")
    if abs(result.score - answer.score) > 0.005:
        faults.append(f"it scores {result.score:g}, not {answer.score:g}")
    blamed = next((part.code for part in result.parts if part.earned < 1), "")
    if answer.line is not None and not (answer.line in blamed if answer.line else not blamed):
        faults.append(f"it points at {blamed or 'no line'}, not {answer.line or 'no line'}")
    lines = [
        f"[{part.earned:.0%}] {part.label}: {part.message}"
        + f"\n  at {part.code}" * bool(part.code)
        for part in result.parts
    ]
    return Verdict(subject, "; ".join(faults), "\n".join([result.message, *lines]).strip())
