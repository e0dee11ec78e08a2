"""A NumPy array given to a kernel, which Numba copies in and out on every launch."""

from math import prod

from gpumem.findings.language import Language
from gpumem.findings.rule import Rule
from gpumem.findings.wording import listed
from gpumem.trace.events import Launch
from gpumem.units import counted


class HiddenCopy(Rule):
    kind = "hidden-copy"
    severity = "advice"
    episode = "03-copies"
    reads = (Launch,)
    languages = (Language.PYTHON,)

    def succeeded(self, event: Launch) -> None:
        arrays = [array for array in event.arguments if array.hidden_copy and array.shape]
        if not arrays:
            return
        size = sum(prod(array.shape) * array.itemsize for array in arrays)
        self.report(
            event,
            f"{event.kernel} is given {'a NumPy array' if len(arrays) == 1 else 'NumPy arrays'} as "
            f"{listed([array.name for array in arrays])}, so each launch copies "
            f"{counted(size, 'byte')} to the device and back.",
            "A kernel cannot use host memory, so Numba makes a device copy, waits for the kernel "
            "and copies it back, changed or not. That often takes longer than the kernel.",
            "Copy inputs once, with cudaMemcpy or `cuda.to_device`, pass the device arrays, and "
            "copy back only the result.",
            cause=event.kernel,
        )
