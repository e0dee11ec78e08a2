"""Reads the class list."""

import re
from dataclasses import replace
from pathlib import Path

from gpumem.errors import UserError
from gpumem.grader.intake.dates import to_utc, whole_time
from gpumem.grader.intake.handins import safe_id
from gpumem.grader.intake.person import Person, plain, split_name
from gpumem.grader.intake.spreadsheet import Table, readings

# Headings with case, accents and punctuation removed, the most trusted first.
HEADINGS = {
    "login": "studentid username sisloginid loginid login netid userid user uid account",
    "number": "idnumber orgdefinedid sisuserid studentnumber studentno matriculationnumber "
    "matrikelnummer sid id number",
    "email": "emailaddress email mail studentemail emailadresse courriel",
    "first_name": "firstname givenname givennames first forename vorname prenom",
    "last_name": "lastname surname familyname last nachname nom",
    "name": "fullname name studentname student",
    "moodle_id": "identifier",
    "section": "section",
    "submitted": "lastmodifiedsubmission submittedat submitted submissiontime timestamp",
}
# These do not help to find the row of headings: a title such as "Group,B" would pass for it.
EXTRAS = {"group": "group", "team": "group", "alsoknownas": "former_ids"}
IDENTIFYING = {"login", "username", "number", "email", "name", "last_name", "moodle_id"}
NOT_PEOPLE = {"pointspossible", "studenttest", "teststudent", "total", "totals", "sum", "average"}


def read_roster(path: Path, timezone: str = "UTC") -> list[Person]:
    columns, start, table = _find_headings(path)
    if not columns:
        raise UserError(
            f"{path} has no row of headings. Head its columns with at least one of: "
            "student_id, username, ID number, email, name, last name."
        )
    people: dict[str, tuple[int, Person]] = {}
    claimed: dict[str, str] = {}
    marked = _marked_columns(table[start], table[start + 1 :], columns)
    for line, cells in enumerate(table[start + 1 :], start + 2):
        row = [cell.removeprefix("#") if i in marked else cell for i, cell in enumerate(cells)]
        values = {key: row[index] for key, index in columns.items() if index < len(row)}
        values = {key: value for key, value in values.items() if value not in ("", "-")}
        if _is_remark(row, values, columns):
            continue
        where = f"{path}, line {line}"
        if any(row[len(table[start]) :]):
            raise UserError(f"{where} has more values than headings. Quote any that hold commas.")
        for heading, cell in zip(map(plain, table[start]), row, strict=False):
            if heading in EXTRAS and cell != "-":
                values[EXTRAS[heading]] = cell
        person = _person(values, where, timezone)
        first_line, first = people.setdefault(person.id, (line, person))
        if first != person:
            raise UserError(f"{where}: {person.id} is also on line {first_line}. Ids must differ.")
        for id in (person.id, *person.former_ids):
            if claimed.setdefault(id, person.id) != person.id:
                raise UserError(
                    f"{where}: {id} is also given to {claimed[id]}. It is one person's."
                )
    if not people:
        raise UserError(f"{path} lists no students under its headings.")
    return [person for _, person in people.values()]


def moodle_maximum(path: Path) -> float | None:
    """The assignment's maximum grade, if the roster is Moodle's worksheet and gives one."""
    _, start, table = _find_headings(path)
    for row in table[start + 1 :]:
        text = dict(zip(map(plain, table[start]), row, strict=False)).get("maximumgrade", "")
        if re.fullmatch(r"\d+([.,]\d+)?", text):
            return float(text.replace(",", "."))
    return None


def _find_headings(path: Path) -> tuple[dict[str, int], int, Table]:
    """The columns, the line of their headings, and the reading of the file that has most."""
    best: tuple[dict[str, int], int, Table] = ({}, 0, [])
    for table in readings(path):
        for line, row in enumerate(table[:30]):
            columns = _columns(row)
            if len(columns) > len(best[0]) and IDENTIFYING & set(columns):
                best = (columns, line, table)
    return best


