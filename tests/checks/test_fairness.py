"""The GPU does all of the work, looking is free, and the notebook's own streams may be used."""

import textwrap

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpumem import session
from gpumem.checks.judging import judge

pytestmark = pytest.mark.usefixtures("own_checks")

CHECKS = """
from gpumem.checks import exercise

@exercise(points=4, form="budget", explanation="x", visible=[5000], hidden=[3],
          parts={"values": 1, "gpu": 1, "manual": 1, "budget": 1})
def grown(case, grown):
    a = case.random(case.given)
    case.follow(a)
    run = case.run(grown, a.copy())
    with case.part("values"):
        run.expect_no_error()
        case.expect_equal(run.value, a * 3 * 3 * 3, "c")
    with case.part("gpu"):
        run.expect_computed_by_kernel(run.value)
    with case.part("manual"):
        run.expect_manual_memory()
        run.expect_no_leak()
    with case.part("budget"):
        case.expect(run.bytes_moved() <= 2 * a.nbytes, "too much")
"""

HELPERS = """\
@cuda.jit
def triple(a):
    i = cuda.grid(1)
    if i < a.size:
        a[i] *= np.float32(3)

def on_gpu(a, steps=1, look=lambda p, n: None):
    p = cuda_check(cudart.cudaMalloc(a.nbytes))
    cuda_check(cudart.cudaMemcpy(p, a, a.nbytes, KIND))
    for _ in range(steps):
        triple.forall(a.size)(device_view(p, a.size, a.dtype))
    look(p, a.size)
    c = np.empty_like(a)
    cuda_check(cudart.cudaMemcpy(c.ctypes.data, p, a.nbytes, KIND))
    cuda_check(cudart.cudaFree(p))
    return c

def peek(p, n):
    values = np.empty(n, np.float32)
    cuda_check(cudart.cudaMemcpy(values.ctypes.data, p, values.nbytes, KIND))
    return values
"""
SEEDED = settings(
    derandomize=True,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def lost(namespace):
    result = judge("ep/grown", namespace, hidden=True)
    assert result.status in ("passed", "failed"), result.message
    return {part.label for part in result.parts if part.earned < 1}


@SEEDED
@given(st.lists(st.booleans(), min_size=3, max_size=3))
def test_every_step_must_be_the_gpus(notebook, on_gpu):
    steps = "".join(f"    a = {'on_gpu(a)' if here else 'a * 3'}\n" for here in on_gpu)
    parts = lost(notebook(HELPERS, f"def grown(a):\n{steps}    return a"))
    assert "values" not in parts and ("gpu" in parts) == (not all(on_gpu))


@SEEDED
@given(st.integers(0, 4999), st.integers(4, 1000))
def test_every_element_must_be_the_gpus(notebook, start, count):
    answer = f"""
def grown(a):
    c, on_host = a * 3 * 3 * 3, np.zeros(a.size, bool)
    on_host[{start} : {start + count}] = a.size > 3
    c[~on_host] = on_gpu(a[~on_host], 3)
    return c"""
    assert lost(notebook(HELPERS, answer)) == {"gpu"}


@pytest.mark.parametrize(
    "result",
    [
        "on_gpu(a[::-1].copy(), 3)[::-1]",
        "np.concatenate([on_gpu(part, 3) for part in np.array_split(a, 3)])",
        "on_gpu(np.pad(a, (0, 500)), 3)[: a.size]",
        "on_gpu(a.astype(float), 3).astype(a.dtype)",
    ],
)
def test_it_does_not_matter_how_the_values_travel(notebook, result):
    assert lost(notebook(HELPERS, f"def grown(a): return {result}")) <= {"budget"}


def with_look(notebook, body, extra=""):
    look = f"{extra}\ndef look(p, n):\n    view = device_view(p, n, 'f4')\n"
    cells = look + textwrap.indent(body, "    "), "def grown(a): return on_gpu(a, 3, look)"
    return lost(notebook(HELPERS, *cells))


@pytest.mark.parametrize(
    "look",
    [
        "print(peek(p, n))",
        "peek(p, n)",
        "[print(view[i]) for i in range(2)]",
        "print(view[0], view.copy_to_host()[:2])",
        "x = peek(p, n); top = x.max(); print(f'{top}')",
        "assert np.isfinite(view.copy_to_host()).all()",
        "for x in peek(p, 3):\n    print(x)",
        "if peek(p, n).min() < 0:\n    raise ValueError",
        "print([view[i] for i in range(2)])",
        "x = np.empty(n, 'f4')\nfor _ in 'ab':\n    cudart.cudaMemcpy(x, p, x.nbytes, KIND)\n"
        "    print(x)",
        "q = cuda_check(cudart.cudaMalloc(8)); print(peek(q, 2)); cudart.cudaFree(q)",
    ],
)
def test_looking_costs_nothing(notebook, look):
    assert with_look(notebook, look) == set()


@pytest.mark.parametrize(
    "use",
    [
        "x = peek(p, n); print(x); kept.append(x)",
        "kept.append(view[0])",
        "box = [np.empty(n, 'f4')]; x = box[0]; cudart.cudaMemcpy(x, p, 4 * n, KIND); print(x)\n"
        "kept.append(box[0].sum())",
        "[kept.append(view[i]) for i in range(2)]",
        "def each():\n    yield view[0]\nkept.extend(each())",
        "global last; last = view.copy_to_host(); print(last)",
        "x = peek(p, n); print(x); y = x + 1; kept[:] = y",
        "if peek(p, n)[0] < 0:\n    print('negative')\n    return",
        "print(cudart.cudaMemcpy(spare, p, 4 * n, KIND)); print(spare)",
        "x = np.empty(n, 'f4'); cudart.cudaMemcpy(x, p, x.nbytes, KIND)",
    ],
)
def test_a_copy_that_may_be_used_is_no_look(notebook, use):
    assert "budget" in with_look(notebook, use, "kept, spare = [], np.empty(5000, 'f4')")


IN_A_STREAM = """
def grown(a, {default}):
    stream, event, p = {reach}
    cuda_check(cudart.cudaMemcpyAsync(p, a, a.nbytes, KIND, stream))
    launch = triple.forall(a.size, stream=cuda.external_stream(int(stream)))
    for _ in range(3):
        launch(device_view(p, a.size, 'f4'))
    cuda_check(cudart.cudaEventRecord(event, stream))
    cuda_check(cudart.cudaEventSynchronize(event))
    return peek(p, a.size)
"""
MAKE = """
def make():
    calls = cudart.cudaStreamCreate(), cudart.cudaEventCreate(), cudart.cudaMalloc(20_000)
    return [cuda_check(call) for call in calls]
"""


@pytest.mark.parametrize(
    "top, default, reach",
    [
        ("s, e, d = make()", "", "s, e, d"),
        ("s, e, d = make(); s = int(s)", "", "s, e, np.uint64(d)"),
        ("made = {'all': tuple(make())}", "", "made['all']"),
        ("", "made=make()", "made"),
        ("get = (lambda made: lambda: made)(make())", "", "get()"),
        ("class Kit:\n    def __init__(self): self.made = make()\nkit = Kit()", "", "kit.made"),
        ("class Kit:\n    made = tuple(make())", "", "Kit.made"),
    ],
)
def test_what_the_notebook_made_once_works_inside_a_check(notebook, top, default, reach):
    namespace = notebook(HELPERS, MAKE, top, IN_A_STREAM.format(default=default, reach=reach))
    assert lost(namespace) == set()
    assert namespace["grown"](np.ones(4, np.float32)).tolist() == [27] * 4


@pytest.mark.parametrize(
    "top, reach",
    [
        ("made = []", "made.extend(make()[len(made):]) or made"),
        ("import functools\nonce = functools.cache(make)", "once()"),
    ],
)
def test_what_is_made_on_the_first_call_is_made_again_for_each_gpu(notebook, top, reach):
    namespace = notebook(HELPERS, MAKE, top, IN_A_STREAM.format(default="", reach=reach))
    assert lost(namespace) <= {"manual"}
    assert namespace["grown"](np.ones(4, np.float32)).tolist() == [27] * 4


def test_a_kernel_finds_the_contents_of_a_global_device_array(notebook):
    helpers = "factor = cuda.to_device(np.float32([3]))\n" + HELPERS
    namespace = notebook(
        helpers.replace("np.float32(3)", "factor[0]"), "def grown(a): return on_gpu(a, 3)"
    )
    for _ in range(2):
        assert namespace["grown"](np.ones(1, np.float32)) == 27
        assert lost(namespace) == set()


def test_a_non_blocking_stream_stays_non_blocking(notebook):
    make = MAKE.replace("cudaStreamCreate()", "cudaStreamCreateWithFlags(1)")
    unwaited = IN_A_STREAM.format(default="made=make()", reach="made").replace(
        "cuda_check(cudart.cudaEventSynchronize(event))", "pass"
    )
    assert "values" in lost(notebook(HELPERS, make, unwaited))


def test_a_real_gpus_stream_and_event_are_known_by_their_classes(notebook):
    namespace = notebook(HELPERS, MAKE, IN_A_STREAM.format(default="", reach="s, e, make()[2]"))
    members = {"__module__": "cuda.bindings.runtime", "__int__": lambda self: 0x55AA_0000}
    s, e = (type(name, (), members)() for name in ("cudaStream_t", "cudaEvent_t"))
    namespace.update(s=s, e=e)
    assert lost(namespace) == {"manual"}  # It leaks what `make` allocates.
    assert (namespace["s"], namespace["e"]) == (s, e)


def test_a_check_leaves_the_notebooks_variables_and_trace_alone(notebook):
    answer = "def grown(a):\n    global last\n    last = a; seen.append(a); cudart.cudaFree(d)"
    namespace = notebook("seen, d = [], cuda_check(cudart.cudaMalloc(8))", answer)
    address, events = namespace["d"], session.current().trace.count
    assert "notebook's own `d`" in judge("ep/grown", namespace, hidden=True).message
    assert (namespace["seen"], namespace["d"], "last" in namespace) == ([], address, False)
    assert session.current().trace.count == events
