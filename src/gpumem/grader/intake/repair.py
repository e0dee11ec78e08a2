"""Rebuilds a hand-in on the instructor's notebook.

Every cell of the instructor's is restored, in its place. The student's answers fill the answer
cells, and whatever else they wrote follows the cell that it followed before.
"""

import copy
import re
from collections import defaultdict
from dataclasses import dataclass

from nbformat import NotebookNode, v4
from nbgrader.utils import is_solution

from gpumem.builder import points
from gpumem.course.names import names_in
from gpumem.grader.cells import ADDED, BLANK, BORROWED, DEMO, SHOWN, grade_id, is_test, plain, tags
from gpumem.grader.check_files import CHECK_CALL
from gpumem.grader.intake import editions
from gpumem.grader.intake.borrowing import with_borrowed
from gpumem.grader.intake.reading import Cell

BUILT_ID = re.compile(r"cell-\d+|markdown-[0-9a-f]{8}-\d+")
"""The id of a text cell that came with the lesson."""
NUMBERED_ID = re.compile(r"cell-\d+")
"""An id that counts cells, and so means another cell in another edition."""


@dataclass(eq=False)
class Piece:
    """A cell that the instructor's notebook lacks, and the instructor's cell that it follows."""

    cell: Cell
    after: int
    claims: int | None
    tags: tuple[str, ...]
    before_answer: bool = False

    @property
    def is_own_code(self) -> bool:
        return self.cell.kind == "code" and ADDED in self.tags

    @property
    def is_prose(self) -> bool:
        """JupyterLab's new cells are code, so an answer in words is often typed into one."""
        if not self.is_own_code:
            return ADDED in self.tags
        names = names_in(self.cell.source)
        return DEMO not in self.tags and not (names.reads or names.binds)


@dataclass(frozen=True)
class Repaired:
    notebook: NotebookNode
    has_work: bool


