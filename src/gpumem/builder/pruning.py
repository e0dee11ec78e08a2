"""Takes out of a module whatever some of its top-level statements can do without."""

import ast
from collections.abc import Collection

from gpumem.course.names import names_in
from gpumem.host.source import Definition


def needed(statements: list[ast.stmt], roots: Collection[ast.stmt]) -> list[ast.stmt]:
    """The roots, with each statement that sets or changes a variable which they come to read.

    Imports stay, and so does a statement that sets nothing, as it is there for its effect.
    """
    imported = {name for node in statements if _is_import(node) for name in _globals(node)}
    writes = {node: written(node) - imported for node in statements}
    kept = {node for node in statements if node in roots or not writes[node]}
    kept -= {node for node in statements if isinstance(node, ast.Assert)}
    fresh = kept
    while fresh:
        reads = {name for node in fresh for name in _globals(node)}
        fresh = {node for node in statements if node not in kept and writes[node] & reads}
        kept = kept | fresh
    return [node for node in statements if node in kept]


def written(node: ast.AST) -> set[str]:
    """The variables that a top-level statement sets, or changes in place."""
    match node:
        case _ if isinstance(node, Definition):
            return {node.name}
        case ast.Name(ctx=ast.Store() | ast.Del()):
            return {node.id}
        case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
            return owner(node)
        case ast.Expr(value=ast.Call(func=ast.Attribute() as method)):
            return owner(method)
        case ast.comprehension():
            return set()
        case ast.For():
            return {name for inner in (*node.body, *node.orelse) for name in written(inner)}
    return {name for child in ast.iter_child_nodes(node) for name in written(child)}


def owner(node: ast.expr) -> set[str]:
    """`a` for `a`, `*a` or `a.b[1]`, and nothing for an expression that works a value out."""
    while isinstance(node, ast.Subscript | ast.Attribute | ast.Starred):
        node = node.value
    return {node.id} if isinstance(node, ast.Name) else set()


def _is_import(node: ast.stmt) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom)


def _globals(node: ast.stmt) -> frozenset[str]:
    """Every global name that it mentions, inside its functions too."""
    names = names_in(ast.unparse(node))
    return names.reads | names.binds
