from pathlib import Path

import numpy as np
import pytest

import pointwright as pw
from pointwright.segment.classes import Classes


def agreement(one, other):
    return (one.labels == other.labels).mean()


def test_an_unseen_scan_comes_back_in_the_users_own_ids(model, yard):
    scan = yard(10)
    result = model.segment(scan)
    assert set(result.labels) == {4, 12, 14}
    assert agreement(result, scan) > 0.95
    np.testing.assert_array_equal(result.xyz, scan.xyz)
    np.testing.assert_array_equal(result.field("original_label"), scan.labels)
    assert 0.25 <= result.confidence.min() <= result.confidence.max() <= 1


def test_two_runs_give_the_same_labels(model_path, model, yard):
    first, second = model.segment(yard(10)), pw.load_model(model_path).segment(yard(10))
    np.testing.assert_array_equal(first.labels, second.labels)
    np.testing.assert_array_equal(first.confidence, second.confidence)


@pytest.mark.parametrize("shift", [(0, 0, 1500), (1e6, -1e6, 0)])
def test_a_moved_scan_gets_the_same_labels(model, yard, shift):
    scan = yard(10)
    moved = pw.PointCloud(scan.xyz + shift, scan.fields)
    assert agreement(model.segment(moved), model.segment(scan)) > 0.9999


def test_feet_and_another_intensity_scale_get_the_same_labels(model, yard):
    scan = yard(10)
    other = pw.PointCloud(scan.xyz / 0.3048, {"Reflectance": scan.intensity * 4000 - 900})
    assert agreement(model.segment(other, units="ft"), model.segment(scan)) > 0.999


@pytest.mark.parametrize("count", [0, 1, 15])
@pytest.mark.parametrize("identical", [False, True])
def test_tiny_clouds_get_one_label_a_row(model, count, identical):
    xyz = np.random.default_rng(0).uniform(1, 1 if identical else 5, (count, 3))
    result = model.segment(pw.PointCloud(xyz, {"intensity": np.ones(count)}))
    assert len(result.labels) == count
    assert set(result.labels) <= {4, 12, 14, 20}
    assert np.isfinite(result.confidence).all()


def test_rows_with_no_position_keep_their_place_and_change_no_other(model, yard):
    scan = yard(10)
    blanks = [(np.nan, 1, 1), (1, np.inf, 1), (0, 0, 0), (np.nan,) * 3]
    places = [0, 50, 50, len(scan)]
    holed = pw.PointCloud(
        np.insert(scan.xyz, places, blanks, axis=0),
        {"intensity": np.insert(scan.intensity, places, np.nan)},
    )
    expected = np.insert(model.segment(scan).labels, places, 0)
    np.testing.assert_array_equal(model.segment(holed).labels, expected)


def test_the_unlabelled_id_is_never_a_class():
    assert Classes.from_ids([1, 2]).unlabelled_id == 0
    assert Classes.from_ids([0, 2]).unlabelled_id == 255
    assert Classes.from_ids([0, 255]).unlabelled_id == 254


def test_points_far_astray_and_unreadable_intensities_spoil_nothing(model, yard):
    scan = yard(10)
    strays = [(1e9, 0, 0), (-3e38, 3e38, 1), (1e300, -1e308, 5), (20, 20, 9000), (4e4, 12, 10)]
    intensity = np.append(scan.intensity, [np.nan, np.inf, 1, 1, 1])
    result = model.segment(pw.PointCloud(np.vstack([scan.xyz, strays]), {"intensity": intensity}))
    assert (result.labels[:-5] == scan.labels).mean() > 0.95
    assert np.isfinite(result.confidence).all()


def test_tiles_give_what_the_whole_scan_does(model, yard, monkeypatch):
    scan = yard(11, side=110.0)
    whole, calls, predictor = model.segment(scan, tile_voxels=10**7), [], model.predictor
    monkeypatch.setattr(model, "predictor", lambda graph: calls.append(1) or predictor(graph))
    tiled = model.segment(scan, tile_voxels=30_000)
    assert len(calls) >= 4
    assert agreement(tiled, whole) > 0.999
    assert np.abs(tiled.confidence - whole.confidence).mean() < 0.003


@pytest.mark.parametrize("blank", [False, True])
def test_a_field_that_the_model_needs_is_named(model, yard, blank):
    xyz = yard(10).xyz
    fields = {"intensity": np.zeros(len(xyz))} if blank else {}
    with pytest.raises(pw.DataError, match="intensity"):
        model.segment(pw.PointCloud(xyz, fields))


@pytest.mark.parametrize("given", ["tile.laz", Path("tile.laz"), np.zeros((5, 3))])
def test_anything_but_a_cloud_is_refused_with_the_function_for_files(model, given):
    with pytest.raises(pw.UsageError, match=r"pointwright\.read.*segment_files"):
        model.segment(given)
    with pytest.raises(pw.UsageError, match="evaluate_segment"):
        model.score(given)


def test_a_model_its_classes_and_its_scores_describe_themselves_in_a_line(model, yard):
    assert repr(model.classes) == "Classes(ground: [4], wall: [12, 13], bush: [14], car: [20])"
    assert repr(model).startswith("SegmentModel(network='swift', voxel=")
    assert repr(Classes.from_ids(range(200))).endswith("15: [15], and 184 more)")
    scores = model.score(yard(10))
    assert repr(scores).startswith(f"Scores(miou={scores.miou:.1f}, oa=")
