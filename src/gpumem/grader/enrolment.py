"""Settles who is in the class, and whose each hand-in is."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path

from nbgrader.api import Gradebook, Student

from gpumem.grader import storage
from gpumem.grader.course import STATE, Course
from gpumem.grader.intake import worksheet
from gpumem.grader.intake.handins import Handin
from gpumem.grader.intake.identity import lookalikes
from gpumem.grader.intake.members import Member, members, remembered
from gpumem.grader.intake.person import Person, name_parts
from gpumem.grader.ledger import Ledger
from gpumem.grader.merging import merge

RECORD = Path(STATE, "enrolment.json")


def enrol(
    course: Course, gradebook: Gradebook, handins: list[Handin], roster: list[Person] | None
) -> dict[str, Handin]:
    """Every student's hand-in, by id; an empty one for whoever sent nothing."""
    ledger = Ledger(course.root)
    stored, listed = ledger.people()
    students = {student.id: student for student in gradebook.students}
    known = remembered(stored, listed, [_as_person(student) for student in students.values()])
    fitted = worksheet.fit(handins, roster or [])
    everyone = members(known, listed, fitted.roster, fitted.handins)
    listed = [member.id for member in everyone if member.is_listed]
    people = {member.id: member.person() for member in everyone}
    with_work = {id for id, student in students.items() if student.submissions}
    unsettled = [
        member.id
        for member in everyone
        if not member.is_listed and (member.handins or with_work & {p.id for p in member.known})
    ]
    doubts = {
        id: others for id, others in lookalikes([*people.values()]).items() if id in unsettled
    }
    for id in set(doubts).union(*doubts.values()):
        people[id] = replace(people[id], in_doubt=True)
    # Saved first: a run that is killed among the merges finds their former ids, and goes on.
    ledger.set_people(people, listed)
    questions = [*fitted.to_decide, *_questions(doubts), *_new_names(everyone)]
    storage.save(course.root / RECORD, {"to_decide": questions})
    for member in everyone:
        student = students.get(member.id) or Student(id=member.id)
        _set_details(student, people[member.id])
        gradebook.db.add(student)
        for earlier in member.known:
            if earlier.id != member.id and earlier.id in students:
                gradebook.db.commit()
                merge(course, gradebook, students[earlier.id], student)
    gradebook.db.commit()
    return {member.id: _handin(member) for member in everyone}


def to_decide(root: Path) -> list[str]:
    """What the last run could not settle about who is who, each with its remedy."""
    return storage.load(root / RECORD).get("to_decide", [])


def _as_person(student: Student) -> Person:
    details = (student.first_name, student.last_name, student.email)
    first, last, email = (detail or "" for detail in details)
    return Person(student.id, first, last, email, canvas_id=student.lms_user_id or "")


def _set_details(student: Student, person: Person) -> None:
    student.first_name, student.last_name = person.first_name or None, person.last_name or None
    student.email, student.lms_user_id = person.email or None, person.canvas_id or None


def _handin(member: Member) -> Handin:
    handin = member.handins[0] if member.handins else Handin(member.id)
    if len(member.handins) > 1:
        files = [replace(f, parts=(h.id, *f.parts)) for h in member.handins for f in h.files]
        handin = replace(handin, files=files)
    time = member.rows[-1].submitted if member.rows else ""
    return replace(handin, submitted=datetime.fromisoformat(time) if time else None)


def _questions(doubts: dict[str, list[str]]) -> list[str]:
    return [
        f"The work under the id {id!r} may be that of {' or '.join(map(repr, others))}, and their "
        "missing marks are blank until this is settled. Grade again with a roster that has "
        f"{id!r} in a column headed 'Also known as' on the right line, or on a line of its own."
        for id, others in sorted(doubts.items())
    ]


def _new_names(everyone: list[Member]) -> list[str]:
    """An id that has passed to another person looks like a change of the whole name."""
    questions = []
    for member in everyone:
        if member.rows and member.was_listed:
            before, now = member.known[-1].name, member.rows[-1].name
            if name_parts(before) and name_parts(now) and not name_parts(before) & name_parts(now):
                questions.append(
                    f"{member.id} was {before} on the last roster and is {now} on this one. "
                    "Check that they are one person, as they share their marks."
                )
    return questions