class Template:
    def __init__(self, release: NotebookNode, full: dict[str, str]) -> None:
        """`full` has the locked cells' text, hidden tests included, by grade id."""
        self.release, self._full = release, full
        self._cells: list[NotebookNode] = release.cells
        self._by_grade_id = {grade_id(cell): i for i, cell in enumerate(self._cells)}
        ids = {cell.get("id", ""): i for i, cell in enumerate(self._cells)}
        self._by_id = {id: i for id, i in ids.items() if id and not NUMBERED_ID.fullmatch(id)}
        self._by_grade_id.pop("", None)
        self._by_text: dict[str, list[int]] = defaultdict(list)
        for index, cell in enumerate(self._cells):
            self._by_text[plain(cell.source)].append(index)
        self._answers = [i for i, cell in enumerate(self._cells) if is_solution(cell)]
        written = [i for i in self._answers if self._cells[i].cell_type == "markdown"]
        self._questions = [i - 1 for i in written if i and _is_text(self._cells[i - 1])]
        headings = {i: plain(self._cells[i].source).partition("\n")[0] for i in self._answers}
        self._by_heading = {
            line: i
            for i, line in headings.items()
            if line.startswith("# ") and list(headings.values()).count(line) == 1
        }
        code = [i for i, cell in enumerate(self._cells) if cell.cell_type == "code"]
        # Until the extension is loaded, `from numba import cuda` would give another module.
        self._start = next((i for i in code[:1] if "%load_ext" in self._cells[i].source), -1)

    def repair(self, cells: list[Cell]) -> Repaired:
        pieces, seen = self._pieces(cells)
        answers = {}
        for index in self._answers:
            if answer := self._answer(index, pieces):
                answers[index] = answer
                pieces.remove(answer)
        for index in self._answers:
            if self._cells[index].cell_type == "code":
                self._gather(index, answers, pieces)
        for index in self._answers:
            if index not in answers and (shared := self._shared(index, answers, pieces)):
                answers[index] = shared
        superseded = self._superseded(pieces, seen)
        rebuilt = [_new_cell(piece) for piece in pieces if piece.after < 0]
        for index, original in enumerate(self._cells):
            beside = [piece for piece in pieces if piece.after == index]
            rebuilt += [_new_cell(piece) for piece in beside if piece.before_answer]
            if index not in superseded:
                rebuilt.append(self._restored(original, answers.get(index)))
            rebuilt += [_new_cell(piece) for piece in beside if not piece.before_answer]
        notebook = v4.new_notebook(metadata=copy.deepcopy(self.release.metadata))
        notebook.cells = with_borrowed(rebuilt)
        for number, cell in enumerate(notebook.cells):
            if not cell.get("id"):
                cell.id = f"added-{number}"
        return Repaired(notebook, bool(answers))

    def _superseded(self, pieces: list[Piece], seen: set[int]) -> set[int]:
        """The demonstrations in whose place the student had others: changed, or another edition's.

        Run after those, they would undo what the student's answers rely on.
        """
        absent = {i for i, cell in enumerate(self._cells) if _is_demonstration(cell)} - seen
        if any(ADDED not in piece.tags for piece in pieces):
            return absent
        own = {name for p in pieces if p.is_own_code for name in names_in(p.cell.source).provides}
        return {index for index in absent if names_in(self._cells[index].source).binds & own}

    def _restored(self, original: NotebookNode, answer: Piece | None) -> NotebookNode:
        cell = copy.deepcopy(original)
        if answer:
            cell.source = answer.cell.source
        elif is_solution(cell):
            cell.metadata.tags = sorted({*tags(cell), BLANK})
        else:
            cell.source = self._full.get(grade_id(cell), cell.source)
        return cell

    def _identify(self, cell: Cell, last: int) -> int | None:
        text = plain(cell.source)
        same = self._by_text.get(text, [])
        heading = self._by_heading.get(text.partition("\n")[0])
        for index in (heading, self._by_grade_id.get(cell.grade_id), self._by_id.get(cell.id)):
            if index is not None:
                return index
        return next((index for index in same if index > last), same[-1] if same else None)

    def _pieces(self, cells: list[Cell]) -> tuple[list[Piece], set[int]]:
        """What the hand-in has that the instructor's notebook lacks, and which cells both have."""
        pieces, last = [], -1
        seen: set[int] = set()
        for cell in cells:
            if BORROWED in cell.tags:
                continue
            index, typed = self._typed_into_question(cell) or (self._identify(cell, last), "")
            # A second copy of a cell, pasted further down, stays where it was pasted.
            if index is not None and index not in seen:
                seen.add(last := index)
            if typed:
                pieces.append(Piece(Cell("markdown", typed), last, None, (ADDED,)))
            elif own_tags := self._tags(cell, None if index is None else self._cells[index]):
                pieces.append(Piece(cell, max(last, self._start), index, own_tags))
        return pieces, seen

    def _typed_into_question(self, cell: Cell) -> tuple[int, str] | None:
        """If it is the text above a written answer with more added: its place, and the rest."""
        text = plain(cell.source)
        if cell.kind == "code" or cell.grade_id or text in self._by_text:
            return None
        for index in self._questions:
            # It may have been given points since the student got it.
            question = plain(self._cells[index].source)
            for asked in (question, points.unstated(question)):
                if asked in text and not self._handed_out(text):
                    return index, points.unstated(text.replace(asked, "")).strip()
        return None

    def _tags(self, cell: Cell, original: NotebookNode | None) -> tuple[str, ...]:
        """How a cell of the hand-in goes into the repaired notebook: with no tags, not at all."""
        text = plain(cell.source)
        if not text or text in self._by_text:
            return ()
        if original is not None and is_solution(original):
            # Only a starter keeps the cell's heading: a lesson's cell pasted here is an answer.
            is_starter = text.partition("\n")[0] in self._by_heading and self._handed_out(text)
            return () if is_starter else (ADDED,)
        if original is not None and text == plain(self._full.get(grade_id(original), "")):
            return ()
        if cell.kind != "code":
            is_lesson = original is not None or BUILT_ID.fullmatch(cell.id)
            return () if is_lesson or self._handed_out(text) else (ADDED,)
        if self._handed_out(text):
            return () if CHECK_CALL.search(text) else (DEMO,)
        optional = original is not None and (is_test(original) or DEMO in tags(original))
        return (ADDED, DEMO) if optional or DEMO in cell.tags else (ADDED,)

    def _handed_out(self, text: str) -> bool:
        episode = self.release.metadata.get("gpumem", {}).get("episode")
        return bool(episode) and editions.is_handed_out(episode, text)

    def _answer(self, index: int, pieces: list[Piece]) -> Piece | None:
        """Of the cells that say they are this answer, the last that Run All would reach."""
        claims = [piece for piece in pieces if piece.claims == index]
        if not claims and self._cells[index].cell_type == "markdown":
            near = [p for p in pieces if p.after in (index - 1, index) and p.is_prose]
            claims = [piece for piece in near if piece.cell.kind != "code"] or near
        in_place = [piece for piece in claims if piece.claims == piece.after] or claims
        for piece in in_place[:-1]:
            piece.before_answer = True
        return in_place[-1] if in_place else None

    def _gather(self, index: int, answers: dict[int, Piece], pieces: list[Piece]) -> None:
        """Brings an answer written in another cell to its test."""
        if index in answers and "raise NotImplementedError" not in answers[index].cell.source:
            return
        code = [piece for piece in pieces if piece.is_own_code]
        names = self._asked_for(index)
        asking = [i for i in self._answers if self._asked_for(i) & names]
        for piece in code:
            nearest = min(asking, key=lambda i: abs(i - piece.after), default=None)
            if nearest == index and names_in(piece.cell.source).binds & names:
                piece.after, piece.before_answer, piece.claims = index, False, None
                piece.tags = (ADDED,)
        here = [p for p in code if p.after == index and names_in(p.cell.source).binds & names]
        if here and index not in answers:
            answers[index] = here[-1]
            for piece in code[: code.index(here[-1])]:
                piece.before_answer |= piece.after == index
            pieces.remove(here[-1])

    def _shared(self, index: int, answers: dict[int, Piece], pieces: list[Piece]) -> Piece | None:
        """A cell that answers this exercise too, though it was placed with another.

        It runs again here, or the starter would replace what it defined.
        """
        names = self._asked_for(index)
        # Where two exercises ask for one name, an answer to one is none to the other.
        names -= {name for i in self._answers if i != index for name in self._asked_for(i)}
        code = [piece for piece in (*pieces, *answers.values()) if piece.is_own_code]
        return next((p for p in reversed(code) if names_in(p.cell.source).binds & names), None)

    def _asked_for(self, index: int) -> frozenset[str]:
        cell = self._cells[index]
        if cell.cell_type != "code":
            return frozenset()
        return names_in(cell.source).provides


def _new_cell(piece: Piece) -> NotebookNode:
    new = v4.new_code_cell if piece.cell.kind == "code" else v4.new_markdown_cell
    cell = new(piece.cell.source, metadata={"tags": list(piece.tags)})
    del cell["id"]
    return cell


def _is_text(cell: NotebookNode) -> bool:
    return cell.cell_type == "markdown" and bool(plain(cell.source)) and not is_solution(cell)


def _is_demonstration(cell: NotebookNode) -> bool:
    return DEMO in tags(cell) and SHOWN not in tags(cell) and not grade_id(cell)
