"""Two ways to get a fresh process for a hand-in: fork a warm one, or start Python anew."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import IO

import psutil

from gpumem.errors import UserError
from gpumem.grader.running import sandbox
from gpumem.grader.running.job import CACHE

START_SECONDS = 600
CLEAN_UP_SECONDS = 30
# The rest of the instructor's environment may hold tokens, and would make grades depend on it.
INHERITED = ("PATH", "LD_LIBRARY_PATH", "SYSTEMROOT")


def _environment(scratch: Path) -> dict[str, str]:
    folders = ("HOME", "USERPROFILE", "TMPDIR", "TEMP", "IPYTHONDIR", "MPLCONFIGDIR")
    return {
        **{name: os.environ[name] for name in INHERITED if name in os.environ},
        **dict.fromkeys(folders, str(scratch)),
        **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
        "GPUMEM_CACHE_DIR": str(scratch / CACHE),
        "GPUMEM_GPU": "virtual",
        "MPLBACKEND": "module://matplotlib_inline.backend_inline",
        "NBGRADER_EXECUTION": "autograde",
        "PYTHONHASHSEED": "0",
        "PYTHONPATH": os.pathsep.join(sandbox.import_path()),
        "PYTHONUTF8": "1",
    }


class Launcher:
    """Starts Python for each hand-in. It works on any system."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.scratch: Path | None = None
        """None if the sandbox holds the folder, and enforces its size."""

    def warm_up(self) -> None:
        """Does what can be done before there is a hand-in."""

    def begin(self, plots: bool) -> tuple[IO[bytes], IO[bytes]]:
        """The pipes for requests and replies."""
        self.scratch = Path(tempfile.mkdtemp(prefix="gpumem-"))
        program = ["-m", "gpumem.grader.running.protocol", str(os.getpid()), str(self.scratch)]
        self.process = subprocess.Popen(
            [sys.executable, "-P", *program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_environment(self.scratch),
        )
        assert self.process.stdin and self.process.stdout
        return self.process.stdin, self.process.stdout

    def tree(self) -> list[psutil.Process]:
        """Every process that this launcher has started, and their descendants."""
        with contextlib.suppress(psutil.NoSuchProcess):
            if (process := self.process) and process.poll() is None:
                root = psutil.Process(process.pid)
                return [root, *root.children(recursive=True)]
        return []

    def processes(self) -> list[psutil.Process]:
        """Those of the hand-in."""
        return self.tree()

    def end(self) -> None:
        self.close()

    def kill(self) -> None:
        for process in self.tree():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    def close(self) -> None:
        self.kill()
        if self.process:
            self.process.wait()
        if self.scratch:
            shutil.rmtree(self.scratch, ignore_errors=True)
        self.process = self.scratch = None


class ForkingLauncher(Launcher):
    """Keeps a warm server, in a sandbox if one can be had, and has it fork for each hand-in."""

    def __init__(self, scratch_bytes: int, hidden: tuple[str, ...]) -> None:
        super().__init__()
        self._scratch_bytes, self._hidden = scratch_bytes, hidden
        self._own: set[int] = set()

    def _start(self) -> None:
        if not sandbox.support().limits_scratch:
            self.scratch = Path(tempfile.mkdtemp(prefix="gpumem-"))
        if self.scratch and sandbox.obstacle():
            prefix, scratch = [], self.scratch
        else:
            prefix = sandbox.command(self.scratch or self._scratch_bytes, self._hidden)
            scratch = Path(sandbox.SCRATCH)
        self._control, theirs = socket.socketpair()
        with tempfile.TemporaryFile() as log:
            program = ["-m", "gpumem.grader.running.server", str(theirs.fileno()), str(scratch)]
            with theirs:
                self.process = subprocess.Popen(
                    [*prefix, sys.executable, "-P", *program],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[theirs.fileno()],
                    env=_environment(scratch),
                    start_new_session=True,
                )
            if not self._is_ready(START_SECONDS):
                self.close()
                log.seek(0)
                reason = log.read().decode("utf-8", "replace")[-2000:]
                raise UserError(f"The process that runs hand-ins did not start:\n{reason}")
        self._own = {process.pid for process in self.tree()}

    def _is_ready(self, seconds: float) -> bool:
        self._control.settimeout(seconds)
        try:
            return self._control.recv(1) == b"r"
        except OSError:
            return False

    def warm_up(self) -> None:
        if not self.process or self.process.poll() is not None:
            self.close()
            self._start()

    def begin(self, plots: bool) -> tuple[IO[bytes], IO[bytes]]:
        self.warm_up()
        their_requests, requests = os.pipe()
        replies, their_replies = os.pipe()
        socket.send_fds(self._control, [b"p" if plots else b"b"], [their_requests, their_replies])
        os.close(their_requests)
        os.close(their_replies)
        return open(requests, "wb"), open(replies, "rb")

    def processes(self) -> list[psutil.Process]:
        return [process for process in self.tree() if process.pid not in self._own]

    def end(self) -> None:
        with contextlib.suppress(OSError):
            self._control.sendall(b"e")
        if not self._is_ready(CLEAN_UP_SECONDS):
            self.close()

    def close(self) -> None:
        if self.process:
            self._control.close()
        super().close()
