"""Makes each assignment ready to grade, when the first hand-in needs it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime

from nbgrader.api import Gradebook

from gpumem.errors import UserError
from gpumem.grader import storage
from gpumem.grader.check_files import check_files, checks_digest
from gpumem.grader.course import Assignment, Course
from gpumem.grader.intake.repair import Template
from gpumem.grader.preprocessors import load_template, reweighted
from gpumem.grader.running.job import CARD, Job, Step


@dataclass(frozen=True)
class Prepared:
    assignment: Assignment
    template: Template
    files: dict[str, bytes]
    """What goes into the scratch folder of each hand-in."""
    due: datetime | None
    digest: str
    """Of all in the assignment that bears on a mark or a page."""

    def job(self, blank: Job, steps: tuple[Step, ...], modules: dict[str, bytes]) -> Job:
        return replace(blank, steps=steps, student_files=modules, course_files=self.files)


class Assignments:
    def __init__(
        self, course: Course, gradebook: Gradebook, sources: dict[str, Assignment]
    ) -> None:
        self._course, self._gradebook = course, gradebook
        self.sources = sources
        self._prepared: dict[str, Prepared] = {}
        for name in course.config.Reweight.get("points", {}):
            if (episode := name.partition("/")[0]) not in sources:
                raise UserError(f"c.Reweight.points names {name}, but there is no such episode.")
            reweighted(name, sources[episode].source)

    def __getitem__(self, name: str) -> Prepared:
        if name not in self._prepared:
            self._prepared[name] = self._prepare(self.sources[name])
        return self._prepared[name]

    def _prepare(self, assignment: Assignment) -> Prepared:
        course, name = self._course, assignment.name
        course.generate(assignment)
        self._gradebook.db.expire_all()
        template = load_template(course.directory, self._gradebook, name)
        files = dict(course.support_files(assignment)) | check_files(template.repair([]).notebook)
        files[CARD] = course.card(name).read_bytes()
        due = self._gradebook.find_assignment(name).duedate
        digest = storage.digest(assignment.source, checks_digest(assignment.source))
        return Prepared(assignment, template, files, due, digest)


def find_episode(text: str, names: Collection[str]) -> str:
    """By its name, or by the number that starts it."""
    meant = [name for name in names if name.partition("-")[0].lstrip("0") == text.lstrip("0")]
    if text not in names and len(meant) != 1:
        raise UserError(f"The episode {text} is not one of {', '.join(names)}.")
    return text if text in names else meant[0]
