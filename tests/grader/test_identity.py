"""One person is one student all term, and two people are never one."""

import random
import shutil
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count

import pytest
from nbgrader.api import Student, SubmittedAssignment

from gpumem.grader import storage
from gpumem.grader.course import Course
from gpumem.grader.enrolment import enrol, to_decide
from gpumem.grader.intake.handins import open_handins
from gpumem.grader.intake.roster import read_roster
from gpumem.grader.ledger import Ledger

START = datetime(2030, 1, 1)


class Term:
    """Enrols as `gpumem grade` does. Each piece of work is a number, kept as its time."""

    def __init__(self, course, book, files):
        self.course, self.book, self.files = course, book, files
        self.weeks = count(1)
        self.clear()

    def clear(self):
        self.book.db.query(SubmittedAssignment).delete()
        self.book.db.query(Student).delete()
        self.book.db.commit()
        shutil.rmtree(self.course.root / ".gpumem", ignore_errors=True)

    def grade(self, download, roster=None, again=False):
        if not again:
            self.week = f"week{next(self.weeks)}"
        root = self.course.root
        members = {name: str(work).encode() for name, work in download.items()}
        self.files.write(root, {"in.zip": self.files.zipped(members)})
        if roster:
            (root / "roster.csv").write_text(roster, encoding="utf-8")
        people = read_roster(root / "roster.csv") if roster else None
        with open_handins(root / "in.zip", set(), root / "out") as handins:
            self.handins = enrol(self.course, self.book, handins, people)
            for id, handin in self.handins.items():
                if handin.files:
                    self.store(id, self.week, int(handin.files[-1].read()))
        self.book.db.commit()
        return self.work()

    def store(self, id, week, work):
        assignment = self.book.update_or_create_assignment(week)
        student = self.book.find_student(id)
        submission = next((s for s in student.submissions if s.name == week), None)
        submission = submission or SubmittedAssignment(assignment=assignment, student=student)
        submission.timestamp = START + timedelta(work)
        self.book.db.add(submission)

    def work(self):
        return {
            student.id: sorted((s.timestamp - START).days for s in student.submissions)
            for student in self.book.students
        }

    @property
    def people(self):
        return Ledger(self.course.root).people()[0]

    @property
    def questions(self):
        return " ".join(to_decide(self.course.root))


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    root = tmp_path_factory.mktemp("identity")
    (root / "nbgrader_config.py").touch()
    course = Course(root)
    with course.gradebook() as book:
        yield course, book


@pytest.fixture
def term(opened, files):
    return Term(*opened, files)


def moodle(name, number):
    return f"{name}_{number}_assignsubmission_file/a.ipynb"


CSV = "Username,Full name,Email\nzs1,Zoë Sample,zoe@example.org\n"
SHEET = "Identifier,Full name,Email address,Last modified (submission)\n"
TWINS = "Username,Full name,Email\nal1,Al Twin,a@example.org\nal2,Al Twin,b@example.org\n"


def test_a_roster_and_then_a_worksheet_make_one_student_with_the_worksheets_time(term):
    term.grade({"zs1/a.ipynb": 1}, CSV)
    sheet = SHEET + "Participant 57,Zoë Wed,ZOE@example.org,2030-03-04 14:15\n"
    assert term.grade({moodle("Zoë Wed", 57): 2}, sheet) == {"zs1": [1, 2]}
    assert term.handins["zs1"].submitted == datetime(2030, 3, 4, 14, 15)
    person = term.people["zs1"]
    assert (person.name, person.login, person.moodle_id) == ("Zoë Wed", "zs1", "57")

    term.grade({"zs1/a.ipynb": 3})
    assert (term.handins["zs1"].submitted, term.people["zs1"].moodle_id) == (None, "")


def test_a_new_username_becomes_the_id_and_the_old_one_is_still_known(term):
    term.grade({"zs1/a.ipynb": 1}, CSV)
    assert term.grade({"zw9/a.ipynb": 2}, CSV.replace("zs1", "zw9")) == {"zw9": [1, 2]}
    term.book.add_student("zs1", first_name="Zoë", last_name="Old")
    assert term.grade({"zs1/a.ipynb": 3}) == {"zw9": [1, 2, 3]}
    assert term.people["zw9"].name == "Zoë Sample"


def test_a_late_roster_joins_a_folder_and_a_name_though_nothing_is_handed_in(term):
    term.grade({"zs1/a.ipynb": 1})
    term.grade({moodle("Zoë Sample", 11): 2})
    assert term.grade({"bo/a.ipynb": 3}, CSV + "bo,Bo Sample,\n") == {"zs1": [1, 2], "bo": [3]}


