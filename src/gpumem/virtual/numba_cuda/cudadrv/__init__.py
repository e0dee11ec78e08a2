"""`numba.cuda.cudadrv`: device arrays, streams, events and their errors."""

from gpumem.virtual.left_out import other_members

__getattr__ = other_members(__name__)
