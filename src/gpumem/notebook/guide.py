"""Says which cell to run first, where a cell cannot work without an earlier one.

A lesson's own cell is held back before it starts, since using freed memory can spoil the GPU
until a restart. A cell that the student wrote or changed always runs.

This is an extension of its own, which `gpumem lab` loads into each new kernel: after a restart
it must speak before `%load_ext gpumem` has been run.
"""

import ast
import os
import traceback
from pathlib import Path
from types import TracebackType

from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell

from gpumem.course import lesson as lessons
from gpumem.course.lesson import Cell, Lesson, quoted
from gpumem.course.names import names_in
from gpumem.course.recognition import may_read, recognise
from gpumem.host import site
from gpumem.host.patches import Patches
from gpumem.notebook import messages, readiness
from gpumem.notebook.readiness import Readiness
from gpumem.notebook.tracebacks import show_trimmed
from gpumem.session import in_use
from gpumem.trace.log import Trace

HANDLED = (Exception, KeyboardInterrupt)


class Guide(ast.NodeTransformer):
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._seen: set[str] = set()
        """The text of each cell that this kernel has been asked to run."""
        self._running = ""
        self._held_back = False
        self.patches = Patches()

    def before_cell(self, info: ExecutionInfo) -> None:
        self._running = info.raw_cell or ""
        self._seen.add(self._running)
        advice = self._is_attended and self._why_not_run()
        self._held_back = bool(advice)
        if advice:
            messages.show_advice(advice)

    def after_cell(self, result: ExecutionResult | None) -> None:
        # The cell that loads this extension began before `before_cell` could see it.
        if result and result.info:
            self._seen.add(result.info.raw_cell or "")
        self._held_back = False

    def visit_Module(self, node: ast.Module) -> ast.Module:
        return ast.Module([], []) if self._held_back else node

    def about_error(self, error: BaseException) -> str:
        """Which lesson cell would have defined the name that a running cell lacked, or ""."""
        name = error.name if isinstance(error, NameError) else None
        if not name or not self._is_attended or name in names_in(self._running).binds:
            return ""
        lesson = self._lesson()
        cell = lesson.defining(name) if lesson else None
        # An answer may use no demonstration, so inside a function such a name is a slip.
        if lesson is None or cell is None or (cell.is_demonstration and _in_function(error)):
            return ""
        cells = lesson.to_run(cell, self._readiness().usable)
        return f"{lessons.undefined([name])} {lessons.run_first(cells)}"

    def _why_not_run(self) -> str:
        needed = lessons.needs(self._running)
        state = self._readiness(needed)
        # Reading the course takes a second or two, so it waits until something is amiss.
        if needed <= state.usable and not (state.unwritten and may_read(self._running)):
            return ""
        lesson = self._lesson()
        cell = lesson.find(self._running) if lesson else None
        if lesson is None or cell is None:
            return ""
        state = self._readiness()
        *earlier, _ = lesson.to_run(cell, state.usable, state.unwritten)
        return _advice(cell, state, earlier) if earlier else ""

    def _readiness(self, names: frozenset[str] | None = None) -> Readiness:
        namespace = self._shell.ns_table["builtin"] | self._shell.user_ns
        if names is not None:
            namespace = {name: namespace[name] for name in names & namespace.keys()}
        gpu = in_use()
        if gpu is None:
            namespace.pop("gpumem", None)  # A check cell imports it, but chooses no GPU.
        return readiness.of(namespace, gpu.trace if gpu else Trace())

    def _lesson(self) -> Lesson | None:
        file = Path(os.environ.get("JPY_SESSION_NAME", "")).stem
        lesson = recognise(self._seen, file)
        # A notebook of the student's own may share a line with a lesson, but not its first cell.
        if lesson and in_use() and lesson.cells[0] not in map(lesson.find, self._seen):
            return None
        return lesson

    @property
    def _is_attended(self) -> bool:
        return not getattr(self._shell, "unattended", False)


def _advice(cell: Cell, state: Readiness, earlier: list[Cell]) -> str:
    if unfinished := sorted(cell.needs & state.unfinished):
        reason = f"`raise NotImplementedError()` is still in {quoted(unfinished)}."
        return f"Not done yet: {reason} {lessons.run_first(earlier, verb='Finish and run')}"
    if not in_use():
        reason = "The kernel is new, or was restarted."
    elif freed := sorted(cell.needs & state.freed):
        reason = f"The memory of {quoted(freed)} has already been freed."
    elif missing := sorted(cell.needs - state.defined):
        reason = lessons.undefined(missing)
    else:
        empty = sorted(state.unwritten.intersection(cell.reads))
        reason = f"Nothing has been written to {quoted(empty)} yet."
    return f"This cell was not run. {reason} {lessons.run_first(earlier)}"


def _in_function(error: BaseException) -> bool:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame.name for frame in frames if site.is_students(frame.filename)]
    return bool(own) and own[-1].isidentifier()


_loaded: list[Guide] = []


def about_error(error: BaseException) -> str:
    return _loaded[-1].about_error(error) if _loaded else ""


def _show_error(
    shell: InteractiveShell,
    kind: type[BaseException],
    error: BaseException,
    trace: TracebackType,
    tb_offset: int | None = None,
) -> None:
    if advice := about_error(error):
        messages.show_advice(f"This cell stopped. {advice}")
    else:
        show_trimmed(shell, kind, error, trace, tb_offset)


def load_ipython_extension(shell: InteractiveShell) -> None:
    guide = Guide(shell)
    _loaded.append(guide)
    patches = guide.patches
    patches.hook(shell, "pre_run_cell", guide.before_cell)
    patches.hook(shell, "post_run_cell", guide.after_cell)
    shell.ast_transformers.append(guide)
    patches.undo_with("shell.ast_transformers", shell.ast_transformers.remove, guide)
    if not shell.custom_exceptions:
        shell.set_custom_exc(HANDLED, _show_error)
        patches.undo_with("shell.custom_exceptions", _leave_errors_to_ipython, shell)


def _leave_errors_to_ipython(shell: InteractiveShell) -> None:
    if shell.custom_exceptions == HANDLED:
        shell.set_custom_exc((), None)


def unload_ipython_extension(shell: InteractiveShell) -> None:
    _loaded.pop().patches.close()
