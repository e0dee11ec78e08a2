"""Lets a student's cell use what the notebook defines further down.

In a live notebook the student runs the later cell, and goes back. A grader runs from top to
bottom, so it puts a copy of the definition before the cell that needs it.
"""

import builtins
from collections import defaultdict

from nbformat import NotebookNode, v4
from nbgrader.utils import is_solution

from gpumem.course.names import definitions, names_in
from gpumem.grader.cells import ADDED, BORROWED, DEMO, is_students, is_test, is_throwaway, tags

BUILT_IN = frozenset(vars(builtins))


def with_borrowed(cells: list[NotebookNode]) -> list[NotebookNode]:
    lender = Lender(cells)
    extended = []
    untested: set[str] = set()
    for index, cell in enumerate(cells):
        for source in lender.sources_for(index) if _borrows(cell) else ():
            # A later exercise may reuse the name of an answer that still waits for its test.
            if untested.isdisjoint(names_in(source).provides):
                extended.append(v4.new_code_cell(source, metadata={"tags": [BORROWED]}))
                extended[-1].id = f"borrowed-{len(extended)}"
        extended.append(cell)
        if is_test(cell):
            untested.clear()
        elif is_solution(cell) and _defines(cell):
            untested |= names_in(cell.source).provides
    return extended


def _defines(cell: NotebookNode) -> bool:
    return cell.cell_type == "code" and not is_test(cell) and not is_throwaway(cell)


def _borrows(cell: NotebookNode) -> bool:
    return _defines(cell) and is_students(cell) and DEMO not in tags(cell)


class Lender:
    def __init__(self, cells: list[NotebookNode]) -> None:
        self._cells = cells
        self._tests = [index for index, cell in enumerate(cells) if is_test(cell)]
        self._binders: dict[str, list[int]] = defaultdict(list)
        for index, cell in enumerate(cells):
            for name in names_in(cell.source).binds if _defines(cell) else ():
                self._binders[name].append(index)

    def sources_for(self, user: int) -> list[str]:
        """The code that must run before this cell, for the names that nothing above it defines."""
        wanted: dict[int, set[str]] = defaultdict(set)
        sources = {}
        pending = [(name, user) for name in names_in(self._cells[user].source).reads]
        while pending:
            name, reader = pending.pop()
            for index in self._seen_from(reader, name):
                cell = self._cells[index]
                if name in wanted[index] or index == reader == user:
                    continue
                wanted[index].add(name)
                if index >= user:
                    sources[index] = definitions(cell.source, wanted[index])
                    pending += [(read, index) for read in names_in(sources[index]).reads]
                elif not _borrows(cell):
                    pending += [(read, user) for read in names_in(cell.source).reads]
        return [sources[index] for index in sorted(sources)]

    def _seen_from(self, reader: int, name: str) -> list[int]:
        """The cells that give a name its meaning for this reader.

        That is the last to bind it up to the reader, or else the last before the first test that
        finds it defined. So of two exercises that reuse a name, the nearer one counts.
        """
        ends = [reader]
        if name not in BUILT_IN:
            ends += [*(test for test in self._tests if test > reader), len(self._cells)]
        for end in ends:
            if binders := [index for index in self._binders[name] if index <= end]:
                # The student's own cells may build a value in steps.
                return [i for i in binders[:-1] if ADDED in tags(self._cells[i])] + binders[-1:]
        return []
