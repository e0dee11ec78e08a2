"""Catching up in a kernel that the learner has been working in."""

import pytest

from gpumem.course import episode, lesson, manifest
from gpumem.notebook.catch_up import cells_before
from gpumem.workshop.type_along import catch_up_line

NAMES = [entry.name for entry in manifest.load().episodes]
START = 'import gpumem; gpumem.catch_up("03-copies/worked-example")'
LINE = 'import gpumem; gpumem.catch_up("03-copies/directions")'
WILD = "@cuda.jit\ndef wild(x): x[0] = 1\nwild[1, 1](device_view(4096, 1, 'f4'))"


def live_sizes(kernel):
    allocations = kernel.ev("gpumem.session.current().trace.memory().live()")
    return sorted(each.size for each in allocations if each.owner == "program")


def test_replaced_variables_are_listed_and_their_memory_does_not_leak(kernel):
    kernel.run(START)
    kernel.run("n, mine = 7, 8\na_d, own_d = (cuda_check(cudart.cudaMalloc(s)) for s in (24, 40))")
    shown = kernel.run(LINE)
    assert "It replaced `a_d` and `n` with" in shown.text
    assert "freed 1 allocation" in shown.text
    assert kernel.ev("n, mine") == (1024, 8)
    assert live_sizes(kernel) == [40]
    assert "leaked" not in kernel.run("gpumem.memory_map()").text


def test_memory_that_another_variable_leads_to_is_kept(kernel):
    kernel.run(START)
    kernel.run(
        "a_d, b_d, table_d = (cuda_check(cudart.cudaMalloc(s)) for s in (24, 40, 8))\n"
        "view, table = device_view(a_d, 3, 'f8'), np.array([b_d], np.uint64)\n"
        "cuda_check(cudart.cudaMemcpy(table_d, table, 8, kind.cudaMemcpyHostToDevice))"
    )
    assert "freed" not in kernel.run(LINE).text
    assert live_sizes(kernel) == [8, 24, 40]


def test_memory_that_an_object_holds_is_kept_and_a_stale_pointer_keeps_nothing(kernel):
    kernel.run(START)
    kernel.run("stale_d = cuda_check(cudart.cudaMalloc(24))\ncuda_check(cudart.cudaFree(stale_d))")
    kernel.run("a_d, b_d = (cuda_check(cudart.cudaMalloc(size)) for size in (24, 40))")
    kernel.run("class Mine: pass\nmine = Mine()\nmine.pointer = b_d\ndef own(): pass")
    assert kernel.ev("a_d == stale_d")
    assert "freed 1 allocation" in kernel.run(LINE).text
    assert live_sizes(kernel) == [40]


def test_a_new_kernel_has_nothing_replaced(kernel):
    assert "replaced" not in kernel.run(LINE).text


@pytest.mark.parametrize("line", [START, LINE])
def test_a_gpu_with_a_sticky_error_is_not_caught_up_and_keeps_its_variables(kernel, line):
    kernel.run(START)
    kernel.run(f"n = 7\n{WILD}")
    shown = kernel.run(line)
    assert shown.traceback.startswith("Not caught up. An earlier fault, cudaErrorIllegalAddress")
    assert "Restart the kernel" in shown.traceback and "✓" not in shown.text
    assert kernel.ev("n") == 7


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_catching_up_from_point_to_point_leaves_the_memory_of_a_new_kernel(kernel, name):
    source = episode.load(name)
    lines = [catch_up_line(source, section) for section in source.sections if section.name]
    live = []
    for line in lines:
        assert kernel.run(line).text.startswith("✓ Caught up")
        live.append(live_sizes(kernel))
    for line, sizes in zip(lines, live, strict=True):
        kernel.restart()
        kernel.run(line)
        assert live_sizes(kernel) == sizes, line


@pytest.mark.parametrize("name", NAMES)
def test_catching_up_replaces_no_answer_and_needs_no_cell_that_it_skips(name):
    source = episode.load(name)
    last = [section.name for section in source.sections if section.name][-1]
    anywhere = {name for cell in lesson.Lesson(source).cells for name in cell.defines}
    defined = set()
    for cell in cells_before(source, last):
        assert lesson.needs(cell) & anywhere <= defined, cell
        defined |= lesson.defines(cell)
    assert [e.name for e in source.exercises if lesson.defines(e.source) & defined] == []
