"""Reads what went wrong, and what the checks recorded, out of a graded notebook."""

import builtins
import re
from dataclasses import asdict, dataclass, replace
from typing import Any

from nbconvert.filters import strip_ansi
from nbformat import NotebookNode

from gpumem.checks import causes
from gpumem.checks.result import WAITS_FOR
from gpumem.grader.cells import ADDED, errors, is_students, tags
from gpumem.grader.exercises import Exercise, exercises
from gpumem.grader.ledger import GRADED, Entry
from gpumem.grader.results import NO_RESULT, CheckResult, Part, read_result
from gpumem.grader.running.job import STOPPED

SYNTAX_ERRORS = ("SyntaxError", "IndentationError", "TabError")
QUOTED_LINE = re.compile(r"^(?:line |-+> )(\d+):? +(.+)", re.MULTILINE)
"""A line at which a traceback points, as the grader's shell and as IPython write it."""
CELL_FILE = re.compile(r" \([^()]*, line \d+\)$")
"""What a SyntaxError says of the file that stood for the cell."""
SHORT_ANSWER_LINES = 6
LONGEST_ERROR = 1000


@dataclass(frozen=True)
class Fault:
    """The first slip in one answer. Its texts are fit for the student, with code in backticks."""

    cause: str = ""
    """In the same words for all who made that slip. Work that was left blank has none."""
    message: str = ""
    line: int = 0
    code: str = ""
    kind: str = ""
    is_in_cell: bool = False
    """It is an error of the answer's cell itself, which kept the answer from being tested."""
    exercise: str = ""
    title: str = ""
    lost: float = 0


BLANK_WORK = Fault()


def read_entry(notebook: NotebookNode) -> Entry:
    """`notebook` is as nbgrader's GetGrades leaves it."""
    entry = Entry(GRADED)
    for exercise in exercises(notebook):
        for cell in exercise.cells:
            place = "an added cell" if ADDED in tags(cell) else exercise.name
            entry.notes += [f"In {place}: {e.evalue}" for e in errors(cell) if e.ename == STOPPED]
        if data := {
            key: value for result in exercise.results for key, value in result.data.items()
        }:
            entry.data[exercise.name] = data
        if (lost := round(exercise.points - exercise.score, 4)) <= 0:
            continue
        if trouble := _check_trouble(exercise):
            entry.to_decide.append(
                f"The check of {exercise.name} {trouble}, so it gave 0. "
                "Fix the check, or give a mark in formgrader."
            )
        elif fault := find_fault(exercise, notebook):
            fault = replace(fault, exercise=exercise.name, title=exercise.title, lost=lost)
            entry.faults.append(asdict(fault))
    return entry


def _check_trouble(exercise: Exercise) -> str:
    if broken := [result for result in exercise.results if result.status == "broken"]:
        return f"could not run ({broken[0].message[:200]})"
    if any(error.ename == NO_RESULT for test in exercise.tests for error in errors(test)):
        return "gave no valid result (did the notebook redefine it?)"
    return ""


def stored_faults(entry: Entry) -> list[Fault]:
    """One for each exercise that lost points."""
    found: dict[str, Fault] = {}
    for stored in entry.faults:
        fault = Fault(**stored) if isinstance(stored, dict) else _from_triple(stored)
        # A triple was stored for each part, and one with a kind names the slip behind the rest.
        if fault.exercise not in found or (fault.kind and not found[fault.exercise].kind):
            found[fault.exercise] = fault
    return list(found.values())


def _from_triple(stored: list[Any]) -> Fault:
    exercise, label, kind = stored
    cause = "" if label == "Not done" else _cause(Part(label, kind=kind))
    return Fault(cause, kind=kind, exercise=exercise, title=exercise)


def find_fault(exercise: Exercise, notebook: NotebookNode) -> Fault | None:
    """Why an answer fails its tests, if it does."""
    if exercise.is_blank:
        return BLANK_WORK
    for test in exercise.tests:
        result, raised = read_result(test), errors(test)
        if result and result.status in ("failed", "not-done"):
            return unjudged(exercise, result) or _of_parts(result, exercise)
        if raised:
            unreached = _answer_fault(exercise, never_defined=raised[0].ename == "NameError")
            return unreached or fault_in_test(raised[0], notebook)
    return None


