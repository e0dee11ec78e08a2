"""How Numba comes to know the operations and device functions that a kernel calls."""

from collections.abc import Callable
from typing import NamedTuple

from llvmlite import ir
from numba.core import datamodel, types, typing

from gpumem.virtual.frontends.numba.forms import refusal
from gpumem.virtual.frontends.numba.scope import Captured

Origin = int | Captured | None
"""Where memory comes from: a parameter by number, a global array, or (None) a stored address."""


class Operand(NamedTuple):
    value: ir.Value
    type: types.Type
    variable: str = ""


Plan = tuple[types.Type, Callable[..., ir.Value]]
"""The type of a call's result, and `emit(lowering, *operands)`, which returns the result."""
Planner = Callable[..., Plan]
"""Takes the types of a call's arguments."""

OPERATIONS: dict[object, Planner] = {}
"""By CUDA path, or by the function replaced."""


def operation(*keys: object) -> Callable[[Planner], Planner]:
    def register(planner: Planner) -> Planner:
        OPERATIONS.update(dict.fromkeys(keys, planner))
        return planner

    return register


def require(condition: object, message: str) -> None:
    if not condition:
        raise refusal(message)


class Callee:
    """The value of a global that the kernel compiler lowers by itself."""

    def __init__(self, name: str, planner: Planner) -> None:
        self.name = name
        self.planner = planner
        self.origins: set[Origin] = set()
        """Where memory in its result may come from, apart from its arguments."""
        self._numba_type_ = CalleeType(self)

    def __repr__(self) -> str:
        return self.name


class CalleeType(types.Callable, types.Dummy):
    def __init__(self, callee: Callee) -> None:
        self.callee = callee
        super().__init__(callee.name)

    @property
    def key(self) -> Callee:
        return self.callee

    def get_call_type(
        self, context: typing.Context, args: tuple[types.Type, ...], kws: dict[str, types.Type]
    ) -> typing.Signature:
        try:
            result, _ = self.callee.planner(*args, **kws)
        except TypeError as error:
            # A deeper traceback means a fault in the planner, not in the call.
            if error.__traceback__ and error.__traceback__.tb_next:
                raise
            problem = str(error).partition("() ")[2]
            raise refusal(f"{self.callee.name}() {problem}") from None
        return typing.signature(result, *args, *kws.values())

    def get_call_signatures(self) -> tuple[list[typing.Signature], bool]:
        return [], True

    def get_impl_key(self, sig: typing.Signature) -> Callee:
        return self.callee


datamodel.register_default(CalleeType)(datamodel.models.OpaqueModel)
