"""Makes one class of the students known so far, a roster and a download, and gives each an id."""

from dataclasses import dataclass, field, replace
from enum import IntEnum, auto
from itertools import chain, count

from gpumem.grader import storage
from gpumem.grader.intake.downloads import is_upload, uploads
from gpumem.grader.intake.handins import Handin
from gpumem.grader.intake.identity import in_one_source, sender, unite
from gpumem.grader.intake.person import Person

ROSTER, DOWNLOAD = "roster", "download"


@dataclass(eq=False)
class Member:
    """All the records of one person."""

    known: list[Person] = field(default_factory=list)
    """From earlier runs. One that was on the last roster comes last."""
    rows: list[Person] = field(default_factory=list)
    senders: list[Person] = field(default_factory=list)
    handins: list[Handin] = field(default_factory=list)
    was_listed: bool = False
    is_listed: bool = False
    id: str = ""

    def person(self) -> Person:
        """The latest roster's word counts most, and a download's least."""
        records = [*self.rows[::-1], *self.known[::-1], *self.senders]

        def best(detail: str) -> str:
            return next(filter(None, (getattr(record, detail) for record in records)), "")

        named = max(records, key=lambda record: (record.is_named, bool(record.name)))
        ids = {id for record in records for id in (record.id, *record.former_ids)}
        person = Person(
            self.id,
            named.first_name,
            named.last_name,
            *map(best, ("email", "login", "number", "section", "canvas_id", "moodle_id")),
            in_doubt=any(row.in_doubt for row in self.rows),
            former_ids=sorted(ids - {self.id, ""}),
            sightings=sorted({sighting for record in records for sighting in record.sightings}),
        )
        keys = set().union(*(record.keys() for record in records))
        return replace(person, aliases=sorted(keys))

    @property
    def was_dropped(self) -> bool:
        sightings = (sighting for person in self.known for sighting in person.sightings)
        return not self.is_listed and any(sighting.startswith(ROSTER) for sighting in sightings)


def remembered(
    stored: dict[str, Person], listed: list[str], gradebook: list[Person]
) -> list[Person]:
    """The students of earlier runs, with what was changed in nbgrader's gradebook since."""
    people = dict(stored)
    successors = {id: person for person in stored.values() for id in person.former_ids}
    for student in gradebook:
        if student.id in successors and student.id not in stored:
            # The course's own gradebook brought the old id back, or a run ended before its merge.
            people[student.id] = replace(successors[student.id], id=student.id)
            continue
        person = people.get(student.id) or replace(student, sightings=[f"gradebook:{student.id}"])
        people[student.id] = replace(
            person, first_name=student.first_name, last_name=student.last_name, email=student.email
        )
    # Version 1.0 took each of Blackboard's and Brightspace's attempts for a student.
    attempts = uploads({id: "" for id, person in people.items() if not person.sightings})
    for id, person in people.items():
        if upload := attempts.get(id):
            owner = sender(Handin(id, upload.name, upload.platform, upload.account))
            person = replace(owner, id=id)
        elif not person.sightings:
            person = replace(person, sightings=_earlier_sightings(person, listed))
        # A participant number is of one assignment, so from here on it counts only with the name.
        people[id] = replace(person, aliases=sorted(person.keys()), moodle_id="")
    return sorted(people.values(), key=lambda person: (person.id in listed, person.id in stored))


def _earlier_sightings(person: Person, listed: list[str]) -> list[str]:
    """Version 1.0 kept none. Those whom it found in the same way, and kept apart, stay apart."""
    if person.id in listed:
        return [f"{ROSTER}:{person.id}"]
    if person.login or person.number or person.email:
        return []
    return [f"{DOWNLOAD} by {'name' if person.name else 'folder'}:{person.id}"]


