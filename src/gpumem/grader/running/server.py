"""The program inside the sandbox: it imports everything once, then forks for each hand-in.

It never reads a hand-in itself, so a child inherits nothing of the students before it. Between
two children it ends every process that is left and empties the scratch folder.
"""

import contextlib
import ctypes
import gc
import os
import resource
import shutil
import socket
import sys
from pathlib import Path

import psutil

from gpumem.grader.running.protocol import serve
from gpumem.grader.running.warming import warm_up, warm_up_plots

PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER = 4, 36
MOST_TASKS = 1024
LIMITS = [value for name, value in vars(resource).items() if name.startswith("RLIMIT_")]


def main(control: socket.socket, scratch: Path) -> None:
    prctl = ctypes.CDLL(None).prctl
    # A child may not trace or read a process that cannot be dumped.
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    shell = warm_up()
    # The collector would touch, and so copy, every page that the children share.
    gc.freeze()
    limits = list(map(resource.getrlimit, LIMITS))
    with contextlib.suppress(ConnectionError):
        while limits == list(map(resource.getrlimit, LIMITS)):
            _empty(scratch)
            control.sendall(b"r")
            request, pipes, _, _ = socket.recv_fds(control, 1, 2)
            if not pipes:
                break
            if request == b"p":
                warm_up_plots(shell)
            confined = os.getpid() == 1
            if os.fork() == 0:
                try:
                    control.close()
                    prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)
                    if confined:
                        # Outside a sandbox this would count the instructor's own processes.
                        with contextlib.suppress(ValueError):
                            resource.setrlimit(resource.RLIMIT_NPROC, (MOST_TASKS, MOST_TASKS))
                    serve(shell, pipes[0], pipes[1], scratch)
                finally:
                    os._exit(0)
            for pipe in pipes:
                os.close(pipe)
            try:
                control.recv(1)
            finally:
                _end_descendants()
    shutil.rmtree(scratch, ignore_errors=True)


def _end_descendants() -> None:
    while True:
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        try:
            os.wait()
        except ChildProcessError:
            return


def _empty(scratch: Path) -> None:
    """If a hand-in has made this fail, the server ends, and a new one gets a new folder."""
    for path in scratch.iterdir():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])), Path(sys.argv[2]))
