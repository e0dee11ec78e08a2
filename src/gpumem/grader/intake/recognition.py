"""Tells which assignment a notebook is, by what it holds."""

import re
from collections import Counter
from collections.abc import Iterable

from nbformat import NotebookNode
from nbgrader.utils import is_solution

from gpumem.course.names import names_in
from gpumem.grader.intake.reading import Cell

SHORTEST_LINE = 25
ENOUGH_LINES = 5
# Code borrowed from another episode is a few of its lines; its whole notebook is most of them.
PASTED_SHARE = 1 / 3


def _lines(sources: Iterable[str]) -> set[str]:
    lines = (" ".join(line.split()) for source in sources for line in source.splitlines())
    return {line for line in lines if len(line) >= SHORTEST_LINE}


class Recogniser:
    def __init__(self, sources: dict[str, NotebookNode]) -> None:
        self._sources = sources
        lines = {name: _lines(cell.source for cell in nb.cells) for name, nb in sources.items()}
        uses = Counter(line for found in lines.values() for line in found)
        self._owner = {
            line: name for name, found in lines.items() for line in found if uses[line] == 1
        }
        self._sizes = Counter(self._owner.values())

    def _votes(self, cells: list[Cell]) -> Counter[str]:
        lines = _lines(cell.source for cell in cells)
        return Counter(self._owner[line] for line in sorted(lines) if line in self._owner)

    def split(self, cells: list[Cell], path: str) -> dict[str, list[Cell]]:
        """The cells of each assignment in a notebook: several may have been joined into one."""
        enough = {name: max(ENOUGH_LINES, PASTED_SHARE * n) for name, n in self._sizes.items()}
        whole = {name for name, count in self._votes(cells).items() if count >= enough[name]}
        if len(whole) < 2:
            name = self._by_content(cells, path)
            return {name: cells} if name else {}
        owners = [
            next((name for name, _ in self._votes([cell]).most_common() if name in whole), None)
            if cell.kind == "markdown"
            else None
            for cell in cells
        ]
        current = next(filter(None, owners), min(whole))
        parts: dict[str, list[Cell]] = {}
        for cell, owner in zip(cells, owners, strict=True):
            current = owner or current
            parts.setdefault(current, []).append(cell)
        return parts

    def _by_content(self, cells: list[Cell], path: str) -> str | None:
        votes = self._votes(cells)
        if votes and max(votes.values()) >= ENOUGH_LINES:
            return max(sorted(votes), key=votes.__getitem__)
        # Nothing but answers, typed into a new notebook.
        code = [cell.source for cell in cells if cell.kind == "code"]
        defined = {name for source in code for name in names_in(source).provides}
        shares = {}
        for name, notebook in self._sources.items():
            answers = [c.source for c in notebook.cells if c.cell_type == "code" and is_solution(c)]
            found = sum(bool(names_in(source).provides & defined) for source in answers)
            named = name == self.by_name(path) or any(f"{name}/" in c.source for c in cells)
            if found >= (1 if named else max(2, len(answers) / 2)):
                shares[name] = found / len(answers)
        return max(shares, key=shares.__getitem__, default=None)

    def by_name(self, path: str) -> str | None:
        """The assignment that a path mentions, for a file that cannot speak for itself."""
        plain = re.sub(r"[\W_]", "", path.lower())
        named = [name for name in self._sources if re.sub(r"[\W_]", "", name.lower()) in plain]
        return max(named, key=len, default=None)
