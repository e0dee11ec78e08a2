"""How the student would write the array that a variable of the IR holds."""

from numba.core import ir, types

from gpumem.virtual.frontends.numba.translation.callables import CalleeType
from gpumem.virtual.frontends.numba.translation.inference import Typed, holds_memory


def spell(typed: Typed, variable: str) -> str:
    """Such as `a`, `v.elements` or `pair[0]`. A slice or a record goes by its array's name."""
    if not variable.startswith("$"):
        return variable.partition(".")[0]
    kinds = typed.state.typemap
    value = next(iter(typed.state.func_ir._definitions[variable]), None)
    if isinstance(value, ir.Var):
        return spell(typed, value.name)
    if not isinstance(value, ir.Expr):
        return ""
    sources = [each.name for each in value.list_vars() if holds_memory(kinds[each.name])]
    if not sources:
        kind = kinds[value.func.name] if value.op == "call" else None
        if isinstance(kind, CalleeType):
            return kind.callee.name
        return f"{getattr(getattr(kind, 'typing_key', None), '__name__', 'pointer')}(...)"
    name = spell(typed, sources[0])
    if value.op == "getattr" and not isinstance(kinds[variable], types.BoundFunction):
        return f"{name}.{value.attr}"
    if value.op == "static_getitem" and isinstance(kinds[sources[0]], types.BaseTuple):
        return f"{name}[{value.index}]"
    return name
