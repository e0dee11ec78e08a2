"""Notices when the code that a failed call returned is never looked at."""

import ast
import dis
from functools import lru_cache
from types import CodeType

from gpumem.host import site
from gpumem.host.source import call_at, tree_of
from gpumem.trace.events import Event
from gpumem.trace.observed import IgnoredCode

SCOPES = (ast.Module, ast.FunctionDef, ast.AsyncFunctionDef)


def ignored_code(failed: Event) -> IgnoredCode | None:
    """Ask this during the failed call, while the student's frame still stands at it."""
    frame = site.student_frame()
    if frame is None or failed.error == "cudaErrorNotReady" or not failed.call.startswith("cuda"):
        return None
    variable = _dead_end(frame.f_code.co_filename, frame.f_code, frame.f_lasti, failed.call)
    if variable is None:
        return None
    return IgnoredCode(call=failed.call, site=failed.site, code=failed.error, variable=variable)


@lru_cache(maxsize=256)
def _dead_end(filename: str, code: CodeType, offset: int, function: str) -> str | None:
    """The unread variable that takes the code, "" if nothing takes it, None if it may be read."""
    tree = tree_of(filename, code)
    call, _ = call_at(tree, code, offset) or (None, None)
    if not isinstance(call, ast.Call) or ast.unparse(call.func).rpartition(".")[2] != function:
        return None
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    match parents[call]:
        case ast.Expr():
            # A notebook displays the value of a cell's last line instead of popping it.
            following = next(i for i in dis.get_instructions(code) if i.offset > offset)
            return "" if following.opname == "POP_TOP" else None
        case ast.Subscript(slice=ast.Constant(value=index)) if index != 0:
            return ""
        case ast.Assign(targets=[ast.Name(id=name) | ast.Tuple(elts=[ast.Name(id=name), *_])]):
            return None if _may_be_read(name, parents[call], parents) else name
    return None


def _may_be_read(name: str, assignment: ast.AST, parents: dict[ast.AST, ast.AST]) -> bool:
    for siblings in (getattr(parents[assignment], field, []) for field in ("body", "orelse")):
        if assignment in siblings:
            for statement in siblings[siblings.index(assignment) + 1 :]:
                if _mentions(statement, name, ast.Load):
                    return True
                if isinstance(statement, ast.Assign) and _mentions(statement, name, ast.Store):
                    return _read_by_a_function(name, _scope(assignment, parents))
    scope = _scope(assignment, parents)
    shared = any(
        isinstance(node, ast.Global | ast.Nonlocal) and name in node.names
        for node in ast.walk(scope)
    )
    return shared or _mentions(scope, name, ast.Load)


def _scope(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> ast.AST:
    while not isinstance(node, SCOPES):
        node = parents[node]
    return node


def _read_by_a_function(name: str, scope: ast.AST) -> bool:
    """Whether a function defined in the scope reads this very variable, not one of its own."""
    return any(
        isinstance(node, ast.FunctionDef)
        and node is not scope
        and _mentions(node, name, ast.Load)
        and not _mentions(node, name, ast.Store)
        and all(argument.arg != name for argument in node.args.args)
        for node in ast.walk(scope)
    )


def _mentions(tree: ast.AST, name: str, context: type[ast.expr_context]) -> bool:
    return any(
        isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, context)
        for node in ast.walk(tree)
    )
