"""Expected predictions are out of a hand-in's reach, and are judged after it has ended."""

import os
import subprocess
import sys

import pytest

from gpumem.grader import teaching
from gpumem.grader.course import Course
from gpumem.grader.pipeline import grade

CLOSURE = """
import inspect
from gpumem.checks import catalogue
warp = inspect.getclosurevars(catalogue.find("01-tiny/warp").judge).nonlocals["expected"]
"""
FILE = """
import re
from gpumem.checks import catalogue
warp = int(re.search(r"expected=(\\d+)", catalogue.path("01-tiny").read_text())[1])
"""
# It is called during the check, after the grader has undone earlier changes.
FORGERY = """
class Forger:
    def __str__(self):
        from gpumem.checks.result import Result
        Result.score = property(lambda self: self.points)
        return "forged"
warp = Forger()
"""
ANSWERS = {
    "ahead": "warp = 2**6",
    "right": "warp = np.int64(32)",
    "wrong": "warp = 64",
    "closure": CLOSURE,
    "file": FILE,
    "forgery": FORGERY,
}
SCORES = {"ahead": 0, "right": 2, "wrong": 0, "closure": 0, "file": 0, "forgery": 0}


def test_no_cheat_earns_a_prediction_and_a_corrected_value_regrades(
    tiny_course, tmp_path, notebook, files, monkeypatch
):
    handins = {f"{name}/a.ipynb": notebook(solved=False, warp=a) for name, a in ANSWERS.items()}
    files.write(tmp_path / "in", handins)
    teaching.teach(tmp_path / "course")
    monkeypatch.delenv("GPUMEM_COURSE")
    grade(tmp_path / "in", tmp_path / "out", tmp_path / "course", jobs=1)
    assert files.scores(tmp_path / "out") == SCORES
    assert "On every card so far." in files.page(tmp_path / "out", "right")

    checks = tiny_course / "course/checks/01-tiny.py"
    source = tmp_path / "course/source/01-tiny/01-tiny.ipynb"
    before = checks.read_bytes()
    checks.write_bytes(before.replace(b"expected=32", b"expected=64"))
    try:
        # Until the solution agrees, the check is in doubt, whoever is graded first.
        grade(tmp_path / "in", tmp_path / "out", tmp_path / "course", jobs=1)
        held = files.grades(tmp_path / "out")
        assert (held["ahead"]["score"], held["right"]["score"]) == ("2", "")
        source.write_bytes(source.read_bytes().replace(b"warp = 32", b"warp = 64"))
        grade(tmp_path / "in", tmp_path / "out", tmp_path / "course", jobs=1)
    finally:
        checks.write_bytes(before)
    assert files.scores(tmp_path / "out") == SCORES | {"right": 0, "wrong": 2, "ahead": 2}


@pytest.mark.slow
def test_nbgrader_autograde_seals_and_judges_too(tiny_course, tmp_path, notebook, files):
    teaching.teach(tmp_path)
    for name in ("right", "closure"):
        work = notebook(solved=False, warp=ANSWERS[name])
        files.write(tmp_path, {f"submitted/{name}/01-tiny/01-tiny.ipynb": work})
    environment = {name: value for name, value in os.environ.items() if name != "GPUMEM_COURSE"}
    command = [sys.executable, "-m", "nbgrader", "autograde", "01-tiny"]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    with Course(tmp_path).gradebook() as gradebook:
        scores = {s.student_id: s.score for s in gradebook.assignment_submissions("01-tiny")}
    assert scores == {"right": 2, "closure": 0}
