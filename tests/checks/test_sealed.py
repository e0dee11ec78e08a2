"""A prediction that leaves a sealed check as JSON gets the verdict that it would get live."""

import enum
import json
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nbformat import v4
from traitlets.config import Config

import gpumem
from gpumem import session
from gpumem.builder import answers, regions, sealing
from gpumem.checks import catalogue, plain
from gpumem.checks.result import MIME
from gpumem.course import episode, location, manifest
from gpumem.files import write_whole
from gpumem.grader.secrecy import JudgePredictions

CHECKS = """
import numpy as np
from gpumem.checks import ordering, prediction
prediction("number", points=2, expected=4711, wrong={8: "a nudge"})
prediction("word", points=2, expected="cudaMemcpyHostToDevice")
prediction("group", points=2, expected={1, 3})
prediction("each", points=2, expected={"a": [True, 0.5], (1, 2): "float32"})
prediction("kind", points=2, expected=np.float32)
prediction("summed", points=2, expected=np.arange(4).sum())
ordering("order", points=2, steps="CAB", rules=[("C", "A", "one"), ("A", "B", "two")])
"""
Kind = enum.IntEnum("Kind", ["cudaMemcpyHostToDevice", "cudaMemcpyDeviceToHost"])


def check(root, address, namespace):
    with location.using(root):
        return eval(f"check({address!r}, points=2)", {**namespace, "check": gpumem.check})


def reply(result):
    return json.loads(json.dumps(result._repr_mimebundle_(), allow_nan=False))


def graded(root, address, shown):
    grading = {"grade": True, "solution": False, "points": 2}
    cell = v4.new_code_cell(f'gpumem.check("{address}")', metadata={"nbgrader": grading})
    cell.outputs = [{"output_type": "execute_result", "data": shown}]
    stage = JudgePredictions(config=Config(CourseDirectory={"root": str(root / "results")}))
    notebook = v4.new_notebook()
    notebook.cells = [cell]
    with location.using(root):
        stage.preprocess(notebook, {})
    (output,) = cell.outputs
    return output.data


def seal(root, name, folder):
    with location.using(root):
        write_whole(folder / f"course/checks/{name}.py", sealing.for_grading(name))
    return folder


def same_verdict(full, sealed, address, namespace):
    live, receipt = check(full, address, namespace), check(sealed, address, namespace)
    assert receipt.score == 0 and receipt.status in ("recorded", "not-done")
    assert graded(full, address, reply(receipt)) == {"text/plain": repr(live), **reply(live)}
    return live.score


@pytest.fixture(scope="module")
def roots(tmp_path_factory):
    full = tmp_path_factory.mktemp("full")
    write_whole(full / "course/checks/ep.py", CHECKS)
    return full, seal(full, "ep", tmp_path_factory.mktemp("sealed"))


def endless():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    "name, value, score",
    [
        ("number", np.int16(4711), 2),
        ("number", np.array(4711.0), 2),
        ("number", Fraction(9422, 2), 2),
        ("number", 8, 0),
        ("number", float("nan"), 0),
        ("number", lambda: 10**5000, 0),
        ("number", lambda: np.zeros(10**6), 0),
        ("number", endless, 0),
        ("number", ..., 0),
        ("word", Kind.cudaMemcpyHostToDevice, 2),
        ("word", Kind.cudaMemcpyDeviceToHost, 0),
        ("word", np.str_("HostToDevice"), 2),
        ("group", {np.int64(3), 1}, 2),
        ("group", np.array([3, 1]), 2),
        ("each", {"a": (np.True_, np.float32(0.5)), (1, 2): np.dtype("f4")}, 2),
        ("each", {"a": ..., (1, 2): "float32"}, 1),
        ("each", {"a": ..., (1, 2): ...}, 0),
        ("kind", lambda: np.float32, 2),
        ("kind", lambda: np.float64, 0),
        ("summed", 6, 2),
        ("order", "c a b", 2),
        ("order", ("A", "C", "B"), 1),
    ],
)
def test_a_value_of_any_type_is_judged_as_it_is_live(roots, name, value, score):
    value = value() if callable(value) else value
    assert same_verdict(*roots, f"ep/{name}", {name: value}) == score


