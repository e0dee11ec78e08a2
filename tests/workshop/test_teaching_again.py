"""`gpumem teach`, run again after course/ or source/ has changed."""

import json
import shutil

import nbformat
import pytest

from gpumem.checks import catalogue
from gpumem.cli import main
from gpumem.grader import origin, teaching
from gpumem.grader.course import Course

EXERCISE = """
```{exercise} warp
:title: Predict
How many threads make a warp?
```

```{code-cell}
### BEGIN SOLUTION
warp = 32
#| warp = ...
### END SOLUTION
```
"""
SOURCE, RELEASE = "source/exam/exam.ipynb", "release/exam/exam.ipynb"


class Folder:
    def __init__(self, root, capsys):
        self.root, self._capsys = root, capsys

    def read(self, name):
        return (self.root / name).read_text(encoding="utf-8")

    def write(self, name, text):
        (self.root / name).write_text(text, encoding="utf-8")

    def append(self, name, text):
        self.write(name, self.read(name) + text)

    def add_exercise(self):
        self.append("course/episodes/exam.md", EXERCISE)
        self.append("course/checks/exam.py", 'prediction("warp", points=3, expected=32)\n')

    def change_cell(self, id, change):
        notebook = json.loads(self.read(SOURCE))
        change(next(cell for cell in notebook["cells"] if cell["id"] == id))
        self.write(SOURCE, json.dumps(notebook))

    def teach(self):
        self._capsys.readouterr()
        assert main(["teach", str(self.root)]) == 0
        return self._capsys.readouterr().out

    def rename(self, name):
        for folder, suffix in (("episodes", "md"), ("checks", "py")):
            place = self.root / "course" / folder
            shutil.copy(place / f"exam.{suffix}", place / f"{name}.{suffix}")
        text = self.read("course/manifest.toml")
        self.write("course/manifest.toml", text.replace('"exam"', f'"{name}"'))


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    root = tmp_path_factory.mktemp("taught")
    assert main(["new", str(root), "--exam"]) == main(["teach", str(root)]) == 0
    return root


@pytest.fixture
def exam(taught, tmp_path, capsys):
    return Folder(shutil.copytree(taught, tmp_path / "mon examen é"), capsys)


def mark_as_graded(course, results):
    if results != course:
        shutil.copytree(course, results)
    with origin.using(course, results), Course(results).gradebook() as gradebook:
        gradebook.add_student("sample-ada")
        with gradebook.db.no_autoflush:
            gradebook.add_submission("exam", "sample-ada")


def test_an_added_exercise_reaches_source_and_release(exam):
    opened = {"scrolled": True, "tags": [], "editable": True, "slideshow": {"slide_type": ""}}
    exam.change_cell("negated", lambda cell: cell["metadata"].update(opened))
    exam.add_exercise()
    assert f"Updated {SOURCE}" in exam.teach()
    assert "warp = 32" in exam.read(SOURCE) and "warp = ..." in exam.read(RELEASE)
    assert "4 exercises · 13 points" in exam.read(RELEASE)
    assert "sealed('warp'" in exam.read("release/exam/exam.checks.py")
    assert "Updated" not in exam.teach()


@pytest.mark.parametrize(
    "change",
    [
        lambda cell: cell["source"].insert(0, "# mine\n"),
        lambda cell: cell["metadata"]["nbgrader"].update(points=9),
    ],
    ids=["text", "points"],
)
def test_an_edited_source_is_kept_and_the_reason_is_given(exam, change):
    exam.change_cell("negated-check", change)
    mine = exam.read(SOURCE)
    assert "does not follow" not in exam.teach()
    exam.add_exercise()
    for _ in range(2):
        assert f"{SOURCE} does not follow course/, as you have edited it" in exam.teach()
        assert exam.read(SOURCE) == mine
    (exam.root / SOURCE).rename(exam.root / "mine.ipynb")
    exam.teach()
    assert "warp = ..." in exam.read(RELEASE)


def test_a_source_with_no_record_is_never_replaced(exam):
    (exam.root / ".gpumem/sources.json").unlink()
    exam.add_exercise()
    assert "may hold edits of yours" in exam.teach() and "warp" not in exam.read(SOURCE)


