"""A student's folder: the notebooks, what they link to, and the start page."""

from pathlib import Path

import nbformat
from nbformat import NotebookNode, v4

from gpumem.builder import handouts, notebooks
from gpumem.course import manifest
from gpumem.errors import UserError
from gpumem.files import write_whole
from gpumem.shell import command_line
from gpumem.workshop import locating, progress, type_along, work
from gpumem.workshop.ledger import START_PAGE, Ledger
from gpumem.workshop.work import EpisodeWork

WELCOME = """\
# GPU memory, by hand

Open an episode below, and run each cell with **Shift+Enter**. You need no GPU: without one, a \
virtual GPU runs your code. Under each exercise, a check says what is right and what is not.\
"""
REFRESH = """\
import gpumem
gpumem.progress()  # Save your notebooks, then run this cell to bring the table up to date.\
"""
HELP = """\
Keep {pages} at hand.

| to | do |
|:--|:--|
| stop a cell that never ends | *Kernel → Interrupt Kernel* |
| come back another day | {lab}, which keeps your work |
| start one episode again | {reset}, which keeps a backup |
| hand in | {submit} |
| find what is wrong with your set-up | `gpumem doctor` |\
"""


def handed_out(name: str, typing_along: bool) -> NotebookNode:
    if typing_along:
        return type_along.notebook(name)
    return notebooks.links_beside(notebooks.student_notebook(name))


def prepare(folder: Path, typing_along: bool = False) -> tuple[Ledger, list[EpisodeWork]]:
    """Make the folder or bring it up to date. Also gives the work that goes by another name."""
    ledger = Ledger(folder)
    if (around := locating.enclosing(folder)) and around != folder.resolve():
        raise UserError(
            f"cannot write a second course to {folder}, which is inside the one in {around}. "
            f"Open that with `{command_line('lab', around)}`, or name a folder outside it"
        )
    if typing_along and not (ledger.is_new or ledger.type_along):
        raise UserError(f"{folder} holds the full notebooks: name another folder for --type-along")
    ledger.type_along |= typing_along
    renamed = [own for own in work.find(folder).values() if own.is_renamed and own.chosen.has_work]
    files = handouts.beside_notebooks()
    for entry in manifest.load().lessons:
        name = f"{entry.name}.ipynb"
        # A blank in the place of renamed work would look as if the work were lost.
        if (folder / name).exists() or all(own.episode != entry.name for own in renamed):
            files[name] = nbformat.writes(handed_out(entry.name, ledger.type_along))
    ledger.offer({**files, START_PAGE: nbformat.writes(_start_page(folder))})
    _show_progress(folder)
    return ledger, renamed


def reset(folder: Path, episode: str) -> tuple[Path | None, list[Path]]:
    """Gives the backup, and the files of other names that still hold work on the episode."""
    entry = manifest.load().find(episode)
    ledger = Ledger(folder)
    if ledger.is_new:
        raise UserError(f"{folder} is not a folder made by `gpumem lab`")
    if entry.exam:
        raise UserError(f"{entry.name} is an exam, which only your instructor hands out")
    blank = nbformat.writes(handed_out(entry.name, ledger.type_along))
    backup = ledger.reset(f"{entry.name}.ipynb", blank)
    own = work.find(folder)[entry.name]
    return backup, [version.path for version in (own.chosen, *own.others) if version.has_work]


def _start_page(folder: Path) -> NotebookNode:
    pages = (f"the [{name[:-3].replace('-', ' ')}]({name})" for name in handouts.reference())
    first = manifest.load().episodes[0]
    advice = HELP.format(
        pages=" and ".join(pages) or "your notes",
        lab=progress.command("lab", folder),
        reset=progress.command("lab", folder, "--reset", first.number or first.name),
        submit=progress.command("submit", folder, "--id", "YOUR_ID"),
    )
    cells = [
        notebooks.text(WELCOME),
        v4.new_code_cell(REFRESH),
        notebooks.text(advice),
    ]
    page = notebooks.new_notebook("", cells)
    del page.metadata["gpumem"]
    return page


def _show_progress(folder: Path) -> None:
    """Fill in the one output, so that the page shows progress before its kernel has started."""
    try:
        page = nbformat.read(folder / START_PAGE, as_version=4)
    except (ValueError, nbformat.ValidationError):
        return
    for cell in page.cells:
        if cell.source == REFRESH and cell.cell_type == "code":
            table = progress.table(folder)
            cell.outputs = [v4.new_output("display_data", {"text/markdown": table})]
    write_whole(folder / START_PAGE, nbformat.writes(page))
