"""One LLVM module: a kernel, the device functions that it calls, and the start of a thread."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba.core import callconv, codegen, targetconfig, types
from numba.core.base import BaseContext
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from gpumem.errors import Unsupported
from gpumem.virtual.engine import machine_code
from gpumem.virtual.engine.contract import CALLS, THREAD, Program
from gpumem.virtual.frontends.numba.forms import Form, refusal
from gpumem.virtual.frontends.numba.scope import Captured, Function, Scope

# Importing these fills the table of operations.
from gpumem.virtual.frontends.numba.translation import atomics, library, operations, warps  # noqa: F401
from gpumem.virtual.frontends.numba.translation.builder import POINTER, GpuBuilder
from gpumem.virtual.frontends.numba.translation.callables import Callee, Operand, Plan, require
from gpumem.virtual.frontends.numba.translation.inference import Typed, flags
from gpumem.virtual.frontends.numba.translation.lowering import Blame, Lowering
from gpumem.virtual.frontends.numba.translation.parameters import Parameters
from gpumem.virtual.frontends.numba.translation.signatures import choose, type_of
from gpumem.virtual.frontends.numba.translation.statements import StatementLowering

_NEEDS_PYTHON = ("NRT_", "Py", "_Py", "numba_gil", "numba_get_", "numba_rnd", "numba_unpickle")


@global_compiler_lock
def translate(scope: Scope, forms: tuple[Form, ...]) -> Program:
    """The program's sites are relative: see `Function.relative`."""
    cpu_target.target_context.refresh()
    unit = Unit(scope, forms)
    with targetconfig.ConfigStack().enter(flags()), unit.context.push_code_library(unit):
        typed = unit.typed(scope.root, tuple(map(type_of, forms)), None)
        if typed.result != types.none:
            raise refusal(
                f"CUDA kernel must have void return type, but {scope.root.code.co_name} returns "
                f"{types.unliteral(typed.result)}. Store the result in an array."
            )
        unit.define_thread(unit.lowered(typed))
    return unit.finish()


