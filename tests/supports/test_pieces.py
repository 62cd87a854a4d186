"""A face in several files, against the same face in one."""

import json

import numpy as np
import pytest

import pointwright as pw
from pointwright.errors import DataError, UsageError
from pointwright.geometry.transforms import rotation_about_z
from pointwright.io.joining import drop_repeated_points, join_clouds
from pointwright.supports.piece_checks import count_covered_pieces


def positions(survey):
    return np.array([[one.figures[axis].value for axis in "xyz"] for one in survey.supports])


def part(face, low, high, **fields):
    kept = (face.places > low) & (face.places <= high)
    extra = {name: np.full(kept.sum(), value) for name, value in fields.items()}
    return pw.PointCloud(face.cloud.xyz[kept], {"label": face.cloud.labels[kept]} | extra)


def test_overlapping_pieces_of_any_formats_give_the_whole_face_and_keep_their_fields(
    sound, run, tmp_path
):
    folder = tmp_path / "pieces"
    folder.mkdir()
    pw.write(part(sound, -99, 2.7, shift=7), folder / "a.laz")
    pw.write(part(sound, 2.1, 4, heat=21.5), folder / "b.ply")
    pw.write(part(sound, 4, 99, Heat=30.0), folder / "c.npz")
    pw.write(pw.read(folder / "b.ply"), folder / "copy of b.las")
    options = "--support", sound.sheet, "--use-labels", "--out", folder / "survey", "--json"
    first = json.loads(run("measure", folder, *options).stdout)
    labelled = pw.read(folder / "survey" / "labelled.laz")

    assert len(labelled) == len(sound.cloud)
    assert np.bincount(labelled.labels).tolist() == np.bincount(sound.cloud.labels).tolist()
    assert (labelled.fields["shift"] == 7).sum() == (sound.places <= 2.7).sum()
    assert (labelled.fields["heat"] == 30).sum() == (sound.places > 4).sum()
    assert np.isnan(labelled.fields["heat"]).sum() == (sound.places <= 2.7).sum()
    found = [[one["figures"][axis]["value"] for axis in "xyz"] for one in first["supports"]]
    np.testing.assert_allclose(found, sound.true("x", "y", "z"), atol=0.03)
    assert (first["scan"], first["scan_defects"]) == ("a.laz and 2 more", [])

    # The survey that now lies in the folder is no piece, and nor is a file that is named twice.
    again = pw.measure([folder, folder / "a.laz"], sound.sheet, use_labels=True)
    assert (positions(again).tolist(), again.scan) == (found, first["scan"])


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda xyz: xyz + np.array([300, 0, 0]), "no piece joins them"),
        (lambda xyz: xyz * 1000, "m high"),
        (lambda xyz: (xyz - xyz.mean(0)) / 0.3048 + xyz.mean(0), "m high"),
        (lambda xyz: (xyz - xyz.mean(0)) @ rotation_about_z(1) + xyz.mean(0), "in line"),
    ],
)
def test_a_piece_in_other_units_or_another_place_is_refused(faulty, change, named):
    right, left = part(faulty, -99, 13), part(faulty, 4, 99)
    moved = pw.PointCloud(change(left.xyz), left.fields, name="left.ply")
    with pytest.raises(DataError, match=named) as refusal:
        faulty.measure([right, moved])
    assert "left.ply" in str(refusal.value)


def test_pieces_that_each_have_their_own_frame_are_refused_or_noted(faulty):
    heads = faulty.true("x", "y", "z")
    right, left = part(faulty, -99, 5.5), part(faulty, 8.5, 99)
    right = pw.PointCloud(right.xyz - heads[2], right.fields)
    for angle in (1.2, np.pi):
        turned = (left.xyz - heads[10]) @ rotation_about_z(angle)
        with pytest.raises(DataError, match="supports in back are turned"):
            faulty.measure([right, pw.PointCloud(turned, left.fields, name="back")])
    abutting = [part(faulty, -99, 7), part(faulty, 5, 99)]
    shifted = pw.PointCloud(left.xyz - heads[10], left.fields)
    assert (count_covered_pieces([right, shifted]), count_covered_pieces(abutting)) == (1, 0)


def test_pieces_that_cannot_be_joined_are_named(sound, tmp_path):
    right, left = part(sound, -99, 3), part(sound, 3, 99)
    with pytest.raises(DataError, match="bare has no labels"):
        sound.measure([right, pw.PointCloud(left.xyz, name="bare")])
    with pytest.raises(UsageError, match="give it alone"):
        sound.measure([right, tmp_path / "run.mcap"])
    with pytest.raises(UsageError, match="no scan"):
        sound.measure([])
    right.crs, left.crs = "EPSG:32633", "EPSG:32634"
    with pytest.raises(DataError, match=r"zone 33N.*zone 34N"):
        sound.measure([right, left])


def test_only_points_of_an_earlier_cloud_are_dropped():
    first = pw.PointCloud([[1, 2, 3], [1, 2, 3], [4, 5, 6]])
    second = pw.PointCloud([[4.0002, 5, 6], [4.002, 5, 6], [np.nan, 0, 0]])
    kept = drop_repeated_points([first, second, first.copy()], 0.001)
    assert [len(cloud) for cloud in kept] == [3, 2]
    assert kept[1].xyz[0, 0] == 4.002


def test_fields_of_one_name_that_cannot_be_one_column_stay_apart():
    first = pw.PointCloud([[1, 2, 3]], {"class": [2], "tag": ["a"], "normal": [[0, 0, 1]]})
    second = pw.PointCloud([[4, 5, 6]], {"tag": [5]})
    joined, partial = join_clouds([first, second])
    assert {name: values.tolist() for name, values in joined.fields.items()} == {
        "label": [2, 255],
        "tag": ["a", ""],
        "tag_2": [0, 5],
        "normal": [[0, 0, 1], [0, 0, 0]],
    }
    assert set(partial) == set(joined.fields)
