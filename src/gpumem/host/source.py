"""The syntax tree of the code that a frame is running."""

import ast
import linecache
import warnings
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from types import CodeType

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


@lru_cache(maxsize=256)
def tree_of(filename: str, code: CodeType) -> ast.Module:
    """The whole file or cell, or an empty module where Python kept no source.

    `code` is part of the cache's key, since a file can be edited and run again.
    """
    return parsed(filename)


def parsed(filename: str) -> ast.Module:
    return _parse("".join(linecache.getlines(filename)))


def lines_of(node: ast.stmt) -> range:
    """The lines of a statement, with any decorators."""
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or first) + 1)


def definition_of(code: CodeType) -> ast.FunctionDef | None:
    wanted = code.co_name, code.co_firstlineno
    for node in ast.walk(tree_of(code.co_filename, code)):
        if isinstance(node, ast.FunctionDef) and (node.name, lines_of(node).start) == wanted:
            return node
    return None


def call_at(tree: ast.Module, code: CodeType, offset: int) -> tuple[ast.expr, ast.stmt] | None:
    """The call or subscript that the instruction at this offset makes, and its statement."""
    _, line, _, column = next(islice(code.co_positions(), offset // 2, None))
    for statement in _statements_at(tree, line or 0):
        # A closing bracket belongs to one expression only, where several may start together.
        for node in ast.walk(statement):
            if not isinstance(node, ast.Call | ast.Subscript):
                continue
            if (node.end_lineno, node.end_col_offset) == (line, column):
                return node, statement
    return None


def _statements_at(node: ast.AST, line: int) -> Iterator[ast.stmt]:
    """The statements that span a line, innermost first."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ExceptHandler | ast.match_case):
            yield from _statements_at(child, line)
        elif isinstance(child, ast.stmt) and line in lines_of(child):
            yield from _statements_at(child, line)
            yield child


@lru_cache(maxsize=16)
def _parse(source: str) -> ast.Module:
    try:
        # The student saw any SyntaxWarning when the code was compiled.
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError):
        return ast.Module(body=[], type_ignores=[])
