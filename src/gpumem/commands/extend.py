"""`gpumem extend`: gives a student more time."""

import argparse
from datetime import timedelta
from pathlib import Path

from gpumem.errors import UserError

LONGEST_DAYS = 36_500


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("student", metavar="STUDENT", help="an id, email address or full name")
    parser.add_argument("episode", metavar="EPISODE", help="its name or number")
    parser.add_argument("--days", type=float, help="after the due date; 0 withdraws an extension")
    parser.add_argument("--hours", type=float, help="added to the days")
    parser.add_argument(
        "--out", metavar="DIR", type=Path, required=True, help="the results, or the course"
    )


def run(args: argparse.Namespace) -> int:
    if args.days is None and args.hours is None:
        raise UserError("Say how long, with --days or --hours.")
    days = (args.days or 0) + (args.hours or 0) / 24
    if not 0 <= days <= LONGEST_DAYS:
        raise UserError(f"An extension is from 0 to {LONGEST_DAYS} days, not {days:g}.")
    from gpumem.grader.extensions import extend

    due = extend(args.out, args.student, args.episode, timedelta(days=days))
    print(f"The due date for {args.student} is {due:%Y-%m-%d %H:%M} UTC.")
    print("Grade again to bring the marks up to date.")
    return 0