def unjudged(exercise: Exercise, result: CheckResult) -> Fault | None:
    """Why the check never saw the student's answer, if it did not."""
    if fault := _answer_fault(exercise, never_defined=bool(result.not_run)):
        return fault
    if result.not_run and not exercise.is_blank:
        names = ", ".join(f"`{name}`" for name in result.not_run)
        message = f"The notebook ran from top to bottom without defining {names}."
        return Fault("a name that the check needs is not defined", message)
    return BLANK_WORK if result.status == "not-done" else None


def _answer_fault(exercise: Exercise, never_defined: bool) -> Fault | None:
    for error in (error for cell in exercise.answers for error in errors(cell)):
        line, code = last_line(error, exercise.answers)
        if error.ename in SYNTAX_ERRORS:
            cause = "a syntax error: Python cannot read the cell"
        elif error.ename == STOPPED:
            return Fault("the answer's cell had to be stopped", error.evalue, is_in_cell=True)
        elif never_defined and error.ename != "NotImplementedError":
            cause = f"the cell raises {error.ename} before the answer is defined"
        else:
            continue
        return Fault(cause, error_text(error), line, code, is_in_cell=True)
    return None


def _of_parts(result: CheckResult, exercise: Exercise) -> Fault:
    lost = [part for part in result.parts if part.earned < 1] or [Part("the check")]
    own = [p for p in lost if not p.follows and WAITS_FOR not in p.message] or lost
    # Wrong values are mostly the echo of a mistake that another part has named.
    part = min(own, key=lambda part: (part.kind in ("", "wrong-values"), not part.code))
    return Fault(_cause(part), part.message, part.line, part.code or _short(exercise), part.kind)


def _cause(part: Part) -> str:
    if part.cause:
        return part.cause
    if part.kind == "exception":
        return "the answer raises an error"
    return causes.of_kind(part.kind, part.label)


def _short(exercise: Exercise) -> str:
    """An answer of a few lines, such as a prediction, can be quoted whole."""
    lines = [line for cell in exercise.answers for line in cell.source.splitlines()]
    code = [line for line in lines if line.strip() and not line.lstrip().startswith("#")]
    return "\n".join(code) if len(code) <= SHORT_ANSWER_LINES else ""


def fault_in_test(error: NotebookNode, notebook: NotebookNode) -> Fault:
    """Gives only the error's type and the student's line: its text may quote a hidden input."""
    if error.ename == STOPPED:
        message = error.evalue.replace("This cell", "The check of your answer", 1)
        return Fault("the answer had to be stopped", message)
    if error.ename == NO_RESULT:
        return Fault("the check gave no result", error.evalue)
    if error.ename == "NotImplementedError":
        return BLANK_WORK
    line, code = last_line(error, [cell for cell in notebook.cells if is_students(cell)])
    if error.ename == "AssertionError":
        return Fault(
            "a test finds a wrong result", "A test failed with AssertionError.", line, code
        )
    name = error.ename if hasattr(builtins, error.ename) else "an error"
    return Fault(f"the answer raises {name}", f"A test failed with {name}.", line, code)


def error_text(error: NotebookNode) -> str:
    """For an error in one of the student's own cells."""
    if error.ename == STOPPED:
        return error.evalue
    return f"{error.ename}: {CELL_FILE.sub('', error.evalue)[:LONGEST_ERROR]}"


def last_line(error: NotebookNode, cells: list[NotebookNode]) -> tuple[int, str]:
    """The deepest line of a traceback that is in one of these cells."""
    for number, code in reversed(QUOTED_LINE.findall(strip_ansi("\n".join(error.traceback)))):
        if any(code.strip() in map(str.strip, cell.source.split("\n")) for cell in cells):
            return int(number[:9]), code.strip()
    return 0, ""
