"""Brings an instructor's source/ and release/ up to date with course/, and loses no edit."""

import json
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from nbgrader.api import MissingEntry

from gpumem.builder import anatomy
from gpumem.course import episode as episodes
from gpumem.course import links, location, manifest
from gpumem.files import write_whole
from gpumem.grader import origin, storage
from gpumem.grader.course import CONFIG, STATE, Course, source_files, write_config
from gpumem.timing.card import CLASS_CARD

SAMPLE = "sample-class"
DROPPED = "dropped"
UNRECORDED = Path(__file__).with_name("unrecorded_sources.json")
"""The fingerprints of what gpumem 1.0 put in source/, as it left no record in the folder."""
# JupyterLab writes these when a notebook is only opened or run.
INCIDENTAL = {"collapsed", "execution", "jupyter", "scrolled", "trusted"}


def teach(directory: Path, card: Path | None = None) -> list[str]:
    """Makes `directory` an nbgrader course with every episode released, and says what changed.

    `card` is a recording of the GPU that the class is to use.
    """
    entries = manifest.load().episodes
    for entry in entries:
        if entry.exam:
            anatomy.require(episodes.load(entry.name))
    wanted = {entry.name: source_files(entry.name) for entry in entries}
    write_config(directory)
    (directory / "exchange").mkdir(exist_ok=True)
    sample = location.root() / "grading" / SAMPLE
    if sample.is_dir() and not (directory / SAMPLE).exists():
        shutil.copytree(sample, directory / SAMPLE)
    course = Course(directory)
    sources = Sources(course)
    notes = [note for name, files in wanted.items() for note in sources.update(name, files)]
    notes += [sources.drop(name) for name in sources.ours() if name not in wanted]
    if card:
        write_whole(directory / CLASS_CARD, card.read_bytes())
    for assignment in course.assignments().values():
        # nbgrader releases only what lies beside a notebook.
        beside = assignment.path.with_name(CLASS_CARD)
        if (directory / CLASS_CARD).exists() and (card or not beside.exists()):
            write_whole(beside, (directory / CLASS_CARD).read_bytes())
        course.generate(assignment)
    return notes


class Sources:
    """The folders in source/, and a record of what `teach` last put in each."""

    def __init__(self, course: Course) -> None:
        self._course = course
        self._record = course.root / STATE / "sources.json"
        self._given: dict[str, dict[str, str]] = storage.load(self._record).get("episodes", {})

    def ours(self) -> list[str]:
        """Those that came from course/. The rest are the instructor's own notebooks."""
        source = self._course.root / self._course.directory.source_directory
        names = sorted(folder.name for folder in source.glob("[!.]*/"))
        return [name for name in names if name in self._given or links.is_episode(name)]

    def update(self, episode: str, files: dict[str, str]) -> Iterator[str]:
        folder = self._course.folder("source", episode)
        if episode not in self._given:
            known = storage.load(UNRECORDED)["files"]
            self._given[episode] = {name: known[name] for name in files if name in known}
        given = self._given[episode]
        for name in sorted(given.keys() - files.keys()):
            if _found(folder / name) == given.pop(name):
                (folder / name).unlink()
        for name, text in files.items():
            path, new = folder / name, _fingerprint(name, text.encode())
            found, shown = _found(path), path.relative_to(self._course.root).as_posix()
            if found != new and (found is None or given.get(name) != new):
                if reason := self._obstacle(episode, path, text, found, given.get(name)):
                    yield f"{shown} does not follow course/, as {reason}"
                    continue
                write_whole(path, text)
                if found and path.suffix == ".ipynb":
                    yield f"Updated {shown}."
            given[name] = new
        self._save()

    def _obstacle(
        self, episode: str, path: Path, text: str, found: str | None, given: str | None
    ) -> str:
        """Why a file cannot take this new text, and what to do about it; or ""."""
        if path.suffix == ".ipynb":
            for results, cells in self._graded(episode).items():
                if changed := cells ^ _graded_cells(text):
                    names = sorted({name.removesuffix("-check") for name in changed})
                    return (
                        f"it has been graded in {results}, and nbgrader cannot then add or remove "
                        f"{', '.join(names)}. Put new exercises in a new episode or, if that was a "
                        "trial, move away the gradebook.db there, teach again, and use a new --out."
                    )
        if found not in (None, given):
            cause = "you have edited it" if given else "it may hold edits of yours"
            return f"{cause}. To get the new one, move yours out of source/ and teach again."
        return ""

    def drop(self, episode: str) -> str:
        if results := next(iter(self._graded(episode)), None):
            return f"{episode} is not in the manifest, but stays: it has been graded in {results}."
        places = (self._course.root / DROPPED / (episode + f" ({n})" * bool(n)) for n in count())
        place = next(place for place in places if not place.exists())
        place.parent.mkdir(exist_ok=True)
        shutil.move(self._course.folder("source", episode), place)
        shutil.rmtree(self._course.folder("release", episode), ignore_errors=True)
        self._given.pop(episode, None)
        self._save()
        return f"Dropped {episode}, which is not in the manifest. Its source is in {place}."

    def _graded(self, episode: str) -> dict[Path, set[str]]:
        """Each folder that has grades of this episode, with the cells that its gradebook knows."""
        graded = {}
        for folder in origin.results_of(self._course.root):
            if (folder / CONFIG).is_file() and (folder / "gradebook.db").is_file():
                with Course(folder).gradebook() as gradebook, suppress(MissingEntry):
                    notebook = gradebook.find_notebook(episode, episode)
                    if notebook.submissions:
                        graded[folder] = {cell.name for cell in notebook.source_cells}
        return graded

    def _save(self) -> None:
        storage.save(self._record, {"episodes": self._given})


def _found(path: Path) -> str | None:
    return _fingerprint(path.name, path.read_bytes()) if path.exists() else None


def _fingerprint(name: str, content: bytes) -> str:
    """Of a notebook, the cells' text and settings count: points are changed in the latter."""
    if not name.endswith(".ipynb"):
        return storage.digest(content)
    try:
        cells = [
            (cell["cell_type"], "".join(cell["source"]), _settings(cell["metadata"]))
            for cell in json.loads(content, parse_int=float)["cells"]
        ]
    except (ValueError, KeyError, TypeError, AttributeError):
        return storage.digest(content)  # A damaged notebook may still hold edits.
    return storage.digest(json.dumps([cell for cell in cells if cell[1].strip()], sort_keys=True))


def _settings(metadata: dict) -> dict:
    """JupyterLab adds empty settings, and leaves out `editable` and `deletable` if true."""
    defaults = {"editable": True, "deletable": True, "tags": [], "slideshow": {"slide_type": ""}}
    return {k: v for k, v in (defaults | metadata).items() if k not in INCIDENTAL}


def _graded_cells(notebook: str) -> set[str]:
    settings = (cell["metadata"].get("nbgrader") for cell in json.loads(notebook)["cells"])
    return {setting["grade_id"] for setting in settings if setting}
