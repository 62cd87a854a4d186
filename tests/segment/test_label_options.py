"""Supplier classes, `keep`, `vegetation_heights` and `extra_fields`."""

import json

import numpy as np
import pytest

import pointwright as pw
from pointwright.io import reading
from pointwright.segment import streaming
from pointwright.segment.classes import Classes
from pointwright.segment.model import SegmentModel


def rename_classes(model, wall_id, supplier_classes=("wall", "water")):
    """The yard model, with ASPRS's ids. It predicts walls, but never water."""
    ids = {"ground": [2], "wall": [wall_id], "vegetation": [5, 3, 4], "water": [9]}
    update = {"classes": Classes.from_id_lists(ids), "supplier_classes": supplier_classes}
    return SegmentModel(model.spec.model_copy(update=update), model.predictor)


@pytest.fixture
def as_las(tmp_path):
    def convert(cloud, classes=None):
        if classes is not None:
            cloud = pw.PointCloud(cloud.xyz, {"intensity": cloud.intensity, "label": classes})
        pw.write(cloud, tmp_path / "converted.las")
        return pw.read(tmp_path / "converted.las")

    return convert


def test_a_suppliers_class_wins_only_if_the_model_lists_it(model, yard, as_las):
    scan = yard(3, side=12.0, ids=(1, 1, 1))
    scan.fields["label"][:50] = 9
    scan, trusting = as_las(scan), rename_classes(model, 17)
    assert (trusting.segment(scan).labels[:50] == 9).all()
    assert not (trusting.segment(scan, relabel_all=True).labels == 9).any()
    assert not (rename_classes(model, 17, ()).segment(scan).labels == 9).any()


def test_supplied_noise_steers_nothing_and_other_supplier_classes_are_scored(model, yard, as_las):
    scan, trusting = as_las(yard(3, side=12.0, ids=(2, 9, 5))), rename_classes(model, 7)
    scan.fields["classification"][:200] = 7
    scan.xyz[:200, 2] -= 3.3
    without = trusting.segment(scan.take(slice(200, None)))
    for relabel_all in (False, True):
        result = trusting.segment(scan, relabel_all=relabel_all)
        is_free = scan.labels[200:] != 9
        np.testing.assert_array_equal(result.confidence[200:][is_free], without.confidence[is_free])
    scores = trusting.score(scan)
    assert scores.confusion[3].sum() == (scan.labels == 9).sum()
    assert scores.not_scored["withheld_or_noise"] == 200


@pytest.mark.parametrize("wall_id", [7, 17])
def test_a_second_run_predicts_its_own_supplier_classes_again(model, yard, as_las, wall_id):
    scan = yard(3, side=12.0, ids=(1, 1, 1))
    scan.fields["label"][:50] = 9
    trusting = rename_classes(model, wall_id)
    first = as_las(trusting.segment(as_las(scan)))
    assert (first.labels == wall_id).sum() > 300
    np.testing.assert_array_equal(trusting.segment(first).confidence, first.confidence)
    ground = np.flatnonzero(first.labels == 2)[0]
    first.fields["classification"][ground] = wall_id  # As if an earlier model had erred.
    second = trusting.segment(first)
    assert second.labels[ground] == 2
    assert (second.labels[:50] == 9).all()
    second.fields["classification"][ground] = 9  # `model_label` shows that this is a correction.
    assert trusting.segment(second).labels[ground] == 9


def test_a_spec_without_supplier_classes_is_stored_as_before(model):
    assert "supplier_classes" not in model.spec.model_dump_json()
    spec = rename_classes(model, 17).spec
    assert type(spec).model_validate_json(spec.model_dump_json()).supplier_ids == [17, 9]
    other = Classes.from_id_lists({"car": [9], "wall": [30]})
    assert spec.model_copy(update={"classes": other}).supplier_ids == [30]


