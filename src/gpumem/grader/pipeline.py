"""`gpumem grade` from end to end: find the work, run it, record it, report."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from tqdm import tqdm

from gpumem.errors import UserError
from gpumem.grader import failures, mirroring, origin
from gpumem.grader.absences import settle_absences
from gpumem.grader.collecting import Collector
from gpumem.grader.course import CONFIG, Course, lay_out, write_config
from gpumem.grader.enrolment import enrol
from gpumem.grader.intake.handins import open_handins
from gpumem.grader.intake.roster import moodle_maximum, read_roster
from gpumem.grader.ledger import Ledger
from gpumem.grader.marking import Marking
from gpumem.grader.preparing import Assignments, find_episode
from gpumem.grader.reports.summary import remove_reports, write_reports
from gpumem.grader.running.job import Job, installation
from gpumem.grader.running.pools import dask_pool, local_pool
from gpumem.host.memory import host_memory


class Summary(list[str]):
    """The lines for the terminal. The last word on each hand-in is in grades.csv."""

    failure = ""
    """If any mark is blank through a fault of the grader or the machine, one line on why."""


def grade(
    handins: Path,
    out: Path,
    course: Path | None = None,
    jobs: int | None = None,
    roster: Path | None = None,
    scheduler: str | None = None,
    episodes: Sequence[str] = (),
) -> Summary:
    if not handins.exists():
        raise UserError(f"{handins} does not exist.")
    if out.resolve() == handins.resolve() and not (out / CONFIG).exists():
        raise UserError("--out must not be the folder of hand-ins, which is never written to.")
    with origin.using(course or out, results=out), ExitStack() as stack:
        theirs = Course(course) if course and course.resolve() != out.resolve() else None
        stack.enter_context(failures.writing_to(out))
        if theirs:
            mirroring.copy_course(theirs, out)
        elif not course:
            write_config(out)
        results = Course(out)
        hidden = tuple(str(path.resolve()) for path in (handins, out, course) if path)
        blank_job = Job((), {}, {}, results.settings.limits(), installation(), hidden)
        pool = stack.enter_context(
            dask_pool(scheduler) if scheduler else local_pool(jobs or _default_jobs(results))
        )
        for warning in pool.warnings:
            print(warning, flush=True)
        pool.warm_up(blank_job)
        if not course:
            lay_out(out)
        people = read_roster(roster, results.settings.timezone) if roster else None
        sources = results.assignments()
        wanted = frozenset(find_episode(text, sources) for text in episodes)
        found = stack.enter_context(open_handins(handins, set(sources), out))
        for _ in found[1 : pool.width()]:
            pool.warm_up(blank_job)
        gradebook = stack.enter_context(results.gradebook())
        # Nothing read is relied on after another program may have changed it.
        gradebook.db().expire_on_commit = False
        assignments = Assignments(results, gradebook, sources)
        original, notices = None, []
        if theirs:
            original = mirroring.Original(theirs, stack.enter_context(theirs.gradebook()))
            original.pass_on_students(gradebook)
            notices += original.pass_on_due_dates(gradebook, out)

        remove_reports(out)
        students = enrol(results, gradebook, found, people)
        if original:
            original.recognise(Ledger(out).people()[0])
        unfinished = failures.Unfinished(out, handins, students)
        collector = Collector(results, gradebook, assignments, wanted)
        marking = Marking(results, gradebook, original, assignments, collector, pool, blank_job)
        progress = {"unit": "student", "desc": "Grading", "mininterval": 1, "disable": None}
        for student in tqdm(marking.run(students), total=len(students), **progress):
            unfinished.finish(student)
        handed_in = collector.handed_in
        settle_absences(results, gradebook, original, assignments, marking.standings, handed_in)

        if not pool.warnings:
            notices += [f"Some ran with no sandbox, as {why}." for why in marking.tally.unprotected]
        gradebook.db.expire_all()
        maximum = moodle_maximum(roster) if roster else None
        lines = write_reports(results, gradebook, handed_in, wanted, notices, maximum)
        summary = Summary([str(marking.tally), *_carried(collector), *lines])
        summary.failure = _failure(marking.tally.failures, Ledger(out), list(students))
        return summary


def _carried(collector: Collector) -> list[str]:
    return [
        f"{name} came along from an earlier week, so it is not in this week's total."
        for name in sorted(collector.carried_along)
    ]


def _failure(causes: list[str], ledger: Ledger, students: list[str]) -> str:
    if causes:
        ((commonest, _),) = Counter(causes).most_common(1)
        return f"{len(causes)} mark(s) are blank, as grading failed: {commonest}. Grade again."
    places = {place for student in students for place in ledger.unfinished(student)}
    return failures.unfinished_note(places) if places else ""


def _default_jobs(course: Course) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    fit = host_memory().available // course.settings.limits().memory_bytes
    return max(1, min(cores or 1, fit))
