"""Classes, marks and their file. Nothing here runs a network."""

import os
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import pointwright as pw
from pointwright.segment.marks import read_marks


@pytest.fixture
def scan(tmp_path, village):
    pw.write(village, path := tmp_path / "village.ply")
    return path


@pytest.fixture
def marks(tmp_path):
    return tmp_path / "mine.marks"


def list_marks(session, scan=0):
    names = list(session.class_ids)
    rows, indices = session.get_marks(scan)
    return {int(row): names[index] for row, index in zip(rows, indices, strict=True)}


def test_the_latest_stroke_on_a_row_decides_and_undo_brings_back_the_one_before(village):
    session = pw.teach(village)
    session.mark([3, 1, 2, 1], "a")
    session.mark(2, "b")
    session.unmark([3, 9])
    assert list_marks(session) == {1: "a", 2: "b"}
    assert session.undo()
    assert session.undo()
    assert list_marks(session) == {1: "a", 2: "a", 3: "a"}
    assert session.class_ids == {"a": 3}
    assert session.undo()
    assert not session.undo()


def test_a_class_keeps_its_marks_under_a_new_name_and_loses_them_when_removed(village):
    session = pw.teach(village)
    session.mark(1, "a")
    session.mark(2, "b")
    session.rename_class("a", "c")
    session.remove_class("b")
    session.add_class("b", id=40)
    assert session.class_ids == {"c": 3, "b": 40}
    assert session.count_marks() == {"c": 1, "b": 0}
    session.undo()
    session.undo()
    assert list_marks(session) == {1: "c", 2: "b"}


def test_new_classes_of_a_las_scan_get_ids_with_no_other_meaning(tmp_path, village):
    pw.write(pw.PointCloud(village.xyz, {"label": np.full(len(village), 64)}), tmp_path / "a.laz")
    session = pw.teach(tmp_path / "a.laz")
    ids = [session.add_class(name) for name in ("hose", "Building", "17", "2024")]
    assert ids == [65, 6, 17, 66]
    with pytest.raises(pw.UsageError, match="0 to 255"):
        session.add_class("pipe", id=256)


@pytest.mark.parametrize(
    ("rows", "name"),
    [(-1, "a"), (10**6, "a"), ([0.5], "a"), ([True], "a"), ([[1]], "a"), (1, " "), (1, 5)],
)
def test_a_wrong_stroke_is_refused_and_leaves_nothing(village, rows, name):
    session = pw.teach(village)
    with pytest.raises(pw.UsageError):
        session.mark(rows, name)
    assert not session.can_undo


def test_a_new_session_goes_on_from_the_file_even_after_the_folder_has_moved(scan, marks):
    session = pw.teach(scan, marks=marks)
    assert not marks.exists()
    session.mark(np.arange(2000, 7000), "<b>é")
    session.mark(5, "b")
    moved = scan.parent / "moved"
    moved.mkdir()
    for file in (scan, marks):
        shutil.move(file, moved)
    again = pw.teach(moved / scan.name, marks=moved / marks.name)
    assert list_marks(again) == list_marks(session)
    again.undo()
    stored = read_marks(moved / marks.name)
    assert stored.classes.names == ("<b>é",)
    assert stored.scans[0].path == moved / scan.name
    assert np.array_equal(stored.scans[0].rows, np.arange(2000, 7000))
    assert (moved / marks.name).stat().st_size < 20_000


def test_two_sessions_on_one_file_lose_no_stroke(scan, marks):
    first, second = pw.teach(scan, marks=marks), pw.teach(scan, marks=marks)
    first.mark(1, "a")
    second.mark(2, "b")
    first.mark(3, "b")
    assert list_marks(pw.teach(scan, marks=marks)) == {1: "a", 2: "b", 3: "b"}
    assert first.class_ids == {"a": 3, "b": 4}


def test_a_write_that_was_cut_off_leaves_the_earlier_strokes(scan, marks, tmp_path):
    pw.teach(scan, marks=marks).mark(1, "a")
    with closing(sqlite3.connect(marks)) as database:
        # The tiny cache makes SQLite change the file before the commit, which never comes.
        database.execute("PRAGMA cache_size = 1")
        database.execute("UPDATE log SET entry = ?", ("x" * 100_000,))
        for suffix in ("", "-journal"):
            shutil.copy(f"{marks}{suffix}", tmp_path / f"killed.marks{suffix}")
    assert (tmp_path / "killed.marks").stat().st_size > 100_000
    assert list_marks(pw.teach(scan, marks=tmp_path / "killed.marks")) == {1: "a"}


def test_a_stroke_that_cannot_be_stored_is_not_taken_and_a_deleted_file_comes_back(scan, marks):
    session = pw.teach(scan, marks=marks)
    session.mark(1, "a")
    marks.unlink()
    marks.mkdir()
    with pytest.raises(pw.FileError, match="cannot write"):
        session.mark(2, "b")
    assert list_marks(session) == {1: "a"}
    marks.rmdir()
    session.mark(3, "a")
    assert read_marks(marks).scans[0].rows.tolist() == [1, 3]


def test_marks_for_other_points_or_another_model_are_refused(scan, marks, village, other_village):
    pw.teach(scan, marks=marks).mark(1, "a")
    before = marks.read_bytes()
    with pytest.raises(pw.DataError, match="not among these scans"):
        pw.teach(other_village, marks=marks)
    with pytest.raises(pw.DataError, match="begun with no `model=`"):
        pw.teach(scan, "aerial", marks=marks)
    assert list_marks(pw.teach([other_village, scan], marks=marks), scan=1) == {1: "a"}
    pw.write(village.take(slice(None, None, -1)), scan)
    with pytest.raises(pw.DataError, match=r"village\.ply has changed"):
        pw.teach(scan, marks=marks)
    with pytest.raises(pw.DataError, match="has changed"):
        read_marks(marks).scans[0].check(pw.read(scan))
    assert marks.read_bytes() == before


def test_a_foreign_or_newer_file_is_refused_and_left_as_it_is(scan, marks):
    marks.write_bytes(b"notes" * 100)
    with pytest.raises(pw.FileError, match="not a marks file"):
        pw.teach(scan, marks=marks)
    assert marks.read_bytes() == b"notes" * 100
    marks.unlink()
    pw.teach(scan, marks=marks).mark(1, "a")
    with closing(sqlite3.connect(marks)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(pw.FileError, match="newer release"):
        pw.teach(scan, marks=marks)


@pytest.mark.skipif(os.name == "nt", reason="its file names are always Unicode")
def test_a_name_that_is_not_unicode_is_stored(village, marks):
    cloud = pw.PointCloud(village.xyz, name=os.fsdecode(b"caf\xe9"))
    pw.teach(cloud, marks=marks).mark(1, "a")
    assert list_marks(pw.teach(cloud, marks=marks)) == {1: "a"}
