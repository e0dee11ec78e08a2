"""Decides which cells of a repaired notebook must run."""

from nbformat import NotebookNode
from nbgrader.utils import is_solution

from gpumem.grader.intake.repair import ADDED, DEMO, is_test, tags
from gpumem.grader.names import names_in
from gpumem.grader.running.job import Step

SHOWN = "feedback"
"""The tag of a cell whose pictures go into the student's feedback."""


def cells_to_run(notebook: NotebookNode) -> list[int]:
    """All code, less the demonstrations that nothing else draws on."""
    code = {
        index: cell
        for index, cell in enumerate(notebook.cells)
        if cell.cell_type == "code"
        # What a %%virtual cell assigns does not outlive it.
        and (SHOWN in tags(cell) or not cell.source.lstrip().startswith("%%virtual"))
    }
    names = {index: names_in(cell.source) for index, cell in code.items()}
    demos = {i for i, cell in code.items() if DEMO in tags(cell) and SHOWN not in tags(cell)}
    chosen = set(code) - demos
    if any(names[i].opaque for i in chosen if is_solution(code[i]) or ADDED in tags(code[i])):
        return sorted(code)
    imported = {name for index in chosen for name in names[index].imports}
    data = {name for index in demos for name in names[index].assigns}
    while True:
        needed = {name for index in chosen for name in names[index].reads}
        more = {
            index
            for index in demos - chosen
            if (names[index].binds - (names[index].imports & imported)) & needed
            # Reading is enough: `fill(a)` may change `a`.
            or names[index].reads & needed & data
        }
        if not more:
            return sorted(chosen)
        chosen |= more


def steps(notebook: NotebookNode, indices: list[int]) -> tuple[Step, ...]:
    return tuple(Step(notebook.cells[i].source, is_test(notebook.cells[i])) for i in indices)
