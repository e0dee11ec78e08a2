"""Advice on a grid that covers too little, and on a result that never comes back."""

import textwrap

import pytest

GRID = "i = cuda.grid(1)\n"
BY_HAND = "t, width = cuda.threadIdx.x, cuda.blockDim.x\ni = t + cuda.blockIdx.x * width\n"
GUARDED = GRID + "if i < x.size: x[i] += 1"


def program(body, launches="step[3, 256](x, n)", end="x.copy_to_host()"):
    kernel = f"@cuda.jit\ndef step(x, count):\n{textwrap.indent(body, '    ')}\n"
    return f"{kernel}x = cuda.to_device(a)\n{launches}\n{end}\n"


@pytest.mark.parametrize(
    ("body", "card"),
    [
        (GUARDED, True),
        (BY_HAND + "if i >= len(x): return\nx[i] = 0", True),
        (GRID + "size, = x.shape\nif 0 < i < size - 1 and x[i] > 2: x[i] = 0", True),
        (GRID + "if i < x.size: cuda.atomic.add(x, i, 1)", True),
        (GRID + "if i < count: x[i] = 0", False),
        (GRID + "if i < n: x[i] = 0", False),
    ],
)
def test_blocks_rounded_down_leave_the_last_elements_out(mistake, body, card):
    mistake(
        "grid-too-small",
        program(body),
        at="step[3, 256]",
        mend={"[3, 256]": "[4, 256]"},
        says=["only 768 of the 1,000 elements of x", "// 256` is 4"],
        card=card,
        severity="advice",
    )


def test_each_axis_of_a_grid_must_cover_the_axis_that_it_indexes(mistake):
    mistake(
        "grid-too-small",
        """
        @cuda.jit
        def clear(image):
            column, row = cuda.grid(2)
            height, width = image.shape
            if row < height and column < width:
                image[row, column] = 0
        image = cuda.mapped_array((20, 50), np.float32)
        clear[(2, 4), (16, 16)](image)  # <-
        cuda.synchronize()
        """,
        mend={"(2, 4)": "(4, 2)"},
        says=["only 20 × 32 of the 20 × 50 elements of image", "32 along x"],
        card=True,
    )


def test_a_sum_leaves_out_the_last_elements_of_its_input(mistake):
    mistake(
        "grid-too-small",
        "out = cuda.to_device(c)\ntotal[n // 256, 256](out, cuda.to_device(a))  # <-\nout[0]",
        mend={"n // 256": "(n + 255) // 256"},
        says=["only 768 of the 1,000 elements of x"],
        card=True,
    )


def test_output_that_was_never_written_is_named_once(run):
    ran = run(
        "x = cuda.device_array_like(a)\ndouble[3, 256](x, cuda.to_device(a))\nx.copy_to_host()"
    )
    assert [finding.kind for finding in ran.findings] == ["uninitialised-read"]


@pytest.mark.parametrize(
    "source",
    [
        program("for i in range(cuda.grid(1), x.size, cuda.gridsize(1)): x[i] += 1"),
        program(GRID + "while i < x.size:\n    x[i] += 1\n    i += cuda.gridsize(1)"),
        program(GRID + "if i < count: x[i] += 1", "step[3, 256](x, 700)"),
        program(GRID + "count //= 2\nif i < count: x[i] += 1"),
        program(GRID + "if i < x.size // 2: x[i] += 1"),
        program(GRID + "if i < x.size and 2 * i < count: x[i] += 1"),
        program(GRID + "if i < x.size: x[i] += x[i + 500]", "step[2, 250](x, n)"),
        program(GRID + "x[i] += 1"),
        program("i = count + cuda.grid(1)\nif i < x.size: x[i] += 1", "step[1, 32](x, 0)"),
        program(GUARDED, "step[1, 32](x, n)\nstep[4, 256](x, n)"),
        program(GUARDED, "step[1, 1](x, n)"),
        program(GUARDED, "step[3, 256](x, n)\nbump[1, 256](x[768:])"),
        program(GUARDED, "step[3, 256](x, n)\nx[768:] = 0"),
        program(GUARDED, end="cuda.synchronize()"),
    ],
    ids=range(14),
)
def test_a_small_grid_that_may_be_meant_gets_no_advice(correct, source):
    correct(source)


@pytest.mark.parametrize(
    "output",
    ["cuda.to_device(c)", "cuda.device_array_like(c)"],
)
@pytest.mark.parametrize("use", ["print(c[:3])", "total = c.sum()", "np.allclose(c, 2 * a)"])
def test_the_hosts_array_is_used_in_place_of_the_result(mistake, output, use):
    mistake(
        "result-not-copied",
        f"c_d = {output}\ndouble[4, 256](c_d, cuda.to_device(a))\ncuda.synchronize()\n{use}  # <-",
        mend={"cuda.synchronize()": "c_d.copy_to_host(c)"},
        says=["double writes c_d", "the host's c"],
        card=True,
        severity="advice",
    )


def test_a_function_returns_its_host_array_without_the_copy_back(mistake):
    mistake(
        "result-not-copied",
        """
        def bumped(values):
            p = ok(rt.cudaMalloc(values.nbytes))
            ok(rt.cudaMemcpy(p, values.ctypes.data, values.nbytes, H2D))
            bump[4, 256](f32(p))
            pass
            ok(rt.cudaFree(p))
            return values  # <-
        bumped(a)
        """,
        mend={"pass": "ok(rt.cudaMemcpy(values.ctypes.data, p, values.nbytes, D2H))"},
        says=["bump writes p", "the host's values"],
        card=True,
    )


@pytest.mark.parametrize(
    "rest",
    [
        "bump[4, 256](x)",
        "bump[4, 256](x)\nprint(a.shape, len(a), a.nbytes)\ny = cuda.to_device(a)",
        "bump[4, 256](x)\nprint(a)\nprint(x.copy_to_host())",
        "bump[4, 256](x)\nb = x.copy_to_host()\nbump[4, 256](x)\nassert b[0] == a[0] + 1",
        "bump[4, 256](x)\na = np.ones(3)\nprint(a)",
        "bump[4, 256](x)\ndef show(a):\n    print(a)\nshow(3)",
        "double[4, 256](cuda.device_array(n, np.float32), x)\nprint(a)",
        "bump[4, 256](x)\nout = cuda.to_device(c)\ntotal[4, 256](out, x)\nprint(out[0], a)",
        "e = cuda.event()\ne.record()\nbump[4, 256](x)\nprint(a + 1)",
        "@cuda.jit\ndef show(x):\n    x[0] = 5\n    print(x[0])\nshow[1, 1](x)\nprint(a)",
    ],
    ids=range(10),
)
def test_a_program_that_may_want_no_result_gets_no_advice(correct, rest):
    correct(f"x = cuda.to_device(a)\n{rest}")