def _columns(row: list[str]) -> dict[str, int]:
    headings = [plain(heading) for heading in row]
    # A remark in brackets, as in "Email (work)", is no part of the heading.
    bare = [plain(re.sub(r"\(.*\)", "", heading)) for heading in row]
    columns = {}
    for key, spellings in HEADINGS.items():
        for spelling in spellings.split():
            if spelling in headings or spelling in bare:
                columns[key] = (headings if spelling in headings else bare).index(spelling)
                break
    if "id" in headings and {"sisuserid", "sisloginid"} & set(headings):
        columns["canvas_id"] = headings.index("id")
    if {"studentid", "username"} <= set(headings):
        # As in Blackboard's export, whose downloads and uploads go by the username.
        columns["username"] = headings.index("username")
    return columns


def _marked_columns(headings: list[str], rows: Table, columns: dict[str, int]) -> set[int]:
    """Those in which Brightspace has put "#" before each id. Anywhere else it starts a comment."""
    ids = {columns[key] for key in ("login", "number", "username") if key in columns}
    its_own = ("orgdefinedid", "endoflineindicator")
    if own := {index for index, heading in enumerate(headings) if plain(heading) in its_own}:
        return ids | own
    listed = [row for row in rows if sum(map(bool, row)) >= min(2, len(columns))]
    cells = {index: [row[index] for row in listed if any(row[index : index + 1])] for index in ids}
    return {index for index in ids if all(re.fullmatch(r"#\S+", cell) for cell in cells[index])}


def _is_remark(row: list[str], values: dict[str, str], columns: dict[str, int]) -> bool:
    """Blank lines, repeated headings, totals, footnotes and Canvas's own rows."""
    filled = [value for value in row if value]
    if not IDENTIFYING & set(values) or _columns(row) == columns:
        return True
    if filled[0].startswith("#") or plain(filled[0]) in NOT_PEOPLE or not plain("".join(row)):
        return True
    only = next(iter(values))
    return len(filled) == 1 and len(columns) > 1 and only != "name" and " " in filled[0]


def _person(values: dict[str, str], where: str, timezone: str) -> Person:
    for key in ("login", "username", "number", "canvas_id"):
        if re.fullmatch(r"\d[.,]\d+E\+\d+", values.get(key, "")):
            raise UserError(f"{where}: the id {values[key]} was rounded. Format ids as text.")
        if key in values:
            values[key] = re.sub(r"^(\d+)[.,]0+$", r"\1", values[key]).removeprefix("'")
    if name := values.pop("name", ""):
        if "first_name" in values and values["first_name"] not in name:
            values.setdefault("last_name", name)
        elif "last_name" not in values:
            values["first_name"], values["last_name"] = split_name(name)
    if "moodle_id" in values:
        if participant := re.fullmatch(r"\D+ ?(\d+)", values["moodle_id"]):
            values["moodle_id"] = participant[1]
        else:
            values.setdefault("login", values.pop("moodle_id"))
    if "submitted" in values:
        values["submitted"] = _utc(values["submitted"], where, timezone)
    label = values.get("login")
    if username := values.pop("username", ""):
        if label:
            values.setdefault("number", label)
        values["login"] = username
    former_ids = [id.strip() for id in values.pop("former_ids", "").split(";") if id.strip()]
    person = Person("", **values, former_ids=former_ids)  # type: ignore[arg-type]
    label = label or person.login or person.number or person.email or person.name
    return replace(person, id=safe_id(label or f"Participant_{person.moodle_id}"))


def _utc(text: str, where: str, timezone: str) -> str:
    if text.casefold() in ("yes", "no", "true", "false"):
        return ""
    try:
        return to_utc(whole_time(text), timezone).isoformat(" ")
    except ValueError as error:
        raise UserError(f"{where}: {text!r} {error}. Write it as 2030-03-25 14:30.") from error