def members(
    known: list[Person], listed: list[str], roster: list[Person], handins: list[Handin]
) -> list[Member]:
    """In the order of their ids. With no `roster`, the last one's ids, `listed`, still hold."""
    rows, senders = _sighted(ROSTER, roster), _sighted(DOWNLOAD, [*map(sender, handins)])
    first_row, first_sender = len(known), len(known) + len(rows)
    records = [*known, *(replace(row, former_ids=[]) for row in rows), *senders]
    position = {person.id: index for index, person in enumerate(senders, first_sender)}
    position |= {person.id: index for index, person in enumerate(known)}
    declared = [
        (index, position[id])
        for index, row in enumerate(rows, first_row)
        for id in row.former_ids
        if id in position
    ]
    everyone = []
    for positions in unite(records, declared):
        member = Member()
        for index in positions:
            if index < first_row:
                member.known.append(known[index])
            elif index < first_sender:
                member.rows.append(rows[index - first_row])
            else:
                member.senders.append(senders[index - first_sender])
                member.handins.append(handins[index - first_sender])
        member.was_listed = any(person.id in listed for person in member.known)
        member.is_listed = bool(member.rows) if roster else member.was_listed
        everyone.append(member)
    everyone = _pair_without_the_dropped(everyone)
    _give_ids(everyone)
    return sorted(everyone, key=lambda member: member.id)


def _sighted(kind: str, people: list[Person]) -> list[Person]:
    """The same roster or download is the same source whenever it is read."""
    content = [(person.id, person.name, sorted(person.keys())) for person in people]
    return in_one_source(f"{kind} {storage.digest(content)[:12]}", people)


def _pair_without_the_dropped(everyone: list[Member]) -> list[Member]:
    """Those who have left hand in nothing, so work under their name is a namesake's."""
    present = [member for member in everyone if not member.was_dropped]
    paired = []
    for positions in unite([member.person() for member in present]):
        group = [present[index] for index in positions]
        strangers = [member for member in group if not member.known and not member.rows]
        if len(group) == 2 and len(strangers) == 1:
            group.remove(stranger := strangers[0])
            group[0].senders, group[0].handins = stranger.senders, stranger.handins
        paired += group
    return paired + [member for member in everyone if member.was_dropped]


class Standing(IntEnum):
    """What an id was made from. A better one takes the place of a worse."""

    FILE_NAME = auto()
    NAME = auto()
    EMAIL_OR_FOLDER = auto()
    NUMBER = auto()
    LOGIN = auto()


def _standing(person: Person) -> Standing:
    if is_upload(person.id):
        return Standing.FILE_NAME
    if person.login or person.number:
        return Standing.LOGIN if person.login else Standing.NUMBER
    return Standing.EMAIL_OR_FOLDER if person.email or person.username else Standing.NAME


def _wanted_ids(member: Member) -> list[str]:
    """The best first. An id names folders and pages, so it changes only for a good reason."""
    fresh = [row.id for row in member.rows] or [handin.id for handin in member.handins]
    if not member.known:
        return fresh
    held = max(member.known[::-1], key=_standing)
    changes = _standing(held) == Standing.FILE_NAME
    for row in member.rows:
        better = _standing(row) > _standing(held) or _standing(row) == Standing.LOGIN
        changes = better and held.id not in (row.login, row.number)
    return [*fresh, held.id] if changes else [held.id]


def _give_ids(everyone: list[Member]) -> None:
    """No id is given to a second person: it would bring the first one's folders with it."""
    holders = {id: m for m in everyone for person in m.known for id in person.former_ids}
    holders |= {person.id: member for member in everyone for person in member.known}
    for member in sorted(everyone, key=lambda member: not member.rows):
        wanted = _wanted_ids(member)
        numbers = [handin.platform_id for handin in member.handins if handin.platform_id]
        spare = (f"{wanted[0]}_{number}" for number in chain(numbers, count(2)))
        member.id = next(id for id in chain(wanted, spare) if holders.get(id, member) is member)
        holders[member.id] = member
