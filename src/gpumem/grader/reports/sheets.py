"""The CSV files: our own, and those that Moodle and Canvas import."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from gpumem.files import write_whole
from gpumem.grader.intake.roster import Person
from gpumem.grader.reports.rows import Row, number


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return number(value)
    text = "" if value is None else str(value)
    # A spreadsheet would run these as formulas.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _csv(lines: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([_cell(value) for value in line] for line in lines)
    return text.getvalue()


def grades(rows: list[Row]) -> str:
    """Has every column of nbgrader's own export."""
    headings = (
        "student_id assignment score max_score status last_name first_name email on_roster "
        "raw_score late_submission_penalty duedate timestamp file notes to_decide"
    )
    lines = [
        (
            *(row.person.id, row.assignment, row.mark, row.max_score, row.entry.status),
            *(row.person.last_name, row.person.first_name, row.person.email),
            {True: "yes", False: "no", None: ""}[row.on_roster],
            None if row.mark is None else row.raw_score,
            *(row.penalty, row.duedate, row.timestamp),
            *(row.entry.file, " ".join(row.entry.notes), " ".join(row.entry.to_decide)),
        )
        for row in rows
    ]
    return _csv([headings.split(), *lines])


def _by_person(rows: list[Row]) -> tuple[dict[str, float], dict[Person, list[float | None]]]:
    scores = defaultdict(list)
    for row in rows:
        scores[row.person].append(row.mark)
    return {row.assignment: row.max_score for row in rows}, scores


def _total(marks: list[float | None]) -> float | None:
    final = [mark for mark in marks if mark is not None]
    return sum(final) if len(final) == len(marks) else None


def moodle(rows: list[Row]) -> str:
    """For Grades > Import > CSV file, where one of the first three columns is mapped to users."""
    possible, scores = _by_person(rows)
    lines = [
        (person.login or person.id, person.number, person.email, person.name, *earned)
        for person, earned in scores.items()
    ]
    return _csv([("Username", "ID number", "Email address", "Full name", *possible), *lines])


def moodle_worksheet(rows: list[Row]) -> str:
    """For an assignment's "Upload grading worksheet", which needs no roster. Moodle refuses a
    sheet without the last column."""
    possible, scores = _by_person(rows)
    headings = ("Identifier", "Full name", "Grade", "Maximum Grade", "Last modified (grade)")
    lines = [
        (f"Participant {person.moodle_id}", person.name, _total(earned), sum(possible.values()), "")
        for person, earned in scores.items()
        if person.moodle_id
    ]
    return _csv([headings, *lines])


def canvas(rows: list[Row]) -> str:
    possible, scores = _by_person(rows)
    lines = [
        (
            ", ".join(filter(None, (person.last_name, person.first_name))) or person.id,
            *(person.canvas_id, person.number),
            person.login or ("" if person.canvas_id else person.id),
            *(person.section, *earned),
        )
        for person, earned in scores.items()
    ]
    headings = ("Student", "ID", "SIS User ID", "SIS Login ID", "Section", *possible)
    return _csv([headings, ("Points Possible", "", "", "", "", *possible.values()), *lines])


def write_all(root: Path, rows: list[Row], handed_in: set[str], wanted: frozenset[str]) -> None:
    write_whole(root / "grades.csv", grades(rows))
    exported = [row for row in rows if not wanted or row.assignment in wanted]
    write_whole(root / "moodle.csv", moodle(exported))
    write_whole(root / "canvas.csv", canvas(exported))
    if any(row.person.moodle_id for row in rows):
        current = [row for row in rows if row.assignment in handed_in]
        write_whole(root / "moodle-worksheet.csv", moodle_worksheet(current))
