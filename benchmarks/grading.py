"""Grading: `gpumem grade` beside `nbgrader autograde`, for classes of several sizes.

    python benchmarks/grading.py [throughput|scale] [--episode NAME] [--students N ...]

`scale` leaves the peer out. Times are for the whole command, start-up included, and `gpumem grade`
starts from an empty results folder. The peer gets a course that is ready, and runs with nbgrader's
own stages and its one process. Students give a seeded mix of the solution and the answers in
grading/answers, and no two hand-ins are the same. One untimed hand-in fills each side's caches.
"""

import argparse
import contextlib
import csv
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import nbformat
import psutil

from gpumem.builder import answers
from gpumem.builder.notebooks import solved_notebook
from gpumem.grader.course import Course, lay_out

STOCK_STAGES = """
del c.Autograde["sanitize_preprocessors"], c.Autograde["autograde_preprocessors"]
"""


class Cost(NamedTuple):
    seconds: float
    own_mb: float
    tree_mb: float


def make_class(folder: Path, episode: str, students: int) -> Path:
    known, rng = answers.load(episode), random.Random(0)
    for number in range(students):
        notebook, student = solved_notebook(episode), f"made-up-{number:03}"
        for cell in notebook.cells:
            if others := [answer.code for answer in known if answer.exercise == cell.id]:
                code = rng.choice(others) if rng.random() < 0.3 else cell.source
                cell.source = f"{code}\n# By {student}"
        (folder / student / episode).mkdir(parents=True)
        nbformat.write(notebook, folder / student / episode / f"{episode}.ipynb")
    return folder


def measure(folder: Path, *words: object) -> Cost:
    """Seconds, and peak MB of the command's own process and of its whole tree."""
    command = [sys.executable, "-m", *map(str, words)]
    began, own, tree = time.perf_counter(), 0, 0
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen(command, cwd=folder, stdout=log, stderr=log)
        while True:
            with contextlib.suppress(psutil.Error):
                sizes = [p.memory_info().rss for p in (process, *process.children(recursive=True))]
                own, tree = max(own, sizes[0]), max(tree, sum(sizes))
            with contextlib.suppress(psutil.TimeoutExpired):
                status = process.wait(0.5)
                break
        if status:
            log.seek(0)
            sys.exit(log.read().decode())
    return Cost(time.perf_counter() - began, own / 1e6, tree / 1e6)


def scores(folder: Path) -> dict[str, float]:
    with (folder / "grades.csv").open(encoding="utf-8", newline="") as stream:
        return {row["student_id"]: float(row["score"]) for row in csv.DictReader(stream)}


def grade(root: Path) -> Cost:
    return measure(root, "gpumem", "grade", "handins", "--out", "results", "--jobs", 2)


def autograde(root: Path, episode: str) -> float:
    lay_out(stock := root / "stock")
    course = Course(stock)
    course.generate(course.assignments()[episode])
    shutil.copytree(root / "handins", stock / "submitted")
    with (stock / "nbgrader_config.py").open("a", encoding="utf-8") as config:
        config.write(STOCK_STAGES)
    seconds = measure(stock, "nbgrader", "autograde", episode).seconds
    measure(stock, "nbgrader", "export")
    if scores(root / "results") != scores(stock):
        sys.exit(f"The scores differ:\n{scores(root / 'results')}\n{scores(stock)}")
    return seconds


def row(root: Path, episode: str, students: int, with_peer: bool) -> str:
    make_class(root / "handins", episode, students)
    ours, again = grade(root), grade(root)
    peer = "| | "
    if with_peer:
        seconds = autograde(root, episode)
        peer = f"| {seconds:.1f} | {seconds / ours.seconds:.1f}× "
    return (
        f"| {students} | {ours.seconds:.1f} {peer}| {again.seconds:.1f} "
        f"| {ours.own_mb:.0f} | {ours.tree_mb:.0f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", nargs="?", choices=["throughput", "scale"], default="throughput")
    parser.add_argument("--episode", default="05-vector-scalar")
    parser.add_argument("--students", type=int, nargs="+", default=[1, 12, 200])
    args = parser.parse_args()
    with_peer = args.which == "throughput"
    print(f"Classes handing in {args.episode}. The scores are compared with the peer's.\n")
    print(
        "| students | `gpumem grade`, s | `nbgrader autograde`, s | throughput "
        "| again, unchanged, s | peak MB, grader | peak MB, all processes |"
    )
    print("|--:" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        row(Path(folder, "untimed"), args.episode, 1, with_peer)
        for students in args.students:
            print(row(Path(folder, str(students)), args.episode, students, with_peer), flush=True)


if __name__ == "__main__":
    main()
