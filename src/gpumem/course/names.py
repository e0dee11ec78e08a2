"""The global names that a cell binds and reads, found without running it."""

import ast
import re
import symtable
import warnings
from collections.abc import Set
from dataclasses import dataclass
from functools import lru_cache

from IPython.core.inputtransformer2 import TransformerManager

PYTHON_MAGICS = re.compile(r"\A\s*%%(time|timeit|capture|prun)\b.*")
IDLE_MAGICS = re.compile(r"^( *)(?:!(?!=)|%(?:pip|conda|matplotlib|load_ext)\b).*", re.MULTILINE)
DEFINITION = re.compile(r"^(?:(?:def|class) +(\w+)|(\w+) *(?::[^=\n]+)?=(?!=))", re.MULTILINE)
# With these, code can reach a global that it never names.
DYNAMIC = {"globals", "vars", "eval", "exec", "locals", "get_ipython"}
DEFINING = (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)


@dataclass(frozen=True)
class Names:
    binds: frozenset[str]
    assigns: frozenset[str]
    """Those of `binds` that hold data, which a later cell could change in place."""
    imports: frozenset[str]
    reads: frozenset[str]
    """Less the functions, classes and modules that the cell itself provides."""
    opaque: bool
    """The cell may read globals that `reads` does not show."""

    @property
    def provides(self) -> frozenset[str]:
        """What the cell itself makes: `binds`, less what it only imports."""
        return self.binds - self.imports


@lru_cache(maxsize=2048)
def names_in(source: str) -> Names:
    try:
        with warnings.catch_warnings(action="ignore"):
            python = _python(source)
            table = symtable.symtable(python, "<cell>", "exec")
            tree = ast.parse(python)
    except Exception:
        # An answer with a slip in it must still be found, so that its author is told of the slip.
        found = frozenset(a or b for a, b in DEFINITION.findall(source))
        return Names(found, frozenset(), frozenset(), frozenset(), opaque=False)
    symbols = table.get_symbols()
    imports = {s.get_name() for s in symbols if s.is_imported()}
    assigns = {s.get_name() for s in symbols if s.is_assigned() and not s.is_namespace()}
    binds = imports | {s.get_name() for s in symbols if s.is_assigned()}
    reads = {s.get_name() for s in symbols if s.is_referenced()}
    scopes = table.get_children()
    while scopes:
        scope = scopes.pop()
        scopes += scope.get_children()
        reads |= {s.get_name() for s in scope.get_symbols() if s.is_global()}
    reads -= binds - assigns
    opaque = bool(reads & DYNAMIC)
    for node in ast.walk(tree):
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            reads |= {node.target.id} & assigns
    return Names(frozenset(binds), frozenset(assigns), frozenset(imports), frozenset(reads), opaque)


def definitions(source: str, wanted: Set[str]) -> str:
    """As much of a cell as defines these names, on the lines where it stood.

    If one of them holds data, that is the whole cell: any statement might change it.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            python = _python(source)
            body = ast.parse(python).body
    except Exception:
        return source
    kept = [node for node in body if names_in(ast.unparse(node)).binds & wanted]
    if not all(isinstance(node, DEFINING) for node in kept):
        return source
    lines = python.split("\n")
    # IPython drops a cell's leading blank lines, so the first must hold something.
    copied = [lines[0] if lines[0].startswith("#") else "# From a later cell"] + [""] * len(lines)
    for node in kept:
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        copied[first - 1 : node.end_lineno] = lines[first - 1 : node.end_lineno]
    return "\n".join(copied).rstrip()


def _python(source: str) -> str:
    plain = IDLE_MAGICS.sub(r"\1pass", PYTHON_MAGICS.sub("", source))
    return TransformerManager().transform_cell(plain)
