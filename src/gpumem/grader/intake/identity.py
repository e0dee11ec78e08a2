"""Works out which records are of one person: earlier students, a roster's rows and hand-ins.

Evidence is taken from the strongest to the weakest. At each step, records that share a key are
joined only if all of them can be one person, so where two could be meant neither is chosen.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import combinations, product

from gpumem.grader.intake.handins import Handin
from gpumem.grader.intake.person import ANONYMOUS, Person, plain, split_name

DETAILS = ("login", "number", "email")


class Identity:
    """Records that are taken to be of one person, by their positions in the list of all."""

    def __init__(self, records: dict[int, Person]) -> None:
        self.records = records
        self._values: dict[str, set[str]] = defaultdict(set)
        self._places: dict[str, set[str]] = defaultdict(set)
        for person in records.values():
            for kind, _, value in (key.partition(":") for key in person.keys()):  # noqa: SIM118
                self._values[kind].add(value)
            for source, _, place in (sighting.partition(":") for sighting in person.sightings):
                self._places[source].add(place)

    @property
    def names(self) -> set[str]:
        return self._values["name"]

    def sightings(self) -> set[str]:
        return {sighting for person in self.records.values() for sighting in person.sightings}

    def platform_keys(self) -> set[str]:
        platforms = ("moodle", "canvas", "brightspace")
        return {f"{platform}:{value}" for platform in platforms for value in self._values[platform]}

    def emails(self) -> set[str]:
        return self._values["email"]

    def own_ids(self) -> set[str]:
        return {person.id for person in self.records.values()} - {""}

    def ids(self) -> set[str]:
        former = {id for person in self.records.values() for id in person.former_ids}
        return self.own_ids() | former | self._values["account"]

    def loose_ids(self) -> set[str]:
        """However they are spelt. An email address often starts with the username."""
        mailboxes = {email.partition("@")[0] for email in self.emails()}
        return set(map(_loose, self._values["account"] | self.emails() | mailboxes)) - {""}

    def ids_with_names(self) -> set[str]:
        return {f"{id} {name}" for id, name in product(self.loose_ids(), self.names)}

    def labels(self) -> set[str]:
        """All that a folder or a platform might call them. Brightspace can add the username."""
        with_login = {id + name for id, name in product(self.loose_ids(), self.names)}
        folders = set() if self.names else set(map(plain, self.ids())) - {""}
        return self.names | self.loose_ids() | with_login | folders

    def _details(self, detail: str) -> set[str]:
        return {_loose(getattr(person, detail)) for person in self.records.values()} - {""}

    def differs_in(self, other: "Identity", detail: str) -> bool:
        return _disjoint(self._details(detail), other._details(detail))

    def has(self, detail: str) -> bool:
        return bool(self._details(detail))

    def differs_in_name(self, other: "Identity") -> bool:
        """A platform may show the username as the name, or beside it."""
        both = self.names and other.names
        return bool(both) and not (self.names & other.labels() or other.names & self.labels())

    def is_apart_from(self, other: "Identity") -> bool:
        """One roster or download held both, or a platform has an account for each."""
        sources = self._places.keys() & other._places.keys()
        return (
            any(_disjoint(self._places[source], other._places[source]) for source in sources)
            or any(_disjoint(self._values[p], other._values[p]) for p in ("canvas", "brightspace"))
            or self.differs_in(other, "moodle_id")
        )


Keys = Callable[[Identity], set[str]]
Objection = Callable[[Identity, Identity], bool]


def _loose(id: str) -> str:
    return plain(id).lstrip("0")


def _disjoint(ours: set[str], theirs: set[str]) -> bool:
    return bool(ours and theirs) and not ours & theirs


def unite(records: list[Person], declared: Iterable[tuple[int, int]] = ()) -> list[list[int]]:
    """The positions of each person's records. `declared` has pairs known to be one person."""
    people = [Identity({index: record}) for index, record in enumerate(records)]
    people = [*map(_as_one, _connected(people, _sharing(people, Identity.sightings)))]
    people = _join(people, Identity.platform_keys)
    people = _join(people, Identity.ids_with_names)
    people = _join(people, _unshared(people, Identity.emails), _differ_in_name_and_number)
    for keys in (Identity.own_ids, Identity.ids):
        reused = partial(_id_was_reused, _holders(people, _listed_names))
        people = _join(people, _unshared(people, keys), reused)
    owners = {index: person for person in people for index in person.records}
    links = [(owners[first], owners[second]) for first, second in declared]
    people = [*map(_as_one, _connected(people, links))]
    for keys in (Identity.loose_ids, Identity.labels):
        people = _join(people, keys, partial(_contradict, _comparable_details(people)))
    return [sorted(person.records) for person in people]


def _holders(people: list[Identity], keys: Keys) -> dict[str, list[Identity]]:
    holders = defaultdict(list)
    for person in people:
        for key in keys(person):
            holders[key].append(person)
    return holders


