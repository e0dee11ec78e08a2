"""Finds a student's work in their folder by what each notebook holds, as the grader does."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbgrader.utils import is_solution

from gpumem.builder import notebooks
from gpumem.checks import catalogue
from gpumem.course import location, manifest
from gpumem.grader.cells import ADDED, BLANK, is_students, is_untouched, tags
from gpumem.grader.check_files import CHECK_CALL
from gpumem.grader.course import read_notebook
from gpumem.grader.intake.borrowing import with_borrowed
from gpumem.grader.intake.choice import NOTEBOOK_NAME, SAME_MOMENT_SECONDS
from gpumem.grader.intake.files import Unreadable, is_litter
from gpumem.grader.intake.reading import read_cells
from gpumem.grader.intake.recognition import Recogniser
from gpumem.grader.intake.repair import Template
from gpumem.units import counted
from gpumem.workshop.ledger import BACKUPS, is_course


@dataclass(frozen=True)
class Version:
    """One file's attempt at one episode."""

    path: Path
    notebook: NotebookNode | None
    """As the grader would run it. None if the file cannot be read."""
    damage: str = ""

    @property
    def answers(self) -> int:
        cells = self.notebook.cells if self.notebook else []
        return sum(is_solution(cell) and is_students(cell) for cell in cells)

    @property
    def has_work(self) -> bool:
        cells = self.notebook.cells if self.notebook else []
        return self.answers > 0 or any(ADDED in tags(cell) for cell in cells)

    @property
    def saved(self) -> float:
        return self.path.stat().st_mtime


@dataclass(frozen=True)
class EpisodeWork:
    """The version of an episode that counts, and those passed over."""

    episode: str
    folder: Path
    chosen: Version
    others: list[Version]

    def name(self, version: Version | None = None) -> str:
        return (version or self.chosen).path.relative_to(self.folder).as_posix()

    @property
    def is_renamed(self) -> bool:
        return self.name() != f"{self.episode}.ipynb"

    def explanation(self) -> list[str]:
        """Which file counts and why, unless that goes without saying."""
        if not (self.is_renamed or self.others):
            return []
        why = self._describe(self.chosen)
        if self.chosen.answers and (answered := [v for v in self.others if v.answers]):
            is_latest = all(version.saved <= self.chosen.saved for version in answered)
            why += ": the latest with answers" if is_latest else ": of the latest, the fullest"
        lines = [f"Packed {self.name()} ({why})."]
        lines += [f"Left out {self.name(v)} ({self._describe(v)})." for v in self.others]
        if any(version.answers > self.chosen.answers for version in self.others):
            lines.append(f"One left out has more answers! To use it, move the rest to {BACKUPS}/.")
        return lines

    @staticmethod
    def _describe(version: Version) -> str:
        state = "damaged" if version.damage else counted(version.answers, "answer")
        return f"{state}, saved {datetime.fromtimestamp(version.saved):%d %b %H:%M}"


def find(folder: Path) -> dict[str, EpisodeWork]:
    """The work on each episode that the folder holds, in the course's order."""
    versions = defaultdict(list)
    # Beside an exam, the student's course folder is no part of what they hand in.
    for path in _notebook_files(folder, enters_courses=not catalogue.handed_out(folder)):
        for episode, version in read(path).items():
            versions[episode].append(version)
    found = {}
    for episode in dict.fromkeys([*manifest.load().names, *sorted(versions)]):
        if own := versions.get(episode):
            chosen = _choose(own, folder / f"{episode}.ipynb")
            found[episode] = EpisodeWork(
                episode, folder, chosen, [v for v in own if v is not chosen]
            )
    return found


def _notebook_files(folder: Path, enters_courses: bool) -> list[Path]:
    found = []
    try:
        entries = sorted(path for path in folder.iterdir() if not is_litter(path.name))
    except OSError:
        return []
    for path in entries:
        if path.is_file() and NOTEBOOK_NAME.search(path.name):
            found.append(path)
        is_own_folder = path.is_dir() and not path.is_symlink() and path.name != BACKUPS
        if is_own_folder and (enters_courses or not is_course(path)):
            found += _notebook_files(path, enters_courses)
    return found


def _choose(versions: list[Version], usual: Path) -> Version:
    if answered := [version for version in versions if version.answers]:
        newest = max(version.saved for version in answered)
        latest = [version for version in answered if newest - version.saved < SAME_MOMENT_SECONDS]
        return max(latest, key=lambda version: (version.answers, version.saved))
    # A damaged file may hold work, which a blank one does not.
    return max(versions, key=lambda v: (bool(v.damage), v.has_work, v.path == usual, v.saved))


def read(path: Path) -> dict[str, Version]:
    """The episodes that one file holds: mostly one."""
    releases = catalogue.handed_out(path.parent)
    recogniser, templates = _course(location.root())
    try:
        cells = read_cells(path.read_bytes(), path.name)
        checked = [name for cell in cells for name in CHECK_CALL.findall(cell.source)]
        if released := next((name for name in checked if name in releases), None):
            return {released: Version(path, _as_released(path))}
    except (Unreadable, OSError) as error:
        meant = next((name for name in releases if name in path.name), None)
        meant = meant or recogniser.by_name(path.name)
        return {meant: Version(path, None, str(error))} if meant else {}
    parts = recogniser.split(cells, path.name)
    if not parts and path.stem in templates:
        parts = {path.stem: cells}
    return {
        name: Version(path, templates[name].repair(own).notebook) for name, own in parts.items()
    }


@cache
def _course(root: Path) -> tuple[Recogniser, dict[str, Template]]:
    lessons = {e.name: notebooks.student_notebook(e.name) for e in manifest.load().lessons}
    return Recogniser(lessons), {name: Template(lesson, {}) for name, lesson in lessons.items()}


def _as_released(path: Path) -> NotebookNode:
    """An instructor's own notebook. A student has no other copy to rebuild it on."""
    try:
        notebook = read_notebook(path)
    except (ValueError, nbformat.ValidationError) as error:
        raise Unreadable("damaged-file", f"{path.name} is not a valid notebook.") from error
    for cell in filter(is_solution, notebook.cells):
        if is_untouched(cell):
            cell.metadata.tags = [*tags(cell), BLANK]
    notebook.cells = with_borrowed(notebook.cells)
    return notebook
