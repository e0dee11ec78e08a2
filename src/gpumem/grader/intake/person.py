"""What is known of one person, and the keys by which they can be recognised."""

import re
import unicodedata
from dataclasses import KW_ONLY, dataclass, field

# What Moodle and Canvas put in the place of a name when marking is anonymous.
ANONYMOUS = {"participant", "anon"}
# Other combining marks are vowels, as in Thai and Devanagari, and tell names apart.
ACCENTS = re.compile("[\u0300-\u036f]")


@dataclass(frozen=True)
class Person:
    id: str
    first_name: str = ""
    last_name: str = ""
    email: str = ""
    login: str = ""
    number: str = ""
    section: str = ""
    canvas_id: str = ""
    moodle_id: str = ""
    """The participant number in the Moodle assignment that was graded last."""
    submitted: str = ""
    _: KW_ONLY
    group: str = field(default="", compare=False)
    former_ids: list[str] = field(default_factory=list, compare=False)
    aliases: list[str] = field(default_factory=list, compare=False)
    """Keys, in the form that `keys` gives them, which the other fields do not show."""
    sightings: list[str] = field(default_factory=list, compare=False)
    """SOURCE:PLACE for each roster or download that held them. One place is one person."""
    in_doubt: bool = field(default=False, compare=False)
    """Work of theirs may lie under another id."""

    @property
    def name(self) -> str:
        return f"{self.first_name} {self.last_name}".strip()

    @property
    def is_named(self) -> bool:
        return plain(self.name) not in {"", *ANONYMOUS}

    @property
    def username(self) -> str:
        """The login, or else the id if a folder or nbgrader's gradebook gave it."""
        stem = re.sub(r"_\d+$", "", self.id)
        made_up = (
            " " in self.id
            or self.id in (self.number, self.email)
            or self.name in (self.id, stem)
            or self.id.endswith(f"_{self.canvas_id}")
            or stem.partition("_")[0].casefold() in ANONYMOUS
        )
        return self.login or ("" if made_up else self.id)

    def keys(self) -> set[str]:
        """Each is KIND:VALUE."""
        name = plain(self.name) if self.is_named else ""
        keys = [
            ("account", self.username),
            ("account", self.number),
            ("email", self.email.casefold() if "@" in self.email else ""),
            ("canvas", self.canvas_id),
            # The number alone could be a group's, or be left over from another assignment.
            ("moodle", self.moodle_id and f"{self.moodle_id} {name}"),
            ("name", name),
            ("name", name and plain(self.last_name + self.first_name)),
        ]
        return {f"{kind}:{value}" for kind, value in keys if value} | set(self.aliases)


def plain(text: str) -> str:
    """Without case, accents, spaces and punctuation."""
    letters = ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))
    return "".join(c for c in letters if unicodedata.category(c)[0] in "LMN")


def name_parts(name: str) -> set[str]:
    return {plain(word) for word in re.split(r"[\s_-]", name)} - {"", *ANONYMOUS}


def split_name(name: str) -> tuple[str, str]:
    if "," in name:
        last, _, first = name.partition(",")
    else:
        first, _, last = name.rpartition(" ")
    return first.strip(), last.strip()
