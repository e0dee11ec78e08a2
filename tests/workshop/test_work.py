"""A student's commands find their work, whatever it is called and wherever they stand."""

import json
import os
import re
import shlex
import shutil
import zipfile
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pytest
from nbformat import v4

from gpumem.builder import notebooks
from gpumem.checks.result import MIME, Part, Result
from gpumem.cli import main
from gpumem.workshop import progress, remembered, submission, work
from gpumem.workshop.ledger import FILE, START_PAGE

EPISODE = "02-allocation"
NAME = f"{EPISODE}.ipynb"


@pytest.fixture(scope="module")
def handed_out(tmp_path_factory):
    root = tmp_path_factory.mktemp("folders")
    assert main(["lab", str(root / "my-course"), "--copy-only"]) == 0
    assert main(["lab", str(root / "my-workshop"), "--copy-only", "--type-along"]) == 0
    return root


@pytest.fixture
def home(handed_out, tmp_path, monkeypatch):
    """Holds both folders. `submit` packs here, and runs no kernel."""
    home = shutil.copytree(handed_out, tmp_path / "Zoë's | files")
    monkeypatch.chdir(home)
    monkeypatch.setattr(submission, "review", lambda episode, path: [episode])
    return home


def answer(source, target=None, count=1, minutes_ago=0):
    """Types into the first `count` answer cells, and saves the notebook as `target`."""
    notebook, target = nbformat.read(source, as_version=4), target or source
    for cell in [c for c in notebook.cells if notebooks.role(c) == "answer"][:count]:
        cell.source += "\nmine = 1"
    target.parent.mkdir(exist_ok=True)
    nbformat.write(notebook, target)
    saved = target.stat().st_mtime - 60 * minutes_ago
    os.utime(target, (saved, saved))
    return target


def packed(folder):
    with zipfile.ZipFile(folder / "ada.zip") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def row(folder):
    return next(line for line in progress.table(folder).split("\n") if "[02" in line)


@pytest.mark.parametrize(
    "name", [f"{EPISODE}-Copy1.ipynb", "week 2/final (2).ipynb", "a.ipynb.txt"]
)
@pytest.mark.parametrize("keeps_blank", [True, False])
def test_renamed_work_is_packed_and_pointed_to_and_no_blank_takes_its_place(
    home, capsys, name, keeps_blank
):
    course = home / "my-course"
    mine = answer(course / NAME, course / name, minutes_ago=10)
    if not keeps_blank:
        (course / NAME).unlink()
    assert main(["lab", "--copy-only"]) == 0
    assert f"Your work on {EPISODE} is in {name}" in capsys.readouterr().out
    assert (course / NAME).exists() == keeps_blank
    assert f"started, in `{name}`" in row(course)
    assert main(["submit", "--id", "ada"]) == 0
    assert f"Packed {name} (1 answer" in capsys.readouterr().out
    assert packed(course)[name] == mine.read_bytes()
    assert NAME not in packed(course)


def test_backups_and_checkpoints_are_not_work(home):
    course = home / "my-course"
    for place in ("backups", ".ipynb_checkpoints"):
        answer(course / NAME, course / place / NAME)
    found = work.find(course)[EPISODE]
    assert (found.name(), found.others, found.chosen.has_work) == (NAME, [], False)


def test_of_several_versions_the_latest_is_packed_and_a_fuller_one_is_pointed_out(home, capsys):
    course = home / "my-course"
    answer(course / NAME, course / "old.ipynb", count=3, minutes_ago=60)
    answer(course / NAME, course / "new.ipynb")
    (course / "mine.py").write_text("TWO = 2", encoding="utf-8")
    assert main(["submit", "--id", "ada"]) == 0
    said = capsys.readouterr().out
    assert re.search(r"Packed new.ipynb \(1 answer, saved .*: the latest with answers\)", said)
    assert "Left out old.ipynb (3 answers" in said and "more answers!" in said
    assert {"new.ipynb", "mine.py"} <= packed(course).keys()
    assert not {"old.ipynb", NAME} & packed(course).keys()


def test_a_damaged_copy_is_packed_rather_than_a_blank(home):
    course = home / "my-course"
    (course / f"{EPISODE}-Copy1.ipynb").write_text('{"cells": [', encoding="utf-8")
    assert "cut short" in work.find(course)[EPISODE].chosen.damage


def test_a_reset_says_where_renamed_work_remains(home, capsys):
    answer(home / "my-course" / NAME, home / "my-course" / "mine.ipynb")
    assert main(["lab", "--reset", "02"]) == 0
    assert "mine.ipynb holds work on it too" in capsys.readouterr().out


@pytest.mark.parametrize("worked", ["my-course", "my-workshop"])
@pytest.mark.parametrize("standing", ["", "{}", "{}/templates/python"])
def test_commands_find_the_folder_that_holds_the_work(home, monkeypatch, worked, standing):
    mine = answer(home / worked / NAME).read_bytes()
    monkeypatch.chdir(home / standing.format(worked))
    assert main(["lab", "--copy-only"]) == 0
    assert main(["submit", "--id", "ada"]) == 0
    assert packed(home / worked)[NAME] == mine
    assert len(list(home.rglob(START_PAGE))) == 2


