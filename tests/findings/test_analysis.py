"""Reading a trace cell by cell, late, and within bounds; and the notes."""

import json
import re
import tracemalloc
from pathlib import Path

import pytest

from gpumem.findings.analysis import Analysis
from gpumem.findings.finding import report
from gpumem.findings.kinds import RULES
from gpumem.trace.events import Allocate, Free, Launch, Memset, Pointer
from gpumem.trace.kernel import KernelReport, Traffic
from gpumem.trace.log import Trace
from gpumem.trace.outcome import Outcome
from gpumem.trace.site import Site

ROOT = Path(__file__).parents[2]


@pytest.fixture
def cell(run_cell):
    """Gives the kinds found in each cell, and its notes."""

    def run(source, drain=True):
        ran = run_cell(source, drain)
        return [finding.kind for finding in ran.findings], ran.notes

    run.gpu = run_cell.gpu
    return run


def test_a_mistake_is_named_in_its_own_cell_and_again_when_it_is_made_again(cell):
    cell("x, y = cuda.device_array_like(a), cuda.device_array_like(a)")
    cell("def step(): double[4, 256](y, x)")
    assert cell("step()")[0] == ["uninitialised-read"]
    assert cell("cuda.synchronize()")[0] == []
    assert cell("step()")[0] == ["uninitialised-read"]
    assert len(cell.gpu.analysis.all()) == 1


def test_a_kernel_that_runs_late_is_judged_when_it_has_run(cell):
    cell("x, y = cuda.to_device(a[:900]), cuda.to_device(c)")
    assert cell("double[4, 256](y, x)", drain=False)[0] == []
    assert cell("cuda.synchronize()")[0] == ["out-of-bounds"]


def test_the_block_that_a_rerun_cell_drops_gets_a_note_and_is_no_leak(cell):
    allocate = "a_d = ok(rt.cudaMalloc(4000))"
    assert cell(allocate) == ([], [])
    kinds, [note] = cell(allocate)
    assert (kinds, note.topic) == ([], "dropped")
    assert "a_d (4,000 bytes)" in note.message
    assert cell("ok(rt.cudaFree(a_d))") == ([], [])
    assert cell.gpu.analysis.all(final=True) == []


def test_a_block_that_another_variable_still_holds_is_not_dropped(cell):
    cell("a_d = ok(rt.cudaMalloc(4000))")
    assert cell("old, a_d = a_d, ok(rt.cudaMalloc(4000))") == ([], [])


def test_cells_do_not_share_copies_timers_or_work_in_flight(cell):
    cell("x, m = cuda.device_array_like(a), cuda.managed_array(n, np.float32)")
    for _ in range(2):
        assert cell("t = time.time(); x.copy_to_device(a); double[4, 256](m, x)")[0] == []
    assert cell("assert m[1] == 2")[0] == []


def test_independent_mistakes_in_one_program_are_each_named(run):
    ran = run("""
        @cuda.jit
        def accumulate(out, x):
            i = cuda.grid(1)
            out[0] += x[i]
        out_d, x_d = rt.cudaMalloc(4)[1], rt.cudaMalloc(80)[1]
        accumulate[21, 100](f32(out_d, 1), f32(x_d, 20))
        rt.cudaFree(x_d)
        rt.cudaFree(x_d)
    """)
    assert sorted(finding.kind for finding in ran.findings) == [
        *("bad-free", "leak", "out-of-bounds", "race", "unchecked-error", "uninitialised-read")
    ]


def test_leaks_are_added_only_at_the_end(cell):
    cell("a_d = ok(rt.cudaMalloc(4000))")
    assert [finding.kind for finding in cell.gpu.analysis.all(final=True)] == ["leak"]
    assert cell.gpu.analysis.all(final=False) == []


def test_whoever_times_a_virtual_kernel_is_told_even_after_waiting(correct):
    ran = correct("""
        x = cuda.to_device(a)
        start = time.perf_counter()
        bump[4, 256](x)
        cuda.synchronize()
        seconds = time.perf_counter() - start
    """)
    [note] = ran.notes
    assert "not GPU time" in note.message
    assert note.site.text.startswith("seconds =")


def test_a_thinned_check_is_a_note_and_no_finding():
    trace = Trace()
    thinned = KernelReport(Traffic(0, 0, 0, 0, 0, 0, ()), thinned="Races were sampled.")
    for _ in range(2):
        outcome = Outcome(done=True, report=thinned)
        trace.add(
            Launch(call="launch", kernel="add", grid=(9, 1, 1), block=(9, 1, 1), outcome=outcome)
        )
    analysis = Analysis(trace)
    assert [note.message for note in analysis.notes()] == ["add: Races were sampled."]
    assert analysis.all(final=True) == []


def test_a_long_run_keeps_its_early_findings_in_bounded_memory():
    trace = Trace(limit=200)
    analysis = Analysis(trace)
    trace.add(Free(call="cudaFree", site=Site("long.py", 1), error="invalid", address=1 << 30))

    def churn(addresses):
        for address in addresses:
            trace.add(Allocate(call="cudaMalloc", address=address, size=4096, space="device"))
            trace.add(Memset(call="cudaMemset", dst=Pointer(address), value=0, width=4096))
            trace.add(Free(call="cudaFree", address=address))
        return tracemalloc.get_traced_memory()[0]

    addresses = range(1 << 40, (1 << 40) + 7500 * 4096, 4096)
    tracemalloc.start()
    try:
        warm, later = churn(addresses[:5000]), churn(addresses[5000:])
    finally:
        tracemalloc.stop()
    assert later < 1.2 * warm
    assert [(f.kind, f.line) for f in analysis.all(final=True)] == [("bad-free", 1)]


def test_the_report_is_versioned_json_with_the_students_line(run):
    ran = run("a_d = ok(rt.cudaMalloc(4000))")
    document = json.loads(json.dumps(report(ran.findings, ran.notes)))
    [finding] = document["findings"]
    assert document["version"] == 1 and list(document) == ["version", "findings", "notes"]
    assert list(finding) == ["kind", "severity", "line", "message", "file", "source", "episode"]
    assert (finding["kind"], finding["severity"]) == ("leak", "error")
    assert (finding["episode"], finding["source"][:3]) == ("02-allocation", "a_d")
    assert len(finding["message"].splitlines()) == 3


def test_the_manual_lists_each_kind_with_its_severity_and_episode():
    manual = (ROOT / "docs" / "findings.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `([a-z-]+)` \| (error|advice) \| (\d\d) \|", manual, re.MULTILINE)
    assert sorted(rows) == sorted((rule.kind, rule.severity, rule.episode[:2]) for rule in RULES)
