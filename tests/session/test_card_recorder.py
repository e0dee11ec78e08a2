"""The card's recorder on NVIDIA's real numba-cuda, over a mock driver that does no work."""

from unittest.mock import patch

import pytest

from gpumem.trace.events import Copy, Launch, Wait


def test_a_kernel_that_numba_launches_itself_counts_as_a_write(on_mock_card):
    ran = on_mock_card("""
        import numpy as np
        from numba import vectorize
        @vectorize(["float32(float32, float32)"], target="cuda")
        def add(x, y):
            return x + y
        add(np.arange(4, dtype=np.float32), np.float32(2))
    """)
    assert [finding for finding in ran.findings if finding.severity == "error"] == []
    assert len(ran.trace.of(Launch)) == 1


LOOP = """
    import numpy as np
    from numba import cuda
    @cuda.jit
    def step(old, new):
        new[0] = old[0]
    a, b = cuda.to_device(np.zeros(4)), cuda.device_array(4)
    for _ in range(100):
        step[1, 32](a, b)
        a, b = b, a
        {between}
    a[:] = 1
    a.copy_to_host()
"""


def test_a_loop_that_only_launches_is_folded(on_mock_card):
    ran = on_mock_card(LOOP.format(between=""))
    *steps, fill = ran.trace.of(Launch)
    assert [(launch.site.line, launch.repeats) for launch in steps] == [(9, 50), (9, 50)]
    assert (fill.site.line, ran.trace.of(Copy)[-1].call) == (12, "copy_to_host")
    assert ran.findings == []


def test_a_wait_between_launches_is_kept_in_order(on_mock_card):
    ran = on_mock_card(LOOP.format(between="cuda.synchronize()"))
    kinds = [type(event) for event in ran.trace.events if isinstance(event, Launch | Wait)]
    assert kinds[:200] == [Launch, Wait] * 100


def test_a_stale_view_is_told_from_the_allocation_at_its_address(on_mock_card):
    from cuda.bindings import runtime

    success = runtime.cudaError_t.cudaSuccess
    with (
        patch.object(runtime, "cudaMalloc", lambda size: (success, 1 << 44)),
        patch.object(runtime, "cudaFree", lambda pointer: (success,)),
    ):
        ran = on_mock_card("""
            import numpy as np
            from numba import cuda
            from cuda.bindings import runtime as cudart
            from gpumem.cuda_utils import cuda_check, device_view
            @cuda.jit
            def clear(v):
                v[0] = 0
            a_d = cuda_check(cudart.cudaMalloc(4096))
            cuda_check(cudart.cudaFree(a_d))
            p_d = cuda_check(cudart.cudaMalloc(512))
            clear[1, 1](device_view(p_d, 128, np.float32))
            part = device_view(a_d, 1024, np.float32)[8:]
            clear[1, 1](part)
            clear[1, 1](device_view(a_d, 1024, np.float32))
            cuda_check(cudart.cudaFree(a_d))
        """)
    assert {finding.line: finding.what for finding in ran.findings} == {
        14: "clear is given part, but it was freed at line 10.",
        15: "clear is given a_d, but it was freed at line 10.",
        16: "cudaFree is given a_d, which was already freed at line 10, and so frees p_d instead.",
    }


def test_a_loop_keeps_its_lines_and_arrays_after_its_variables_are_no_longer_read(on_mock_card):
    trace = on_mock_card(LOOP.format(between="cuda.synchronize()")).trace
    steps, waits = trace.of(Launch)[:100], trace.of(Wait)[:100]
    assert {(step.site.line, step.repeats) for step in steps} == {(9, 1)}
    assert {(wait.site.line, wait.call) for wait in waits} == {(11, "synchronize")}
    a, b = (array.address for array in steps[0].arguments)
    assert [step.arguments[0].address for step in steps] == [a, b] * 50


def test_a_launch_is_not_folded_into_one_from_before_a_wait(on_mock_card):
    ran = on_mock_card(LOOP.format(between="if _ == 49: cuda.synchronize()"))
    assert [launch.repeats for launch in ran.trace.of(Launch)[:-1]] == [25] * 4


@pytest.mark.parametrize(
    ("extents", "error"),
    [("1.5, 32", TypeError), ("[1, 1], 32", TypeError), ("1, 32, 0, 0, 0", ValueError)],
)
def test_a_configuration_that_numba_refuses_is_recorded_once(
    on_mock_card, run_program, extents, error
):
    ran = run_program(LOOP.format(between="").replace("1, 32", extents), "real")
    assert type(ran.error) is error
    assert [(each.error, each.site.line) for each in ran.trace.of(Launch)] == [(error.__name__, 9)]


def test_views_that_are_made_anew_fold_only_where_they_are_alike(on_mock_card):
    ran = on_mock_card(LOOP.format(between="").replace("(a, b)", "(a[_ % 4 :], b)"))
    *steps, _ = ran.trace.of(Launch)
    assert [(step.arguments[0].shape, step.repeats) for step in steps] == [
        ((size,), 25) for size in (4, 3, 2, 1)
    ]
