"""An instructor sets an exam, and a student with a stock install sits it."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("wheel")]

QUESTION = """
```{exercise} pin
:title: Predict
Which number is meant?
```

```{code-cell}
### BEGIN SOLUTION
pin = 8675309  # SECRET solution
#| pin = ...
### END SOLUTION
```
"""
CHECK = """
PIN = 8675309  # SECRET comment
prediction("pin", points=5, expected=PIN, wrong={1: "SECRET nudge"}, explanation="SECRET reason")
"""
PLANTED = ["SECRET", "8675309", "70001", "70_001", "24000", "needs somewhere", "queued behind"]


def run(environment, folder, *words, status=0):
    command = [sys.executable, "-m", "gpumem", *map(str, words)]
    ran = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert ran.returncode == status, ran.stdout + ran.stderr
    return ran.stdout + ran.stderr


def answer(path, **answers):
    notebook = json.loads(path.read_bytes())
    for cell in notebook["cells"]:
        cell["source"] = answers.get(cell["id"], cell["source"])
    path.write_text(json.dumps(notebook), encoding="utf-8")


def test_an_exam_is_set_sat_and_graded(installed, tmp_path):
    run(installed, tmp_path, "new", "mon examen", "--exam")
    exam = tmp_path / "mon examen"
    for name, text in (("episodes/exam.md", QUESTION), ("checks/exam.py", CHECK)):
        with (exam / "course" / name).open("a", encoding="utf-8") as file:
            file.write(text)
    run(installed, tmp_path, "teach", "mon examen")

    released = [path for path in (exam / "release").rglob("*") if path.is_file()]
    assert sorted(path.name for path in released) == ["exam.checks.py", "exam.ipynb"]
    private = "".join(p.read_text(encoding="utf-8") for p in (exam / "course").glob("*/*"))
    public = "".join(path.read_text(encoding="utf-8") for path in released)
    assert [word for word in PLANTED if word in public] == []
    assert [word for word in PLANTED if word not in private] == ["70001"]

    home = shutil.copytree(exam / "release/exam", tmp_path / "home")
    source = json.loads((exam / "source/exam/exam.ipynb").read_bytes())
    solution = next(cell["source"] for cell in source["cells"] if cell["id"] == "negated")
    traffic = 'traffic = {"up": 24000, "down": 1}'
    answer(home / "exam.ipynb", negated=solution, pin="pin = 8675309", traffic=traffic)
    exam.rename(away := tmp_path / "out of reach")
    said = run(installed, home, "submit", "--id", "sample-ada")
    assert "exam: 4 of " in said and said.count("recorded") == 2

    (tmp_path / "handins/sample-ada").mkdir(parents=True)
    shutil.move(home / "sample-ada.zip", tmp_path / "handins/sample-ada")
    run(installed, tmp_path, "grade", "handins", "--course", away, "--out", "results")
    with (tmp_path / "results/grades.csv").open(encoding="utf-8", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["assignment"], float(row["score"]), float(row["max_score"])) == ("exam", 10, 15)


def test_nothing_is_written_into_the_package(installed, tmp_path):
    package = Path(installed["PYTHONPATH"], "gpumem")

    def files():
        return {path: path.stat().st_mtime_ns for path in package.rglob("*") if path.is_file()}

    before = files()
    (tmp_path / "link").symlink_to(package / "carried")
    linked = installed | {"GPUMEM_COURSE": "link"}
    for environment, folder, words in (
        (installed, tmp_path, ["build"]),
        (installed, tmp_path, ["build", "--check"]),
        (installed, package / "carried", ["build", "programs"]),
        (linked, tmp_path, ["build", "reference"]),
        (installed, tmp_path, ["new", "link/mine"]),
        (installed, tmp_path, ["teach", "link"]),
    ):
        assert "gpumem new my-course --copy" in run(environment, folder, *words, status=2)
    run(installed, tmp_path, "new", "mine")
    assert "10 proved, 0 failed" in run(installed, tmp_path / "mine", "build", "--prove")
    assert files() == before
