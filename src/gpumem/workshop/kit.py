"""The live-coding part of an instructor's folder."""

from pathlib import Path

import nbformat

from gpumem.builder import handouts
from gpumem.course import manifest
from gpumem.workshop import script, syllabus, type_along
from gpumem.workshop.ledger import Ledger

README = """\
# Teaching the workshop

1. A week before, ask everyone to install gpumem and run `gpumem doctor`.
2. Pick a syllabus: {syllabi}.
3. On the day everyone, you too, runs `gpumem lab --type-along`. It opens notebooks like those in
   `type-along/`: headings, prompts, empty cells and the exercises. Long cells come written.
4. Keep the episode's script on paper or a second screen. It has what to say, type and ask, and
   the solutions.
5. A learner who falls behind, or whose kernel dies, runs the line under the current heading.

| script | minutes | in the one-hour lesson |
|---|---|---|
{episodes}
"""


def write(folder: Path) -> Ledger:
    """Write the scripts, syllabi and type-along notebooks, keeping whatever has been edited."""
    course = manifest.load()
    files = {f"{s.name}.md": syllabus.timetable(s) for s in course.syllabi}
    files["README.md"] = README.format(
        syllabi=", ".join(f"[{s.title.lower()}]({s.name}.md)" for s in course.syllabi)
        or "the manifest has none yet",
        episodes="\n".join(
            f"| [{e.name}]({e.name}.md) | {e.minutes} | {e.core or ''} |" for e in course.lessons
        ),
    )
    for entry in course.lessons:
        text = script.script(entry.name)
        for other in course.lessons:
            text = text.replace(f"]({other.name}.ipynb", f"]({other.name}.md")
        files[f"{entry.name}.md"] = text
        files[f"type-along/{entry.name}.ipynb"] = nbformat.writes(type_along.notebook(entry.name))
    for name, text in handouts.beside_notebooks().items():
        files[name] = files[f"type-along/{name}"] = text
    ledger = Ledger(folder)
    ledger.offer(files)
    return ledger