class Unit:
    """Numba's lowering takes this for its code library."""

    def __init__(self, scope: Scope, forms: tuple[Form, ...]) -> None:
        self.scope = scope
        self.program = Program(shapes_hold=True)
        self.context = _context()
        self.module = self.context.create_module("kernel")
        self._parameters = Parameters(self.context, forms, scope.captured)
        self._libraries: list[codegen.CodeLibrary] = []
        self._callees: dict[Function | Captured, Callee] = {}
        self._typed: dict[tuple[Function, tuple[types.Type, ...]], Typed | None] = {}
        self._lowered: dict[tuple[Typed, Blame | None], Lowering] = {}

    def create_ir_module(self, name: str) -> ir.Module:
        return self.module

    def add_linking_library(self, code: codegen.CodeLibrary) -> None:
        if code not in self._libraries:
            self._libraries.append(code)

    def typed(
        self, function: Function, arguments: tuple[types.Type, ...], result: types.Type | None
    ) -> Typed:
        key = function, arguments
        if key not in self._typed:
            self._typed[key] = None
            try:
                self._typed[key] = Typed(function, arguments, result, self._callee_for)
            except BaseException:
                del self._typed[key]
                raise
        if (typed := self._typed[key]) is None:
            name = function.code.co_name
            raise Unsupported(f"The virtual GPU leaves out recursion, and {name} calls itself.")
        return typed

    def lowered(self, typed: Typed, caller: Blame | None = None) -> Lowering:
        if (typed, caller) not in self._lowered:
            lowering = StatementLowering(
                self, typed, self.module.get_unique_name("function"), caller
            )
            lowering.lower_normal_function(lowering.fndesc)
            self._lowered[typed, caller] = lowering
        return self._lowered[typed, caller]

    def _callee_for(self, value: Function | Captured) -> Callee:
        if value not in self._callees:
            if isinstance(value, Captured):
                callee = Callee(value.name, functools.partial(self._plan_captured, value))
                callee.origins.add(value)
            else:
                callee = Callee(value.code.co_name, functools.partial(self._plan_call, value))
            self._callees[value] = callee
        return self._callees[value]

    def _plan_captured(self, array: Captured) -> Plan:
        def emit(lowering: Lowering) -> ir.Value:
            return self._parameters.read(lowering.builder, lowering.worker, array)

        return type_of(array.form), emit

    def _plan_call(self, function: Function, /, *args: types.Type, **kwargs: types.Type) -> Plan:
        name, parameters = function.code.co_name, inspect.signature(function.frozen)
        if function.code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
            raise Unsupported(f"The virtual GPU leaves out *args, which {name} takes.")

        def in_order(
            args: Sequence[Any], kwargs: Mapping[str, Any], default: Callable[[object], Any]
        ) -> list[Any]:
            try:
                given = parameters.bind(*args, **kwargs).arguments
            except TypeError as error:
                raise refusal(f"{name}(): {error}") from None
            every = parameters.parameters.values()
            return [given[p.name] if p.name in given else default(p.default) for p in every]

        type_of_value = self.context.typing_context.resolve_value_type
        kinds, result = tuple(map(_plain, in_order(args, kwargs, type_of_value))), None
        if function.declared:
            signature = choose(function.declared, kinds)
            require(signature, f"No signature of {name} matches {kinds}.")
            kinds, result = signature.args, signature.return_type
        typed = self.typed(function, kinds, result)
        found = set().union(*typed.origins.values())
        self._callee_for(function).origins |= {each for each in found if not isinstance(each, int)}

        def emit(lowering: Lowering, /, *args: Operand, **kwargs: Operand) -> ir.Value:
            def constant(value: object) -> Operand:
                kind = type_of_value(value)
                return Operand(
                    self.context.get_constant_generic(lowering.builder, kind, value), kind
                )

            return lowering.invoke(self.lowered(typed), in_order(args, kwargs, constant))

        return typed.result, emit

    def define_thread(self, kernel: Lowering) -> None:
        function = ir.Function(self.module, ir.FunctionType(ir.VoidType(), [POINTER]), THREAD)
        function.attributes.add("alwaysinline")
        builder, worker = GpuBuilder(function.append_basic_block()), function.args[0]
        numbers = range(len(kernel.typed.arguments))
        kernel.call_from(
            builder, worker, [self._parameters.read(builder, worker, n) for n in numbers]
        )
        builder.ret_void()
        program = self.program
        program.unaligned = self._parameters.has_packed_records()
        for effect, origins in kernel.origins.items():
            positions = {"read": program.reads, "write": program.writes}.get(
                effect, program.updates
            )
            positions.update(*map(self._parameters.positions, origins))

    def finish(self) -> Program:
        module = llvmlite.binding.parse_assembly(str(self.module))
        for code in self._libraries:
            module.link_in(code._get_module_for_linking(), preserve=True)
        module.verify()
        machine_code.simplify(module, {THREAD})
        for function in module.functions:
            if function.is_declaration and not function.name.startswith(("llvm.", CALLS)):
                if function.name.startswith(_NEEDS_PYTHON):
                    raise refusal("A kernel cannot allocate memory or use Python objects.")
                if not llvmlite.binding.address_of_symbol(function.name):
                    raise Unsupported(f"The virtual GPU leaves out the function {function.name}.")
        self.program.llvm = str(module)
        return self.program


def _plain(kind: types.Type) -> types.Type:
    return kind if isinstance(kind, types.StringLiteral) else types.unliteral(kind)


class _Division(callconv.NumpyErrorModel):
    """A division by zero raises only in a function with debug=True."""

    def fp_zero_division(
        self, builder: ir.IRBuilder, exc_args: tuple[str] | None = None, loc: object = None
    ) -> bool:
        owner = getattr(builder, "owner", None)
        if owner is None or not owner.typed.function.debug:
            return False
        owner.throw(ZeroDivisionError, exc_args or ())
        return True


def _context() -> BaseContext:
    """Numba's CPU target, except that elements and fields pass through the checks."""
    base = cpu_target.target_context
    context = base.subtarget(enable_nrt=False, enable_boundscheck=False, enable_debuginfo=False)
    context.error_model = _Division(context.call_conv)

    def checked(method: Callable[..., ir.Value]) -> Callable[..., ir.Value]:
        def access(builder: ir.IRBuilder, *arguments: object, **options: object) -> ir.Value:
            if not hasattr(builder, "owner"):
                return method(context, builder, *arguments, **options)
            with builder.owner.checking():
                return method(context, builder, *arguments, **options)

        return access

    context.pack_value = checked(BaseContext.pack_value)
    context.unpack_value = checked(BaseContext.unpack_value)
    return context
