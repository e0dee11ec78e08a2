"""Tells a starter that is still blank from an answer with its `raise` left in."""

import ast
import re
from types import CodeType

from gpumem.checks.failure import Failure, NotDone
from gpumem.checks.source import statements_of
from gpumem.course import episode as episodes
from gpumem.errors import UserError
from gpumem.trace.site import Site

BLANK = "raise NotImplementedError()"
_SOLUTION = re.compile(r"BEGIN SOLUTION.*?END SOLUTION", re.DOTALL)


def leftover(code: CodeType, episode: str) -> Failure | None:
    """Points at the starter's `raise` in a function. Raises `NotDone` if it has nothing else."""
    statements = statements_of(code)
    raises = [node for node in statements if ast.unparse(node).startswith(BLANK.removesuffix("()"))]
    if statements and not raises:
        return None
    written = {
        Site(code.co_filename, node.lineno).text
        for node in statements
        if node not in raises and not _is_filler(node)
    }
    if not written or written <= _starter_lines(episode):
        raise NotDone(f"Replace the line `{BLANK}` in `{code.co_name}` with your code.")
    return Failure(
        f"`{code.co_name}` has your code, but also the starter's line `{BLANK}`, which stops it."
        " Delete that line.",
        "blank-left",
        Site(code.co_filename, raises[0].lineno),
    )


def _is_filler(node: ast.stmt) -> bool:
    docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return docstring or isinstance(node, ast.Pass)


def _starter_lines(episode: str) -> set[str]:
    """The code that the episode's answer cells hold before anyone writes in them."""
    try:
        exercises = episodes.load(episode).exercises
    except UserError:
        return set()  # An exam is released without its source.
    given = "\n".join(_SOLUTION.sub("", exercise.source) for exercise in exercises)
    return {line.strip() for line in given.splitlines()}
