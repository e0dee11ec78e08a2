"""From LLVM's language to code loaded in this process."""

import functools
from collections.abc import Callable, Container

import llvmlite.binding as llvm

from gpumem.virtual.kernel.cache import cached
from gpumem.virtual.kernel.native import hooks

_engines: list[llvm.ExecutionEngine] = []
"""Code lives as long as the engine that loaded it."""


@functools.cache
def processor() -> tuple[str, str, str]:
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def simplify(module: llvm.ModuleRef, keep: Container[str]) -> None:
    """Inline what must be inlined, and drop all that the functions in `keep` do not need."""
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in keep:
            value.linkage = "internal"
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_dead_code_elimination_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, _pass_builder(0))


@functools.cache
def kernel_entry(text: str, build: hooks.Build, checks: str = "") -> int:
    """The address of the code that starts one thread or, in some streaming builds, one block.

    `checks` is the module that a tuned build inlines.
    """

    def emit() -> bytes:
        module = llvm.parse_assembly(text)
        linked = llvm.parse_assembly(hooks.source(build))
        linked.triple, linked.data_layout = module.triple, module.data_layout
        module.link_in(linked)
        if build.tuned:
            module.link_in(_for_inlining(checks))
        simplify(module, {hooks.ENTRY})
        return _emit(module, 2 if build.streaming or build.tuned else 0)

    return _load(cached(f"{build} {text}", emit))(hooks.ENTRY)


def _for_inlining(text: str) -> llvm.ModuleRef:
    module = llvm.parse_assembly(text)
    for function in module.functions:
        if not function.is_declaration:
            rare = function.name in ("record", "ordered", "note_fence", "note_atomic", "is_lock")
            function.add_function_attribute("noinline" if rare else "alwaysinline")
    return module


def library(text: str) -> Callable[[str], int]:
    """Optimise and load a module. The result looks up a function's address by name."""
    return _load(cached(text, lambda: _emit(llvm.parse_assembly(text), 1)))


def _machine(level: int) -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, cpu, features = processor()
    target = llvm.Target.from_triple(triple)
    reloc = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(cpu, features, level, reloc, "jitdefault", jit=True)


_shared_machine = functools.cache(_machine)


def _pass_builder(level: int) -> llvm.PassBuilder:
    options = llvm.create_pipeline_tuning_options(speed_level=level)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    return llvm.create_pass_builder(_shared_machine(level), options)


def _emit(module: llvm.ModuleRef, level: int) -> bytes:
    builder = _pass_builder(level)
    builder.getModulePassManager().run(module, builder)
    return _shared_machine(max(level, 1)).emit_object(module)


def _load(code: bytes) -> Callable[[str], int]:
    _install_numba_symbols()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(0))
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    return engine.get_function_address


@functools.cache
def _install_numba_symbols() -> None:
    from gpumem.virtual.kernel.frontend import install_symbols

    install_symbols()
