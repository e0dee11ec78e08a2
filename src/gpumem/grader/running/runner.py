"""Runs a job to its end: a cell that has to be stopped is skipped, and the rest run anew."""

import base64
import sys
from concurrent.futures import CancelledError
from contextlib import closing
from typing import Any

from gpumem.errors import UserError
from gpumem.grader.running import sandbox
from gpumem.grader.running.connection import Connection, Stopped
from gpumem.grader.running.job import STOPPED, Job, JobRun, Output, Step, installation
from gpumem.grader.running.launchers import START_SECONDS, ForkingLauncher, Launcher


class Runner:
    """Runs one job at a time, and stays warm between them."""

    def __init__(self, job: Job, forks: bool = sys.platform == "linux") -> None:
        self.launcher = (
            ForkingLauncher(job.limits.scratch_bytes, job.hidden) if forks else Launcher()
        )
        self._unprotected = sandbox.obstacle() or ("" if forks else "there is no warm server")
        self._cancelled = False

    def run(self, job: Job) -> JobRun:
        if job.installation != installation():
            raise UserError("A worker has another version of gpumem. Install the same on all.")
        files = _encode(job.student_files | job.course_files)
        outputs: dict[int, list[Output]] = {}
        stopped: dict[int, str] = {}
        left = processor_left = job.limits.notebook_seconds
        by_clock = False
        while left > 0 and len(outputs | stopped) < len(job.steps):
            with closing(self._connect(job, files)) as connection:
                for index, step in enumerate(job.steps):
                    # After a restart, earlier cells rebuild the state; their tests need not rerun.
                    if left <= 0 or index in stopped or (index in outputs and step.is_test):
                        continue
                    try:
                        outputs[index] = _run_step(connection, step, job)
                    except Stopped as stop:
                        stopped[index] = str(stop)
                        by_clock |= stop.by_clock
                        break
                    finally:
                        left -= connection.last_seconds
                        processor_left -= connection.last_processor_seconds
        by_clock |= len(outputs | stopped) < len(job.steps) and processor_left > 0
        unreached = f"was not run: the notebook had used up its {job.limits.notebook_seconds:g} s."
        for index in range(len(job.steps)):
            if index in stopped or index not in outputs:
                outputs[index] = [_stop_output(stopped.setdefault(index, unreached))]
        ordered = [outputs[index] for index in range(len(job.steps))]
        return JobRun(ordered, self._unprotected, by_clock)

    def cancel(self) -> None:
        """Makes a run in another thread end now, with an exception."""
        self._cancelled = True
        self.launcher.kill()

    def _connect(self, job: Job, files: dict[str, str]) -> Connection:
        if self._cancelled:
            raise CancelledError
        connection = Connection(self.launcher, job.limits, job.plots)
        try:
            request = {"files": files, "allowance": job.limits.output_bytes}
            failure = connection.ask(request, START_SECONDS).get("failure")
        except Stopped as stop:
            failure = f"it {stop}"
        if failure:
            connection.close()
            raise UserError(f"Grading could not be set up, before any student code ran: {failure}")
        return connection


def _encode(files: dict[str, bytes]) -> dict[str, str]:
    return {name: base64.b64encode(content).decode() for name, content in files.items()}


def _run_step(connection: Connection, step: Step, job: Job) -> list[Output]:
    request = {"source": step.source, "is_test": step.is_test}
    outputs: Any = connection.ask(request, job.limits.cell_seconds).get("outputs")
    if not isinstance(outputs, list) or not all(isinstance(output, dict) for output in outputs):
        raise Stopped("broke the Python process.")
    return outputs


def _stop_output(reason: str) -> Output:
    text = f"This cell {reason}"
    return {"output_type": "error", "ename": STOPPED, "evalue": text, "traceback": [text]}
