"""What a running kernel asks of Python: the window for an address, and to print."""

import ctypes
import struct
from collections import deque

from gpumem.virtual.engine.windows import Windows
from gpumem.virtual.engine.workers import Core

PRINTED_LINES = 8192
"""A GPU keeps only the newest output of a kernel too."""

_Callback = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
_bytes_at = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t)(
    ("PyBytes_FromStringAndSize", ctypes.pythonapi)
)
"""`ctypes.string_at`, which is slow while it is watched for device addresses."""


class Callbacks:
    """Holds no reference to its core, so that a launch's race cells go as soon as it ends."""

    def __init__(self, core: Core, windows: Windows) -> None:
        self._worker, self._stop, self._windows = core.worker, core.stop, windows
        self._messages = core.task.program.messages
        self._failure: BaseException | None = None
        self._sizes = [struct.calcsize(f"={codes}") for codes, _ in self._messages]
        self._lines: deque[tuple[int, bytes]] = deque(maxlen=PRINTED_LINES)
        functions = _Callback(self._open_window), _Callback(self._print_message)
        core.buffers += functions
        addresses = (ctypes.c_int64.from_buffer(function).value for function in functions)
        core.worker.open_window, core.worker.print_message = addresses

    def printed(self) -> str:
        text = []
        for number, raw in self._lines:
            codes, template = self._messages[number]
            text.append(template.format(*struct.unpack(f"={codes}", raw)))
        return "".join(text)

    def raise_failure(self) -> None:
        """An exception cannot pass through machine code, so it waits here."""
        if self._failure:
            raise self._failure

    def _open_window(self, address: int, _: int) -> int:
        try:
            handle = self._windows.handle(address)
        except BaseException as error:
            self._failure, self._stop[0] = error, True
            return 0
        self._worker.known_count = self._windows.known_count
        return handle

    def _print_message(self, number: int, values: int) -> int:
        if not (self._worker.sampling or self._worker.error):
            self._lines.append((number, _bytes_at(values, self._sizes[number])))
        return 0
