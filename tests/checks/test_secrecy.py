"""A hidden case's message holds our advice whole, and nothing of its input."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from IPython.utils.capture import capture_output

from gpumem.checks.judging import judge

pytestmark = pytest.mark.usefixtures("own_checks")

CHECKS = """
from gpumem.checks import exercise

WARP = 32
LARGE = 555_666
SECRETS = [(LARGE, "walrus", "int16")]

@exercise(points=1, form="write", explanation="x", parts={"a": 1},
          visible=[(1, "seal", "float32")], hidden=SECRETS)
def told(case, answer, style):
    n, animal, dtype = case.given
    limit = 48 * 1024
    run = case.run(answer, n, animal)
    with case.part("a"):
        if style == "quote" and run.error:
            case.fail(f"Mind the size of the block. You raise: {run.error}")
        value = run.value
        if case.hidden:
            case.fail({
                "advice": f"Use a multiple of {WARP}, not {n:,}: a float32 takes 4 bytes.",
                "local": f"At most {limit:,} bytes fit, as line 2 shows, and {dtype} is too wide.",
                "percent": "Take 4 bytes for each of %d, for the %s." % (n, animal),
                "format": "Take 4 bytes for each of {:e} or {:#x}.".format(n, n),
                "joined": "Take 4 bytes for each of " + str(n) + "th, at line " + str(n),
                "constant": f"It fails for {LARGE}.",
                "list": f"You get {[n, -n, n / 7]}.",
                "echo": f"You return {value!r:.30}.",
                "lookup": "",
            }[style] or {}[n])
"""
SPELT = "' '.join('zero one two three four five six'.split()[int(d)] for d in str(n))"


def shown(notebook, body, style="advice"):
    namespace = notebook(f"def answer(n, animal):\n    if n > 1: {body}")
    result = judge("ep/told", {**namespace, "style": style}, hidden=True)
    everything = json.dumps(result._repr_mimebundle_())
    for secret in ("555", "666", "5.55", "87a92", "walrus", "int16", "five five"):
        assert secret not in everything
    return result.text.removeprefix("In a hidden case, with other sizes and data: ")


@pytest.mark.parametrize(
    "style, message",
    [
        ("advice", "Use a multiple of 32, not …: a float32 takes 4 bytes."),
        ("local", "At most 49,152 bytes fit, as line 2 shows, and … is too wide."),
        ("percent", "Take 4 bytes for each of …, for the …."),
        ("format", "Take 4 bytes for each of … or …."),
        ("joined", "Take 4 bytes for each of …, at line …"),
        ("constant", "It fails for …."),
        ("list", "You get […]."),
    ],
)
def test_fixed_text_is_kept_and_values_are_masked(notebook, style, message):
    assert shown(notebook, "pass", style) == message


@pytest.mark.parametrize(
    "body",
    [
        "{}[n]",
        "raise ValueError(f'size_{n}_{animal}')",
        f"raise ValueError({SPELT})",
        "raise type(f'E{n}', (Exception,), {})()",
        "raise GeneratorExit(n)",
        "sys.exit(n)",
        "raise NotImplementedError(n)",
        "exec(f'name_{n}')",
        "raise type('E', (Exception,), {'__str__': lambda self: {}[n]})()",
    ],
)
def test_an_exception_is_named_without_its_text(notebook, body):
    assert "Error" in shown(notebook, body) or "is raised" in shown(notebook, body)


@pytest.mark.parametrize(
    "body, wording",
    [
        ("n / 0", "It stops: `ZeroDivisionError`: a division by zero."),
        ("cuda_check(cudart.cudaMalloc(n << 30))", "fails with `cudaErrorMemoryAllocation`."),
        ("return 'a multiple'", "Use a multiple of 32, not …"),
    ],
)
def test_our_wording_is_kept_where_the_answer_happens_to_share_it(notebook, body, wording):
    assert wording in shown(notebook, body)


@pytest.mark.parametrize("start", ["", "Mind the size ", "Mind the size of the block. You raise: "])
def test_a_quoted_text_is_masked_though_it_starts_like_our_wording(notebook, start):
    message = shown(notebook, f"raise ValueError({start!r} + {SPELT})", "quote")
    assert message == "Mind the size of the block. You raise: …"


def test_an_exception_in_the_check_itself_is_named_without_its_text(notebook):
    assert shown(notebook, "pass", "lookup").endswith("`KeyError`: a key that is not there.")


@settings(
    derandomize=True,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    st.text("ax_-+. []9", max_size=4),
    st.sampled_from(["n", "hex(n)", "float(n)", "animal", SPELT]),
    st.sampled_from(["{}", "[{}]", "np.array([{}])"]),
)
def test_a_returned_value_cannot_carry_the_input_out(notebook, prefix, value, wrapper):
    returned = wrapper.format(f"{prefix!r} + str({value})")
    assert shown(notebook, f"return {returned}", "echo").startswith("You return")


def test_a_finding_keeps_its_limits(notebook):
    kernel = "cuda.jit(lambda: None)[1, n]()"
    assert "asks for … threads in a block.\nA block holds at most 1,024" in shown(notebook, kernel)


def test_a_hidden_case_displays_and_plots_nothing(notebook, monkeypatch):
    from IPython.core.interactiveshell import InteractiveShell
    from matplotlib import pyplot

    monkeypatch.setattr(InteractiveShell, "_instance", InteractiveShell())
    body = "import IPython, matplotlib.pyplot as plt; IPython.display.display(n); plt.title(n)"
    figures = pyplot.get_fignums()
    with capture_output() as captured:
        shown(notebook, body)
    assert (captured.outputs, pyplot.get_fignums()) == ([], figures)