def test_after_a_workshop_no_blank_course_is_made(home):
    shutil.rmtree(home / "my-course")
    (home / "my-workshop" / START_PAGE).unlink()
    assert main(["lab", "--copy-only"]) == 0
    assert [path.parent.name for path in home.rglob(START_PAGE)] == ["my-workshop"]


def test_with_work_in_both_folders_nothing_is_packed_or_reset_by_a_guess(home, capsys):
    answer(home / "my-course" / NAME, minutes_ago=5)
    answer(home / "my-workshop" / NAME)
    for words in ("submit --id ada", "lab --reset 02"):
        assert main(words.split()) == 2
        assert words.replace(" ", " my-workshop ", 1) in capsys.readouterr().err
    assert main(["lab", "--copy-only"]) == 0
    said = capsys.readouterr().out
    assert f"are in {home / 'my-workshop'}" in said and "`gpumem lab my-course`" in said


def test_no_course_is_made_inside_another(home, monkeypatch, capsys):
    shutil.rmtree(home / "my-workshop")
    monkeypatch.chdir(home / "my-course" / "templates")
    assert main(["lab", "my-course", "--copy-only"]) == 0
    assert main(["lab", "--type-along", "--copy-only"]) == 0
    assert main(["lab", ".", "--copy-only"]) == main(["lab", "new", "--copy-only"]) == 2
    assert "inside the one in" in capsys.readouterr().err
    assert {path.parent.parent for path in home.rglob(START_PAGE)} == {home}


def test_the_start_pages_commands_act_on_its_own_folder_from_anywhere(home, monkeypatch):
    workshop = home / "my-workshop"
    mine = answer(workshop / NAME).read_bytes()
    assert main(["lab", "my-workshop", "--copy-only"]) == 0
    text = nbformat.read(workshop / START_PAGE, as_version=4).cells[-1].source
    (command,) = re.findall(r"`gpumem (submit .*) YOUR_ID`", text.replace("\\|", "|"))
    monkeypatch.chdir(home / "my-course")
    assert main([*shlex.split(command), "ada"]) == 0
    assert packed(workshop)[NAME] == mine


def test_a_record_of_version_1_still_tells_old_blanks_from_work(home):
    """The record and the notebook are as the first release left them."""
    released = Path(__file__).parents[1] / "grader" / "released"
    course, name = home / "my-course", "08-structs.ipynb"
    shutil.copy(released / f"{name}.json", course / name)
    shutil.copy(released / "gpumem-files.json", course / FILE)
    assert not work.find(course)["08-structs"].chosen.has_work
    assert main(["lab", "my-course", "--copy-only"]) == 0
    assert (course / name).read_bytes() != (released / f"{name}.json").read_bytes()


def check_shows(path, output):
    notebook = nbformat.read(path, as_version=4)
    next(cell for cell in notebook.cells if notebooks.role(cell) == "check").outputs = [output]
    nbformat.write(notebook, path)


def result(status, *parts, **fields):
    payload = Result(f"{EPISODE}/allocate_like", status, 3, list(parts), **fields).payload()
    return v4.new_output("execute_result", {MIME: payload})


PASSED = result("passed")
AFTER_RESTART = [
    result("not-done", not_run=["allocate_like"]),
    v4.new_output("error", ename="NameError", evalue="gpumem", traceback=[]),
]


@pytest.mark.parametrize("unjudged", AFTER_RESTART)
def test_a_check_run_first_after_a_restart_keeps_the_points_until_the_answer_changes(
    home, unjudged
):
    course = home / "my-course"
    path = answer(course / NAME)
    check_shows(path, PASSED)
    remembered.after_save(str(path), {"type": "notebook"}, SimpleNamespace(root_dir=str(course)))
    check_shows(path, unjudged)
    assert "| 3 of 20 |" in row(course)
    answer(path)
    assert "| 0 of 20 |" in row(course)


def test_a_real_lower_result_replaces_the_remembered_one(home):
    course = home / "my-course"
    path = answer(course / NAME)
    for output in (PASSED, result("failed", Part("A third", 1, 1 / 3)), AFTER_RESTART[0]):
        check_shows(path, output)
        shown = row(course)
    assert "| 1 of 20 |" in shown


@pytest.mark.parametrize("stored, kept", [('{"version": 2}', True), ("[", False)])
def test_remembered_results_of_a_later_version_are_left_and_damaged_ones_made_anew(
    home, stored, kept
):
    course = home / "my-course"
    (course / remembered.FILE).write_text(stored, encoding="utf-8")
    check_shows(answer(course / NAME), PASSED)
    assert "| 3 of 20 |" in row(course)
    assert json.loads((course / remembered.FILE).read_bytes())["version"] == (2 if kept else 1)
