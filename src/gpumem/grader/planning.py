"""Decides which cells of a repaired notebook must run."""

from nbformat import NotebookNode
from nbgrader.utils import is_solution

from gpumem.course.names import Names, names_in
from gpumem.grader.cells import ADDED, DEMO, SHOWN, is_test, is_throwaway, tags
from gpumem.grader.running.job import Step


def cells_to_run(notebook: NotebookNode) -> list[int]:
    """All code, less the demonstrations that nothing else draws on."""
    code = {
        index: cell
        for index, cell in enumerate(notebook.cells)
        if cell.cell_type == "code" and (SHOWN in tags(cell) or not is_throwaway(cell))
    }
    names = {index: names_in(cell.source) for index, cell in code.items()}
    demos = {i for i, cell in code.items() if DEMO in tags(cell) and SHOWN not in tags(cell)}
    certain = set(code) - demos
    if any(names[i].opaque for i in certain if is_solution(code[i]) or ADDED in tags(code[i])):
        return sorted(code)
    chosen, start = set(certain), 0
    for end in [*(i for i in code if is_test(code[i])), len(notebook.cells)]:
        # A demonstration below a test can do nothing for the cells that the test judges.
        above = {index: found for index, found in names.items() if index <= end}
        chosen |= _drawn_on({i for i in certain if start <= i <= end}, above, demos)
        start = end + 1
    return sorted(chosen)


def _drawn_on(users: set[int], names: dict[int, Names], demos: set[int]) -> set[int]:
    """`users`, and the cells among `names` on which they depend."""
    imported = {name for index in names.keys() - demos for name in names[index].imports}
    data = {name for index in names.keys() & demos for name in names[index].assigns}
    while True:
        needed = {name for index in users for name in names[index].reads}
        more = {
            index
            for index in names.keys() - users
            if (names[index].binds - (names[index].imports & imported)) & needed
            # Reading is enough: `fill(a)` may change `a`.
            or names[index].reads & needed & data
        }
        if not more:
            return users
        users = users | more


def steps(notebook: NotebookNode, indices: list[int]) -> tuple[Step, ...]:
    return tuple(Step(notebook.cells[i].source, is_test(notebook.cells[i])) for i in indices)
