"""Decides which folder a student's command is about."""

from pathlib import Path

from gpumem.checks import catalogue
from gpumem.errors import UserError
from gpumem.shell import command_line
from gpumem.workshop import work
from gpumem.workshop.ledger import Ledger, is_course

DEFAULT = Path("my-course")
DEFAULT_TYPE_ALONG = Path("my-workshop")


def is_release(folder: Path) -> bool:
    """Whether it holds an instructor's own notebooks, such as an exam, and not our lessons."""
    return bool(catalogue.handed_out(folder)) and not is_course(folder)


def enclosing(path: Path) -> Path | None:
    """The course folder that is this path, or holds it."""
    path = path.resolve()
    return next((folder for folder in (path, *path.parents) if is_course(folder)), None)


def named(given: Path) -> Path:
    """A command that was right in the parent, such as `gpumem lab my-course`, is right inside."""
    around = enclosing(Path())
    return around if around and not given.exists() and given == Path(around.name) else given


def candidates(typing_along: bool = False) -> list[Path]:
    """The folders that a command with no DIR may mean, the last worked in first.

    There are several only if each holds work.
    """
    if is_release(Path()):
        return [Path()]
    around = enclosing(Path())
    if around and (Ledger(around).type_along or not typing_along):
        return [around]
    parent = around.parent if around else Path()
    default = parent / (DEFAULT_TYPE_ALONG if typing_along else DEFAULT)
    folders = [
        path for path in sorted(parent.glob("[!.]*/")) if is_course(path) or is_release(path)
    ]
    if typing_along:
        folders = [folder for folder in folders if Ledger(folder).type_along]
    if len(folders) < 2:
        return folders or [default]
    saved = {folder: time for folder in folders if (time := _last_worked(folder))}
    if saved:
        return sorted(saved, key=saved.__getitem__, reverse=True)
    return [default if default in folders else folders[0]]


def _last_worked(folder: Path) -> float:
    versions = [found.chosen for found in work.find(folder).values()]
    return max((version.saved for version in versions if version.has_work), default=0)


def only(command: str, options: list[str], typing_along: bool = False) -> Path:
    """For a command that must not guess, since it packs or replaces work."""
    first, *others = candidates(typing_along)
    if others:
        choices = (f"\n  {command_line(command, path, *options)}" for path in (first, *others))
        raise UserError(f"more than one folder holds work, so name one:{''.join(choices)}")
    return first
