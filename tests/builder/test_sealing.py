"""What is left of a check file in a release, and in a hand-in's process."""

import pytest

from gpumem.builder import sealing
from gpumem.checks import catalogue
from gpumem.checks.judging import judge
from gpumem.course import location
from gpumem.errors import UserError
from gpumem.files import write_whole

PLANTED = '''"""SECRET: the answer is 900001."""
import math

from gpumem import checks
from gpumem.checks import exercise, ordering, prediction as guess

FACTOR = 2  # SECRET remark
SIZES = [700001]
SIZES.append(700002)
LABELS = {}
for word in ("small",):
    LABELS[word] = "It doubles"
expected = 900001
assert expected == 900001
ANSWERS = {"looped": 900002}
ANSWERS["more"] = 900003


def worked_out():
    return 900004


def unused():
    return "SECRET solution"


@exercise(points=2, form="write", parts={LABELS["small"]: 1}, visible=[3],
          hidden=[*SIZES, 700003], explanation="WHY it doubles")
def double(case, double):
    """SECRET docstring"""
    expected = FACTOR * case.given
    size = 700004 if case.hidden else 1
    if case.hidden and size:
        size = 700005
    elif not case.hidden:
        size = math.floor(1.5)
    with case.part(LABELS["small"]):
        case.expect(double(case.given) == expected, "No.")


guess("plain", points=1, expected=expected, wrong={900005: "SECRET nudge"}, explanation="SECRET")
checks.prediction("called", points=1, **{"expected": {"a": worked_out(), "b": "SECRET word"}})
for name, value in ANSWERS.items():
    guess(name, points=1, expected=value)
order = ordering("order", points=1, steps="CAB", rules=[("C", "A", "SECRET rule")])
'''
HEAD = "from gpumem.checks import exercise, prediction\n"
BODY = "def f(case, f):\n    f({})\n"


@pytest.fixture
def course(tmp_path, monkeypatch):
    def write(checks, manifest='version = 2\nepisodes = [{name = "ep", exam = true}]'):
        write_whole(tmp_path / "course/checks/ep.py", checks)
        write_whole(tmp_path / "course/manifest.toml", manifest)

    monkeypatch.setenv("GPUMEM_COURSE", str(tmp_path))
    return write


def test_an_exams_release_keeps_no_planted_secret_and_still_judges(course, tmp_path, monkeypatch):
    course(PLANTED)
    names = catalogue.load("ep").keys()
    text = sealing.for_release("ep").decode()
    assert [word for word in ("SECRET", "WHY", "90000", "70000", "CAB") if word in text] == []
    write_whole(tmp_path / "student/ep.checks.py", text)
    monkeypatch.delenv("GPUMEM_COURSE")
    monkeypatch.chdir(tmp_path / "student")
    assert catalogue.load("ep").keys() == names
    scores = [judge("ep/double", {"double": f}).score for f in (lambda x: 2 * x, abs)]
    assert scores == [2, 0]


def test_a_hand_in_gets_the_hidden_cases_and_no_prediction(course):
    course(PLANTED)
    code = sealing.for_grading("ep")
    assert b"SECRET" not in code and b"90000" not in code
    checks = catalogue.run(code, location.root() / "job.py")
    assert checks["double"].hidden == [700001, 700002, 700003]


def test_a_lessons_release_keeps_its_predictions_and_no_hidden_case(course):
    course(PLANTED, 'version = 2\nepisodes = [{name = "ep"}]')
    code = sealing.for_release("ep")
    assert b"900001" in code and b"WHY" in code and b"70000" not in code


def test_a_version_1_course_releases_no_checks(course):
    course(PLANTED, 'version = 1\nepisodes = [{name = "ep", minutes = 5, points = 7}]')
    assert sealing.for_release("ep") is None


@pytest.mark.parametrize(
    "checks, complaint",
    [
        (
            'S = [1, 77]\n@exercise(points=1, form="write", parts={"a": 1}, visible=S[:1], '
            f"hidden=S[1:])\n{BODY.format('')}",
            "`hidden=` on line 3 takes its value from S",
        ),
        (
            'N = 77\nprediction("p", points=1, expected={"n": N})\n'
            f'@exercise(points=1, form="write", parts={{"a": 1}})\n{BODY.format("N")}',
            "`expected=` on line 3 takes its value from N",
        ),
        (
            f'@exercise(points=1, form="write", parts={{"a": 1}}, **{{"hidden": [77]}})\n{BODY}',
            "give f its `hidden=`",
        ),
        (f'@exercise(points=1, form="predict", parts={{"a": 1}})\n{BODY}', "would show its answer"),
        (
            'if True:\n    prediction("p", points=1, expected=77)\n'
            '    exercise(points=1, form="write", parts={"a": 1})(lambda case: None)',
            "declare p in a statement of its own",
        ),
        ('\nprediction("p", points=1, expcted=77)', r"ep.py, line 3: TypeError.*expcted"),
        ("prediction(", r"ep.py: SyntaxError.*line 2"),
    ],
)
def test_a_secret_that_cannot_be_taken_out_is_refused(course, checks, complaint):
    course(HEAD + checks)
    with pytest.raises(UserError, match=complaint):
        sealing.for_release("ep")