@pytest.mark.parametrize("apart", [True, False], ids=["results apart", "results in the course"])
def test_a_graded_episode_takes_new_words_but_no_new_exercise(exam, tmp_path, apart):
    results = tmp_path / "results" if apart else exam.root
    mark_as_graded(exam.root, results)
    exam.append("course/episodes/exam.md", "\nGood luck.\n")
    exam.teach()
    exam.add_exercise()
    assert f"graded in {results}, and nbgrader cannot then add or remove warp." in exam.teach()
    assert "Good luck." in exam.read(RELEASE) and "warp" not in exam.read(RELEASE)
    (exam.root / SOURCE).rename(exam.root / "mine.ipynb")
    main(["teach", str(exam.root)])
    assert not (exam.root / SOURCE).exists() and "Good luck." in exam.read(RELEASE)


def test_a_dropped_episode_leaves_the_release_and_its_source_is_kept(exam):
    exam.change_cell("negated", lambda cell: cell["source"].append("\n# mine"))
    nbformat.write(nbformat.v4.new_notebook(), exam.root / "own.ipynb")
    (exam.root / "source/own").mkdir()
    shutil.move(exam.root / "own.ipynb", exam.root / "source/own")
    exam.rename("resit")
    assert "Dropped exam" in exam.teach()
    assert sorted(path.name for path in (exam.root / "release").iterdir()) == ["own", "resit"]
    assert "# mine" in exam.read("dropped/exam/exam.ipynb")


def test_a_graded_episode_is_not_dropped(exam):
    mark_as_graded(exam.root, exam.root)
    exam.rename("resit")
    assert "exam is not in the manifest, but stays" in exam.teach()
    assert (exam.root / SOURCE).exists() and (exam.root / "release/exam/exam.checks.py").exists()


def test_a_changed_visible_case_reaches_the_release(exam):
    checks = "course/checks/exam.py"
    exam.write(checks, exam.read(checks).replace("visible=[1000]", "visible=[1234]"))
    exam.teach()
    assert "visible=[1234]" in exam.read("release/exam/exam.checks.py")


def test_reweighted_points_show_in_the_title_the_task_and_the_check(exam):
    points = {"exam/negated": 7.5, "exam/no_wait": 1, "exam/order": 0}
    exam.append("nbgrader_config.py", f"c.Reweight.points = {points}\n")
    exam.teach()
    cells = nbformat.reads(exam.read(RELEASE), as_version=4).cells
    assert "3 exercises · 10.5 points*" in cells[0].source
    endings = [c.source.splitlines()[-1] for c in cells if c.cell_type == "markdown"]
    stated = [line for line in endings if "point" in line]
    assert stated == ["*7.5 points*", "*2 points*", "*0 points*", "*1 point*"]
    assert "points=7.5," in exam.read(RELEASE)


def test_a_folder_remembers_the_course_that_it_was_made_from(exam, tmp_path, monkeypatch, capsys):
    other = Folder(tmp_path / "other", capsys)
    monkeypatch.setenv("GPUMEM_COURSE", str(exam.root))
    other.teach()
    monkeypatch.delenv("GPUMEM_COURSE")
    exam.add_exercise()
    other.teach()
    assert "warp = ..." in other.read(RELEASE)
    shutil.rmtree(exam.root)
    assert main(["teach", str(other.root)]) == 2
    assert "which is gone" in capsys.readouterr().err


def test_a_source_of_release_1_is_updated_if_it_is_as_that_release_left_it(exam, monkeypatch):
    record = exam.root / ".gpumem/sources.json"
    files = json.loads(record.read_bytes())["episodes"]["exam"]
    exam.write("release-1.json", json.dumps({"version": 1, "files": files}))
    monkeypatch.setattr(teaching, "UNRECORDED", exam.root / "release-1.json")
    record.unlink()
    exam.add_exercise()
    assert f"Updated {SOURCE}" in exam.teach()


@pytest.mark.parametrize("step, is_sealed", [("source", False), ("release", True)])
def test_a_notebook_finds_its_checks_where_it_lies(exam, monkeypatch, step, is_sealed):
    monkeypatch.chdir(exam.root / step / "exam")
    assert catalogue.find("exam/traffic").is_sealed == is_sealed


def test_new_never_writes_over_a_course(exam, capsys):
    exam.write("course/manifest.toml", "mine")
    for kind in (["--exam"], ["--copy"], []):
        assert main(["new", str(exam.root), *kind]) == 2
        assert "exists already" in capsys.readouterr().err
    assert exam.read("course/manifest.toml") == "mine" and not (exam.root / "grading").exists()
