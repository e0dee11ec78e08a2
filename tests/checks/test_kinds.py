import pytest

from gpumem.builder import answers
from gpumem.checks.judging import judge
from gpumem.course import manifest
from gpumem.session import cudart


@pytest.mark.parametrize(
    "address, answer, kind",
    [
        ("02-allocation/allocate_like", lambda a: cudart.cudaMalloc(a.size)[1], "block-too-small"),
        ("05-vector-scalar/allocate", lambda n: [cudart.cudaMalloc(n)[1]] * 2, "block-too-small"),
        ("06-vector-add/gb_per_second", lambda n, ms: 4 * n / ms / 1e6, "miscounted-bytes"),
        ("06-vector-add/count_wrong", lambda a, b, c_d: 0, "no-copy-back"),
        pytest.param(
            "06-vector-add/choose_configuration",
            lambda n, properties: (4, 4),
            "slow-configuration",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_mistake_is_named_for_the_class_report(address, answer, kind):
    result = judge(address, {address.partition("/")[2]: answer})
    assert next(part.kind for part in result.parts if part.earned < 1) == kind


def test_a_given_cell_that_was_not_run_is_named_and_nothing_is_judged(notebook):
    answer = "def scale_on_gpu(a, b):\n    return managed_copy(a)"
    result = judge("01-first-kernel/scale_on_gpu", notebook(answer))
    assert (result.status, result.parts, result.not_run) == ("not-done", [], ["managed_copy"])
    assert "`def managed_copy(values):`" in result.message and "NameError" not in result.message
    assert "Not checked</b> · worth 5 points" in result.html()
    slip = judge("01-first-kernel/scale_on_gpu", notebook(answer.replace("copy", "cpy")))
    assert (slip.status, slip.not_run, slip.parts[0].line) == ("failed", [], 2)


def test_a_kernel_that_lacks_a_given_name_is_told_the_cell_too(notebook):
    namespace = notebook("@cuda.jit\ndef reverse(a, c):\n    c[0] = np.float32(1)")
    del namespace["np"]
    assert judge("01-first-kernel/reverse", namespace).not_run == ["np"]


@pytest.mark.parametrize("episode", [entry.name for entry in manifest.load().episodes])
def test_each_known_wrong_function_says_which_line_is_at_fault(episode):
    """`gpumem build --prove` holds each answer to what it says."""
    for answer in answers.load(episode):
        if not answer.right and "def " in answer.code:
            assert answer.line is not None, answer.about


@pytest.mark.parametrize("free, passes", [("cudart.cudaFree(scratch_d)", True), ("pass", False)])
def test_the_picture_of_grow_agrees_with_its_verdict(notebook, free, passes):
    answer = f"""
def grow(scratch_d, have, need):
    if need > have:
        {free}
        scratch_d = cuda_check(cudart.cudaMalloc(need))
    return scratch_d"""
    result = judge("02-allocation/grow", notebook(answer))
    [picture] = result.pictures
    assert (result.status == "passed") == passes
    assert "device scratch_d: 8,000 bytes" in picture
    assert ("earlier scratch_d: 4,000 bytes" in picture) != passes
