"""Whether a wait covers a slow kernel: in the data, in the findings and in the timeline.

A scenario is a row of steps. `slow S` launches the kernel in stream S, and `work S` a quick one.
`record S` records the event there, and `follow S` makes S wait for it. The host waits with
`sync S`, `query S` until it succeeds, or `event`. Stream 0 is the default stream, A and B are
blocking, X and Y are not, and T is the per-thread default stream.
"""

import os
import random

import pytest

from gpumem import session
from gpumem.pictures.schedule import schedule

COVERED = {
    "slow 0, sync 0": True,
    "slow 0, sync A": False,
    "slow 0, sync X": False,
    "slow 0, sync T": False,
    "slow 0, query A": False,
    "work A, slow 0, sync A": False,
    "slow 0, work A, sync A": True,
    "slow 0, work A, query A": True,
    "slow 0, work T, sync T": True,
    "slow 0, work X, sync X": False,
    "slow A, sync 0": True,
    "slow A, query 0": True,
    "slow T, sync 0": True,
    "slow X, sync 0": False,
    "slow X, work 0, sync 0": False,
    "slow A, work B, sync B": False,
    "slow A, work 0, sync B": False,
    "slow A, work 0, work B, sync B": True,
    "slow 0, record A, event": True,
    "slow 0, record A, sync A": True,
    "slow 0, record X, event": False,
    "slow A, record 0, event": True,
    "slow A, record 0, work B, sync B": True,
    "record A, slow A, event": False,
    "slow X, record X, record Y, event": False,
    "slow X, record X, follow Y, sync Y": True,
    "slow X, record X, follow Y, work Y, sync Y": True,
    "slow X, record X, follow A, sync 0": True,
    "slow X, record X, follow 0, work A, sync A": True,
    "slow X, record X, follow 0, sync A": False,
    "slow X, follow Y, record X, work Y, sync Y": False,
    "slow 0, follow A, sync A": False,
    "record X, slow 0, follow A, sync A": False,
    "slow 0, work X, record X, follow A, sync A": False,
    "slow 0, follow A, work A, sync A": True,
    "slow A, follow 0, work B, sync B": False,
    "slow A, work X, record X, follow 0, work B, sync B": True,
    "record X, sync X, slow A, follow 0, work B, sync B": True,
    "record X, slow A, follow 0, sync B": False,
    "slow A, follow 0, sync 0": True,
}


def random_scenario(seed):
    choose = random.Random(seed)
    steps = [
        f"{choose.choice(['work', 'record', 'follow'])} {choose.choice('00ABXY')}"
        for _ in range(choose.randint(2, 6))
    ]
    steps.insert(choose.randint(0, 1), f"slow {choose.choice('0AX')}")
    return ", ".join([*steps, choose.choice(["event", *(f"sync {s}" for s in "0ABXY")])])


def scenario_among_blocking_streams(seed):
    """The event has been recorded from the start, so that each wait for it counts."""
    choose = random.Random(seed)
    steps = [
        f"{choose.choice(['work', 'record', 'follow', 'follow'])} {choose.choice('0AB')}"
        for _ in range(choose.randint(1, 3))
    ]
    first = ["record X", f"slow {choose.choice('0A')}"]
    return ", ".join([*first, *steps, choose.choice(["event", "sync B"])])


def kernel_has_run(scenario, cuda, rt, gpu):
    """Runs a scenario, and reads the slow kernel's output straight after the wait."""
    created = {name: gpu.stream(blocking=name in "AB") for name in "ABXY"}
    streams = {"0": 0, "T": 2, **created}
    event, output, scratch = gpu.event(), gpu.pinned(4), gpu.view(gpu.device(64), 16)
    seen = gpu.on_host(output, 1)
    seen[0] = 0
    for number, step in enumerate(scenario.split(", ")):
        action, stream = step.split()[0], streams.get(step[-1])
        if action == "slow":
            gpu.slow_kernel(stream, gpu.view(output, 1))
        elif action == "work":
            on = cuda.external_stream(int(stream)) if int(stream) else 0
            gpu.fill[1, 1, on](scratch[number : number + 1], 0.0)
        elif action == "record":
            gpu.ok(rt.cudaEventRecord(event, stream))
        elif action == "follow":
            gpu.ok(rt.cudaStreamWaitEvent(stream, event, 0))
        elif action == "sync":
            gpu.ok(rt.cudaStreamSynchronize(stream))
        elif action == "query":
            while rt.cudaStreamQuery(stream)[0].name == "cudaErrorNotReady":
                pass
        else:
            gpu.ok(rt.cudaEventSynchronize(event))
    has_run = bool(seen[0])
    gpu.sync()
    for stream in created.values():
        rt.cudaStreamDestroy(stream)
    return has_run


def assert_gpumem_agrees(scenario, covered):
    if os.environ.get("CONFORMANCE") == "plain":
        return
    used = session.current()
    kinds = {finding.kind for finding in used.analysis.new()}
    assert kinds == (set() if covered else {"missing-wait"}), scenario


@pytest.mark.parametrize(("scenario", "covered"), COVERED.items())
def test_a_wait_covers_only_what_is_ordered_before_it(cuda, rt, gpu, scenario, covered):
    assert kernel_has_run(scenario, cuda, rt, gpu) == covered
    assert_gpumem_agrees(scenario, covered)


def test_random_scenarios_end_as_recorded(cuda, rt, gpu, recorded):
    observed = {}
    makers = (random_scenario, scenario_among_blocking_streams)
    for scenario in dict.fromkeys(make(seed) for make in makers for seed in range(80)):
        observed[scenario] = kernel_has_run(scenario, cuda, rt, gpu)
        assert_gpumem_agrees(scenario, observed[scenario])
    assert observed == recorded("ordering", observed)


@pytest.mark.parametrize(
    "scenario", [each for each in COVERED if "query" not in each and "sync X, " not in each]
)
def test_the_timeline_draws_the_wait_as_long_as_it_was(cuda, rt, gpu, scenario):
    if os.environ.get("CONFORMANCE") == "plain" or session.current().is_real:
        pytest.skip("a real GPU's trace has times only inside gpumem.timed()")
    kernel_has_run(scenario, cuda, rt, gpu)
    plan = schedule(session.current().trace, 0)
    [slow] = [bar for bars in plan.streams.values() for bar in bars if bar.label == "fill_slowly"]
    waits = [wait for wait in plan.waits if wait.label != "cudaDeviceSynchronize"]
    assert any(wait.end >= slow.end for wait in waits) == COVERED[scenario]
