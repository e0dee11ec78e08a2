"""The syntax tree of the code that a frame is running."""

import ast
import linecache
import warnings
from functools import lru_cache
from types import CodeType


@lru_cache(maxsize=256)
def tree_of(filename: str, code: CodeType) -> ast.Module:
    """The whole file or cell, or an empty module where Python kept no source.

    `code` is part of the cache's key, since a file can be edited and run again.
    """
    return parsed(filename)


def parsed(filename: str) -> ast.Module:
    return _parse("".join(linecache.getlines(filename)))


def definition_of(code: CodeType) -> ast.FunctionDef | None:
    for node in ast.walk(tree_of(code.co_filename, code)):
        if isinstance(node, ast.FunctionDef):
            first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            if (node.name, first) == (code.co_name, code.co_firstlineno):
                return node
    return None


@lru_cache(maxsize=16)
def _parse(source: str) -> ast.Module:
    try:
        # The student saw any SyntaxWarning when the code was compiled.
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError):
        return ast.Module(body=[], type_ignores=[])
