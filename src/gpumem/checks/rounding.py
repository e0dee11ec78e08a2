"""A right figure stays right when it is rounded."""

import math

DECIMALS = range(7)


def is_rounded(got: float, exact: float, rtol: float = 0.005) -> bool:
    """Whether `got` is `exact`, perhaps to only a few decimals, and not rounded away to 0."""
    roundings = [exact, *(round(exact, decimals) for decimals in DECIMALS)]
    return any(math.isclose(got, value, rel_tol=rtol) for value in roundings if value)
