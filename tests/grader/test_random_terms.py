"""Plays random terms, and compares every export with a small model of what each mark should be.

GPUMEM_TERMS sets how many terms are played.
"""

import errno
import math
import os
import random
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import nbformat
import pytest

from gpumem.cli import main
from gpumem.grader import recording

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("grader-random-terms")]

START = datetime(2020, 1, 6, 9)
PEOPLE = {"ann": "Ann Madeup", "bo": "Bo Invented", "cy": "Cy Fictional"}
# Each answer with its score. "why" is a written answer, worth 2 points here.
DOUBLE = {"def double(x): return 4": 1, "def double(x): return 2 * x": 4, "double = abs": 0}
WARP = {"warp = 32": 2, "warp = 16": 0}
WHY = {"YOUR ANSWER HERE": 0, "It has no type.": None, "Bytes are all it knows.": None}
COUNT_BYTES = 4
MARKED = {"double": "double-check", "why": "why"}
SETTINGS = """
c.AssignLatePenalties.plugin_class = "gpumem.grader.plugins.DailyPenalty"
c.Reweight.points = {"01-tiny/why": 2}
"""


@dataclass
class Student:
    """The model."""

    handins: list = field(default_factory=list)
    extension: int = 0
    by_hand: dict = field(default_factory=dict)

    def marks(self, due):
        """The least and the most that each hand-in that may count could earn."""
        due = due and due + timedelta(days=self.extension)
        on_time = [answers for time, answers in self.handins if not due or time <= due]
        late = [answers for time, answers in self.handins if due and time > due]
        for answers in on_time[-1:] + late:
            first = min(time for time, same in self.handins if same == answers)
            days = math.ceil(max(0, (first - due).total_seconds()) / 86400) if due else 0
            double = self.by_hand.get(answers["double"], DOUBLE[answers["double"]])
            why = self.by_hand.get(answers["why"], WHY[answers["why"]])
            rest, kept = double + COUNT_BYTES + WARP[answers["warp"]], max(0, 1 - days / 10)
            least, most = (rest + (why or 0)) * kept, (rest + (2 if why is None else why)) * kept
            yield least, most, why is None

    def allows(self, mark, due):
        """A mark is the best that any hand-in earns, and blank until that is known."""
        marks = list(self.marks(due))
        best = max((least for least, _, _ in marks), default=0)
        open_ones = [most for _, most, unmarked in marks if unmarked]
        if mark is None:
            return any(most > best - 1e-6 for most in open_ones)
        return mark == pytest.approx(best) and all(most < best + 1e-6 for most in open_ones)


