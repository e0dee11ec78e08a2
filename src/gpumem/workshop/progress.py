"""A student's progress, read from the checks' saved results."""

import re
from pathlib import Path
from urllib.parse import quote

from gpumem.checks import catalogue, weights
from gpumem.course import episode, manifest
from gpumem.shell import command_line
from gpumem.workshop import remembered, work
from gpumem.workshop.work import EpisodeWork


def progress() -> None:
    """Show the episodes in this folder, and your points in each as last saved."""
    from IPython.display import Markdown, display

    display(Markdown(table(Path.cwd())))


def table(folder: Path) -> str:
    found = work.find(folder)
    rows = ["| episode | minutes | progress | points |", "|:--|--:|:--|--:|"]
    earned = possible = 0.0
    entries = manifest.load().lessons
    for entry in entries:
        own, points = found.get(entry.name), weights.total(entry.name)
        score, state = _standing(folder, entry, own)
        earned, possible = earned + score, possible + points
        if own and own.is_renamed:
            state += f", in {literal(own.name())}"
        title = " · ".join(filter(None, [entry.number, episode.title(entry.name)]))
        link = f"[{title}]({quote(own.name() if own else f'{entry.name}.ipynb')})"
        rows.append(f"| {link} | {entry.minutes} | {state} | {score:g} of {points:g} |")
    minutes = sum(entry.minutes for entry in entries)
    rows.append(f"| **In all** | {minutes} | | **{earned:g} of {possible:g}** |")
    return "\n".join(rows)


def _standing(folder: Path, entry: manifest.Entry, own: EpisodeWork | None) -> tuple[float, str]:
    if own is None:
        return 0, f"missing: {command('lab', folder)} brings it back"
    try:
        saved = remembered.outcomes(folder, own.chosen.path)
        results = [result for name, result in saved.items() if name.startswith(f"{entry.name}/")]
        score = sum(result.score for result in results)
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        reset = command("lab", folder, "--reset", entry.number or entry.name)
        return 0, f"damaged: {reset} keeps a backup"
    if all(result.status == "not-done" for result in results):
        return 0, "started" if own.chosen.has_work else "not started"
    passed = sum(result.status == "passed" for result in results)
    total = len(catalogue.load(entry.name))
    bar = "●" * passed + "○" * (total - passed)
    return score, f"{bar} {'done' if passed >= total else f'{passed} of {total} exercises'}"


def command(name: str, folder: Path, *options: str) -> str:
    """For a table: a command that acts on this folder, wherever it is typed."""
    return literal(command_line(name, folder.resolve(), *options))


def literal(text: str) -> str:
    """Code in a cell of a Markdown table, whatever characters it holds."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    gap = " " if "`" in text else ""
    return fence + gap + text.replace("|", "\\|").replace("\n", " ") + gap + fence
