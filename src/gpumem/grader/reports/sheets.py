"""The CSV files: our own, and those that the learning platforms import."""

import csv
import io
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from gpumem.files import write_whole
from gpumem.grader.intake.person import Person
from gpumem.grader.reports.rows import Row
from gpumem.units import number

Marks = dict[Person, list[float | None]]
MOODLE_DETAILS = ("username", "number", "email")
WORKSHEET = "moodle-worksheet.csv"
NAMES = ("grades.csv", "moodle.csv", WORKSHEET, "canvas.csv", "blackboard.csv", "brightspace.csv")


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return number(value)
    text = "" if value is None else str(value)
    # A spreadsheet would run these as formulas.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _csv(lines: Iterable[Sequence[object]], quote_all: bool = False) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL)
    writer.writerows([_cell(value) for value in line] for line in lines)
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


def _possible(rows: list[Row]) -> dict[str, float]:
    return {row.assignment: row.max_score for row in rows}


def _marks(rows: Iterable[Row]) -> Marks:
    marks = defaultdict(list)
    for row in rows:
        marks[row.person].append(row.mark)
    return marks


def _total(marks: list[float | None]) -> float | None:
    final = [mark for mark in marks if mark is not None]
    return sum(final) if len(final) == len(marks) else None


def _listed(rows: list[Row]) -> list[Row]:
    return [row for row in rows if row.on_roster is not False]


def _moodle_users(people: Collection[Person]) -> list[Person]:
    """Those who have the detail that most have."""
    return max(([p for p in people if getattr(p, detail)] for detail in MOODLE_DETAILS), key=len)


def moodle(rows: list[Row]) -> str:
    """For Grades > Import > CSV file, where one of the first three columns is mapped to users.

    Moodle gives up at a user whom it does not know, and can give a row with no user to the one
    above it. So each of those columns is full or empty, and the fullest says who is in the file.
    """
    possible, scores = _possible(rows), _marks(_listed(rows))
    users = _moodle_users(scores)
    full = [detail for detail in MOODLE_DETAILS if all(getattr(user, detail) for user in users)]
    lines = [
        (
            *(getattr(user, detail) if detail in full else "" for detail in MOODLE_DETAILS),
            *(user.name, *scores[user]),
        )
        for user in users
    ]
    return _csv([("Username", "ID number", "Email address", "Full name", *possible), *lines])


def moodle_worksheet(rows: list[Row]) -> str:
    """For an assignment's "Upload grading worksheet", which needs no roster.

    Moodle skips a row if its own grade is newer than the last column, or if that is empty. It
    also skips a grade above the maximum, which extra credit can give.
    """
    possible, scores = _possible(rows), _marks(rows)
    now = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"
    headings = ("Identifier", "Full name", "Grade", "Maximum Grade", "Last modified (grade)")
    most = sum(possible.values())
    totals = {person: _total(earned) for person, earned in scores.items() if person.moodle_id}
    lines = [
        (f"Participant {person.moodle_id}", person.name, total and min(total, most), most, now)
        for person, total in totals.items()
    ]
    return _csv([headings, *lines])


def canvas(rows: list[Row]) -> str:
    """Canvas gives a row with an unknown id to the first student of that name."""
    sure = [row for row in rows if row.on_roster is not False or row.person.canvas_id]
    possible, scores = _possible(rows), _marks(sure)
    lines = [
        (
            ", ".join(filter(None, (person.last_name, person.first_name))) or person.id,
            *(person.canvas_id, person.number, person.username, person.section, *earned),
        )
        for person, earned in scores.items()
    ]
    headings = ("Student", "ID", "SIS User ID", "SIS Login ID", "Section", *possible)
    return _csv([headings, ("Points Possible", "", "", "", "", *possible.values()), *lines])


def blackboard(rows: list[Row]) -> str:
    """For the Grade Center's upload, which wants every value in quotes."""
    possible, scores = _possible(rows), _marks(_listed(rows))
    lines = [(person.username, *earned) for person, earned in scores.items() if person.username]
    return _csv([("Username", *possible), *lines], quote_all=True)


def brightspace(rows: list[Row]) -> str:
    possible, scores = _possible(rows), _marks(_listed(rows))
    lines = [
        (person.number, person.username, *earned, "#")
        for person, earned in scores.items()
        if person.number or person.username
    ]
    items = [f"{assignment} Points Grade" for assignment in possible]
    return _csv([("OrgDefinedId", "Username", *items, "End-of-Line Indicator"), *lines])


def write_all(
    root: Path,
    rows: list[Row],
    handed_in: set[str],
    wanted: frozenset[str],
    moodle_maximum: float | None = None,
) -> list[str]:
    """Returns what to know before importing any of the files."""
    write_whole(root / "grades.csv", grades(rows))
    exported = [row for row in rows if not wanted or row.assignment in wanted]
    for platform in (moodle, canvas, blackboard, brightspace):
        write_whole(root / f"{platform.__name__}.csv", platform(exported))
    current = [row for row in rows if row.assignment in handed_in and row.person.moodle_id]
    if not current:
        return _cautions(exported)
    write_whole(root / WORKSHEET, moodle_worksheet(current))
    return [*_about_worksheet(current, moodle_maximum), *_cautions(exported)]


def _about_worksheet(rows: list[Row], moodle_maximum: float | None) -> Iterator[str]:
    possible = _possible(rows)
    most = sum(possible.values())
    yield f"{WORKSHEET} gives {' + '.join(possible)}, out of {number(most)}."
    if moodle_maximum not in (None, most):
        yield (
            f"Moodle's assignment is out of {moodle_maximum:g}. Before you upload, change its "
            "maximum, or name its episodes with --episode."
        )
    totals = {person.id: _total(earned) or 0 for person, earned in _marks(rows).items()}
    if above := [id for id, total in totals.items() if total > most]:
        cut = f"Moodle skips a grade above the maximum, so these get {number(most)}"
        yield f"{cut}: {', '.join(above)}"


def _cautions(rows: list[Row]) -> list[str]:
    cautions = []
    if blanks := sum(row.mark is None for row in rows):
        cautions.append(
            f"{blanks} mark(s) are not final, and are blank in every file. Importing a blank can "
            "clear a grade that the platform has, except through Moodle's worksheet."
        )
    listed = _marks(_listed(rows))
    if (known := _moodle_users(listed)) and (others := [p.id for p in listed if p not in known]):
        cautions.append(
            f"Left out of moodle.csv, as they lack the username, ID number or email address that "
            f"the others have: {', '.join(others)}"
        )
    return cautions
