"""What the instructor gets: the spreadsheets, the class page and a few lines on the terminal."""

import os
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import quote

from nbgrader.api import Gradebook

from gpumem.errors import UserError
from gpumem.files import write_whole
from gpumem.findings.kinds import RULES
from gpumem.grader import enrolment
from gpumem.grader.course import Course
from gpumem.grader.ledger import GRADED, MISSING, NOT_GRADED
from gpumem.grader.reports import sheets
from gpumem.grader.reports.decisions import Decision, decisions
from gpumem.grader.reports.pages import render
from gpumem.grader.reports.review import Slip, Trouble, ranked, troubles
from gpumem.grader.reports.rows import Row, read_rows

EPISODE_OF = {rule.kind: rule.episode for rule in RULES} | {"block-too-small": "02-allocation"}
PAGE = "report.html"
BINS = 10
TO_GO_OVER = 5
MOST_DECISIONS_PRINTED = 10


@dataclass(frozen=True)
class Overview:
    name: str
    max_score: float
    marked: int
    """How many graded hand-ins have a final mark. The median and the histogram are of those."""
    pending: int
    median: float
    histogram: list[int]
    troubles: list[Trouble]
    plot: str


def _configurations(rows: list[Row], card: Path) -> str:
    """Everyone's launch on the bandwidth plot, if a check of this episode records one."""
    answers = []
    for data in (data for row in rows for data in row.entry.data.values()):
        match data:
            case {
                "blocks": int(blocks),
                "threads": int(threads),
                "gb_per_s": int() | float() as rate,
            }:
                if all(0 < value < 2**31 for value in (blocks, threads, rate)):
                    answers.append((blocks, threads, rate))
    if not answers:
        return ""
    from gpumem.bandwidth.classroom import plot_class

    return plot_class(answers, card).html


def _overview(rows: list[Row], card: Path) -> Overview:
    graded = [row for row in rows if row.entry.status == GRADED]
    marks = [row.mark for row in graded if row.mark is not None]
    possible = rows[0].max_score
    bins = Counter(min(BINS - 1, int(BINS * mark / (possible or 1) + 1e-9)) for mark in marks)
    return Overview(
        name=rows[0].assignment,
        max_score=possible,
        marked=len(marks),
        pending=sum(row.mark is None for row in rows),
        median=statistics.median(marks or [0]),
        histogram=[bins[index] for index in range(BINS)],
        troubles=troubles(graded),
        plot=_configurations(graded, card),
    )


def _to_go_over(overviews: list[Overview], handed_in: set[str]) -> list[Trouble]:
    """From this run's episodes, since those of earlier weeks have been gone over."""
    recent = [overview for overview in overviews if overview.name in handed_in] or overviews
    return ranked(t for overview in recent for t in overview.troubles if t.students)[:TO_GO_OVER]


def _taught_in(course: Course, slip: Slip) -> str:
    """The earlier episode of this course, if any, that teaches the point."""
    episode = EPISODE_OF.get(slip.fault.kind, slip.row.assignment)
    is_earlier = episode < slip.row.assignment and course.folder("source", episode).is_dir()
    return episode if is_earlier else ""


def _decision_lines(open_matters: list[Decision]) -> list[str]:
    if not open_matters:
        return ["Nothing needs your decision."]
    lines = [f"{len(open_matters)} matter(s) need your decision (“Worth a look” in report.html)."]
    # The command itself says why grading failed.
    listed = [m for m in open_matters if not m.rows or m.rows[0].entry.status != NOT_GRADED]
    lines += map(str, listed[:MOST_DECISIONS_PRINTED])
    if unprinted := listed[MOST_DECISIONS_PRINTED:]:
        lines.append(f"... and {len(unprinted)} more.")
    return lines


def _sparse(by_assignment: dict[str, list[Row]], handed_in: set[str]) -> list[str]:
    """One student who works ahead opens an episode, in which everyone else then has 0."""
    sent = {n: sum(row.entry.status == GRADED for row in by_assignment[n]) for n in handed_in}
    return [
        f"Only {count} of {len(by_assignment[name])} were graded in {name}, and the others have 0. "
        "If it was not set, name those that were with --episode."
        for name, count in sorted(sent.items())
        if 2 * count < max(sent.values())
    ]


def remove_reports(root: Path) -> None:
    """So that none of an earlier run passes for that of a run that fails or is killed."""
    for name in (*sheets.NAMES, PAGE):
        try:
            (root / name).unlink(missing_ok=True)
        except PermissionError as error:
            raise UserError(
                f"{root / name} cannot be removed. Is it open in another program?"
            ) from error


def write_reports(
    course: Course,
    gradebook: Gradebook,
    handed_in: set[str],
    wanted: frozenset[str],
    notices: Sequence[str] = (),
    moodle_maximum: float | None = None,
) -> list[str]:
    """`handed_in` names the assignments of this run, which make up one assignment in Moodle.

    If `wanted` names any, the platforms' files hold no others. `notices` are matters of the whole
    class for the instructor to settle.
    """
    rows, root = read_rows(course.root, gradebook), course.root
    before_importing = sheets.write_all(root, rows, handed_in, wanted, moodle_maximum)
    by_assignment, by_student = defaultdict(list), defaultdict(list)
    for row in rows:
        by_assignment[row.assignment].append(row)
        by_student[row.person].append(row)

    def link(row: Row) -> str:
        pages = course.folder("feedback", row.assignment, row.person.id).glob("*.html")
        return next((quote(Path(os.path.relpath(page, root)).as_posix()) for page in pages), "")

    absent = [p.id for p, own in by_student.items() if {r.entry.status for r in own} == {MISSING}]
    undated = [r for r in rows if r.duedate and not r.timestamp and r.entry.status == GRADED]
    overviews = [_overview(own, course.card(name)) for name, own in sorted(by_assignment.items())]
    open_matters = decisions(rows, [*notices, *enrolment.to_decide(root)])
    page = render(
        "class",
        to_go_over=_to_go_over(overviews, handed_in),
        decisions=open_matters,
        overviews=overviews,
        students=by_student,
        absent=absent,
        link=link,
        taught_in=partial(_taught_in, course),
    )
    write_whole(root / PAGE, page)
    statuses = Counter(row.entry.status for row in rows)
    counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
    lines = [f"{len(by_student)} student(s) in {len(by_assignment)} episode(s): {counts}."]
    if absent:
        lines.append(f"Handed in nothing: {', '.join(absent)}")
    if not wanted:
        lines += _sparse(by_assignment, handed_in)
    if undated:
        lines.append(f"{len(undated)} hand-in(s) have a due date but no time, so count as on time.")
    lines += [*before_importing, *_decision_lines(open_matters)]
    lines.append(f"Wrote grades.csv, report.html, feedback/ and gradebook.db in {root}")
    return ["".join(c if c.isprintable() else "?" for c in line) for line in lines]