def test_a_participant_number_of_an_earlier_week_pairs_nobody(term):
    term.grade({moodle("Zoë Sample", 11): 1, moodle("Bo Sample", 12): 2})
    work = term.grade({moodle("Cy Sample", 11): 3, moodle("Zoë Sample", 12): 4})
    assert work == {"Zoë Sample": [1, 4], "Bo Sample": [2], "Cy Sample": [3]}
    assert [person.moodle_id for person in term.people.values()] == ["", "11", "12"]


def test_last_weeks_worksheet_gives_neither_numbers_nor_times(term):
    sheet = SHEET + "Participant 11,Zoë Sample,z@example.org,2030-03-04 14:15\n"
    sheet += "Participant 12,Bo Sample,b@example.org,-\n"
    work = term.grade({moodle("Zoë Sample", 12): 1}, sheet)
    assert work == {"z@example.org": [1], "b@example.org": []}
    assert term.handins["z@example.org"].submitted is None
    assert [person.moodle_id for person in term.people.values()] == ["", "12"]
    assert "another Moodle assignment" in term.questions


def test_namesakes_are_put_before_the_instructor_and_a_worksheet_settles_them(term):
    download = {moodle("Al Twin", 12): 1, moodle("Al Twin", 13): 2}
    apart = {"al1": [], "al2": [], "Al Twin_12": [1], "Al Twin_13": [2]}
    assert term.grade(download, TWINS) == term.grade(download, again=True) == apart
    assert "'Al Twin_12' may be that of 'al1' or 'al2'" in term.questions
    assert term.people["al1"].in_doubt

    sheet = SHEET + "Participant 13,Al Twin,a@example.org,\nParticipant 12,Al Twin,b@example.org,"
    assert term.grade(download, sheet, again=True) == {"al1": [2], "al2": [1]}
    assert (term.questions, term.people["al1"].in_doubt) == ("", False)


@pytest.mark.parametrize(
    ("answer", "work"),
    [
        ("Username,Name,Also known as\nal3,Al Twin,al1\n", {"al3": [1, 2]}),
        ("Username,Name\nal3,Al Twin\nal1,Al Twin\n", {"al1": [1], "al3": [2]}),
    ],
)
def test_the_same_name_with_another_username_is_for_the_instructor_to_say(term, answer, work):
    roster = "Username,Name\nal3,Al Twin\n"
    term.grade({moodle("Al Twin", 5): 1}, roster.replace("al3", "al1"))
    assert term.grade({moodle("Al Twin", 6): 2}, roster) == {"al1": [1], "al3": [2]}
    assert "'al1' may be that of 'al3'" in term.questions
    for given in (answer, roster):
        assert term.grade({moodle("Al Twin", 6): 2}, given, again=True) == work
        assert term.questions == ""


def test_two_folders_that_are_declared_one_persons_stay_so(term):
    download = {"zs1/a.ipynb": 1, "my work/a.ipynb": 1}
    assert term.grade(download, CSV) == {"zs1": [1], "my work": [1]}
    term.book.db.query(SubmittedAssignment).delete()
    for roster in ("Username,Also known as\nzs1,my work\n", CSV):
        assert term.grade(download, roster, again=True) == {"zs1": [1]}
        assert len(term.handins["zs1"].files) == 2


def test_ids_that_only_count_the_lines_join_no_two_people(term):
    names = ["Ann Sample", "Bo Sample", "Cy Sample"]
    for week, order in enumerate((names, names[1:] + names[:1])):
        roster = "id,name\n" + "".join(f"{n},{name}\n" for n, name in enumerate(order, 1))
        work = term.grade({moodle(name, 9 * week + n): n for n, name in enumerate(names)}, roster)
    assert work == {"1": [0, 0], "2": [1, 1], "3": [2, 2]}


def test_an_id_under_a_wholly_new_name_is_pointed_out(term):
    term.grade({"zs1/a.ipynb": 1}, CSV)
    term.grade({"zs1/a.ipynb": 2}, CSV.replace("Zoë Sample", "Bo Other"))
    assert "zs1 was Zoë Sample on the last roster and is Bo Other" in term.questions


def test_a_folder_is_the_ids_though_another_has_it_as_a_number(term):
    assert term.grade({"1/a.ipynb": 1}, "student_id,number\n1,2\n2,1\n") == {"1": [1], "2": []}


@pytest.mark.parametrize(("heading", "shared"), [("Email", "all@example.org"), ("Number", "N/A")])
def test_a_detail_that_several_share_joins_nobody(term, heading, shared):
    row = f"{{0}},{{0}} Sample,{shared}\n".format
    term.grade({"ann/a.ipynb": 1}, f"Username,Name,{heading}\n" + row("ann") + row("bo"))
    work = term.grade({"cy/a.ipynb": 2}, f"Username,Name,{heading}\n" + row("cy") + row("bo"))
    assert work == {"ann": [1], "bo": [], "cy": [2]}


