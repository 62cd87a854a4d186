"""The shipped `street` and `general` models."""

from pathlib import Path

import numpy as np
import pytest

import pointwright as pw
from pointwright.segment.classes import Classes
from pointwright.segment.metrics import Scores
from shipped.street.dataset import CLASSES

PUBLISHED_MIOU = 56.8
SCORED = ("vehicle", "road", "sidewalk", "building", "vegetation", "terrain", "pole")
TWO_WHEELERS = (11, 15)


@pytest.fixture(scope="module")
def street():
    return pw.load_model("street")


@pytest.mark.parametrize("name", ["street", "general"])
def test_the_model_credits_its_data_is_small_and_needs_no_field(name):
    found = pw.info(name)
    assert "PandaSet" in found.training["credit"]
    assert found.path.stat().st_size < 5_000_000
    assert all(field.optional for field in pw.load_model(name).spec.inputs)


def test_street_writes_the_ids_of_semantic_kitti(street):
    assert street.spec.classes.written_ids == [10, 30, 40, 48, 50, 70, 72, 80, 99]


def test_an_unseen_simulated_street_is_labelled_from_positions_alone(street):
    pytest.importorskip("embreex")
    from shipped.street.simulation import simulate_street

    scan = simulate_street(1_000_000)[0]
    labels = street.segment(pw.PointCloud(scan.xyz)).labels
    for label in (10, 40, 50, 70):
        assert (labels[scan.labels == label] == label).mean() > 0.7


def test_real_sweeps_reach_the_published_score(street, data):
    classes = Classes(names=tuple(CLASSES), ids=tuple(map(tuple, CLASSES.values())))
    scored = [classes.names.index(name) for name in SCORED]
    parts = []
    for path in sorted(data.glob("street/test/*/velodyne/*.bin")):
        scan = pw.read(path)
        truth, found = classes.indices(scan.labels), classes.indices(street.segment(scan).labels)
        rows = np.isin(truth, scored) & ~np.isin(scan.labels, TWO_WHEELERS)
        parts.append(Scores.from_indices(classes.names, truth[rows], found[rows]))
    assert Scores.pool(parts).iou[scored].mean() == pytest.approx(PUBLISHED_MIOU, abs=1)


def test_the_score_that_is_held_here_is_that_of_the_manual():
    page = (Path(__file__).parents[2] / "docs" / "models.md").read_text("utf-8")
    assert f"| {PUBLISHED_MIOU} |" in page
