"""Where the course is: in a checkout, carried in a wheel, or in an instructor's own folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpumem.errors import UserError

PACKAGE = Path(__file__).resolve().parent.parent
CARRIED = PACKAGE / "carried"
STOCK = CARRIED if CARRIED.is_dir() else PACKAGE.parent.parent
"""The root of the course that comes with gpumem."""
VARIABLE = "GPUMEM_COURSE"


def chosen() -> Path | None:
    """The folder that GPUMEM_COURSE names."""
    if not (name := os.environ.get(VARIABLE)):
        return None
    # A kernel starts in its notebook's folder, but inherits PWD from the shell that ran Jupyter.
    for start in ("", os.environ.get("PWD", "")):
        folder = Path(start, Path(name).expanduser()).resolve()
        if (folder / "course").is_dir():
            if name != str(folder):
                os.environ[VARIABLE] = str(folder)  # for processes that start somewhere else
            return folder
    raise UserError(f"{VARIABLE} is {name}, which has no course/ folder")


def root() -> Path:
    """The folder that holds course/ and grading/, and in a checkout what is built from them."""
    return chosen() or STOCK


def source() -> Path:
    """The course/ folder."""
    return root() / "course"


def grading(name: str) -> Path:
    """A file or folder of grading/: the course's own if it has one, or else the stock one."""
    own = root() / "grading" / name
    return own if own.exists() else STOCK / "grading" / name


def holds_course(folder: Path) -> bool:
    return (folder / "course" / "manifest.toml").is_file()


def refuse_package(target: Path) -> None:
    """Nothing is ever written into the package, which an upgrade replaces and others may share."""
    if target.resolve().is_relative_to(PACKAGE):
        raise UserError(
            f"{target} is inside the installed package, which is never written to. "
            "`gpumem new my-course --copy` makes a copy of the course: run this in that folder."
        )


@contextmanager
def using(folder: Path) -> Iterator[None]:
    """Makes this folder the root, for this process and for those that it starts."""
    before = os.environ.get(VARIABLE)
    os.environ[VARIABLE] = str(folder.resolve())
    try:
        yield
    finally:
        if before is None:
            del os.environ[VARIABLE]
        else:
            os.environ[VARIABLE] = before