def test_a_class_whose_addresses_all_differ_between_two_lists_is_one_class(term):
    term.grade({"zs1/a.ipynb": 1}, CSV + "bs2,Bo Sample,bo@example.org\n")
    sheet = (
        SHEET + "Participant 1,Zoë Sample,71@example.net,\nParticipant 2,Bo Sample,72@example.net,"
    )
    assert term.grade({moodle("Zoë Sample", 1): 2}, sheet) == {"zs1": [1, 2], "bs2": []}


def test_names_that_differ_in_a_vowel_sign_are_two_names(term):
    roster = "Username,Name\nk1,किरण नमूना\nk2,करण नमूना\n"
    download = {"नमूनाकिरण_501_9_a.ipynb": 1, "नमूनाकरण_502_10_a.ipynb": 2}
    assert term.grade(download, roster) == {"k1": [1], "k2": [2]}


TEAMS = (
    "Identifier,Full name,Email address,Group\nParticipant 7,Ann Sample,a@example.org,{1}\n"
    "Participant 8,Bo Sample,b@example.org,{0}\nParticipant 9,Cy Sample,c@example.org,{0}\n"
)


@pytest.mark.parametrize(("group", "in_file"), [("Team A", "Team A"), ("Warp_9: us", "Warp 9 us")])
def test_a_teams_work_goes_to_its_members(term, group, in_file):
    work = term.grade({moodle(in_file, 7): 1}, TEAMS.format(group, "Others"))
    assert work == {"a@example.org": [], "b@example.org": [1], "c@example.org": [1]}
    assert [person.moodle_id for person in term.people.values()] == ["7", "8", "9"]
    assert term.questions == ""


@pytest.mark.parametrize(
    ("group", "roster"),
    [
        ("Team A", None),
        ("Team A", "Identifier,Status\nParticipant 7,Submitted\n"),
        ("Warp 9", TEAMS.format("", "")),
    ],
)
def test_a_teams_number_is_no_participants(term, group, roster):
    work = term.grade({moodle(group, 7): 1}, roster)
    assert [id for id in work if work[id]] == [group]
    assert term.people[group].moodle_id == ""
    assert group in term.questions
    assert [p.moodle_id for p in term.people.values() if p.in_doubt] == ["7"] * bool(roster)


@pytest.mark.parametrize("name", ["Participant", "Team A-Zoë Sample", "zs1 Zoë Sample"])
def test_the_worksheets_number_pairs_a_name_that_is_hidden_or_added_to(term, name):
    sheet = SHEET + "Participant 11,Zoë Sample,z@example.org,\n"
    assert term.grade({moodle(name, 11): 1}, sheet) == {"z@example.org": [1]}


def test_anonymous_participants_of_two_weeks_are_not_taken_for_each_other(term):
    term.grade({moodle("Participant", 11): 1})
    work = term.grade({moodle("Participant", 57): 2})
    assert work == {"Participant_11": [1], "Participant_57": [2]}


def test_what_version_1_0_kept_as_two_of_one_person_comes_out_as_one(term):
    zoe = {"first_name": "Zoë", "last_name": "Sample", "email": "zoe@example.org"}
    twin = {"first_name": "Al", "last_name": "Twin"}
    people = [
        {"id": "zs1", "login": "zs1", **zoe},
        {"id": "zoe@example.org", "moodle_id": "57", **zoe},
        {"id": "Al Twin_12", "moodle_id": "12", **twin},
        {"id": "Al Twin_13", "moodle_id": "13", **twin},
        {"id": "41-900 - Bo Sample - Mar 4, 2030 926 PM"},
        {"id": "41-901 - Bo Sample - Mar 11, 2030 926 PM"},
    ]
    document = {"people": people, "roster": ["zoe@example.org"]}
    storage.save(term.course.root / ".gpumem/people.json", document)
    for work, person in enumerate(people):
        term.book.add_student(person["id"], **{key: person.get(key) for key in zoe})
        term.store(person["id"], f"earlier{work}", work)
    assert term.grade({"41-902 - Bo Sample - Mar 18, 2030 926 PM/a.ipynb": 6}) == {
        "zs1": [0, 1],
        "Al Twin_12": [2],
        "Al Twin_13": [3],
        "Bo Sample": [4, 5, 6],
    }


@dataclass
class Human:
    key: int
    first: str
    last: str
    login: str
    email: str
    is_twin: bool = False
    has_changed: bool = False
    participant: int = 0

    @property
    def name(self):
        return f"{self.first} {self.last}"


