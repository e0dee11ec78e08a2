"""An episode's check file, rewritten for a process that must not know all that is in it.

The text is written afresh from the syntax tree, so comments go too.
"""

import ast
import functools
from collections.abc import Iterable, Iterator
from pathlib import Path

from gpumem.builder import pruning
from gpumem.checks import catalogue
from gpumem.checks.catalogue import Check
from gpumem.course import location, manifest
from gpumem.errors import UserError
from gpumem.host.source import lines_of

HEADER = "# The checks of {name}.ipynb. Keep this file beside it. Changing it changes no grade.\n"
SECRET_ARGUMENTS = ("hidden", "expected", "wrong", "rules")


def for_grading(episode: str) -> bytes:
    """What a hand-in's process gets: every case, and predictions sealed."""
    path = catalogue.path(episode)
    return _for_grading(path, path.read_bytes())


@functools.lru_cache(maxsize=32)
def _for_grading(path: Path, code: bytes) -> bytes:
    return ast.unparse(_rewrite(path, _Docstrings(), seal=True)).encode()


def for_release(episode: str) -> bytes | None:
    """What students get: the visible cases, and in an exam no prediction or explanation.

    None for the stock course, whose checks students have, and for a version 1 manifest, which
    cannot say that an episode is an exam.
    """
    if location.root() == location.STOCK:
        return None
    course = manifest.load()
    if course.version == 1:
        return None
    # What the manifest does not list as a lesson is kept as close as an exam.
    path, exam = catalogue.path(episode), all(entry.name != episode for entry in course.lessons)
    tree = _rewrite(path, _Secrets(["hidden", "explanation"] if exam else ["hidden"]), seal=exam)
    code = f"{HEADER.format(name=episode)}{ast.unparse(tree)}\n".encode()
    released = catalogue.run(code, Path(f"{episode}{catalogue.HANDED_OUT}"))
    if exam and (leak := next(_leaks(path, tree, released.values()), None)):
        raise UserError(f"{path}: {leak}")
    return code


def _rewrite(path: Path, remover: ast.NodeTransformer, seal: bool) -> ast.Module:
    checks = catalogue.load(path.stem).values()
    sealed = [check for check in checks if seal and check.shape]
    statements, roots = [], []
    for node in remover.visit(ast.parse(path.read_bytes())).body:
        declared = [check for check in checks if check.line in lines_of(node)]
        secret = [check for check in declared if check in sealed]
        if secret and secret != declared:
            raise UserError(
                f"{path}, line {node.lineno}: declare {secret[0].name} in a statement of its own, "
                "apart from exercises that run code, so that its answer can be kept from students."
            )
        if not secret and not isinstance(node, ast.Pass):
            statements.append(node)
            roots += [node] if declared else []
    twins = ["from gpumem.checks.forms import sealed"] if sealed else []
    for check in sealed:
        shape = "".join(f", {key}={value!r}" for key, value in (check.shape or {}).items())
        twins.append(f"sealed({check.name!r}, points={float(check.points)!r}{shape})")
    return ast.Module([*pruning.needed(statements, roots), *ast.parse("\n".join(twins)).body], [])


class _Docstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        if isinstance(node.value, ast.Constant):
            return ast.copy_location(ast.Pass(), node)
        return self.generic_visit(node)


class _Secrets(_Docstrings):
    """Also removes some keyword arguments, and the branch that only hidden cases take."""

    def __init__(self, arguments: list[str]) -> None:
        self._arguments = arguments

    def visit_Call(self, node: ast.Call) -> ast.AST:
        node.keywords = [keyword for keyword in node.keywords if keyword.arg not in self._arguments]
        return self.generic_visit(node)

    def visit_If(self, node: ast.If) -> ast.AST:
        match _when_visible(node.test):
            case True:
                node.test, node.orelse = ast.Constant(True), []
            case False:
                node.test, node.body = ast.Constant(False), [ast.Pass()]
        return self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if (holds := _when_visible(node.test)) is None:
            return self.generic_visit(node)
        return self.visit(node.body if holds else node.orelse)


def _when_visible(test: ast.expr) -> bool | None:
    """What a condition comes to in a visible case, if `case.hidden` settles it."""
    match test:
        case ast.Attribute(value=ast.Name(id="case"), attr="hidden"):
            return False
        case ast.UnaryOp(op=ast.Not()):
            holds = _when_visible(test.operand)
            return None if holds is None else not holds
        case ast.BoolOp():
            deciding = isinstance(test.op, ast.Or)
            return deciding if deciding in map(_when_visible, test.values) else None
    return None


def _leaks(path: Path, kept: ast.Module, released: Iterable[Check]) -> Iterator[str]:
    """The ways in which an exam's secrets have outlived the rewriting."""
    for check in released:
        if check.hidden or check.explanation:
            yield f"give {check.name} its `hidden=` and `explanation=` by name, in its own call."
        if check.form in ("predict", "order") and not check.is_sealed:
            yield f"{check.name} would show its answer. Use prediction() or ordering() for it."
    variables = {name for node in kept.body for name in pruning.written(node)}
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.keyword) and node.arg in SECRET_ARGUMENTS:
            for name in sorted(_quoted(node.value) & variables):
                yield (
                    f"`{node.arg}=` on line {node.lineno} takes its value from {name}, which "
                    "students would get, as a visible case uses it too. Give each its own variable."
                )


def _quoted(value: ast.expr) -> set[str]:
    """The variables whose values this takes as they are, for itself or for its items."""
    items = value.values if isinstance(value, ast.Dict) else getattr(value, "elts", [value])
    return {name for item in items for name in pruning.owner(item)}
