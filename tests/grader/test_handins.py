import io
import tarfile
from datetime import datetime

import pytest

from gpumem.errors import UserError
from gpumem.grader.intake.files import Unpacker, Unreadable
from gpumem.grader.intake.handins import open_handins
from gpumem.grader.intake.reading import read_cells


def listing(source):
    with open_handins(source, {"01-tiny"}, source.parent / "out") as handins:
        return {h.id: [file.path for file in Unpacker(10**6).flatten(h.files)] for h in handins}


def archive(tmp_path, files, members):
    return files.write(tmp_path, {"class.zip": files.zipped(members)}) / "class.zip"


def test_folders_and_packed_handins_are_found_and_litter_is_not(tmp_path, files):
    files.write(
        tmp_path,
        {
            "ann/a.ipynb": b"",
            "ann/.ipynb_checkpoints/a-checkpoint.ipynb": b"",
            "bo.zip": files.zipped({"b.ipynb": b"", "__MACOSX/._b.ipynb": b""}),
            "cy/cy.zip": files.zipped({"in.zip": files.zipped({"x\\c.ipynb": b""})}),
            "roster.csv": b"",
        },
    )
    (tmp_path / "nothing").mkdir()
    assert listing(tmp_path) == {
        "ann": ["a.ipynb"],
        "bo": ["bo.zip/b.ipynb"],
        "cy": ["cy.zip/in.zip/x/c.ipynb"],
        "nothing": [],
    }


def test_a_loose_file_of_the_wrong_kind_still_has_an_owner(tmp_path, files):
    files.write(tmp_path, dict.fromkeys(["ann.ipynb.txt", "ann.pdf", "bo.rar", "notes.txt"], b""))
    assert listing(tmp_path) == {"ann": ["ann.ipynb.txt", "ann.pdf"], "bo": ["bo.rar"]}


@pytest.mark.parametrize("wrapper", ["", "Week 3/"])
def test_moodle_names_give_students_and_keep_namesakes_apart(tmp_path, files, wrapper):
    names = [
        "Zoë Sample_11_assignsubmission_file/a.ipynb",
        "Zoë Sample_11_assignsubmission_onlinetext/onlinetext.html",
        "Al Twin_12_assignsubmission_file_/b.ipynb",
        "Al Twin_13_assignsubmission_file_my_1_work.ipynb",
    ]
    assert listing(archive(tmp_path, files, {wrapper + name: b"" for name in names})) == {
        "Zoë Sample": ["a.ipynb", "onlinetext.html"],
        "Al Twin_12": ["b.ipynb"],
        "Al Twin_13": ["my_1_work.ipynb"],
    }


def test_canvas_names_give_students_and_lateness(tmp_path, files):
    names = [
        "sampleann_501_9001_05_1_2_work.ipynb",
        "samplebo_LATE_502_9002_x-1.ipynb",
        "samplecy_503_text.html",
        "LATE_anon_k3Xz9_9004_y.ipynb",
    ]
    path = archive(tmp_path, files, dict.fromkeys(names, b""))
    with open_handins(path, set(), tmp_path / "out") as handins:
        found = [(h.id, h.platform_id, h.late, h.files[0].name) for h in handins]
    assert found == [
        ("anon_k3Xz9", "k3Xz9", True, "y.ipynb"),
        ("sampleann_501", "501", False, "05_1_2_work.ipynb"),
        ("samplebo_502", "502", True, "x-1.ipynb"),
        ("samplecy_503", "503", False, "samplecy_503_text.html"),
    ]


def attempts(tmp_path, files, members):
    with open_handins(archive(tmp_path, files, members), set(), tmp_path / "out") as handins:
        return {(h.id, h.name): [(file.name, file.submitted) for file in h.files] for h in handins}


@pytest.mark.parametrize("name", ["ตัวอย่างสมศักดิ์", "नमूनाप्रिया", "samplezoe\u0331"])
def test_a_canvas_name_may_hold_combining_marks(tmp_path, files, name):
    members = {f"{name}_501_9001_a.ipynb": b"", f"{name}_501_9002_b.py": b""}
    found = attempts(tmp_path, files, members)
    assert found == {(f"{name}_501", name): [("a.ipynb", None), ("b.py", None)]}


def test_blackboards_attempts_are_one_students_each_with_its_time(tmp_path, files):
    members = {
        "Lab_5_s_ann_attempt_2030-03-04-12-00-00.txt": b"Name: Ann (A) Sample (s_ann)\r\nMore: (x)",
        "Lab_5_s_ann_attempt_2030-03-04-12-00-00_my_work.ipynb": b"",
        "Lab_5_s_ann_attempt_2030-03-05-23-59-30_my_work.ipynb": b"",
        "Lab_5_s_bo_attempt_2030-03-04-08-00-00_1_2_b.zip": b"",
    }
    first, second = datetime(2030, 3, 4, 12), datetime(2030, 3, 5, 23, 59, 30)
    assert attempts(tmp_path, files, members) == {
        ("s_ann", "Ann (A) Sample"): [
            ("attempt.txt", first),
            ("my_work.ipynb", first),
            ("my_work.ipynb", second),
        ],
        ("s_bo", ""): [("1_2_b.zip", datetime(2030, 3, 4, 8))],
    }