class Term:
    def __init__(self, rng, root, course, machine, notebook, files):
        self.rng, self.root, self.course, self.out = rng, root, course, root / "out"
        self.machine, self.notebook, self.files = machine, notebook, files
        self.students = {id: Student() for id in PEOPLE}
        self.now, self.due, self.weeks = START, None, []

    def book(self, folder=None):
        return self.files.gradebook(folder or self.out)

    def rows(self):
        """By person, whatever id the rosters have given them."""
        rows = list(self.files.grades(self.out).values())
        by_person = {row["email"].partition("@")[0]: row for row in rows}
        assert len(rows) == len(by_person)
        return by_person

    def grade(self, week):
        command = ["grade", week / "in", "--out", self.out, "--course", self.course]
        return main([*map(str, command), "--roster", str(week / "roster.csv")])

    def download(self):
        """A week's hand-ins, from a folder with a CSV roster or from Moodle with its worksheet."""
        rng, week = self.rng, self.root / f"week{len(self.weeks)}"
        self.now += timedelta(days=rng.choice([1, 2, 5]))
        from_moodle = rng.random() < 0.5
        heading = "Identifier,Full name,Email address,Last modified (submission)"
        lines, files = [heading if from_moodle else "username,name,email"], {}
        senders = rng.sample(sorted(PEOPLE), rng.randint(1, 3))
        for number, (id, name) in enumerate(PEOPLE.items(), rng.randrange(100)):
            student, time = self.students[id], self.now + timedelta(hours=rng.randrange(12))
            if id in senders:
                answers = self.answers(student)
                student.handins.append((time, answers))
                folder = f"{name}_{number}_assignsubmission_file" if from_moodle else id
                files[f"in/{folder}/work.ipynb"] = self.notebook(**answers)
                if not from_moodle:
                    files[f"in/{folder}/timestamp.txt"] = f"{time} UTC".encode()
            elif self.weeks and rng.random() < 0.3:
                continue  # Off this week's roster.
            row = f"{name},{id}@example.org"
            submitted = time if id in senders else "-"
            lines.append(
                f"Participant {number},{row},{submitted}" if from_moodle else f"{id},{row}"
            )
        self.weeks.append(self.files.write(week, files | {"roster.csv": "\n".join(lines).encode()}))
        return week

    def answers(self, student):
        choices = {"double": DOUBLE, "warp": WARP, "why": WHY}
        fresh = {name: self.rng.choice(list(each)) for name, each in choices.items()}
        if not student.handins:
            return fresh
        changed = self.rng.sample(sorted(fresh), self.rng.choice([0, 1, 1, 3]))
        return self.rng.choice(student.handins)[1] | {name: fresh[name] for name in changed}

    def hand_in(self):
        assert self.grade(self.download()) == 0

    def fail_and_retry(self):
        week, how = self.download(), self.rng.choice(["worker", "disk", "kill"])
        writes_left, write = self.rng.randrange(4), recording.write_whole

        def failing(path, content):
            nonlocal writes_left
            if (writes_left := writes_left - 1) < 0:
                raise KeyboardInterrupt if how == "kill" else OSError(errno.ENOSPC, "No space")
            write(path, content)

        with pytest.MonkeyPatch.context() as patch:
            if how == "worker":
                patch.setattr(self.machine, "fails", True)
            else:
                patch.setattr(recording, "write_whole", failing)
            status = self.grade(week)
        if status == 130:
            assert not list(self.out.glob("*.csv"))
        else:
            failed = {id for id, row in self.rows().items() if row["status"] == "not-graded"}
            assert status == bool(failed)
            self.check(failed)
        assert self.grade(week) == 0

    def regrade(self):
        assert self.grade(self.rng.choice(self.weeks)) == 0

    def move_due_date(self):
        self.due = START + timedelta(days=self.rng.randrange(1, 9))
        with self.book(self.rng.choice([self.course, self.out])) as book:
            before = book.find_assignment("01-tiny").duedate
            self.due += timedelta(minutes=self.due == before)
            book.update_or_create_assignment("01-tiny", duedate=f"{self.due} UTC")
        self.regrade()

    def extend(self):
        if self.due:
            id, days = self.rng.choice(sorted(PEOPLE)), self.rng.choice([0, 1, 4])
            options = ["--days", str(days), "--out", str(self.out)]
            assert main(["extend", f"{id}@example.org", "1", *options]) == 0
            self.students[id].extension = days
            self.regrade()

    def mark_by_hand(self):
        """As in formgrader: the mark is for the answer that it shows."""
        with self.book() as book:
            for id, row in self.rows().items():
                if row["status"] != "graded":
                    continue
                name = "why" if not row["score"] else self.rng.choice(sorted(MARKED))
                path = self.out / "autograded" / row["student_id"] / "01-tiny/01-tiny.ipynb"
                shown = nbformat.read(path, 4)
                (answer,) = [cell.source for cell in shown.cells if cell.id == name]
                score = self.rng.choice([0, 1, 2] if name == "why" else [None, 0, 3])
                grade = book.find_grade(MARKED[name], "01-tiny", "01-tiny", row["student_id"])
                grade.manual_score, grade.needs_manual_grade = score, False
                self.students[id].by_hand[answer] = score
                if score is None:
                    del self.students[id].by_hand[answer]
            book.db.commit()
        self.regrade()

    def check(self, failed=()):
        rows = self.rows()
        assert rows.keys() == PEOPLE.keys()
        for id, student in self.students.items():
            row = rows[id]
            mark = float(row["score"]) if row["score"] else None
            if id in failed:
                assert mark is None
            else:
                assert student.allows(mark, self.due), (row, list(student.marks(self.due)))
            assert mark is not None or row["to_decide"]
        for export in ("moodle.csv", "canvas.csv"):
            for line in self.files.table(self.out / export):
                for id, name in PEOPLE.items():
                    if name.split()[1] in " ".join(line.values()):
                        assert line["01-tiny"] == rows[id]["score"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("GPUMEM_TERMS", "6"))))
def test_every_mark_of_a_term_is_the_models(seed, machine, course, tmp_path, notebook, files):
    rng = random.Random(seed)
    files.configure(course, SETTINGS)
    term = Term(rng, tmp_path, course, machine, notebook, files)
    events = [
        *[term.hand_in] * 4,
        *[term.mark_by_hand] * 3,
        *[term.move_due_date] * 2,
        *[term.extend, term.fail_and_retry, term.fail_and_retry, term.regrade],
    ]
    for event in [term.hand_in, *rng.sample(events, len(events))]:
        print(event.__name__)
        event()
        term.check()
