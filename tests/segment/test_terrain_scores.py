import json

import numpy as np
import pytest
from typer.testing import CliRunner

import pointwright as pw
from pointwright.cli.app import app
from pointwright.io.chunked import open_spill_file
from pointwright.segment.classes import LabelMap
from pointwright.segment.ground_class import GroundClasses, find_ground_classes
from pointwright.segment.terrain_comparison import TerrainComparison

NAMES = ("ground", "water", "building", "tree")
GROUND, WATER, BUILDING, TREE = range(4)
IDS = {"ground": (2, 8), "water": (9,), "building": (6, 1), "tree": (5, 1, 8)}


@pytest.fixture
def compare(tmp_path):
    def of(xyz, labels, predicted, chunks=1, ids=IDS):
        (classes,) = LabelMap.make_all(NAMES, [ids])
        with open_spill_file(tmp_path) as spill:
            comparison = TerrainComparison(GroundClasses("ground", "water"), classes, spill)
            for rows in np.array_split(np.random.default_rng(0).permutation(len(xyz)), chunks):
                truth = classes.indices(labels[rows])
                comparison.add_points(xyz[rows], labels[rows], truth, predicted[rows])
            return comparison.compute_scores()

    return of


def make_hall(side=100, roof=20, middle=200):
    """A point in the middle of each 1 m cell of a slope, with a roof 10 m above it."""
    xy = np.mgrid[:side, :side].reshape(2, -1).T + 0.5 - side / 2
    is_roof = np.abs(xy).max(axis=1) < roof / 2
    return np.column_stack([xy + middle, xy[:, 0] / 5 + 10 * is_roof]), np.where(is_roof, 6, 2)


@pytest.mark.parametrize("middle", [200, 0, -512 * 9000])
def test_a_roof_left_in_the_ground_is_off_by_its_area_also_where_blocks_meet(compare, middle):
    xyz, labels = make_hall(middle=middle)
    scores = compare(xyz, labels, np.full(len(xyz), GROUND), chunks=3)
    assert scores == pw.TerrainScores(10_000, 400, 10_000, 400)
    assert (scores.ground_error, scores.terrain_off) == (4, 4)


def test_the_terrain_is_compared_under_a_roof_that_is_wider_than_the_margin(compare):
    xyz, labels = make_hall(side=180, roof=160, middle=0)
    scores = compare(xyz, labels, np.where(labels == 2, GROUND, BUILDING))
    assert scores == pw.TerrainScores(180**2, 0, 180**2, 0)


def test_far_outliers_add_no_cells(compare):
    xyz, labels = make_hall()
    far = np.array([[1e4, 1e4, 0], [-1e7, 300, 50], [1e30, -1e30, 1e30]])
    scores = compare(np.vstack([xyz, far]), np.append(labels, [2] * 3), np.full(10_003, GROUND))
    assert (scores.cells, scores.wrong_cells) == (10_000, 400)


def test_ground_that_is_missed_at_the_edge_or_everywhere_is_off(compare):
    xyz, labels = make_hall(roof=0)
    # The slope rises by 0.5 m within two cells of the last point that was found.
    assert compare(xyz, labels, np.where(xyz[:, 0] < 200, GROUND, TREE)).terrain_off == 48
    assert compare(xyz, labels, np.full(len(xyz), TREE)).terrain_off == 100


def test_water_is_terrain_and_is_left_out_of_the_ground_error(compare):
    xyz, labels = make_hall()
    labels[labels == 6] = 9
    without_water = {"ground": (2,), "building": (6,)}
    for ids in (IDS, without_water):
        scores = compare(xyz, labels, np.full(len(xyz), GROUND), ids=ids)
        assert scores == pw.TerrainScores(9600, 0, 10_000, 0)


def test_a_shared_id_counts_against_ground_only_if_it_cannot_be_ground(compare):
    xyz, labels = make_hall()
    predicted = np.full(len(xyz), GROUND)
    assert compare(xyz, np.where(labels == 6, 1, 2), predicted).wrong_points == 400
    scores = compare(xyz, np.where(labels == 6, 8, 2), predicted)
    assert (scores.points, scores.wrong_points) == (9600, 0)


def test_no_figure_is_given_without_true_ground_or_for_a_tiny_scan(compare):
    xyz, labels = make_hall(side=8, roof=2)
    assert compare(xyz, np.full(64, 6), np.full(64, GROUND)) is None
    assert compare(xyz, labels, np.full(64, GROUND)).as_dict()["terrain_off"] is None


@pytest.mark.parametrize(
    ("ids", "is_las", "expected"),
    [
        ({"Ground": [0], "wall": [1]}, False, ("Ground", None)),
        ({"sol": [2], "bâtiment": [6], "eau": [9]}, True, ("sol", "eau")),
        ({"1": [1], "2": [2]}, True, ("2", None)),
        ({"1": [1], "2": [2]}, False, None),
        ({"leg": [0], "canopy": [1], "shield": [2]}, True, None),
        ({"road": [1], "car": [2], "pole": [3]}, True, None),
        ({"road": [40], "terrain": [72]}, True, None),
    ],
)
def test_the_ground_is_known_by_its_name_or_by_its_asprs_id(ids, is_las, expected):
    assert find_ground_classes(ids, is_las) == expected


def test_evaluate_gives_the_same_terrain_in_feet_with_y_up_and_streamed(
    model, model_path, yard, tmp_path, monkeypatch
):
    scan = yard(5)
    scan.fields["label"][scan.fields["label"] == 14] = 4  # The bushes are now mounds.
    expected = model.score(scan).terrain
    wrong = (model.segment(scan).labels == 4) != (scan.labels == 4)
    assert expected.ground_error == pytest.approx(100 * wrong.mean())
    assert 500 < expected.cells <= 24**2
    assert 3 < expected.terrain_off < 30

    turned = pw.PointCloud(scan.xyz[:, [0, 2, 1]] * (1, 1, -1) / 0.3048, scan.fields)
    pw.write(turned, tmp_path / "a.ply")
    monkeypatch.setattr("pointwright.io.reading.WHOLE_POINTS", 1000)
    command = f"evaluate segment {tmp_path} --model {model_path} --units ft --up y".split()
    found = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    assert found["terrain"] == found["files"][0]["terrain"]
    assert found["terrain"]["cells"] == pytest.approx(expected.cells, rel=0.03)
    assert found["terrain"]["terrain_off"] == pytest.approx(expected.terrain_off, abs=2)
    table = CliRunner().invoke(app, command).stdout
    assert "Ground error  Terrain off" in table
    assert f"{found['terrain']['terrain_off']:.1f}\n" in table
