"""Between forms and Numba's types, and the choice among declared signatures."""

from collections.abc import Sequence
from typing import Any

from numba.core import sigutils, types, typing
from numba.core.registry import cpu_target
from numba.np.numpy_support import as_dtype, from_dtype
from numba.np.ufunc.sigparse import parse_signature

from gpumem.errors import Unsupported
from gpumem.virtual.frontends.numba.forms import ArrayForm, Form, ScalarForm, TupleForm

_SCALARS = types.Number | types.Boolean | types.NPDatetime | types.NPTimedelta | types.Record


def type_of(form: Form) -> types.Type:
    if isinstance(form, ArrayForm):
        return types.Array(from_dtype(form.dtype), form.ndim, form.layout, form.readonly)
    if isinstance(form, TupleForm):
        return types.BaseTuple.from_types([type_of(item) for item in form.items], form.kind)
    return types.none if form is None else from_dtype(form.dtype)


def choose(declared: Sequence[Any], arguments: Sequence[types.Type]) -> typing.Signature:
    """The best of the declared signatures, or None. Its return type is None if not declared."""
    cases = [_parse(signature) for signature in declared]
    return cpu_target.typing_context.resolve_overload("", cases, tuple(arguments), {})


def parts_of(signature: object) -> tuple[list[Any], Any]:
    """The forms of the arguments and the result that `vectorize` or `guvectorize` is given."""
    parsed = _parse(signature)
    return list(map(_form, parsed.args)), _form(parsed.return_type or types.none)


def axes_of(layout: str) -> tuple[list[tuple[str, ...]], list[tuple[str, ...]]]:
    """Of each input and each output, in a layout of `guvectorize` such as "(n)->()"."""
    return parse_signature(layout)


def declared_forms(declared: Sequence[Any]) -> list[tuple[Form, ...]]:
    signatures = [_parse(signature) for signature in declared]
    if any(signature.return_type not in (None, types.none) for signature in signatures):
        raise TypeError("CUDA kernel must have void return type.")
    return [tuple(map(_form, signature.args)) for signature in signatures]


def declared_forms_for(declared: Sequence[Any], forms: tuple[Form, ...]) -> tuple[Form, ...]:
    given = [type_of(form) for form in forms]
    signature = choose(declared, given)
    if signature is None:
        accepted = " or ".join(str(_parse(each).args) for each in declared)
        raise TypeError(
            f"No matching definition for argument type(s) {', '.join(map(str, given))}. "
            f"The kernel is declared for {accepted}."
        )
    return tuple(map(_form, signature.args))


def _parse(signature: object) -> typing.Signature:
    arguments, result = sigutils.normalize_signature(signature)
    return typing.signature(result, *arguments)


def _form(kind: types.Type) -> Form:
    if isinstance(kind, types.Array):
        return ArrayForm(as_dtype(kind.dtype), kind.ndim, kind.layout, not kind.mutable)
    if isinstance(kind, types.BaseTuple):
        return TupleForm(getattr(kind, "instance_class", tuple), tuple(map(_form, kind)))
    if isinstance(kind, _SCALARS):
        return ScalarForm(as_dtype(kind), isinstance(kind, types.Record))
    if kind == types.none:
        return None
    raise Unsupported(f"The virtual GPU leaves out kernel parameters of type {kind}.")
