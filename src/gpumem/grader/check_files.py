"""The check files that go with a notebook: into the process that runs it, and to students."""

import re

from nbformat import NotebookNode

from gpumem.builder import sealing
from gpumem.checks import catalogue
from gpumem.errors import UserError
from gpumem.grader import storage
from gpumem.grader.cells import is_test
from gpumem.grader.running.job import COURSE

CHECK_CALL = re.compile(r"""gpumem\.check\(\s*["']([^"'/]+)/""")


def episodes_checked(notebook: NotebookNode) -> list[str]:
    """The episodes whose checks the instructor's cells call."""
    sources = (cell.source for cell in notebook.cells if is_test(cell))
    episodes = sorted({name for source in sources for name in CHECK_CALL.findall(source)})
    for path in map(catalogue.path, episodes):
        if not path.exists():
            raise UserError(
                f"There are no checks at {path}. For episodes of your own, name their folder "
                "with --course, or set GPUMEM_COURSE."
            )
    return episodes


def check_files(notebook: NotebookNode) -> dict[str, bytes]:
    """Its checks, with predictions sealed. They travel with the job: a worker may lack them."""
    return {
        f"{COURSE}/course/checks/{name}.py": sealing.for_grading(name)
        for name in episodes_checked(notebook)
    }


def released_checks(notebook: NotebookNode) -> dict[str, bytes]:
    """The files that students need beside it, by name."""
    files = {name: sealing.for_release(name) for name in episodes_checked(notebook)}
    return {name + catalogue.HANDED_OUT: code for name, code in files.items() if code}


def checks_digest(notebook: NotebookNode) -> str:
    """Of its whole check files. A corrected prediction changes this, and no job."""
    return storage.digest(*(catalogue.path(n).read_bytes() for n in episodes_checked(notebook)))
