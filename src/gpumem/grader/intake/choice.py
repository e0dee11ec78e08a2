"""Picks, from all that one student handed in, the notebook to grade for each assignment."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from nbgrader.utils import parse_utc

from gpumem.grader import storage
from gpumem.grader.intake.dates import to_utc
from gpumem.grader.intake.files import UNOPENED, File, Unpacker, Unreadable
from gpumem.grader.intake.handins import Handin
from gpumem.grader.intake.reading import Cell, read_cells
from gpumem.grader.intake.recognition import Recogniser
from gpumem.grader.intake.repair import Repaired, Template
from gpumem.grader.settings import MEGABYTE, Grading

# Copying a folder gives its files nearly the same time, which then says nothing of their order.
SAME_MOMENT_SECONDS = 60
LARGEST_MODULE = 1_000_000
MODULE_NAME = re.compile(r"\w+\.py")
NOTEBOOK_NAME = re.compile(r"(?i)\.ipynb(\.(txt|json))?$")
MAY_BE_NOTEBOOK = re.compile(r"(?i)^[^.]*$|\.(txt|json)$|\.ipynb[^.]+$")


@dataclass(frozen=True)
class Text:
    """A notebook's cells as they were handed in, and the modules that lay beside it."""

    cells: list[Cell]
    modules: dict[str, bytes]

    @property
    def key(self) -> str:
        """Opening, running or saving a notebook does not change it."""
        typed = [(cell.kind, cell.source.strip()) for cell in self.cells if cell.source.strip()]
        return storage.digest(typed, sorted(self.modules.items()))[:24]


@dataclass
class Work:
    file: File
    text: Text
    repaired: Repaired
    timestamp: datetime | None
    notes: list[str] = field(default_factory=list)


@dataclass
class Sorted:
    work: dict[str, list[Work]]
    """For each assignment, a notebook for each time of hand-in, the latest last."""
    problems: dict[str | None, list[Unreadable]]
    """By the assignment that the file's name points to, if any."""


@dataclass
class Candidate:
    file: File
    cells: list[Cell]
    repaired: Repaired
    timestamp: datetime | None


def sort_out(
    handin: Handin, recogniser: Recogniser, template: Callable[[str], Template], settings: Grading
) -> Sorted:
    budget = int(settings.handin_mb * MEGABYTE)
    unpacker = Unpacker(budget)
    files = list(unpacker.flatten(handin.files))
    failures = unpacker.problems
    candidates: dict[str, list[Candidate]] = defaultdict(list)
    for file in files:
        named = NOTEBOOK_NAME.search(file.name)
        if not named and (file.name == "timestamp.txt" or not MAY_BE_NOTEBOOK.search(file.name)):
            continue
        try:
            if not named and file.size > budget / 10:
                continue
            cells = read_cells(unpacker.read(file), file.path)
            if not (parts := recogniser.split(cells, file.path)):
                raise Unreadable("unrelated-file", f"{file.path} is no notebook of this course.")
            sent = file.submitted
            stamp = to_utc(sent, settings.timezone) if sent else _timestamp(file, handin)
            for name, own in parts.items():
                candidates[name].append(Candidate(file, own, template(name).repair(own), stamp))
        except Unreadable as problem:
            if named:
                failures.append((file, problem))
    problems: dict[str | None, list[Unreadable]] = defaultdict(list)
    for file, failure in failures:
        problems[recogniser.by_name(file.path)].append(failure)
    # A PDF or script named after an episode was meant as the hand-in for it.
    strays = defaultdict(list)
    for file in files:
        if (meant := recogniser.by_name(file.name)) and meant not in (*candidates, *problems):
            strays[meant].append(file)
    if not (candidates or problems or strays) and files:
        problems[None].append(_no_notebook(files))
    problems |= {name: [_no_notebook(own)] for name, own in strays.items()}
    work = {name: _one_for_each_time(found, files, unpacker) for name, found in candidates.items()}
    return Sorted(work, problems)


def _no_notebook(files: list[File]) -> Unreadable:
    listed = ", ".join(file.path for file in files[:5])
    message = f"No notebook was handed in, only {listed}."
    if any(file.name.lower().endswith(UNOPENED) for file in files):
        message += " Only zip and tar archives are opened."
    return Unreadable("no-notebook", message)


def _timestamp(notebook: File, handin: Handin) -> datetime | None:
    """nbgrader's timestamp.txt, unless it came inside something that the student uploaded."""
    stamps = [
        file
        for file in handin.files
        if file.name == "timestamp.txt"
        and file.parts[:-1] == notebook.parts[: len(file.parts) - 1]
        and not handin.platform
    ]
    if not stamps:
        return None
    # The outermost is the one that the exchange wrote.
    stamp = min(stamps, key=lambda file: len(file.parts))
    text = stamp.read()[:100].decode("utf-8-sig", "replace").strip() if stamp.size < 100 else "?"
    try:
        return parse_utc(text) if text else None
    except (ValueError, OverflowError) as error:
        message = f"{stamp.path} holds {text!r}, which is not a time."
        raise Unreadable("bad-timestamp", message) from error


def _version(path: str) -> tuple[bool, list[int]]:
    """Orders "x (2)" after "x (1)" after "x", and "x-Copy1" before them all."""
    copied = re.search(r"(?i)copy|backup|(?<![a-z])old", path)
    counters = re.findall(r"(?i)(?:\(|[-_ ]|v|attempt|try|version)(\d{1,3})(?![\d-])", path)
    return not copied, [int(number) for number in counters]


def _one_for_each_time(found: list[Candidate], files: list[File], unpacker: Unpacker) -> list[Work]:
    """Whether an earlier try counts depends on the due date, so none is dropped here."""
    by_time: dict[datetime, list[Candidate]] = defaultdict(list)
    for candidate in found:
        by_time[candidate.timestamp or datetime.min].append(candidate)
    return [_latest(by_time[time], files, unpacker) for time in sorted(by_time)]


def _latest(candidates: list[Candidate], files: list[File], unpacker: Unpacker) -> Work:
    pool = [candidate for candidate in candidates if candidate.repaired.has_work] or candidates
    newest = max(candidate.file.modified for candidate in pool)
    pool = [c for c in pool if newest - c.file.modified < SAME_MOMENT_SECONDS]
    chosen = max(pool, key=lambda c: (_version(c.file.path), c.file.modified, c.file.path))
    path, has_answers = chosen.file.path, chosen.repaired.has_work
    notes, modules = [], {}
    if not has_answers:
        notes.append(f"{path} holds no answers. Was it saved before it was handed in?")
    if others := [c.file.path for c in candidates if c is not chosen]:
        why = ", the latest with answers" if has_answers else ""
        notes.append(f"Graded {path}{why}; not {', '.join(others)}.")
    for file in files:
        beside = file.parts[:-1] == chosen.file.parts[:-1]
        same_try = file.submitted == chosen.file.submitted
        if beside and same_try and MODULE_NAME.fullmatch(file.name) and file.size <= LARGEST_MODULE:
            try:
                modules[file.name] = unpacker.read(file)
            except Unreadable as problem:
                notes.append(str(problem))
    return Work(chosen.file, Text(chosen.cells, modules), chosen.repaired, chosen.timestamp, notes)
