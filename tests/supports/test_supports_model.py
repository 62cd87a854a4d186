from pathlib import Path

import numpy as np
import pytest

import pointwright as pw
from pointwright.segment.inference import Labeller
from pointwright.segment.metrics import Scores


@pytest.fixture(scope="module")
def model():
    return pw.load_model("supports")


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faces")
    return pw.simulate_face(folder, seed=500, faces=4, supports=8, points=10_000)


def score_scans(model, scans):
    return [model.score(pw.read(scan)) for scan in scans]


def read_published_scores(title):
    """Return the rows of the table of `supports` in the manual, from the one with this title on."""
    page = (Path(__file__).parents[2] / "docs" / "models.md").read_text("utf-8")
    lines = page[page.index(f"| {title}") :].partition("\n\n")[0].splitlines()
    return [[float(cell) for cell in line.split("|")[2:-1]] for line in lines]


@pytest.mark.parametrize(("name", "measured"), [("face.laz", 96.3), ("frame.ply", 94.0)])
def test_unseen_faces_of_our_own_keep_their_score(model, faces, name, measured):
    scores = score_scans(model, [face.folder / name for face in faces])
    assert Scores.pool(scores).miou == pytest.approx(measured, abs=1)


@pytest.mark.parametrize(("name", "row"), [("face.laz", 0), ("frame.ply", 1)])
def test_faces_of_another_simulator_reach_the_published_scores(model, data, name, row):
    scores = score_scans(model, sorted(data.glob(f"faces/*/{name}")))
    assert len(scores) == 2
    pooled, worst = Scores.pool(scores), min(one.miou for one in scores)
    published = read_published_scores("Two faces from another simulator")[row]
    assert [pooled.miou, *pooled.iou, worst] == pytest.approx(published, abs=1)


def test_heading_place_and_intensity_do_not_matter(model, faces):
    scan = pw.read(faces[0].folder / "face.laz")
    x, y, z = scan.xyz.T
    elsewhere = pw.PointCloud(np.column_stack([1e6 - y, 1e6 + x, z]))
    assert (model.segment(elsewhere).labels == model.segment(scan).labels).mean() > 0.97


def test_tiles_of_a_long_face_give_what_the_whole_would(model, tmp_path):
    pw.simulate_face(tmp_path, seed=500, supports=30, points=5000)
    xyz = pw.read(tmp_path / "face.laz").xyz
    given = xyz, np.empty((len(xyz), 0), np.float32), np.ones(3)
    labellers = (Labeller(model.spec, model.predictor, voxels) for voxels in (10**6, 40_000))
    whole, tiled = (labeller.classify_points(*given)[0] for labeller in labellers)
    assert (whole == tiled).mean() > 0.995


def test_the_model_is_fine_tuned_on_simulated_folders_as_they_are(faces, tmp_path):
    out, folder = tmp_path / "tuned.safetensors", faces[0].folder
    short = {"epochs": 1, "batch": 2, "val": folder / "frame.ply"}
    pw.train_segment(folder.parent, out, init="supports", recipe="longwall", **short)
    assert pw.load_model(out).classes.names == ("leg", "canopy", "shield", "other")
    assert pw.evaluate_segment(folder, out).scores.miou > 80


def test_the_model_says_that_it_is_simulated_and_is_small():
    found = pw.info("supports")
    assert "simulated" in found.training["credit"]
    assert found.path.stat().st_size < 5_000_000
