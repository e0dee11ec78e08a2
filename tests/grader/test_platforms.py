"""A term in which each week comes from another platform, graded from end to end."""

import pytest
from nbgrader.api import Gradebook

from gpumem.grader.pipeline import grade

pytestmark = pytest.mark.slow


def test_a_student_keeps_a_hand_mark_from_platform_to_platform(
    tiny_course, tmp_path, notebook, files
):
    out = tmp_path / "out"

    def week(download, roster):
        files.write(tmp_path, {"in.zip": files.zipped(download), "roster.csv": roster.encode()})
        return " ".join(grade(tmp_path / "in.zip", out, roster=tmp_path / "roster.csv", jobs=1))

    attempts = {
        "Lab_1_zs1_attempt_2030-03-04-12-00-00_a.ipynb": notebook(double="def double(x): pass"),
        "Lab_1_zs1_attempt_2030-03-05-09-30-00_a.ipynb": notebook(),
        "Lab_1_zs1_attempt_2030-03-05-09-30-00.txt": "Name: Zoë Sample (zs1)\n".encode(),
    }
    week(attempts, "Username,Name,Email\nzs1,Zoë Sample,z@example.org\n")
    row = files.grades(out)["zs1"]
    assert (row["score"], row["timestamp"]) == ("10", "2030-03-05 09:30:00")
    with Gradebook(f"sqlite:///{out}/gradebook.db", "gpumem") as book:
        book.find_grade("double-check", "01-tiny", "01-tiny", "zs1").manual_score = 1
        book.db.commit()
        marked = book.find_submission("01-tiny", "zs1").score
    assert marked < 10

    other = notebook("02-other")
    week(
        {"Zoë Wed_57_assignsubmission_file/b.ipynb": other},
        "Identifier,Full name,Email address\nParticipant 57,Zoë Wed,z@example.org\n",
    )
    assert (files.scores(out), files.scores(out, "02-other")) == ({"zs1": marked}, {"zs1": 1})

    said = week(
        {"index.html": b"", "41-900 - Al Twin - Mar 18, 2030 926 PM/b.ipynb": other},
        "OrgDefinedId,Username,Name,Email\n#7,#zw9,Zoë Wed,z@example.org\n"
        "#8,#al1,Al Twin,\n#9,#al2,Al Twin,\n",
    )
    assert "'Al Twin' may be that of 'al1' or 'al2'" in said
    assert [[*line.values()][1:4] for line in files.table(out / "brightspace.csv")] == [
        ["al1", "", ""],
        ["al2", "", ""],
        ["zw9", f"{marked:g}", "1"],
    ]
    assert not (out / "moodle-worksheet.csv").exists()
