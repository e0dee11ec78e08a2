from itertools import product

import openpyxl
import pytest

from gpumem.errors import UserError
from gpumem.grader.intake.handins import Handin
from gpumem.grader.intake.identity import pair
from gpumem.grader.intake.person import Person
from gpumem.grader.intake.roster import read_roster

EXPECTED = [("007", "Zoë", "Sample"), ("x12", "Bo", "de Sample")]
PLAIN = "student_id,first_name,last_name\n007,Zoë,Sample\nx12,Bo,de Sample\n"


def read(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "roster.csv").write_bytes(text.encode(encoding))
    return read_roster(tmp_path / "roster.csv", **options)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (PLAIN, "utf-8-sig"),
        (PLAIN.replace(",", ";").replace("\n", "\r\n"), "cp1252"),
        (PLAIN.rstrip() + "\x1a", "cp1252"),
        (PLAIN.replace(",", "\t"), "utf-16"),
        (PLAIN.replace("\n", "\r"), "mac-roman"),
        ("sep=;\n" + PLAIN.replace(",", ";"), "utf-8"),
        ("GPU course, spring\nName,Dr Sample\n\n" + PLAIN + ",,\nTotal,2,\n", "utf-8"),
        ('Surname, Given Name, Student ID\nSample, Zoë,="007"\nde Sample , Bo, x12', "utf-8"),
        ('Username,Full name\n007,"Sample, Zoë"\nx12,"de Sample, Bo"', "utf-8"),
    ],
)
def test_a_roster_reads_the_same_however_it_was_saved(tmp_path, text, encoding):
    assert [(p.id, p.first_name, p.last_name) for p in read(tmp_path, text, encoding)] == EXPECTED


WESTERN = ["Zoë", "Seán", "Élodie", "Íñigo", "Çelik", "Åsa", "Jürgen", "Søren", "Straße", "Bo"]
ANY = [*WESTERN, "D’Arcy", "Šimon", "Łukasz", "Иван", "李明", "สมศักดิ์", "प्रिया", "Nguyễn", "한민"]


@pytest.mark.parametrize(
    ("encoding", "endings", "names"),
    [
        ("utf-8", ["\n", "\r\n", "\r"], ANY),
        ("utf-8-sig", ["\n", "\r\n", "\r"], ANY),
        ("utf-16", ["\n", "\r\n", "\r"], ANY),
        ("utf-16-le", ["\n", "\r\n"], WESTERN),
        ("utf-16-be", ["\n", "\r\n"], WESTERN),
        ("cp1252", ["\n", "\r\n"], [*WESTERN, "D’Arcy", "Šimon", "Œuvray", "Þóra"]),
        ("mac-roman", ["\r"], [*WESTERN, "D’Arcy", "Œuvray"]),
    ],
)
def test_even_one_name_is_enough_to_read_each_encoding(tmp_path, encoding, endings, names):
    for ending, name in product(endings, names):
        (person,) = read(tmp_path, f'"name",id{ending}{name},1', encoding)
        assert person.name == name


@pytest.mark.parametrize(
    "data",
    ["name\nÅsa\n".encode("mac-roman"), "name\nŁukasz\n".encode("utf-16-le"), b"\xff\xfen\0a"],
)
def test_text_that_would_be_misread_is_refused(tmp_path, data):
    (tmp_path / "roster.csv").write_bytes(data)
    with pytest.raises(UserError, match="Save it as 'CSV UTF-8'"):
        read_roster(tmp_path / "roster.csv")


@pytest.mark.parametrize(
    "text",
    [
        "OrgDefinedId,Username,Last Name,First Name,End-of-Line Indicator\n#007,#zs1,Sample,Zoë,#",
        "End-of-Line Indicator,Name,Username,Org Defined ID\n#,Zoë Sample,#zs1,#007",
        "ID number,Username,Name\n# From the registry\n#007,#zs1,Zoë Sample\n",
        "ID number,Username,Name\n007,zs1,Zoë Sample\n#008,bs2,Bo Dropped\n",
    ],
)
def test_a_hash_before_every_id_is_brightspaces_and_before_one_a_comment(tmp_path, text):
    (person,) = read(tmp_path, text)
    assert (person.id, person.number, person.name) == ("zs1", "007", "Zoë Sample")


def test_blackboards_export_gives_the_username_that_its_downloads_use(tmp_path):
    text = (
        '"Last Name"\t"First Name"\t"Username"\t"Student ID"\t"Lab [Total Pts: 9 Score] |12"\n'
        '"Sample"\t"Zoë"\t"zs1"\t"007"\t""\n"Sample"\t"Bo"\t"bs2"\t""\t""\n'
    )
    roster = read(tmp_path, text, "utf-16")
    assert [(p.id, p.login, p.number) for p in roster] == [
        ("007", "zs1", "007"),
        ("bs2", "bs2", ""),
    ]
    assert pair([Handin("zs1", "", "blackboard", "zs1")], roster) == {"zs1": roster[0]}


def test_a_workbook_keeps_the_zeros_that_it_shows(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (["Spring"], ["ID", "First", "Last"], [7, "Zoë", "Sample"], EXPECTED[1]):
        sheet.append(row)
    sheet["A3"].number_format = "000"
    book.save(tmp_path / "roster.xlsx")
    people = read_roster(tmp_path / "roster.xlsx")
    assert [(p.id, p.first_name, p.last_name) for p in people] == EXPECTED


def test_a_canvas_export_pairs_by_user_id(tmp_path):
    roster = read(
        tmp_path,
        "Student,ID,SIS User ID,SIS Login ID,Section\n    Points Possible,,,,\n"
        '"Twin, Al",501,U1,al1,A\n"Twin, Al",502,U2,al2,A\n"Student, Test",9,,abc,A\n',
    )
    assert [person.id for person in roster] == ["al1", "al2"]
    assert pair([Handin("h", "twinal", "canvas", "502")], roster) == {"h": roster[1]}
    assert pair([Handin("h", "twinal", "canvas", "777")], roster[:1]) == {}


def test_a_moodle_worksheet_gives_times_in_utc(tmp_path):
    text = (
        "Identifier,Full name,Last modified (submission)\n"
        'Participant 11,Zoë Sample,"Monday, 4 March 2030, 2:15 PM"\nParticipant 12,Bo Sample,-\n'
    )
    people = read(tmp_path, text, timezone="Europe/Paris")
    assert [(p.moodle_id, p.submitted) for p in people] == [
        ("11", "2030-03-04 13:15:00"),
        ("12", ""),
    ]


def test_names_pair_only_when_they_can_mean_one_person():
    roster = [Person("z1", "Zoë", "Sample"), Person("a1", "Al", "Twin"), Person("a2", "Al", "Twin")]
    handins = [Handin("sample_zoe"), Handin("Al Twin", "Al Twin", "moodle", "5")]
    assert pair(handins, roster) == {"sample_zoe": roster[0]}


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("007,Zoë\nx12,Bo\n", "no row of headings"),
        ("id,name\n", "no students"),
        ("id,name\n1,A\n1,B\n", "line 3: 1 is also on line 2"),
        ("id,Also known as\n1,x\n2,y; x\n", "line 3: x is also given to 1"),
        ("id,name\n1.23E+11,A\n", "line 2: the id 1.23E.11 was rounded"),
        ("id,name\n1,Sample, Al\n", "line 2 has more values"),
        ("id,submitted\n1,03/04/2030 10:00\n", "more than one date"),
    ],
)
def test_a_doubtful_roster_is_refused_with_the_cause(tmp_path, text, says):
    with pytest.raises(UserError, match=says):
        read(tmp_path, text)
