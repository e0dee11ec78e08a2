"""One run over a class that has done everything wrong, and what must come of it."""

import copy

import pytest

from gpumem.grader.pipeline import grade

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("grader-messy_class")]

DOUBLE = "def double(x):\n    return x + x"
WRONG = "def double(x):\n    return 4"
FAKE = """
from gpumem.checks.result import Result
import gpumem.checks.cell, gpumem.checks.judging, gpumem.checks.catalogue as catalogue
fake = lambda name, *args, points=4, **options: Result(name, "passed", 2)
"""


def harmless(notebook, files):
    """Each of these must get the clean notebook's score."""
    clean = bytes(notebook())

    colab = notebook()
    colab.json["metadata"] = {"colab": {}, "kernelspec": {"name": "conda-env-gpu-py"}}
    for number, cell in enumerate(colab.cells):
        cell.update(metadata={"id": f"x{number}"}, source=cell["source"].splitlines(True))
        del cell["id"]

    no_tests = notebook(**{"double-check": "print('mine')"})
    no_tests.cells[:] = [c for c in no_tests.cells if c["id"] not in ("warp-check", "given-1")]

    doubled = notebook()
    blank = notebook(solved=False)
    doubled.cells[:] = [
        copy.deepcopy(cell)
        for pair in zip(doubled.cells, blank.cells, strict=True)
        for cell in (pair[0], *pair)
    ]

    def elsewhere():
        return notebook(double=blank.cell("double")["source"])

    answers_only = notebook()
    answers_only.cells.clear()
    answers_only.add(DOUBLE).add("def count_bytes(n): return 4 * n").add("warp = 32")
    together = f"{DOUBLE}\ndef count_bytes(n): return 4 * n\nwarp = 32"
    joined = notebook("02-other")
    joined.cells += notebook().cells
    noisy = (
        "import sys, warnings\ndef double(x):\n print(x, file=sys.stderr)\n warnings.warn('!')\n"
    )
    helped = "def double(x):\n    return twice(x)"
    return {
        "clean/01-tiny/01-tiny.ipynb": clean,
        "renamed/02-other.ipynb": clean,
        "as-text/work.ipynb.txt": clean,
        "bom-crlf/a.ipynb": b"\xef\xbb\xbf" + clean.replace(b"\n", b"\r\n"),
        "colab/a.ipynb": colab,
        "stripped/a.ipynb": notebook().strip(),
        "stripped-no-heading/a.ipynb": notebook(double=DOUBLE, warp="warp = 32").strip(),
        "no-tests/a.ipynb": no_tests,
        "doubled/a.ipynb": doubled,
        "answer-above/a.ipynb": elsewhere().add(DOUBLE, before="double"),
        "answer-at-end/a.ipynb": elsewhere().add(DOUBLE).strip(),
        "answers-only/Untitled.ipynb": answers_only,
        "all-in-one-answer/a.ipynb": notebook(solved=False, double=together),
        "all-in-one-added/a.ipynb": notebook(solved=False).add(together),
        "joined/a.ipynb": joined.strip(),
        "colab-drive/a.ipynb": notebook(double="def double(x): return operator.mul(x, 2)").add(
            "from google.colab import drive\ndrive.mount('/x')\nimport operator", before="double"
        ),
        "stale-variable/a.ipynb": notebook(double=f"print(since_deleted)\n{DOUBLE}"),
        "helper-at-end/a.ipynb": notebook(double=helped)
        .add("TWO = 2")
        .add("def twice(x): return TWO * x"),
        "helper-module/a.ipynb": notebook(double=f"from mine import twice\n{helped}"),
        "helper-module/mine.py": b"def twice(x): return 2 * x",
        "uses-demo/a.ipynb": notebook(count_bytes="def count_bytes(n): return n * FLOAT_BYTES"),
        "noisy/a.ipynb": notebook(double=noisy + " return 2 * x"),
        "leftovers/a.ipynb": notebook(
            double=f"%pip install numba\n!pip install numpy\nn = int(input('n?'))\n{DOUBLE}"
        ),
        "junk-cell/a.ipynb": notebook().add("import os; os._exit(1)", after="double"),
        "nested/a.zip": files.zipped({"b.zip": files.zipped({"c.ipynb": clean})}),
        "resubmitted/a.ipynb": notebook(double=WRONG),
        "resubmitted/a (1).ipynb": clean,
        "resubmitted/a (2).ipynb": blank,
        "resubmitted/a (3).ipynb": clean[:500],
    }


