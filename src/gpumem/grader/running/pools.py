"""Spreads jobs over this machine's cores, or over a Dask cluster."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from gpumem.errors import UserError
from gpumem.grader.running import sandbox
from gpumem.grader.running.job import Job, JobRun
from gpumem.grader.running.runner import Runner

Label = TypeVar("Label")
Outcome = JobRun | BaseException | None
CONNECT_SECONDS = 20

_thread = threading.local()


def _own_runner(job: Job, runners: "queue.SimpleQueue[Runner] | None") -> Runner:
    """Each thread, here or in a Dask worker, keeps a warm runner, which ends when it does."""
    confinement = (job.limits.scratch_bytes, job.hidden)
    if getattr(_thread, "confinement", None) != confinement:
        if hasattr(_thread, "runner"):
            _thread.runner.launcher.close()
        _thread.runner, _thread.confinement = Runner(job), confinement
        if runners:
            runners.put(_thread.runner)
    return _thread.runner


def run_job(job: Job, runners: "queue.SimpleQueue[Runner] | None" = None) -> JobRun:
    return _own_runner(job, runners).run(job)


@dataclass
class Pool:
    submit: Callable[[Job], Future[JobRun]]
    width: Callable[[], int]
    warnings: list[str]
    """For each kind of machine in it that has no sandbox: why, and what to do."""
    warm_up: Callable[[Job], object] = lambda like: None
    """Gets one more process ready, in the background, for jobs with these limits."""

    def run(self, jobs: Iterable[tuple[Label, Job | None]]) -> Iterator[tuple[Label, Outcome]]:
        """Results as they finish. Only a few jobs are held at a time, so that memory stays flat.
        A label with no job comes straight back."""
        running: dict[Future[JobRun], Label] = {}

        def finished() -> Iterator[tuple[Label, Outcome]]:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                if isinstance(error := future.exception(), UserError):
                    raise error
                yield running.pop(future), error or future.result()

        for label, job in jobs:
            if job is None:
                yield label, None
                continue
            running[self.submit(job)] = label
            while len(running) >= 2 * self.width():
                yield from finished()
        while running:
            yield from finished()


@contextmanager
def local_pool(jobs: int) -> Iterator[Pool]:
    runners: queue.SimpleQueue[Runner] = queue.SimpleQueue()
    executor = ThreadPoolExecutor(jobs)
    warnings = [warning] if (warning := sandbox.warning()) else []
    try:
        yield Pool(
            lambda job: executor.submit(run_job, job, runners),
            lambda: jobs,
            warnings,
            lambda like: executor.submit(lambda: _own_runner(like, runners).launcher.warm_up()),
        )
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
        started = [runners.get() for _ in range(runners.qsize())]
        for runner in started:
            runner.cancel()
        executor.shutdown()
        started += [runners.get() for _ in range(runners.qsize())]
        for runner in started:
            runner.launcher.close()


@contextmanager
def dask_pool(address: str) -> Iterator[Pool]:
    try:
        from distributed import Client
    except ImportError as error:
        raise UserError("--scheduler needs Dask: pip install 'gpumem[dask]'") from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"No Dask scheduler answers at {address}: {error}") from error
    with client:
        executor = client.get_executor(pure=False)
        yield Pool(
            lambda job: executor.submit(run_job, job),
            lambda: max(2, sum(client.nthreads().values())),
            [f"On a worker: {text}" for text in set(client.run(sandbox.warning).values()) if text],
        )
