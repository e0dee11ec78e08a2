"""`gpumem new`: the source of a private course or exam."""

import argparse
from pathlib import Path

from gpumem.course import location, manifest, starting
from gpumem.errors import UserError
from gpumem.shell import command_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="made if missing")
    kind = parser.add_mutually_exclusive_group()
    for name, summary in (
        ("exam", "a small exam, in place of a small lesson"),
        ("copy", "a copy of gpumem's own episodes, to drop, reorder, weight or edit"),
    ):
        kind.add_argument(f"--{name}", dest="kind", action="store_const", const=name, help=summary)


def run(args: argparse.Namespace) -> int:
    location.refuse_package(args.folder)
    try:
        starting.start(args.folder, args.kind or "course")
    except OSError as error:
        raise UserError(f"cannot write to {args.folder}: {error}") from error
    with location.using(args.folder):
        first = manifest.load().names[0]
    source = args.folder / "course"
    print(f"{source / 'manifest.toml'} lists the episodes, with their order and weights.")
    print(f"{source / 'episodes' / f'{first}.md'} has the text and the solutions of the first.")
    print(f"{source / 'checks' / f'{first}.py'} has its checks.")
    print("Keep the folder private. After each edit, make what students get with:")
    print("   ", command_line("teach", args.folder))
    return 0
