"""From a jitted function and its arguments to a kernel that can be launched."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

from gpumem.trace.site import Site
from gpumem.virtual.engine import cache
from gpumem.virtual.engine.contract import Program
from gpumem.virtual.frontends.numba.forms import Form, fingerprint, form_of
from gpumem.virtual.frontends.numba.scope import Scope
from gpumem.virtual.frontends.numba.values import Jitted, Raise

_programs: dict[str, Program] = {}
"""Free of file names and addresses, so that a cell can move or be run again at no cost."""


@dataclass(slots=True, frozen=True)
class Kernel:
    parameters: tuple[str, ...]
    forms: tuple[Form, ...]
    scope: Scope
    program: Program


def compile_kernel(function: Jitted, arguments: Sequence[object]) -> Kernel:
    """Raises Numba's TypingError where a GPU's compiler would, or Unsupported."""
    forms = tuple(map(form_of, arguments))
    if forms not in function.compiled:
        chosen = forms
        if function.declared:
            from gpumem.virtual.frontends.numba.translation.signatures import declared_forms_for

            chosen = declared_forms_for(function.declared, forms)
        function.compiled[forms] = _compile(function, chosen)
    return function.compiled[forms]


def compile_declared(function: Jitted) -> None:
    """Compile a kernel for each of its signatures."""
    from gpumem.virtual.frontends.numba.translation.signatures import declared_forms

    for forms in declared_forms(function.declared):
        function.compiled[forms] = _compile(function, forms)


def _compile(function: Jitted, forms: tuple[Form, ...]) -> Kernel:
    if forms in function.compiled:
        return function.compiled[forms]
    code = function.py_func.__code__
    name, parameters = function.py_func.__name__, code.co_varnames[: code.co_argcount]
    if len(forms) != len(parameters):
        raise TypeError(
            f"{name}({', '.join(parameters)}) takes {len(parameters)} arguments, "
            f"but the launch gives it {len(forms)}."
        )
    scope = Scope(function)
    shared = _translated(scope, forms)

    def placed(site: Site) -> Site:
        return scope.function_at(site).absolute(site)

    program = replace(
        shared,
        name=name,
        defined=function.defined,
        most_threads=function.most_threads,
        constants=bytes(scope.constants),
        accesses=[access._replace(site=placed(access.site)) for access in shared.accesses],
        raises=[replace(each, site=placed(each.site)) for each in cast(list[Raise], shared.raises)],
    )
    return Kernel(parameters, forms, scope, program)


def _translated(scope: Scope, forms: tuple[Form, ...]) -> Program:
    from gpumem.virtual.frontends.numba import translation

    def translate() -> bytes:
        from gpumem.virtual.frontends.numba.translation import unit

        return pickle.dumps(unit.translate(scope, forms))

    key = repr((scope.fingerprint, [fingerprint(form) for form in forms]))
    if key not in _programs:
        _programs[key] = pickle.loads(cache.cached(f"{translation.toolchain()} {key}", translate))
    return _programs[key]
