"""Settles who is in the class, and whose each hand-in is."""

from dataclasses import replace
from datetime import datetime

from nbgrader.api import Gradebook, Student

from gpumem.grader.course import Course
from gpumem.grader.intake.handins import Handin
from gpumem.grader.intake.roster import Person, pair, split_name
from gpumem.grader.ledger import Ledger
from gpumem.grader.merging import merge


def enrol(
    course: Course, gradebook: Gradebook, handins: list[Handin], roster: list[Person] | None
) -> dict[str, Handin]:
    """Every student's hand-in, by id; an empty one for whoever sent nothing."""
    ledger = Ledger(course.root)
    people, listed = ledger.people()
    students = {student.id: student for student in gradebook.students}
    for student in students.values():
        details = (student.first_name, student.last_name, student.email)
        first, last, email = (detail or "" for detail in details)
        known = people.get(student.id, Person(student.id, canvas_id=student.lms_user_id or ""))
        people[student.id] = replace(known, first_name=first, last_name=last, email=email)
    if roster is not None:
        people |= {person.id: person for person in roster}
        listed = [person.id for person in roster]
    paired = pair(handins, [people[id] for id in listed or people if id in people])
    owners: dict[str, Handin] = {}
    for handin in handins:
        if (person := paired.get(handin.id)) is None:
            first, last = split_name(handin.name)
            taken = {person.id for person in paired.values()}
            id = f"{handin.id}_{handin.platform_id}" if handin.id in taken else handin.id
            person = people.get(id, Person(id, first, last))
        if handin.platform:
            person = replace(person, **{f"{handin.platform}_id": handin.platform_id})
        if person.submitted:
            handin.submitted = datetime.fromisoformat(person.submitted)
        people[person.id], owners[person.id] = person, handin
    for person in people.values():
        if person.id not in students:
            students[person.id] = Student(id=person.id)
            gradebook.db.add(students[person.id])
        student = students[person.id]
        student.first_name, student.last_name = person.first_name or None, person.last_name or None
        student.email, student.lms_user_id = person.email or None, person.canvas_id or None
    gradebook.db.commit()
    for id, handin in owners.items():
        earlier = handin.id not in owners and handin.id not in listed and handin.id in students
        if earlier and not students[id].submissions:
            merge(course, gradebook, students[handin.id], students[id])
            del people[handin.id]
    ledger.set_people({id: replace(person, submitted="") for id, person in people.items()}, listed)
    return {id: owners.get(id, Handin(id)) for id in sorted(people)}
