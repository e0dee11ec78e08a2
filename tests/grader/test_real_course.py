"""The course itself, through `gpumem grade` and through nbgrader's own commands."""

import os
import runpy
import shutil
import subprocess
import sysconfig
from dataclasses import replace
from pathlib import Path

import nbformat
import pytest
from nbgrader.utils import is_solution

from gpumem.builder.notebooks import solved_notebook
from gpumem.cli import main
from gpumem.course import location, manifest
from gpumem.grader.course import read_notebook
from gpumem.grader.intake.reading import read_cells
from gpumem.grader.intake.repair import Template

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("grader-real_course")]

ROOT = location.root()
EPISODES = manifest.load().episodes
STOCK_EPISODE = "05-vector-scalar"


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    folder = tmp_path_factory.mktemp("instructor") / "my course"
    assert main(["teach", str(folder)]) == 0
    return folder


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    root = tmp_path_factory.mktemp("whole")
    for student, built in (("solved", "solutions"), ("untouched", "notebooks")):
        (root / "in" / student).mkdir(parents=True)
        for number, episode in enumerate(EPISODES):
            shutil.copy(
                ROOT / built / f"{episode.name}.ipynb", root / f"in/{student}/{number}.ipynb"
            )
    assert main(["grade", str(root / "in"), "--out", str(root / "out")]) == 0
    return root / "out"


@pytest.mark.parametrize("episode", EPISODES, ids=lambda episode: episode.name)
def test_a_solution_gets_full_marks_and_an_untouched_notebook_none(results, files, episode):
    rows = files.grades(results, episode.name)
    assert files.scores(results, episode.name) == {"solved": episode.points, "untouched": 0}
    assert rows["solved"]["notes"] == ""
    assert rows["untouched"]["notes"].endswith("Was it saved before it was handed in?")
    for row in rows.values():
        assert row["status"] == "graded"
        assert float(row["max_score"]) == episode.points


def test_the_sample_class_gets_the_scores_of_its_known_answers(course, tmp_path, files):
    sample = course / "sample-class"
    options = ["--course", str(course), "--roster", str(sample / "roster.csv")]
    assert main(["grade", str(sample), "--out", str(tmp_path), *options]) == 0
    script = runpy.run_path(str(ROOT / "grading/make_sample_class.py"))
    for (student, episode), score in script["expected_scores"]().items():
        assert files.scores(tmp_path, episode)[student] == pytest.approx(score), (student, episode)
    rows = files.grades(tmp_path, STOCK_EPISODE)
    assert rows["sample-eve"]["status"] == "truncated-file"
    assert rows["sample-fay"]["status"] == "missing"
    assert "<img" in files.page(tmp_path, "sample-ada", "06-vector-add")
    assert "<img" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_nbgraders_own_commands_work_in_an_environment_never_activated(course, tmp_path, files):
    scripts = sysconfig.get_path("scripts")
    path = os.pathsep.join(p for p in os.environ["PATH"].split(os.pathsep) if p != scripts)
    course = shutil.copytree(course, tmp_path / "course")
    (course / "gradebook.db").unlink()

    def nbgrader(*words, cwd=course):
        done = subprocess.run(
            [Path(scripts, "nbgrader"), *map(str, words)],
            cwd=cwd,
            env={**os.environ, "PATH": path, "JUPYTER_DATA_DIR": str(tmp_path / "jupyter")},
            capture_output=True,
            encoding="utf-8",
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    name = f"{STOCK_EPISODE}.ipynb"
    nbgrader("generate_assignment", STOCK_EPISODE, "--force")
    released = (course / "release" / STOCK_EPISODE / name).read_bytes()
    assert b"hidden=True" not in released
    assert b"BEGIN SOLUTION" not in released

    nbgrader("release_assignment", STOCK_EPISODE)
    home = files.write(tmp_path / "home", {f"{STOCK_EPISODE}/{name}": released})
    shutil.copy(ROOT / "solutions" / name, home / STOCK_EPISODE / name)
    exchange = [f"--Exchange.root={course / 'exchange'}", "--course=gpumem"]
    assert "Success" in nbgrader("validate", f"{STOCK_EPISODE}/{name}", cwd=home)
    nbgrader("submit", STOCK_EPISODE, *exchange, cwd=home)
    nbgrader("collect", STOCK_EPISODE)
    (student,) = os.listdir(course / "submitted")
    collected = course / "submitted" / student / STOCK_EPISODE / name
    notebook = read_notebook(collected)
    first, last = ([c for c in notebook.cells if c.id == id][0] for id in ("allocate", "plan"))
    # The answer leans on a later one, as it may in a live notebook.
    last.source += "\n" + first.source.replace("def allocate(", "def later(")
    first.source = "def allocate(*given):\n    return later(*given)"
    collected.chmod(0o644)
    nbformat.write(notebook, collected)
    files.write(course, {f"submitted/untouched/{STOCK_EPISODE}/{name}": released})

    nbgrader("autograde", STOCK_EPISODE)
    nbgrader("generate_feedback", STOCK_EPISODE)
    nbgrader("export")
    points = manifest.load().find(STOCK_EPISODE).points
    assert files.scores(course, STOCK_EPISODE) == {student: points, "untouched": 0}
    page = files.page(course, student, STOCK_EPISODE)
    assert f"{points:g} of {points:g} points" in page
    assert "hidden=True" not in page


def test_a_skipped_exercise_takes_no_other_exercises_answer(course):
    for path in sorted(course.glob("release/*/*.ipynb")):
        release = read_notebook(path)
        template = Template(release, {})
        solved = read_cells(nbformat.writes(solved_notebook(path.stem)).encode(), path.name)
        for starter in filter(is_solution, release.cells):
            cells = [replace(c, source=starter.source) if c.id == starter.id else c for c in solved]
            (kept,) = [c for c in template.repair(cells).notebook.cells if c.id == starter.id]
            assert kept.source == starter.source
