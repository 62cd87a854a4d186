from pathlib import Path

import laspy
import numpy as np
import pytest

import pointwright as pw
from benchmarks.sections import robustness
from pointwright.segment.metrics import Scores

# The mIoU that docs/models.md gives for each change to the test tiles.
PUBLISHED = {
    "as is": 77.6,
    "intensity x 1/256": 77.6,
    "intensity x 16": 77.6,
    "no intensity": 78.0,
    "xyz only": 78.5,
    "a quarter of the points": 79.1,
    "four times the points": 69.4,
    "30% slope": 72.8,
    "0.5% stray points": 78.6,
    "moved by 10^6 m": 77.6,
}
PUBLISHED_JOINED = 76.5


@pytest.fixture(scope="module")
def aerial():
    return pw.load_model("aerial")


@pytest.fixture(scope="module")
def tiles(data):
    paths = sorted(data.glob("aerial/test/*.laz"))
    assert paths
    return [pw.read(path) for path in paths]


def test_a_house_and_a_tree_on_a_lawn_are_found_from_positions_alone(aerial):
    rng = np.random.default_rng(0)
    xyz = rng.uniform(0, 40, (30_000, 3)) * (1, 1, 0.001)
    roof = (np.abs(xyz[:, :2] - 12) < (7, 5)).all(axis=1)
    xyz[roof, 2] += 7 - 0.4 * np.abs(xyz[roof, 1] - 12)
    crown = rng.normal(0, 1.6, (1500, 3)) + np.array([30, 30, 8])
    labels = aerial.segment(pw.PointCloud(np.vstack([xyz, crown]))).labels
    expected = np.append(np.where(roof, 6, 2), np.full(len(crown), 5))
    for label in (2, 5, 6):
        assert (labels[expected == label] == label).mean() > 0.97


def test_an_intensity_of_two_values_is_a_flag_and_changes_no_label(aerial):
    rng = np.random.default_rng(0)
    xyz = rng.uniform(0, 60, (3000, 3)) * (1, 1, 0.002)
    xyz[::7, 2] += rng.uniform(0, 5, len(xyz[::7]))
    flagged = pw.PointCloud(xyz, {"intensity": (xyz[:, 2] > 0.5).astype(np.uint16)})
    expected = aerial.segment(pw.PointCloud(xyz)).confidence
    np.testing.assert_array_equal(aerial.segment(flagged).confidence, expected)


def test_the_model_credits_its_data_and_is_small():
    found = pw.info("aerial")
    assert "IGN" in found.training["credit"]
    assert found.path.stat().st_size < 5_000_000


def test_the_scores_that_are_held_here_are_those_of_the_manual():
    page = (Path(__file__).parents[2] / "docs" / "models.md").read_text("utf-8")
    assert PUBLISHED.keys() == robustness.CHANGES.keys()
    assert [
        miou for miou in (*PUBLISHED.values(), PUBLISHED_JOINED) if f"| {miou:.1f} |" not in page
    ] == []


def test_real_tiles_reach_the_published_score(data):
    scores = pw.evaluate_segment(data / "aerial" / "test", "aerial").scores
    assert scores.miou == pytest.approx(PUBLISHED_JOINED, abs=1)


@pytest.mark.parametrize("change", PUBLISHED)
def test_real_tiles_hold_up_as_other_surveys_would_have_them(aerial, tiles, change):
    rng = np.random.default_rng(0)
    scores = [robustness.score(aerial, tile, robustness.CHANGES[change], rng) for tile in tiles]
    assert Scores.pool(scores).miou == pytest.approx(PUBLISHED[change], abs=1)


@pytest.mark.parametrize("name", ["roof60", "bench", "low10"])
def test_a_wide_roof_a_step_and_low_points_are_told_from_the_ground(aerial, data, name):
    scan = pw.read(data / "cases" / "airborne" / f"{name}.laz")
    assert np.mean(aerial.segment(pw.PointCloud(scan.xyz)).labels == scan.labels) > 0.98


def test_a_real_tile_changes_in_nothing_but_its_class(run, data, tmp_path):
    source = data / "aerial" / "train" / "crop_2.laz"
    assert run("segment", source, "--model", "aerial", "--out", tmp_path / "out.laz").code == 0
    before, after = laspy.read(source), laspy.read(tmp_path / "out.laz")
    for name in set(before.point_format.dimension_names) - {"classification"}:
        np.testing.assert_array_equal(after[name], before[name])
    np.testing.assert_array_equal(after["original_label"], before.classification)
    assert after.header.parse_crs() == before.header.parse_crs()
    assert (after.classification[before.classification == 9] == 9).all()
