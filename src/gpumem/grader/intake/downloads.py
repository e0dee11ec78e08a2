"""What the name of a file or folder in a learning platform's download says."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from gpumem.grader.intake.dates import whole_time

# Moodle: "Full Name_123_assignsubmission_file", a folder or the start of a file's name. The
# number is the participant's in that one assignment, or a group's; the default group has none.
MOODLE = re.compile(r"(?P<name>.+?)(?:_(?P<id>\d+))?_assignsubmission_[a-z]+_?(?P<rest>.*)")
# Canvas: "lastfirst_LATE_userid_fileid_name.ipynb", or "..._userid_text.html" for typed text.
# The name keeps its combining marks, which \w does not match.
CANVAS_FILE = r"(?:(?P<upload>\d+)_(?P<rest>.+)|(?:text|link)\.html)"
CANVAS = re.compile(
    r"(?!LATE_)(?P<name>[\w\x80-\U0010ffff]+?)_(?P<late>LATE_)?(?P<id>\d+)_" + CANVAS_FILE
)
CANVAS_ANONYMOUS = re.compile(r"(?P<late>LATE_)?(?P<name>anon)_(?P<id>[^_]+)_" + CANVAS_FILE)
# Blackboard: "Title_username_attempt_2030-03-04-12-00-00_name.ipynb". The attempt's receipt has
# ".txt" after the time, and starts "Name: Full Name (username)".
BLACKBOARD = re.compile(
    r"(?P<owner>.+?_.+?)_attempt_(?P<time>\d{4}(?:-\d\d){5})(?:_(?P<rest>.*)|(?P<suffix>\..+))?"
)
RECEIPT = re.compile(r"[^:]+: *(?P<name>.*?) *\((?P<user>[^()]+)\)\s*")
# Brightspace: "userid-folderid - Full Name - Mar 4, 2030 926 PM", a folder, or the start of a
# file's name with " - " after it.
BRIGHTSPACE = re.compile(
    r"(?P<first>\d+)-(?P<second>\d+) - (?P<name>.+?) - "
    r"(?P<date>(?:(?! - ).)*?\d{4}(?:(?! - ).)*?),?\s(?P<hour>\d\d?)[:_.h]?(?P<minute>\d\d)"
    r"(?P<half>\s?[AaPp]\.?[Mm]\.?)?(?: - (?P<rest>.+))?"
)
BRIGHTSPACE_INDEX = "index.html"


@dataclass(frozen=True)
class Upload:
    platform: str
    name: str
    account: str
    """The platform's number or username for the student."""
    file: str = ""
    """The student's own name for it, if it is a file."""
    late: bool = False
    order: int | None = None
    """Canvas numbers uploads in order; the dates in its archive are the download's."""
    attempt: str = ""
    """Tells the attempts apart, where a download holds all of them."""
    submitted: datetime | None = None

    @property
    def label(self) -> str:
        """What the student is called until a roster gives them an id."""
        if self.platform == "blackboard":
            return self.account
        anonymous = self.name == "Participant" and self.account
        return (
            f"{self.name}_{self.account}" if self.platform == "canvas" or anonymous else self.name
        )


def is_upload(name: str) -> bool:
    return bool(uploads({name: ""}))


def is_receipt(name: str) -> bool:
    match = BLACKBOARD.fullmatch(name)
    return bool(match and match["suffix"] == ".txt")


def uploads(names: Mapping[str, str]) -> dict[str, Upload]:
    """Those of the names that a platform made. A receipt's name maps to its text."""
    found = _blackboard(names) | _brightspace(names)
    for name in names:
        if match := MOODLE.fullmatch(name):
            found[name] = Upload("moodle", match["name"], match["id"] or "", match["rest"])
        elif name not in found and (upload := _canvas(name)):
            found[name] = upload
    return found


def _canvas(name: str) -> Upload | None:
    match = CANVAS_ANONYMOUS.fullmatch(name) or CANVAS.fullmatch(name)
    if not match or "." not in name:
        return None
    late, order = bool(match["late"]), int(match["upload"] or 0)
    return Upload("canvas", match["name"], match["id"], match["rest"] or "", late, order)


def _blackboard(names: Mapping[str, str]) -> dict[str, Upload]:
    """Both the title and a username may hold underscores. A receipt shows where they part."""
    matches = {name: match for name in names if (match := BLACKBOARD.fullmatch(name))}
    full_names, titles = {}, set()
    for name, match in matches.items():
        receipt = RECEIPT.fullmatch(re.split(r"[\r\n]", names[name])[0])
        if receipt and match["owner"].endswith(f"_{receipt['user']}"):
            full_names[receipt["user"]] = receipt["name"]
            titles.add(match["owner"].removesuffix(receipt["user"]))
    common = os.path.commonprefix([match["owner"] for match in matches.values()])
    found = {}
    for name, match in matches.items():
        owner, time = match["owner"], match["time"]
        guess = common[: common.rfind("_") + 1] or owner[: owner.find("_") + 1]
        user = owner.removeprefix(max(filter(owner.startswith, titles), key=len, default=guess))
        file = match["rest"] or f"attempt{match['suffix'] or ''}"
        submitted = _time("{}-{}-{} {}:{}:{}".format(*time.split("-")))
        found[name] = Upload(
            "blackboard", full_names.get(user, ""), user, file, attempt=time, submitted=submitted
        )
    return found


def _brightspace(names: Mapping[str, str]) -> dict[str, Upload]:
    matches = {name: match for name in names if (match := BRIGHTSPACE.fullmatch(name))}
    # The order of the two numbers is not documented. One that all students share is not theirs.
    firsts, students = ({match[key] for match in matches.values()} for key in ("first", "name"))
    account = "second" if len(firsts) == 1 < len(students) else "first"
    found = {}
    for name, match in matches.items():
        attempt = f"{match['date']} {match['hour']}:{match['minute']}{match['half'] or ''}"
        found[name] = Upload(
            "brightspace",
            match["name"],
            match[account],
            match["rest"] or "",
            attempt=attempt,
            submitted=_time(attempt),
        )
    return found


def _time(text: str) -> datetime | None:
    """None for a month in another language, or a date that could be two."""
    try:
        return whole_time(text)
    except ValueError:
        return None