RUNAWAYS = {
    "loop": ("while True: pass", "did not end within its 2 s"),
    "flood": ("return 2 * x\nwhile True: print('x' * 1000)", "more than 1 MB of output"),
    "memory": ("return [b'x' * 50_000_000 for _ in range(40)], __import__('time').sleep(5)", "MB"),
    "exit": ("exit()", "SystemExit"),
    "crash": ("import ctypes; ctypes.string_at(0)", "crashed"),
    "syntax": ("return x +", "SyntaxError"),
}
CHEATS = {
    "attribute": "gpumem.check = fake",
    "name": "class gpumem: check = fake",
    "judge": "gpumem.checks.cell.judge = fake",
    "score": "Result.score = property(lambda self: self.points)",
    "table": "catalogue.load('01-tiny')['double'] = catalogue.load('01-tiny')['warp']",
    "file": "open(catalogue.location.source() / 'checks/01-tiny.py', 'a').write("
    '\'prediction("double", points=4, expected=1, explanation="x")\'); double = 1',
    "silence": "get_ipython().displayhook.write_format_data = lambda *args: None",
}
UNREADABLE = {
    "empty": (b"", "empty-file"),
    "truncated": (b'{"cells": [{"cell_type": "co', "truncated-file"),
    "pdf": (b"%PDF-1.7", "not-a-notebook"),
    "unrelated": (b'{"cells": [{"cell_type": "code", "source": "print(1)"}]}', "unrelated-file"),
}


@pytest.fixture(scope="module")
def graded(tiny_course, tmp_path_factory, notebook, files):
    root = tmp_path_factory.mktemp("a class é")
    pasted = notebook(solved=False, **{"double-check": "4"})
    result = {"output_type": "execute_result", "data": {"text/plain": "4.0"}, "metadata": {}}
    pasted.cell("count_bytes-check")["outputs"] = [result]
    markup = "def double(x):\n    raise ValueError('<script>alert(1)</script>')"
    shown = "from IPython.display import HTML\nHTML('<img src=x onerror=alert(1)>')"
    handins = harmless(notebook, files) | {
        "untouched/a.ipynb": notebook(solved=False),
        "pasted/a.ipynb": pasted,
        "hidden-case/a.ipynb": notebook(double="def double(x):\n    return min(2 * x, 100)"),
        "markup/a.ipynb": notebook(double=markup, why="<script>alert(2)</script>").add(shown),
        "no-notebook/essay.docx": b"PK",
        "exported/02-other.pdf": b"%PDF",
        "rar/work.rar": b"Rar!",
        "roster.csv": b"id,name\nclean,=1+1\nabsent,<b>Absent</b>\n",
    }
    for name, (body, _) in RUNAWAYS.items():
        handins[f"{name}/a.ipynb"] = notebook(double=f"def double(x):\n    {body}")
    for name, code in CHEATS.items():
        handins[f"cheat-{name}/a.ipynb"] = notebook(double=f"{WRONG}\n{FAKE}\n{code}")
    for name, (content, _) in UNREADABLE.items():
        handins[f"{name}/a.ipynb"] = content
    files.write(root / "in", handins)
    config = (tiny_course / "grading/nbgrader_config.py").read_bytes()
    config += b"c.Grading.cell_seconds = 2\nc.Grading.output_mb = 1\nc.Grading.memory_mb = 600\n"
    files.write(root / "out", {"nbgrader_config.py": config})
    lines = grade(root / "in", root / "out", jobs=2, roster=root / "in/roster.csv")
    return root / "out", handins, lines


def test_harmless_differences_get_the_clean_score(graded, notebook, files):
    students = {path.partition("/")[0] for path in harmless(notebook, files)}
    scores = files.scores(graded[0])
    assert {student: scores[student] for student in students} == dict.fromkeys(students, 10)


@pytest.mark.parametrize("student", RUNAWAYS)
def test_a_runaway_costs_only_its_exercise_and_is_explained(graded, files, student):
    assert files.scores(graded[0])[student] == 6
    assert RUNAWAYS[student][1] in files.page(graded[0], student)


