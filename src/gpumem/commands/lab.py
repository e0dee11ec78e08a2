"""`gpumem lab`: a student's folder, and JupyterLab on it."""

import argparse
from pathlib import Path

from gpumem.errors import UserError
from gpumem.shell import command_line
from gpumem.workshop import folder, jupyter, locating, work
from gpumem.workshop.ledger import START_PAGE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        metavar="DIR",
        help="where your work is kept "
        f"(default: the course folder around or below this one, or a new {locating.DEFAULT})",
    )
    parser.add_argument(
        "--type-along",
        action="store_true",
        help=f"empty cells, for a workshop (a new DIR is {locating.DEFAULT_TYPE_ALONG})",
    )
    parser.add_argument("--reset", metavar="EPISODE", help="start it again, keeping a backup")
    parser.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")
    parser.add_argument("--no-browser", action="store_true", help="print the address to open")
    parser.add_argument("--port", type=int, help="the port that JupyterLab listens on")


def run(args: argparse.Namespace) -> int:
    place = _place(args)
    try:
        if args.reset:
            _reset(place, args.reset)
            return 0
        if locating.is_release(place):
            page = next((own.name() for own in work.find(place).values()), "")
            print(f"Your instructor's notebooks are in {place.resolve()}")
        else:
            page = START_PAGE
            _prepare(place, args.type_along)
    except OSError as error:
        raise UserError(f"cannot write to {place}: {error}") from error
    if args.copy_only:
        return 0
    options = ["--no-browser"] * args.no_browser + [f"--port={args.port}"] * bool(args.port)
    return jupyter.open_lab(place, page, options)


def _place(args: argparse.Namespace) -> Path:
    if args.folder:
        return locating.named(args.folder)
    if args.reset:
        return locating.only("lab", ["--reset", args.reset], args.type_along)
    place, *others = locating.candidates(args.type_along)
    for other in others:
        print(f"You have earlier work in {other} too: `{command_line('lab', other)}`")
    return place


def _reset(place: Path, episode: str) -> None:
    backup, elsewhere = folder.reset(place, episode)
    print("The episode is as new." + f" Your work is in {backup}." * bool(backup))
    for path in elsewhere:
        print(f"{path} holds work on it too, and is left as it is.")
    print("If it is open in JupyterLab, choose File > Reload Notebook from Disk.")


def _prepare(place: Path, typing_along: bool) -> None:
    ledger, renamed = folder.prepare(place, typing_along)
    print(f"Your notebooks are in {place.resolve()}")
    if ledger.type_along and not typing_along:
        full = command_line("lab", place.resolve().with_name(locating.DEFAULT.name))
        print(f"They are for typing along. For the full lessons: `{full}`")
    for own in renamed:
        print(f"Your work on {own.episode} is in {own.name()}. The start page and submit use that.")
    for name in ledger.updated:
        if name != START_PAGE:
            print(f"Updated {name}, which had no work of yours in it.")
    for name in ledger.behind:
        reset = command_line("lab", place, "--reset", name.removesuffix(".ipynb"))
        how = reset if name.endswith(".ipynb") and name != START_PAGE else "rename yours"
        print(f"Kept your {name}. There is a newer version; to get it: {how}")
