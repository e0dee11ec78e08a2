"""From Python bytecode to a program. `unit.translate` is the way in."""

import functools

import numba
from numba.core.registry import cpu_target

from gpumem.virtual.engine import cache, machine_code
from gpumem.virtual.frontends import numba as front_end

# Makes the C functions behind `math` known to LLVM, which a program from the cache needs too.
cpu_target.target_context.codegen()


@functools.cache
def toolchain() -> str:
    """For a cache's key: everything apart from a kernel that shapes its program."""
    return f"{machine_code.toolchain()} {cache.edition(front_end.__file__)} {numba.__version__}"
