"""Chooses a GPU and puts it in use."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from gpumem import watch
from gpumem.errors import UserError
from gpumem.findings.analysis import Analysis
from gpumem.findings.unfinished import errors_so_far
from gpumem.host import arrays
from gpumem.real import presence
from gpumem.record.calls import Recorder
from gpumem.record.runtime import RecordedRuntime
from gpumem.session import imports
from gpumem.session.active import Gpu, stack
from gpumem.trace.log import Trace
from gpumem.trace.outcome import Outcome

if TYPE_CHECKING:
    from gpumem.timing.card import Card
    from gpumem.virtual.device import Device

CHOICES = ("auto", "real", "virtual")

_session = ExitStack()


def start(choice: str | None = None) -> Gpu:
    """Choose a GPU for the rest of the process, or until `stop`. The default is $GPUMEM_GPU."""
    stop()
    return _session.enter_context(chosen(choice))


def stop() -> None:
    _session.close()


@contextmanager
def chosen(choice: str | None = None) -> Iterator[Gpu]:
    choice = (choice or os.environ.get("GPUMEM_GPU") or "auto").strip().lower()
    if choice not in CHOICES:
        raise UserError(f"GPUMEM_GPU is {choice!r}, but must be auto, real or virtual.")
    obstacle = None if choice == "virtual" else presence.obstacle()
    if choice == "real" and obstacle:
        raise UserError(f"A real GPU was asked for, but {obstacle.cause}. {obstacle.remedy}")
    with _virtual(None) if choice == "virtual" or obstacle else _real() as gpu:
        if obstacle and obstacle.gpu_present:
            gpu.passed_over = f"{obstacle.cause}. {obstacle.remedy}"
        yield gpu


@contextmanager
def fresh_virtual(card: "Card | None" = None) -> Iterator[Gpu]:
    """Use a new virtual GPU, with a trace of its own, then go back to the GPU used before."""
    with _virtual(card) as gpu:
        try:
            yield gpu
        except Exception:
            # Queued work may hold the cause. After an Interrupt it is dropped instead.
            gpu.device.drain()
            raise
        gpu.device.drain()


class _ModelledClock:
    def __init__(self, device: "Device") -> None:
        self._device = device

    def before(self, stream: int) -> None:
        self._device.last_outcome = None

    def after(self, stream: int) -> Outcome | None:
        return self._device.last_outcome


@contextmanager
def _virtual(card: "Card | None") -> Iterator[Gpu]:
    from gpumem.timing.card import load_card
    from gpumem.virtual import device, numba_cuda, runtime

    card = card or load_card()
    recorder = Recorder(Trace())
    virtual = device.Device(recorder, card)
    virtual.explain = lambda outcome, report: [
        f"Found so far: {finding.kind} at {finding}"
        for finding in errors_so_far(recorder.trace, outcome, report)
    ]
    recorded = RecordedRuntime(runtime, recorder, _ModelledClock(virtual))
    gpu = Gpu(card.name, False, numba_cuda, recorded, recorder, Analysis(recorder.trace), virtual)
    try:
        with device.use(virtual), _in_use(gpu):
            yield gpu
    finally:
        virtual.close()


@contextmanager
def _real() -> Iterator[Gpu]:
    from gpumem.real.card import Card

    recorder = Recorder(Trace(), on_card=True)
    card = Card(recorder)
    analysis = Analysis(recorder.trace)
    gpu = Gpu(card.name, True, card.cuda, card.runtime, recorder, analysis, card, card.launcher)
    with card.recording(), _in_use(gpu):
        yield gpu


@contextmanager
def _in_use(gpu: Gpu) -> Iterator[None]:
    with ExitStack() as undo:
        if not stack:
            undo.callback(imports.serve())
            undo.callback(arrays.start_noting())
        stack.append(gpu)
        undo.callback(stack.remove, gpu)
        undo.callback(watch.start(gpu.recorder))
        yield
