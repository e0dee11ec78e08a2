"""A line in another cell says which cell."""

import pytest
from ipykernel.compiler import XCachingCompiler
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from gpumem.findings.finding import Finding
from gpumem.host import cells, site
from gpumem.host.patches import Patches
from gpumem.trace.site import Site

GROW = "# a helper\ndef grow():\n    return here()"


@pytest.fixture
def notebook():
    """Runs a cell as a Jupyter kernel does, and gives its `at`. `cell` is the editor's id."""
    config = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell(config=config, compiler_class=XCachingCompiler)
    shell.user_ns["here"] = site.here
    patches = Patches()
    cells.follow(shell, patches)

    def run(source, cell=None):
        shell.run_cell(source, store_history=True, cell_id=cell).raise_error()
        return shell.user_ns.get("at")

    run.shell = shell
    yield run
    patches.close()
    shell.restore_sys_module_state()


def test_a_line_of_the_running_cell_is_only_a_number(notebook):
    assert cells.place(notebook("x = 1\nat = here()", "a")) == "line 2"


def test_a_line_in_another_cell_has_that_cells_number_and_its_function(notebook):
    notebook("x = 1", "a")
    notebook(GROW, "b")
    inside = notebook("at = grow()", "c")
    assert cells.place(inside) == "line 3 of cell [2] (in `grow`)"
    finding = Finding("leak", "error", inside, "what", "why", "remedy", "02-allocation", 0)
    assert str(finding).startswith("line 3 of cell [2] (in `grow`): what")
    assert finding.as_json()["line"] == 3


def test_pointing_back_to_the_running_cell_says_so(notebook):
    notebook(GROW, "a")
    inside, own = notebook("at = grow(), here()", "b")
    assert cells.place(own, here=inside) == "line 1 of this cell"
    assert cells.place(inside._replace(line=2), here=inside) == "line 2 of cell [1] (in `grow`)"


def test_a_cell_that_was_run_again_has_its_latest_number(notebook):
    at = notebook("at = here()", "a")
    notebook("at = here()", "a")
    notebook("x = 1", "b")
    assert cells.place(at) == "line 1 of cell [2]"


def test_a_line_of_a_cell_since_edited_is_quoted(notebook):
    at = notebook("at = here()", "a")
    notebook("x = 1\nat = here()", "a")
    assert cells.place(at) == "line 1 of an earlier version of this cell (`at = here()`)"
    notebook("at = here()  # b", "b")
    assert cells.place(at) == "line 1 of an earlier version of cell [2] (`at = here()`)"


def test_in_grading_a_cell_is_called_by_what_it_holds(notebook):
    notebook(GROW)
    inside, top = notebook("# mine\nx = 1\nat = grow(), here()")
    notebook("x = 2")
    assert cells.place(inside) == "line 3 of the cell that defines `grow`"
    assert cells.place(top) == "line 3 of the cell that starts `x = 1`"


def test_of_two_cells_with_one_text_neither_is_blamed(notebook):
    at = notebook("at = here()", "a")
    notebook("at = here()", "b")
    notebook("x = 1", "c")
    assert cells.place(at) == "line 1 of the cell that starts `at = here()`"


def test_code_that_a_cell_runs_for_the_student_is_not_taken_for_that_cell(notebook):
    notebook.shell.user_ns["catch_up"] = lambda: notebook.shell.run_cell("x = 1\nat = here()")
    assert cells.place(notebook("catch_up();", "a")) == "line 2 of the cell that starts `x = 1`"


def test_blank_lines_at_the_top_of_a_cell_count(notebook):
    assert cells.place(notebook("\n\nat = here()", "a")) == "line 3"


def test_timed_code_and_modules_are_not_taken_for_cells(notebook):
    assert cells.place(notebook("%time at = here()", "a")) == "line 1 of the timed code"
    assert cells.place(Site(__file__, 4)) == "line 4 of test_places.py"


def test_a_script_names_only_its_other_files():
    here = Site("script.py", 9)
    assert cells.place(Site("script.py", 2), here) == "line 2"
    assert cells.place(Site(__file__, 2), here) == "line 2 of test_places.py"