DOWNLOADS = {
    "folders": lambda h, week: f"{h.login}/a.ipynb",
    "moodle": lambda h, week: moodle(h.name, h.participant),
    "canvas": lambda h, week: f"{h.last}{h.first}_{500 + h.key}_{week}_a.ipynb".lower(),
    "blackboard": lambda h, week: f"Lab_{h.login}_attempt_2030-03-0{week}-12-00-00_a.ipynb",
    "brightspace": lambda h, week: f"{40 + h.key}-{week} - {h.name} - Mar 4, 2030 926 PM/a.ipynb",
}
ROSTERS = {
    "full": ("Username,Name,Email", "{h.login},{h.name},{h.email}"),
    "worksheet": ("Identifier,Full name,Email", "Participant {h.participant},{h.name},{h.email}"),
    "canvas": ("Student,ID,SIS Login ID", '"{h.last}, {h.first}",{canvas},{h.login}'),
    "brightspace": ("Username,First Name,Last Name", "#{h.login},{h.first},{h.last}"),
}


class RandomClass:
    def __init__(self, seed):
        self.random, self.serial = random.Random(seed), count(1)
        self.everyone, self.present = [], []
        for is_twin in (False, False, False, False, True, True):
            self.add(is_twin)

    def word(self):
        return "".join("abcdefghij"[int(digit)] for digit in str(100 + next(self.serial)))

    def add(self, is_twin):
        name = ("Al", "Twin") if is_twin else (self.word().title(), "Sample")
        human = Human(len(self.everyone), *name, self.word(), f"{self.word()}@example.org", is_twin)
        self.everyone.append(human)
        self.present.append(human)

    def change_one_detail(self):
        human = self.random.choice([human for human in self.present if not human.is_twin])
        detail = self.random.choice(["last", "login", "email"])
        setattr(human, detail, self.word() + "@example.org" * (detail == "email"))
        human.has_changed = True

    def come_and_go(self):
        if self.random.random() < 0.3:
            self.add(is_twin=self.random.random() < 0.3)
        if self.random.random() < 0.3 and len(self.present) > 5:
            self.present.remove(self.random.choice(self.present))

    def week(self, week, platform, kind):
        """Participant numbers come round again, though never to a namesake."""
        for number, human in enumerate(self.random.sample(self.present, len(self.present)), 1):
            human.participant = 100 + next(self.serial) if human.is_twin else number
        senders = [h for h in self.present if h.is_twin or self.random.random() < 0.8]
        download = {DOWNLOADS[platform](h, week): h.key for h in senders or self.present}
        if kind is None:
            return download, None
        headings, line = ROSTERS[kind]
        lines = [line.format(h=h, canvas=500 + h.key) for h in self.present]
        return download, "\n".join([headings, *self.random.sample(lines, len(lines))])


def ids_of(human, work):
    return [id for id, keys in work.items() if human.key in keys]


@pytest.mark.parametrize("seed", range(20))
def test_any_rosters_in_any_order_join_no_two_people_and_split_none_unsaid(term, seed):
    people, handed_in = RandomClass(seed), []
    for week in range(1, 7):
        platform = people.random.choice([*DOWNLOADS])
        kind = people.random.choice([*ROSTERS, None, None]) if week < 6 else "full"
        download, roster = people.week(week, platform, kind)
        work = term.grade(download, roster)
        handed_in += download.values()
        assert all(len(set(keys)) <= 1 for keys in work.values())
        assert sorted(key for keys in work.values() for key in keys) == sorted(handed_in)
        if people.random.random() < 0.3:
            assert term.grade(download, roster, again=True) == work
        if week < 5:
            people.change_one_detail()
            people.come_and_go()
    for human in people.present:
        if not human.has_changed:
            strays = set(ids_of(human, work)) - {human.login}
            assert human.is_twin or not strays
            assert all(repr(id) in term.questions for id in strays)


@pytest.mark.parametrize("seed", range(10))
def test_one_change_at_a_time_splits_nobody(term, seed):
    people, seen = RandomClass(seed), {}
    for week in range(1, 7):
        # A detail changes before a roster that has all three; any other kind may come after it.
        if week % 2:
            people.change_one_detail()
            people.come_and_go()
            platform, kind = people.random.choice(["folders", "blackboard"]), "full"
        else:
            choices = [("moodle", "worksheet"), ("canvas", "canvas"), ("folders", None)]
            platform, kind = people.random.choice(choices)
        work = term.grade(*people.week(week, platform, kind))
        seen |= {human.key: human.login for human in people.present}
        assert sorted(work) == sorted(seen.values())
        assert all(ids_of(human, work) in ([], [human.login]) for human in people.everyone)
