"""Reads what went wrong, and what the checks recorded, out of a graded notebook."""

from nbformat import NotebookNode

from gpumem.grader.cells import is_test
from gpumem.grader.ledger import GRADED, Entry
from gpumem.grader.results import exercise_name, read_result
from gpumem.grader.running.job import STOPPED


def read_entry(notebook: NotebookNode) -> Entry:
    entry = Entry(GRADED)
    for cell in notebook.cells:
        errors = [output for output in cell.get("outputs", []) if output.output_type == "error"]
        name = exercise_name(cell) if "nbgrader" in cell.metadata else "an added cell"
        for error in errors:
            if error.ename == STOPPED:
                entry.notes.append(f"In {name}: {error.evalue}")
        if not is_test(cell) or not cell.metadata.nbgrader.points:
            continue
        result = read_result(cell)
        if result is None:
            entry.faults += [(name, "Stopped, or raised an error", "") for _ in errors[:1]]
        elif result.status == "not-done":
            entry.faults.append((name, "Not done", ""))
        else:
            entry.faults += [(name, p.label, p.kind) for p in result.parts if p.earned < 1]
            entry.data |= {name: result.data} if result.data else {}
            if result.status == "broken":
                entry.notes.append(f"The check of {name} could not run: see the feedback.")
    return entry