def test_an_undefined_prediction_is_not_done(roots):
    assert same_verdict(*roots, "ep/number", {}) == 0


ATOMS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
HASHABLE = ATOMS | st.sampled_from([..., 4711, "a", (1, 2), "float32", "CAB", *Kind])
VALUES = st.recursive(
    HASHABLE,
    lambda inner: st.lists(inner) | st.sets(HASHABLE) | st.dictionaries(HASHABLE, inner),
    max_leaves=6,
)


@settings(max_examples=80, derandomize=True, deadline=None)
@given(name=st.sampled_from(["number", "word", "group", "each", "order"]), value=VALUES)
def test_the_grader_and_the_notebook_always_agree(roots, name, value):
    same_verdict(*roots, f"ep/{name}", {name: value})


TAGS = st.sampled_from(["blank", "constant", "int", "float", "str", "dict", "set", "list", "other"])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.recursive(ATOMS | TAGS, lambda x: st.lists(x) | st.tuples(TAGS, x).map(list)))
def test_forged_data_is_a_value_or_is_refused(data):
    try:
        value = plain.decode(data)
    except ValueError:
        return
    assert plain.encode(value)[0] == data[0]


@pytest.mark.parametrize(
    "payload",
    [
        {"status": "passed", "score": 2.0, "data": {}},
        {"status": "recorded", "score": 2.0, "data": {"answer": ["int", "1"]}},
        {"status": "recorded", "score": 2.0, "data": {"answer": ["set", [["list", []]]]}},
        {"status": "recorded", "score": 2.0, "data": None},
        "2.0",
    ],
)
def test_a_reply_that_claims_a_score_gets_none(roots, payload):
    shown = graded(roots[0], "ep/number", {"text/plain": "2.0", MIME: payload})
    assert shown["text/plain"] == "0.0" and shown[MIME]["score"] == 0


def test_a_receipt_tells_a_wrong_type_and_not_a_wrong_value(roots):
    right, wrong, quoted = (check(roots[1], "ep/number", {"number": v}) for v in (4711, 8, "4711"))
    assert right.html() == wrong.html() and "has the right type" in right.html()
    assert quoted.status == "recorded" and "Answer with a number" in quoted.message


@pytest.mark.parametrize("name", manifest.load().names)
def test_every_known_answer_of_the_course_is_judged_as_it_is_live(name, tmp_path):
    sealed, exercises = seal(location.STOCK, name, tmp_path), episode.load(name).exercises
    values = {check.name: check for check in catalogue.load(name).values() if check.shape}
    text = (sealed / f"course/checks/{name}.py").read_text(encoding="utf-8")
    assert "prediction(" not in text and "ordering(" not in text
    with location.using(sealed):
        assert catalogue.load(name).keys() == {e.name for e in exercises}
    known = [(a.exercise, a.code, a.score) for a in answers.load(name) if a.exercise in values]
    for exercise in (e for e in exercises if e.name in values):
        known.append((exercise.name, regions.solved(exercise.source), values[exercise.name].points))
    assert known
    for exercise, code, score in known:
        with session.fresh_virtual():
            kind = session.cudart.cudaMemcpyKind
            namespace = {"np": np, "cudart": session.cudart, "kind": kind}
            namespace |= {"H2D": kind(1), "D2H": kind(2), "D2D": kind(3)}
            exec(code, namespace)
        earned = same_verdict(location.STOCK, sealed, f"{name}/{exercise}", namespace)
        assert earned == pytest.approx(2 * score / values[exercise].points, abs=0.02)


@pytest.mark.slow
def test_judging_predictions_needs_no_numba():
    program = """if True:
        import sys
        from gpumem.grader.secrecy import catalogue, judge
        from gpumem.course import manifest
        for name in manifest.load().names:
            for check in catalogue.load(name).values():
                if check.shape:
                    assert judge(f"{name}/{check.name}", {check.name: 1}).status == "failed"
        assert "numba" not in sys.modules"""
    subprocess.run([sys.executable, "-c", program], check=True)
