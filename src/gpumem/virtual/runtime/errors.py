"""Error handling."""

from gpumem.trace.events import SUCCESS
from gpumem.virtual.device import current
from gpumem.virtual.left_out import recorded_api
from gpumem.virtual.runtime.calls import Result, constant
from gpumem.virtual.runtime.types import cudaError_t

_UNKNOWN = "unrecognized error code"
_TEXTS = {code: (name, text) for name, (code, text) in recorded_api()["errors"].items()}


def cudaGetLastError() -> Result:
    """The latest error that a runtime call returned. Reading it clears it."""
    result = cudaPeekAtLastError()
    current().last_error = SUCCESS
    return result


def cudaPeekAtLastError() -> Result:
    """The latest error that a runtime call returned, left in place."""
    return (cudaError_t[current().last_error],)


def cudaGetErrorName(error: int) -> Result:
    """The name of an error code, as bytes."""
    return cudaError_t.cudaSuccess, _texts(error)[0].encode()


def cudaGetErrorString(error: int) -> Result:
    """A description of an error code, as bytes."""
    return cudaError_t.cudaSuccess, _texts(error)[1].encode()


def _texts(error: int) -> tuple[str, str]:
    return _TEXTS.get(constant(error, "error"), (_UNKNOWN, _UNKNOWN))
