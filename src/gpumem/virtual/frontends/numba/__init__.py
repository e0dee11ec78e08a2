"""Python kernels, compiled by Numba's CPU target. Every use of its private interfaces is here.

`compiler.compile_kernel` is the way in. Numba is slow to import, so only `translation` does that.
"""
