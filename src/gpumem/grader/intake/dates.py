"""Reads a time as a person or a platform wrote it, without guessing."""

import re
from datetime import UTC, datetime

from dateutil import parser, tz

from gpumem.errors import UserError


def whole_time(text: str) -> datetime:
    """The message of a ValueError completes "The text ..."."""
    try:
        # A part that the text leaves out shows up as a difference between the two defaults.
        moment = parser.parse(text, default=datetime(2000, 1, 1))
        year_first = bool(re.match(r"\d{4}", text))
        other = parser.parse(text, default=datetime(2001, 2, 2), dayfirst=not year_first)
    except (ValueError, OverflowError) as error:
        raise ValueError("is not a date") from error
    if moment != other:
        raise ValueError("could be more than one date")
    return moment


def to_utc(moment: datetime, timezone: str) -> datetime:
    """Without a zone, as nbgrader keeps times. One that names none is in `timezone`."""
    if (zone := tz.gettz(timezone)) is None:
        raise UserError(f"c.Grading.timezone is {timezone!r}, which is no time zone.")
    return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC).replace(tzinfo=None)
