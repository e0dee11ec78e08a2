"""What the instructor gets: the spreadsheets, the class page and a few lines on the terminal."""

import os
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from nbgrader.api import Gradebook

from gpumem.files import write_whole
from gpumem.findings.kinds import RULES
from gpumem.grader.course import Course
from gpumem.grader.ledger import GRADED, MISSING
from gpumem.grader.reports import sheets
from gpumem.grader.reports.pages import render
from gpumem.grader.reports.rows import Row, read_rows

EPISODE_OF = {rule.kind: rule.episode for rule in RULES} | {"block-too-small": "02-allocation"}
BINS = 10
MISTAKES_PER_EXERCISE = 3


@dataclass(frozen=True)
class Mistake:
    students: int
    kind: str
    parts: list[str]
    revisit: str


@dataclass(frozen=True)
class Overview:
    name: str
    max_score: float
    graded: int
    median: float
    histogram: list[int]
    mistakes: dict[str, list[Mistake]]
    plot: str


def _mistakes(rows: list[Row]) -> dict[str, list[Mistake]]:
    """Each student counts once for a kind of mistake, however many parts it cost them."""
    students = defaultdict(set)
    parts: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for row in rows:
        # A part that fails with no kind of its own mostly follows from the named mistake.
        named = {exercise: kind for exercise, _, kind in reversed(row.entry.faults) if kind}
        for exercise, part, own_kind in row.entry.faults:
            kind = own_kind or named.get(exercise, "")
            students[exercise, kind or part].add(row.person.id)
            parts[exercise, kind or part][part] = None
    found = defaultdict(list)
    for (exercise, cause), who in sorted(students.items(), key=lambda item: -len(item[1])):
        labels = list(parts[exercise, cause])
        kind = "" if cause in labels else cause
        # An episode that the class has not reached cannot be revisited.
        revisit = min(EPISODE_OF.get(kind, rows[0].assignment), rows[0].assignment)
        found[exercise].append(Mistake(len(who), kind, labels, revisit))
    return {exercise: listed[:MISTAKES_PER_EXERCISE] for exercise, listed in found.items()}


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
    possible = rows[0].max_score
    bins = Counter(min(BINS - 1, int(BINS * row.score / (possible or 1) + 1e-9)) for row in graded)
    return Overview(
        name=rows[0].assignment,
        max_score=possible,
        graded=len(graded),
        median=statistics.median([row.score for row in graded] or [0]),
        histogram=[bins[index] for index in range(BINS)],
        mistakes=_mistakes(graded),
        plot=_configurations(graded, card),
    )


def _sparse(by_assignment: dict[str, list[Row]], handed_in: set[str]) -> list[str]:
    """One student who works ahead opens an episode, in which everyone else then has 0."""
    sent = {n: sum(row.entry.status == GRADED for row in by_assignment[n]) for n in handed_in}
    return [
        f"Only {count} of {len(by_assignment[name])} were graded in {name}, and the others have 0. "
        "If it was not set, name those that were with --episode."
        for name, count in sorted(sent.items())
        if 2 * count < max(sent.values())
    ]


def write_reports(
    course: Course, gradebook: Gradebook, handed_in: set[str], wanted: frozenset[str]
) -> list[str]:
    """`handed_in` names the assignments of this run, which make up one assignment in Moodle.

    If `wanted` names any, the platforms' files hold no others.
    """
    rows, root = read_rows(course.root, gradebook), course.root
    sheets.write_all(root, rows, handed_in, wanted)
    by_assignment, by_student = defaultdict(list), defaultdict(list)
    for row in rows:
        by_assignment[row.assignment].append(row)
        by_student[row.person].append(row)

    def link(row: Row) -> str:
        pages = course.folder("feedback", row.assignment, row.person.id).glob("*.html")
        return next((quote(Path(os.path.relpath(page, root)).as_posix()) for page in pages), "")

    absent = [p.id for p, own in by_student.items() if {r.entry.status for r in own} == {MISSING}]
    unknown = [person.id for person, own in by_student.items() if own[0].on_roster is False]
    unread = [row for row in rows if row.entry.status not in (GRADED, MISSING)]
    undated = [r for r in rows if r.duedate and not r.timestamp and r.entry.status == GRADED]
    page = render(
        "class",
        overviews=[
            _overview(own, course.card(name)) for name, own in sorted(by_assignment.items())
        ],
        students=by_student,
        noted=[row for row in rows if row.entry.notes],
        absent=absent,
        unknown=unknown,
        link=link,
    )
    write_whole(root / "report.html", page)
    statuses = Counter(row.entry.status for row in rows)
    counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
    lines = [f"{len(by_student)} student(s) in {len(by_assignment)} episode(s): {counts}."]
    lines += [f"{r.person.id}, {r.assignment}: {' '.join(r.entry.notes)}" for r in unread]
    if absent:
        lines.append(f"Handed in nothing: {', '.join(absent)}")
    if unknown:
        lines.append(f"Not on the roster: {', '.join(unknown)}")
    if not wanted:
        lines += _sparse(by_assignment, handed_in)
    if undated:
        lines.append(f"{len(undated)} hand-in(s) have a due date but no time, so count as on time.")
    lines.append(f"Wrote grades.csv, report.html, feedback/ and gradebook.db in {root}")
    return ["".join(c if c.isprintable() else "?" for c in line) for line in lines]