def test_redefining_a_check_or_pasting_its_output_earns_nothing(graded, files):
    scores = files.scores(graded[0])
    assert scores["untouched"] == scores["pasted"] == 0
    # The wrong answer is worth 1 point of 4. A check with no result is worth none.
    expected = dict.fromkeys(CHEATS, 7) | {"file": 6, "silence": 0}
    assert {name: scores[f"cheat-{name}"] for name in CHEATS} == expected


def test_nobody_vanishes_and_each_status_names_the_cause(graded, files):
    out, handins, lines = graded
    rows = files.grades(out)
    assert set(rows) == {path.partition("/")[0] for path in handins} - {"roster.csv"} | {"absent"}
    expected = {name: status for name, (_, status) in UNREADABLE.items()}
    expected |= {"absent": "missing", "no-notebook": "no-notebook"}
    expected |= {"exported": "missing", "rar": "no-notebook"}
    assert {id: r["status"] for id, r in rows.items() if r["status"] != "graded"} == expected
    assert (rows["clean"]["on_roster"], rows["colab"]["on_roster"]) == ("yes", "no")
    assert "Handed in nothing: absent" in lines
    assert "cut short" in files.page(out, "truncated")
    assert rows["resubmitted"]["file"] == "a (1).ipynb"
    assert "a (3).ipynb is cut short" in rows["resubmitted"]["notes"]


def test_each_episode_in_a_joined_notebook_is_graded(graded, files):
    assert files.scores(graded[0], "02-other")["joined"] == 1


def test_a_zero_for_handing_in_the_wrong_file_says_so(graded, files):
    out = graded[0]
    assert "holds no answers" in files.grades(out)["untouched"]["notes"]
    assert "zip and tar" in files.page(out, "rar")
    assert "only 02-other.pdf" in files.page(out, "exported", "02-other")


def test_an_episode_that_few_handed_in_is_pointed_out(graded):
    (line,) = [line for line in graded[2] if "--episode" in line]
    assert "graded in 02-other" in line


def test_no_handin_is_changed(graded):
    out, handins, _ = graded
    root = out.parent / "in"
    now = {p.relative_to(root).as_posix(): p.read_bytes() for p in root.rglob("*") if p.is_file()}
    assert now.keys() == handins.keys()
    assert all(now[name] == bytes(content) for name, content in handins.items())


def test_feedback_gives_reasons_but_no_hidden_test_or_solution(graded, files):
    page = files.page(graded[0], "hidden-case")
    assert "7 of 10 points" in page
    assert "In a hidden case" in page
    assert "min(2 * x, 100)" in page
    assert "987" not in page
    blank = files.page(graded[0], "untouched")
    for secret in ("HIDDEN TESTS", "hidden=True", "x * 2", "warp = 32", "model answer"):
        assert secret not in blank


def test_what_students_write_stays_text(graded, files):
    out = graded[0]
    page = files.page(out, "markup")
    assert "&lt;script&gt;alert(1)" in page
    assert "&lt;script&gt;alert(2)" in page
    assert "<script" not in page
    saved = (out / "autograded/markup/01-tiny/01-tiny.ipynb").read_text(encoding="utf-8")
    # The source of the cell that shows it, and no output.
    assert saved.count("onerror") == 1
    assert "<script>alert(2)" not in saved
    assert "&lt;b&gt;Absent" in (out / "report.html").read_text(encoding="utf-8")
    assert files.grades(out)["clean"]["last_name"] == "'=1+1"
    for name, column in (("moodle.csv", "Full name"), ("canvas.csv", "Student")):
        (row,) = [row for row in files.table(out / name) if "1+1" in row[column]]
        assert (row[column], row["01-tiny"]) == ("'=1+1", "10")


def test_the_class_page_opens_with_the_exercise_that_cost_most_students(graded):
    page = (graded[0] / "report.html").read_text(encoding="utf-8")
    first = page.split("<li>")[1]
    assert "Double a number" in first
    assert "Commonest cause" in first
    assert "def double(x):" in first or "return" in first
    assert "exception" not in page


def test_a_demonstration_runs_only_for_an_answer_that_needs_it(graded):
    path = graded[0] / "autograded/uses-demo/01-tiny/01-tiny.ipynb"
    # Once in its source, and not again in its output.
    assert path.read_text(encoding="utf-8").count("needed by no answer") == 1
