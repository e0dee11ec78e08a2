"""Reads a table as spreadsheets save it: xlsx, or text with any usual separator and encoding."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Iterator
from pathlib import Path

import ftfy

from gpumem.errors import UserError

Table = list[list[str]]
UNASSIGNED = re.compile("[\x80-\x9f]")


def readings(path: Path) -> Iterator[Table]:
    """Each sheet of a workbook, or the text split at each separator. Row n is line n + 1."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error
    if data.startswith(b"PK\x03\x04"):
        yield from _sheets(path, data)
    elif data.startswith(b"\xd0\xcf\x11\xe0"):
        raise UserError(f"{path} is an old or locked Excel file. Save it as .xlsx or CSV.")
    else:
        text = _decode(path, data)
        for separator in ",;\t|":
            lines = io.StringIO(text, newline=None)
            try:
                rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
            except csv.Error as error:
                raise UserError(f"{path} is not a table: {error}.") from error
            yield [[_text(value) for value in row] for row in rows]


def _decode(path: Path, data: bytes) -> str:
    """UTF-8, UTF-16, or Excel's plain "CSV": Windows-1252, or Mac Roman if lines end with CR."""
    refusal = UserError(f"{path} is in an unknown encoding. Save it as 'CSV UTF-8' or .xlsx.")
    try:
        decoded, encoding = ftfy.guess_bytes(data)
    except UnicodeError as error:
        raise refusal from error
    text = decoded.replace("\0", "")
    # Western names survive in UTF-16 that lacks its byte-order mark. Others must not be misread.
    lost = "\0" in decoded[:40] and data not in (text.encode("utf-16-le"), text.encode("utf-16-be"))
    if lost or (encoding.endswith("1252") and UNASSIGNED.search(text)):
        raise refusal
    # DOS ends a file with Ctrl-Z, which ftfy reads as U+FFFD in Windows-1252.
    return text.removeprefix("\ufeff").rstrip("\x1a\ufffd")


def _sheets(path: Path, data: bytes) -> Iterator[Table]:
    import openpyxl

    try:
        workbook = openpyxl.load_workbook(io.BytesIO(data), data_only=True)
    except (KeyError, OSError, ValueError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is not an .xlsx workbook. Save it as .xlsx or CSV.") from error
    for sheet in workbook.worksheets:
        yield [[_cell(cell.value, cell.number_format) for cell in row] for row in sheet.iter_rows()]


def _cell(value: object, number_format: str) -> str:
    if isinstance(value, int | float) and value == int(value):
        # The format "000000" is how a sheet shows an id's leading zeros.
        return str(int(value)).zfill(len(number_format) if set(number_format) == {"0"} else 0)
    return "" if value is None else _text(str(value))


def _text(value: str) -> str:
    value = unicodedata.normalize("NFC", value).translate(dict.fromkeys((0x200B, 0xFEFF)))
    if value.startswith('="') and value.endswith('"'):
        value = value[2:-1]
    return " ".join(value.split())