def _sharing(people: list[Identity], keys: Keys) -> list[tuple[Identity, Identity]]:
    holders = _holders(people, keys).values()
    return list(dict.fromkeys(two for same in holders for two in combinations(same, 2)))


def _connected(
    people: list[Identity], links: Iterable[tuple[Identity, Identity]]
) -> list[list[Identity]]:
    groups = {person: [person] for person in people}
    for first, second in links:
        if groups[first] is not groups[second]:
            joined = groups[first] + groups[second]
            groups |= dict.fromkeys(joined, joined)
    return [group for person, group in groups.items() if group[0] is person]


def _as_one(people: list[Identity]) -> Identity:
    return Identity({index: record for p in people for index, record in p.records.items()})


def _join(people: list[Identity], keys: Keys, objection: Objection | None = None) -> list[Identity]:
    def can_be_one(first: Identity, second: Identity) -> bool:
        return not first.is_apart_from(second) and not (objection and objection(first, second))

    joined = []
    for group in _connected(people, [two for two in _sharing(people, keys) if can_be_one(*two)]):
        certain = len(group) > 1 and all(can_be_one(*two) for two in combinations(group, 2))
        joined += [_as_one(group)] if certain else group
    return joined


def _unshared(people: list[Identity], keys: Keys) -> Keys:
    """Leaves out what a roster gives to several, such as an office's address or "N/A"."""
    shared = {
        key
        for key, holders in _holders(people, keys).items()
        if any(first.is_apart_from(second) for first, second in combinations(holders, 2))
    }
    return lambda person: keys(person) - shared


def _differ_in_name_and_number(first: Identity, second: Identity) -> bool:
    return first.differs_in_name(second) and first.differs_in(second, "number")


def _listed_names(person: Identity) -> set[str]:
    return person.names if person.ids() else set()


def _id_was_reused(by_name: dict[str, list[Identity]], first: Identity, second: Identity) -> bool:
    """A column headed "id" may only count the lines, and so passes from one person to another."""
    counts_lines = all(id.isdigit() for id in first.ids() & second.ids())
    elsewhere = any(len(by_name[name]) > 1 for name in first.names | second.names)
    moved = counts_lines and elsewhere and first.differs_in_name(second)
    return moved or _differ_in_name_and_number(first, second)


def _contradict(details: list[str], first: Identity, second: Identity) -> bool:
    return first.differs_in_name(second) or any(first.differs_in(second, d) for d in details)


def _comparable_details(people: list[Identity]) -> list[str]:
    """If most of the class has another number, say, the two lists hold two kinds of number."""
    namesakes = [
        two for two in _sharing(people, lambda p: p.names) if not Identity.is_apart_from(*two)
    ]
    comparable = []
    for detail in DETAILS:
        holders = {min(person.names) for person in people if person.names and person.has(detail)}
        changed = {min(one.names) for one, other in namesakes if one.differs_in(other, detail)}
        if len(changed) <= max(1, len(holders) / 2):
            comparable.append(detail)
    return comparable


def lookalikes(people: list[Person]) -> dict[str, list[str]]:
    """By id, the others that each might be, as nothing has shown that they are different."""
    identities = {Identity({0: person}): person.id for person in people}
    found = defaultdict(list)
    for first, second in _sharing(list(identities), Identity.labels):
        alike = first.emails() & second.emails() or not first.differs_in_name(second)
        if alike and not first.is_apart_from(second):
            found[identities[first]].append(identities[second])
            found[identities[second]].append(identities[first])
    return {id: sorted(others) for id, others in found.items()}


def sender(handin: Handin) -> Person:
    """What a hand-in tells of its owner. An id made from their name tells no more than the name."""
    first, last = split_name(handin.name)
    match handin.platform:
        case "moodle" if handin.name:
            return Person("", first, last, moodle_id=handin.platform_id)
        case "canvas" if handin.name not in ANONYMOUS:
            return Person("", first, last, canvas_id=handin.platform_id)
        case "blackboard":
            return Person("", first, last, login=handin.platform_id)
        case "brightspace":
            return Person("", first, last, aliases=[f"brightspace:{handin.platform_id}"])
    return Person(handin.id, first, last)


def in_one_source(source: str, people: Iterable[Person]) -> list[Person]:
    """Records that they are different people, as one roster or download holds them all."""
    return [
        replace(person, sightings=[*person.sightings, f"{source}:{place}"])
        for place, person in enumerate(people)
    ]


def pair(handins: list[Handin], roster: list[Person]) -> dict[str, Person]:
    """The listed person behind each hand-in's id. Where two could be meant, neither is chosen."""
    records = in_one_source("roster", roster) + in_one_source("download", map(sender, handins))
    return {
        handins[positions[1] - len(roster)].id: roster[positions[0]]
        for positions in unite(records)
        if len(positions) == 2
    }
