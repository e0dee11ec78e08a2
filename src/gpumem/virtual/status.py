"""How a call fails inside the virtual GPU. Each API reports it in its own way."""


class Failure(Exception):
    """The call ends with the CUDA error of this name. `cause` may say why, as a sentence."""

    def __init__(self, error: str, cause: str = "") -> None:
        super().__init__(error)
        self.error, self.cause = error, cause


INVALID_VALUE = "cudaErrorInvalidValue"
INVALID_HANDLE = "cudaErrorInvalidResourceHandle"
OUT_OF_MEMORY = "cudaErrorMemoryAllocation"
NOT_READY = "cudaErrorNotReady"
