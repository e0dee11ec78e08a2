"""Fits a Moodle download to its roster: teams, and numbers that are no participant's."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

from gpumem.grader.intake.handins import Handin
from gpumem.grader.intake.identity import pair, sender
from gpumem.grader.intake.person import Person, name_parts, plain

TEAM_NAME = re.compile(r"(?i)\b(team|group)s?(?![a-z])")


@dataclass
class Fitted:
    handins: list[Handin]
    roster: list[Person]
    to_decide: list[str] = field(default_factory=list)


def fit(handins: list[Handin], roster: list[Person]) -> Fitted:
    """Leaves only those participant numbers and times that are of this assignment's students."""
    moodle = [handin for handin in handins if handin.platform == "moodle"]
    others = [handin for handin in handins if handin.platform != "moodle"]
    by_name = pair([replace(handin, platform_id="") for handin in moodle], roster)
    strangers = [handin for handin in moodle if handin.id not in by_name]
    teams = _are_teams(strangers, len(moodle), roster)
    fitted = _share_out(moodle, roster) if teams else Fitted(moodle, [*roster])
    numbers = [(h.platform_id, by_name[h.id].moodle_id) for h in moodle if h.id in by_name]
    agree = [ours == theirs for ours, theirs in numbers if ours and theirs]
    if agree.count(False) > agree.count(True):
        fitted.roster = [replace(person, moodle_id="", submitted="") for person in roster]
        fitted.to_decide.append(
            "The worksheet is of another Moodle assignment than the download, so its participant "
            "numbers and times of hand-in were not used. Grade again with this assignment's."
        )
    _check_numbers(fitted)
    fitted.handins += others
    return fitted


def _are_teams(strangers: list[Handin], total: int, roster: list[Person]) -> bool:
    """A team's file is named as a student's is, so only the roster or the name can tell."""
    if {plain(h.name) for h in strangers} & {plain(person.group) for person in roster} - {""}:
        return True
    # Older versions of Moodle name a team's file after the team and one member, with their number.
    named = {person.moodle_id: person for person in roster if person.moodle_id and person.is_named}
    teams = [
        handin
        for handin in strangers
        if TEAM_NAME.search(handin.name)
        and not (handin.platform_id in named and _names_fit(handin, named[handin.platform_id]))
    ]
    return 2 * len(teams) > total


def _names_fit(handin: Handin, person: Person) -> bool:
    """A download may give less or more of a name than the worksheet, or none at all."""
    ours, theirs = name_parts(handin.name), name_parts(person.name)
    return ours <= theirs or theirs <= ours or plain(handin.name) == plain(person.name)


def _share_out(handins: list[Handin], roster: list[Person]) -> Fitted:
    """The number in a team's file name is the group's, and no participant's."""
    members = defaultdict(list)
    for person in roster:
        members[plain(person.group)].append(person)
    names = [plain(handin.name) for handin in handins]
    fitted, unknown = Fitted([], [*roster]), []
    for handin, name in zip(handins, names, strict=True):
        if name and members[name] and names.count(name) == 1:
            # A hand-in under a student's own id needs no number to be found.
            fitted.handins += [
                replace(handin, id=p.id, name="", platform_id="") for p in members[name]
            ]
        else:
            fitted.handins.append(replace(handin, platform_id=""))
            unknown.append(handin.id)
    if unknown:
        served = {handin.id for handin in fitted.handins}
        fitted.roster = [replace(person, in_doubt=person.id not in served) for person in roster]
        fitted.to_decide.append(
            f"The download is of teams, and the members of {', '.join(unknown)} are not known, so "
            "they have no mark. Grade again with the assignment's grading worksheet as --roster; "
            "each group needs a name of its own."
        )
    return fitted


def _check_numbers(fitted: Fitted) -> None:
    """A number pairs a hand-in with a participant, unless their names speak against it."""
    lines = {
        person.moodle_id: line for line, person in enumerate(fitted.roster) if person.moodle_id
    }
    for index, handin in enumerate(fitted.handins):
        if (line := lines.get(handin.platform_id)) is None:
            continue
        if _names_fit(handin, person := fitted.roster[line]):
            fitted.roster[line] = replace(person, aliases=sorted(sender(handin).keys()))
        else:
            fitted.handins[index] = replace(handin, platform_id="")
            fitted.roster[line] = replace(person, in_doubt=True)
            fitted.to_decide.append(
                f"The hand-in of {handin.name} has the number {handin.platform_id}, which the "
                f"worksheet gives to {person.name}, so the number was not used. Check that both "
                "are of one assignment."
            )
