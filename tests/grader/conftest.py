import csv
import io
import json
import shutil
import zipfile
from concurrent.futures import Future
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path

import nbformat
import pytest
from nbgrader.api import Gradebook

from gpumem.builder.notebooks import solved_notebook, student_notebook
from gpumem.course import location
from gpumem.grader import pipeline
from gpumem.grader.running.pools import Pool
from gpumem.grader.running.runner import Runner
from gpumem.grader.teaching import teach

GRADING = location.root() / "grading"


@pytest.fixture(scope="module")
def tiny_course(tmp_path_factory):
    """Puts the two-episode course beside this file in the place of the real one."""
    root = tmp_path_factory.mktemp("tiny")
    shutil.copytree(Path(__file__).parent / "course", root / "course")
    shutil.copytree(GRADING, root / "grading")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GPUMEM_COURSE", str(root))
        yield root


@pytest.fixture(scope="module")
def taught(tiny_course, tmp_path_factory):
    teach(folder := tmp_path_factory.mktemp("taught"))
    return folder


@pytest.fixture
def course(taught, tmp_path):
    return shutil.copytree(taught, tmp_path / "course")


class Machine:
    """Really runs each distinct job once, which makes grading quick, and fails when told to."""

    def __init__(self):
        self.runner, self.runs, self.fails = None, {}, False

    def submit(self, job):
        self.runner = self.runner or Runner(job)
        if job.digest() not in self.runs:
            self.runs[job.digest()] = self.runner.run(job)
        future = Future()
        if self.fails:
            future.set_exception(ConnectionError("the worker is gone"))
        else:
            future.set_result(deepcopy(self.runs[job.digest()]))
        return future

    @contextmanager
    def pool(self, *_):
        yield Pool(self.submit, lambda: 1, [])


@pytest.fixture(scope="module")
def machine(tiny_course):
    machine = Machine()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "local_pool", machine.pool)
        yield machine
    if machine.runner:
        machine.runner.launcher.close()


class Notebook:
    """A hand-in in the making, as plain JSON."""

    def __init__(self, episode="01-tiny", solved=True, **answers):
        notebook = (solved_notebook if solved else student_notebook)(episode)
        self.json = json.loads(json.dumps(notebook))
        self.cells = self.json["cells"]
        for name, source in answers.items():
            self.cell(name)["source"] = source

    def cell(self, id):
        return next(cell for cell in self.cells if cell.get("id") == id)

    def add(self, source, after=None, before=None):
        """At the end, unless a neighbour's id is given."""
        index = len(self.cells)
        if after or before:
            index = self.cells.index(self.cell(after or before)) + bool(after)
        self.cells.insert(index, dict(nbformat.v4.new_code_cell(source)))
        return self

    def strip(self):
        self.json.update(metadata={}, nbformat_minor=4)
        for cell in self.cells:
            cell["metadata"] = {}
            cell.pop("id", None)
        return self

    def __bytes__(self):
        return json.dumps(self.json, indent=1, ensure_ascii=False).encode()


class Files:
    @staticmethod
    def write(root, files):
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(bytes(content))
        return root

    @staticmethod
    def zipped(files):
        stream = io.BytesIO()
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, bytes(content))
        return stream.getvalue()

    @staticmethod
    def configure(course, text):
        with (course / "nbgrader_config.py").open("a", encoding="utf-8") as config:
            config.write(f"{text}\n")

    @staticmethod
    def gradebook(root):
        return Gradebook(f"sqlite:///{root}/gradebook.db", "gpumem")

    @staticmethod
    def table(path):
        with path.open(encoding="utf-8", newline="") as stream:
            return list(csv.DictReader(stream))

    @classmethod
    def grades(cls, out, assignment="01-tiny"):
        rows = cls.table(out / "grades.csv")
        return {row["student_id"]: row for row in rows if row["assignment"] == assignment}

    @classmethod
    def scores(cls, out, assignment="01-tiny"):
        return {id: float(row["score"]) for id, row in cls.grades(out, assignment).items()}

    @staticmethod
    def page(out, student, assignment="01-tiny"):
        path = out / "feedback" / student / assignment / f"{assignment}.html"
        return path.read_text(encoding="utf-8")


@pytest.fixture(scope="session")
def notebook():
    return Notebook


@pytest.fixture(scope="session")
def files():
    return Files
