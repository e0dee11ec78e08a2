"""Every episode, run from its source in a real Jupyter kernel."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from nbformat import v4

from gpumem.builder import execution, notebooks
from gpumem.checks.result import payloads
from gpumem.course import episode, manifest
from gpumem.course.episode import Code
from gpumem.workshop.type_along import catch_up_line

pytestmark = pytest.mark.slow
NAMES = [entry.name for entry in manifest.load().episodes]
HAS_NUMBA_CUDA = find_spec("numba_cuda") is not None
FORGET = "%unload_ext gpumem\n%reset -f"


def printed(cell):
    return "".join(output.get("text", "") for output in cell.outputs)


@pytest.fixture(
    scope="module", params=[pytest.param(n, marks=pytest.mark.xdist_group(n)) for n in NAMES]
)
def solved(request):
    notebook = notebooks.solved_notebook(request.param)
    if HAS_NUMBA_CUDA:
        load = f"_ptx = __import__('runpy').run_path({str(Path(__file__).with_name('ptx.py'))!r})"
        notebook.cells.insert(0, v4.new_code_cell(f"{load}\n_ptx['start']()"))
        tags = {"tags": ["raises-exception"]}
        notebook.cells.append(v4.new_code_cell("_ptx['compile_all']()", metadata=tags))
    return manifest.load().find(request.param), execution.execute(notebook)


def test_a_solution_gets_full_marks_and_writes_nothing_to_stderr(solved):
    entry, notebook = solved
    assert sum(result["score"] for result in payloads(notebook)) == pytest.approx(entry.points)
    for cell in notebook.cells:
        if notebooks.role(cell) == "check":
            assert [output.output_type for output in cell.outputs] == ["execute_result"]
        elif notebooks.role(cell):
            assert "stderr" not in [o.get("name") for o in cell.get("outputs", [])], printed(cell)


@pytest.mark.skipif(not HAS_NUMBA_CUDA, reason="needs numba-cuda, from the gpu extra")
def test_every_kernel_of_a_solution_compiles_to_ptx(solved):
    _, notebook = solved
    last = notebook.cells[-1]
    assert [output.evalue for output in last.outputs if output.output_type == "error"] == []
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    assert set(re.findall(r"@cuda\.jit\n\s*def (\w+)", code)) <= set(printed(last).split())


@pytest.mark.parametrize("name", NAMES)
def test_an_untouched_notebook_runs_to_its_end_and_earns_nothing(name):
    notebook = execution.execute(notebooks.student_notebook(name))
    results = payloads(notebook)
    assert len(results) == len(episode.load(name).exercises)
    assert {result["score"] for result in results} == {0}
    assert "broken" not in {result["status"] for result in results}


@pytest.mark.parametrize("name", NAMES)
def test_each_section_runs_after_catching_up_to_it(name):
    """The last point is reached in a new kernel, and each other once that has lost its variables
    and its GPU. Only compiled kernels carry over, which saves most of the time."""
    source = episode.load(name)
    cells, lines = [], []
    for section in (s for s in reversed(source.sections) if s.name):
        lines.append(v4.new_code_cell(catch_up_line(source, section)))
        code = [b for b in section.blocks if isinstance(b, Code)]
        cells += [lines[-1], *(notebooks.block_cells(source, block)[0] for block in code)]
        cells.append(v4.new_code_cell(FORGET))
    execution.execute(notebooks.new_notebook(name, cells))
    for line in lines:
        [output] = line.outputs
        assert "Caught up" in output.data["text/html"]
    # Neither a %%virtual cell nor one that is held back raises an exception.
    for shown in (str(cell.outputs) for cell in cells):
        assert "NameError" not in shown
        if "then run this cell again" in shown:
            assert "your answer" in shown and "the cell under" not in shown


@pytest.mark.parametrize("name", NAMES)
def test_every_known_answer_gets_its_score_and_message_and_each_starter_nothing(name):
    command = [sys.executable, "-m", "gpumem", "build", "--prove", name]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(done.stdout.split()[-4]) >= 5 * len(episode.load(name).exercises)
