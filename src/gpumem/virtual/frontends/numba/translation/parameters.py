"""Reads a kernel's arguments from where `binding` and the engine have put them."""

import itertools
import math
from collections.abc import Iterator, Sequence

from llvmlite import ir
from numba.core.base import BaseContext

from gpumem.virtual.engine.contract import ANYWHERE
from gpumem.virtual.frontends.numba.forms import ArrayForm, Form, ScalarForm, TupleForm, leaves
from gpumem.virtual.frontends.numba.scope import Captured
from gpumem.virtual.frontends.numba.translation.arrays import make_array
from gpumem.virtual.frontends.numba.translation.builder import I64, GpuBuilder, word
from gpumem.virtual.frontends.numba.translation.callables import Origin
from gpumem.virtual.frontends.numba.translation.signatures import type_of


class Parameters:
    def __init__(
        self, context: BaseContext, forms: Sequence[Form], captured: Sequence[Captured]
    ) -> None:
        self._context = context
        self._forms: dict[Origin, Form] = dict(enumerate(forms))
        self._forms.update((each, each.form) for each in captured)
        self._leaves = [(key, leaf) for key, form in self._forms.items() for leaf in leaves(form)]
        self._first_words = [0, *itertools.accumulate(_words(leaf) for _, leaf in self._leaves)]

    def positions(self, origin: Origin) -> list[int]:
        """Among the engine's arguments."""
        if origin is None:
            return [ANYWHERE]
        return [position for position, (key, _) in enumerate(self._leaves) if key == origin]

    def has_packed_records(self) -> bool:
        return any(leaf.dtype.names and not leaf.dtype.isalignedstruct for _, leaf in self._leaves)

    def read(self, builder: GpuBuilder, worker: ir.Value, origin: Origin) -> ir.Value:
        return self._read(builder, worker, self._forms[origin], iter(self.positions(origin)))

    def _read(
        self, builder: GpuBuilder, worker: ir.Value, form: Form, positions: Iterator[int]
    ) -> ir.Value:
        context, kind = self._context, type_of(form)
        if form is None:
            return context.get_dummy_value()
        if isinstance(form, TupleForm):
            items = [self._read(builder, worker, item, positions) for item in form.items]
            return context.make_tuple(builder, kind, items)
        position = next(positions)
        start = builder.vouch(builder.ask_engine("arguments", worker), I64)

        def load(offset: int, data: ir.Type = I64) -> ir.Value:
            at = builder.gep(start, [word(self._first_words[position] + offset)])
            value = builder.load(builder.bitcast(at, data.as_pointer()))
            value.set_metadata("invariant.load", builder.module.add_metadata([]))
            return value

        if isinstance(form, ArrayForm):
            window = builder.ask_engine("argument_window", worker, word(position))
            address, *axes = map(load, range(_words(form)))
            shape, strides = axes[: form.ndim], axes[form.ndim :]
            return make_array(context, builder, kind, window, address, shape, strides)
        if form.by_reference:
            return load(0, context.get_value_type(kind))
        return context.data_model_manager[kind].from_data(
            builder, load(0, context.get_data_type(kind))
        )


def _words(form: ArrayForm | ScalarForm) -> int:
    if isinstance(form, ArrayForm):
        return 1 + 2 * form.ndim
    return 1 if form.by_reference else math.ceil(form.dtype.itemsize / 8)