def test_without_blackboards_receipts_the_title_is_what_all_names_start_with(tmp_path, files):
    names = [f"Lab_5_{user}_attempt_2030-03-04-12-00-00_a.ipynb" for user in ("al_lee", "ann_lee")]
    assert list(listing(archive(tmp_path, files, dict.fromkeys(names, b"")))) == [
        "al_lee",
        "ann_lee",
    ]


@pytest.mark.parametrize("wrapper", ["", "Lab 5 Download/"])
@pytest.mark.parametrize("joint", ["/", " - "])
def test_brightspaces_attempts_are_one_students_and_its_index_is_nobodys(
    tmp_path, files, wrapper, joint
):
    names = [
        "index.html",
        f"41-900 - Ann Sample-Lee - Sep 24, 2030 926 PM{joint}a - 2030 1200.ipynb",
        f"41-900 - Ann Sample-Lee - Sep 25, 2030 1205 AM{joint}a.ipynb",
        f"42-900 - Al Twin - 24 September 2030 2126{joint}b.ipynb",
        f"43-900 - Al Twin - 24 mei 2030 2126{joint}c.ipynb",
    ]
    evening = datetime(2030, 9, 24, 21, 26)
    assert attempts(tmp_path, files, {wrapper + name: b"" for name in names}) == {
        ("Ann Sample-Lee", "Ann Sample-Lee"): [
            ("a - 2030 1200.ipynb", evening),
            ("a.ipynb", datetime(2030, 9, 25, 0, 5)),
        ],
        ("Al Twin_42", "Al Twin"): [("b.ipynb", evening)],
        ("Al Twin_43", "Al Twin"): [("c.ipynb", None)],
    }


def test_a_lone_student_is_not_mistaken_for_a_wrapper(tmp_path, files):
    path = archive(tmp_path, files, {"ann/01-tiny/a.ipynb": b"", "ann/old/b.ipynb": b""})
    assert list(listing(path)) == ["ann"]


def test_no_name_in_an_archive_leads_out_of_a_folder(tmp_path, files):
    path = archive(tmp_path, files, {"../../up/a.ipynb": b"", "/root/../b.ipynb": b""})
    assert listing(path) == {"up": ["a.ipynb"], "root": ["b.ipynb"]}
    assert list(tmp_path.iterdir()) == [path]


def test_links_are_not_followed(tmp_path, files):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as tar:
        link = tarfile.TarInfo("link.ipynb")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "solution.ipynb")
        tar.addfile(link)
        tar.addfile(tarfile.TarInfo("own.ipynb"))
    files.write(tmp_path, {"solution.ipynb": b"{}", "class/ann/a.tar.gz": stream.getvalue()})
    (tmp_path / "class/ann/link.ipynb").symlink_to(tmp_path / "solution.ipynb")
    assert listing(tmp_path / "class") == {"ann": ["a.tar.gz/own.ipynb"]}


def test_bombs_and_broken_archives_are_named(tmp_path, files):
    deep = files.zipped({"a.ipynb": b""})
    for _ in range(5):
        deep = files.zipped({"deep.zip": deep})
    bomb = files.zipped({"a.ipynb": bytes(2 * 10**6)})
    files.write(tmp_path, {"a/bomb.zip": bomb, "a/cut.zip": bomb[:200], "a/deep.zip": deep})
    unpacker = Unpacker(10**6)
    with open_handins(tmp_path, set(), tmp_path / "out") as (handin,):
        assert list(unpacker.flatten(handin.files)) == []
    assert [p.status for _, p in unpacker.problems] == ["too-large", "bad-archive", "bad-archive"]


@pytest.mark.parametrize(
    ("name", "says"), [("absent", "does not exist"), ("cut.zip", "damaged"), ("a.pdf", "neither")]
)
def test_a_bad_source_is_refused_by_name(tmp_path, files, name, says):
    files.write(tmp_path, {"cut.zip": b"PK\3\4", "a.pdf": b"%PDF"})
    with pytest.raises(UserError, match=says):
        listing(tmp_path / name)


WHOLE = (
    '{\n "cells": [\n  {"cell_type": "code", "source": ["é = 1\\r\\n", "2"]}\n ],\n "x": true\n}'
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_notebook_reads_the_same_in_any_encoding(encoding):
    (cell,) = read_cells(WHOLE.replace("\n", "\r\n").encode(encoding), "a")
    assert cell.source == "é = 1\n2"


def test_a_notebook_cut_anywhere_is_called_truncated():
    for length in range(1, len(WHOLE.encode())):
        with pytest.raises(Unreadable) as problem:
            read_cells(WHOLE.encode()[:length], "a")
        assert problem.value.status == "truncated-file", length