@pytest.mark.parametrize(
    "words", ["--keep 50 60", "--keep 50,60", "--keep 50 --keep 60", "--keep=50 60"]
)
def test_keep_leaves_classes_in_any_format(run, model_path, yard, tmp_path, words):
    scan = yard(3, side=10.0, ids=(70, 50, 60))
    pw.write(scan, tmp_path / "a.ply")
    out = tmp_path / "b.ply"
    done = run("segment", *words.split(), tmp_path / "a.ply", "--model", model_path, "--out", out)
    assert "1,300 kept their class\n" in done.stdout.replace(";", "\n")
    result, is_kept = pw.read(out), scan.labels != 70
    np.testing.assert_array_equal(result.labels[is_kept], scan.labels[is_kept])
    assert not result.confidence[is_kept].any()
    assert (result.labels[~is_kept] == 4).mean() > 0.95


def test_a_file_with_only_kept_classes_is_written(run, model_path, yard, tmp_path):
    pw.write(yard(3, side=10.0, ids=(4, 4, 4)), tmp_path / "a.las")
    options = "--model", model_path, "--out", tmp_path / "b.las", "--relabel-all", "--json"
    done = run("segment", tmp_path / "a.las", "--keep", "4", *options)
    assert json.loads(done.stdout)["files"][0]["kept_class"] == 3800


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("--keep ground", "takes class ids"),
        ("--keep 99999999999", "must be from"),
        ("--vegetation-heights 2 0.5", "the lower first"),
        ("--vegetation-heights nan 2", "the lower first"),
        ("--vegetation-heights 0.5 2", "needs a model with ground"),
    ],
)
def test_wrong_options_are_refused_in_one_line(run, model_path, yards, tmp_path, words, reason):
    done = run("segment", yards, "--model", model_path, "--out", tmp_path / "out", *words.split())
    assert (done.code, len(done.stderr.splitlines())) == (2, 1)
    assert reason in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("unit", "is_streamed"), [("m", False), ("ft", False), ("ft", True)])
def test_vegetation_is_split_by_its_height_above_a_slope(
    model, yard, monkeypatch, unit, is_streamed
):
    if is_streamed:
        monkeypatch.setattr(reading, "WHOLE_POINTS", 5000)
        monkeypatch.setattr(streaming, "BLOCK_POINTS", 5000)
    flat = yard(3, side=20.0, ids=(2, 17, 1))
    heights, xyz = flat.xyz[:, 2] - 10.015, flat.xyz.copy()
    xyz[:, 2] += 0.2 * xyz[:, 0]
    scan = pw.PointCloud(xyz / {"m": 1, "ft": 0.3048}[unit], flat.fields)
    options = {"units": unit, "keep": [2, 17], "tile_voxels": 5000}
    trusting = rename_classes(model, 17)
    plain = trusting.segment(scan, **options).labels
    split = trusting.segment(scan, vegetation_heights=(2.6, 3.4), **options).labels
    np.testing.assert_array_equal(split[plain != 5], plain[plain != 5])
    is_clear = (plain == 5) & (np.abs(np.abs(heights - 3) - 0.4) > 0.05)
    expected = 3 + np.digitize(heights[is_clear], (2.6, 3.4))
    assert np.bincount(expected)[3:].min() > 100
    assert (split[is_clear] == expected).mean() > 0.995


def test_without_extra_fields_only_the_labels_change(model, yard, as_las):
    scan = yard(3, side=10.0)
    scan.fields["confidence"] = np.arange(len(scan), dtype=np.uint16)  # A scanner's own.
    result = model.segment(scan, extra_fields=False)
    assert set(result.fields) == set(scan.fields)
    np.testing.assert_array_equal(result.confidence, scan.confidence)
    plain = as_las(yard(3, side=10.0, ids=(1, 1, 1)))
    first = as_las(model.segment(plain))
    again = as_las(model.segment(first, extra_fields=False))
    assert set(again.fields) == set(plain.fields)
    np.testing.assert_array_equal(again.labels, first.labels)
