"""The files that the platforms import."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest
from dateutil import parser

from gpumem.grader.intake.person import Person
from gpumem.grader.ledger import GRADED, NOT_GRADED, Entry
from gpumem.grader.reports import sheets
from gpumem.grader.reports.rows import Row
from gpumem.grader.reports.summary import remove_reports

ANN = Person("as1", "Ann", "Sample", "a@example.org", "as1", "007", canvas_id="51", moodle_id="11")
BO = Person("bs2", "Bo", "Sample", "b@example.org", "bs2", moodle_id="12")


def row(person, assignment="one", entry=None, on_roster=True):
    return Row(person, on_roster, assignment, 10, entry or Entry(GRADED), raw_score=7)


@pytest.fixture
def export(tmp_path, files):
    def export(*rows):
        cautions = sheets.write_all(tmp_path, list(rows), {"one", "two"}, frozenset())
        return {path.stem: files.table(path) for path in tmp_path.iterdir()}, " ".join(cautions)

    return export


def column(table, heading):
    return [line[heading] for line in table]


@pytest.mark.parametrize("entry", [Entry(NOT_GRADED), Entry(GRADED, to_decide=["Say."], held=True)])
def test_a_mark_that_is_not_final_is_blank_everywhere(export, entry):
    tables, cautions = export(row(ANN, entry=entry), row(ANN, "two"), row(BO), row(BO, "two"))
    for heading in ("score", "raw_score"):
        assert column(tables["grades"], heading) == ["", "7", "7", "7"]
    assert [*tables["grades"][0].items()][-1] == ("to_decide", " ".join(entry.to_decide))
    assert column(tables["moodle-worksheet"], "Grade") == ["", "14"]
    assert column(tables["moodle"], "one") == column(tables["blackboard"], "one") == ["", "7"]
    assert column(tables["canvas"], "one") == ["10", "", "7"]
    assert column(tables["brightspace"], "one Points Grade") == ["", "7"]
    assert "1 mark(s) are not final" in cautions


def test_the_worksheet_is_newer_than_any_grade_that_moodle_has(export):
    before = datetime.now(UTC).replace(microsecond=0)
    (line,) = export(row(ANN))[0]["moodle-worksheet"]
    assert before <= parser.parse(line["Last modified (grade)"]) <= datetime.now(UTC)


def test_nobody_whom_the_platform_may_not_know_is_exported(export):
    stranger, newcomer = Person("typo"), Person("samplecy_53", "", "samplecy", canvas_id="53")
    tables, _ = export(row(ANN), row(stranger, on_roster=False), row(newcomer, on_roster=False))
    for platform in ("moodle", "blackboard", "brightspace"):
        assert column(tables[platform], "Username") == ["as1"]
    assert column(tables["canvas"], "ID") == ["", "51", "53"]
    assert len(tables["grades"]) == 3


def test_a_name_is_not_passed_off_as_a_username(export):
    tables, _ = export(*(row(p, on_roster=None) for p in (Person("Cy X", "Cy", "X"), Person("d4"))))
    assert column(tables["moodle"], "Username") == ["d4"]


def test_each_column_that_moodle_may_find_users_by_is_full_or_empty(export):
    tables, cautions = export(row(ANN), row(BO), row(Person("9", "Cy", "Sample", number="9")))
    assert [[*line.values()][:3] for line in tables["moodle"]] == [
        ["as1", "", "a@example.org"],
        ["bs2", "", "b@example.org"],
    ]
    assert "Left out of moodle.csv" in cautions and cautions.endswith(": 9")


def test_blackboards_and_brightspaces_files_have_their_documented_form(export, tmp_path):
    export(row(ANN))
    assert (tmp_path / "blackboard.csv").read_bytes() == b'"Username","one"\r\n"as1","7"\r\n'
    assert (tmp_path / "brightspace.csv").read_bytes() == (
        b"OrgDefinedId,Username,one Points Grade,End-of-Line Indicator\r\n007,as1,7,#\r\n"
    )


def test_an_earlier_runs_files_do_not_stay(export, tmp_path):
    assert "moodle-worksheet" in export(row(ANN))[0]
    remove_reports(tmp_path)
    assert not list(tmp_path.iterdir())
    assert "moodle-worksheet" not in export(row(Person("as1")))[0]


def test_extra_credit_does_not_make_moodle_skip_a_student(export):
    tables, said = export(replace(row(ANN), raw_score=11))
    assert column(tables["moodle-worksheet"], "Grade") == ["10"]
    assert column(tables["grades"], "score") == ["11"]
    assert f"these get 10: {ANN.id}" in said
