"""`gpumem submit`: check a student's notebooks and pack them."""

import argparse
from pathlib import Path

from gpumem.errors import UserError
from gpumem.workshop import locating, submission, work


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        metavar="DIR",
        help="where your work is kept (default: the course folder around or below this one)",
    )
    parser.add_argument("--id", required=True, help="your student id, which names the zip file")


def run(args: argparse.Namespace) -> int:
    name = submission.archive_name(args.id)
    place = locating.named(args.folder) if args.folder else _default(args.id)
    found = work.find(place)
    if not found:
        raise UserError(f"{place} holds no notebook of the course; name the folder of your work")
    archive, paths = place / name, submission.files_of(found.values())
    try:
        # Packed first, so that a student who gives up on a slow check still has a file to hand in.
        submission.pack(paths, archive)
    except OSError as error:
        raise UserError(f"cannot pack {archive}: {error}") from error
    modules = "".join(f", and {path.name}" for path in paths if path.suffix == ".py")
    print(f"Packed the notebooks in {place.resolve()}, as last saved{modules}.")
    print("Checking them:", flush=True)
    for episode, own in found.items():
        heading, *details = submission.review(episode, own.chosen.path)
        print(
            heading, *(f"    {line}" for line in own.explanation()), *details, sep="\n", flush=True
        )
    if not any(own.chosen.answers for own in found.values()):
        print("None of them holds an answer! Is this the right folder, and have you saved?")
    print(f"Grading also tries hidden cases. Hand in {archive.resolve()}")
    return 0


def _default(student: str) -> Path:
    place = locating.only("submit", ["--id", student])
    # Notebooks that came from an instructor lie in no folder of ours.
    return Path() if not place.exists() and any(Path().glob("*.ipynb")) else place
