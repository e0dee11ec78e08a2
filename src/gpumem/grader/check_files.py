"""The check files that go with a notebook into the process that runs it."""

import re

from nbformat import NotebookNode

from gpumem.course import location
from gpumem.errors import UserError
from gpumem.grader.running.job import COURSE

CHECK_CALL = re.compile(r"""gpumem\.check\(\s*["']([^"'/]+)/""")


def check_files(notebook: NotebookNode) -> dict[str, bytes]:
    """The checks that this notebook calls. They travel with the job: a worker may lack them."""
    folder = location.root() / "course" / "checks"
    episodes = {name for cell in notebook.cells for name in CHECK_CALL.findall(cell.source)}
    paths = [folder / f"{name}.py" for name in sorted(episodes)]
    if missing := [path for path in paths if not path.exists()]:
        raise UserError(
            f"There are no checks at {missing[0]}. For episodes of your own, set GPUMEM_COURSE."
        )
    return {f"{COURSE}/course/checks/{path.name}": path.read_bytes() for path in paths}
