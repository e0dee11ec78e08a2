"""From running a check cell to its verdict, for each answer that has a kernel of its own.

    python benchmarks/verdicts.py [EPISODE ...]

Each solution notebook runs from the top in a fresh Jupyter kernel with nothing cached, so every
kernel is new. The peer is a new process that imports Numba, and compiles and runs an `@njit` loop.
"""

import os
import statistics
import sys
import tempfile
from datetime import datetime

from nbclient import NotebookClient
from virtual_first_launch import NJIT, run

from gpumem.builder.notebooks import solved_notebook
from gpumem.course import manifest


def seconds(cell):
    times = cell.metadata.execution
    began, ended = (times[f"iopub.status.{state}"] for state in ("busy", "idle"))
    return (datetime.fromisoformat(ended) - datetime.fromisoformat(began)).total_seconds()


def verdicts(episode):
    """The seconds of each check, by its exercise and whether the answer defines a kernel."""
    notebook = solved_notebook(episode)
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(GPUMEM_CACHE_DIR=folder, GPUMEM_GPU="virtual")
        NotebookClient(notebook, resources={"metadata": {"path": folder}}).execute()
    sources = {cell.id: cell.source for cell in notebook.cells}
    for cell in notebook.cells:
        if (ours := cell.metadata.get("gpumem", {})).get("role") == "check":
            answer = sources[ours["exercise"]]
            yield seconds(cell), f"{episode}/{ours['exercise']}", "cuda.jit" in answer


def main():
    course = manifest.load()
    peers, checks = [], []
    for entry in [course.find(name) for name in sys.argv[1:]] or course.episodes:
        with tempfile.TemporaryDirectory() as folder:
            peers.append(run(folder, NJIT, [], "")[0])
        checks += verdicts(entry.name)
    peer = statistics.median(peers)
    print(f"The `@njit` loop takes {peer:.2f} s.\n")
    print("| checks | count | median, s | × the loop | worst, s | × the loop | which |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for name, chosen in (("with a new kernel", [c for c in checks if c[2]]), ("all", checks)):
        if chosen:
            middle, (worst, which, _) = statistics.median(c[0] for c in chosen), max(chosen)
            cells = f"{middle:.2f} | {middle / peer:.2f} | {worst:.2f} | {worst / peer:.2f}"
            print(f"| {name} | {len(chosen)} | {cells} | {which} |")


if __name__ == "__main__":
    main()
