"""A syllabus as a timetable."""

from collections.abc import Iterator
from dataclasses import dataclass

from gpumem.course import episode as episodes
from gpumem.course.episode import Episode, Exercise, Section
from gpumem.course.manifest import Step, Syllabus
from gpumem.workshop import type_along

CATCHING_UP = (
    "To join in at a row, run its line in a new cell of **that episode's notebook**. "
    "It runs the earlier cells of that episode only."
)
CORE = (
    "Teach only the sections and exercises below, which the notebooks mark ★, and leave the rest "
    "as homework. Long cells come written: run them, and type the short ones. Where the script "
    "has several things to ask, take the first. After a section that you leave out, everyone "
    "runs the next row's line."
)


@dataclass(frozen=True)
class Slot:
    start: int
    minutes: int
    step: Step
    section: Section | None
    """None for a pause."""


def slots(syllabus: Syllabus) -> Iterator[Slot]:
    start = 0
    for step in syllabus.steps:
        if step.pause:
            yield Slot(start, step.minutes, step, None)
            start += step.minutes
            continue
        for section in episodes.load(step.name).sections:
            if minutes := section.core if syllabus.core else section.minutes:
                yield Slot(start, minutes, step, section)
                start += minutes


def clock(minutes: int) -> str:
    return f"{minutes // 60}:{minutes % 60:02}"


def timetable(syllabus: Syllabus) -> str:
    rows = ["| starts | minutes | what | exercises | to join in here |", "|---|---|---|---|---|"]
    for slot in slots(syllabus):
        columns = [f"*{slot.step.name}*", "", ""]
        if slot.section:
            columns = _columns(episodes.load(slot.step.name), slot.section, syllabus.core)
        rows.append(f"| {clock(slot.start)} | {slot.minutes} | {' | '.join(columns)} |")
    rows.append(f"| {clock(syllabus.minutes)} | | *End* | | |")
    pieces = [f"# {syllabus.title}", f"**For:** {syllabus.audience}", *[CORE] * syllabus.core]
    return "\n\n".join([*pieces, CATCHING_UP, "\n".join(rows)]) + "\n"


def _columns(episode: Episode, section: Section, core: bool) -> list[str]:
    exercises = (
        f"{episode.number_of(block)} {block.title}"
        for block in section.blocks
        if isinstance(block, Exercise) and (block.core or not core)
    )
    return [
        f"[{episode.entry.number or episode.name}]({episode.name}.md) {section.heading}",
        "; ".join(exercises),
        f"`{type_along.catch_up_line(episode, section)}`",
    ]
