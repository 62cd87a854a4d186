import json

import numpy as np
import pytest
import trimesh

import pointwright as pw
from pointwright.complete.meshes import read_mesh
from pointwright.complete.training import task
from pointwright.complete.training.sources import ScannedMesh
from pointwright.geometry.neighbours import k_nearest
from pointwright.learn.model_file import read_model


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(task, "_VIEWS_TO_VALIDATE", 1)
    monkeypatch.setattr("pointwright.learn.loop._ROUNDS", 2)
    monkeypatch.setattr("pointwright.api.train.draw_curves", lambda *_: None)


@pytest.fixture
def meshes(tmp_path, carton):
    """Open, in two parts, and in millimetres far from the origin."""
    folder, box = tmp_path / "meshes", carton()
    folder.mkdir()
    trimesh.Trimesh(box.vertices, box.faces[:-2]).export(folder / "open.ply")
    trimesh.Scene([box, carton(at=(1.5, 0.2, -0.5), heading=0)]).export(folder / "parts.glb")
    carton((300, 200, 150), (1e5, 0, 0)).export(folder / "mm.STL", "stl")
    return folder


def test_simulated_views_lie_on_their_true_surface(meshes):
    source, rng = ScannedMesh(read_mesh(meshes / "mm.STL")), np.random.default_rng(0)
    for _ in range(20):
        seen, truth = source.draw_augmented(rng)
        assert np.median(k_nearest(truth.xyz, seen.xyz, 1)[0]) < 0.035
        assert ((truth.xyz * truth.normals).sum(axis=1) > 0).all()


def test_untidy_meshes_train_and_a_resumed_run_repeats(meshes, tmp_path, monkeypatch, run):
    (meshes / "broken.obj").write_text("no mesh")
    command = "train", "complete", meshes, "--epochs", 2, "--batch", 2, "--json", "--out"
    done = run(*command, tmp_path / "a")
    assert done.code == 1
    assert "broken.obj" in done.stderr
    assert json.loads(done.stdout)["steps"] == 16

    validate, calls = task.CompleteTrainingTask.validate, []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return validate(*arguments)

    monkeypatch.setattr(task.CompleteTrainingTask, "validate", interrupted)
    assert run(*command, tmp_path / "b").code == 130
    assert "Resuming at 50%" in run(*command, tmp_path / "b", "--resume").stderr
    (first, _), (second, _) = read_model(tmp_path / "a"), read_model(tmp_path / "b")
    assert all(np.array_equal(first[name], second[name]) for name in first)


def test_training_on_a_pair_learns_its_shape(pairs, tmp_path):
    pw.train_complete(pairs, tmp_path / "m", epochs=8, batch=1, pooling="max")
    scores = pw.evaluate_complete(pairs, tmp_path / "m").scores
    assert scores.completed.cd_l1 < 0.5 * scores.untouched.cd_l1


def test_pcn_trains_on_its_benchmarks_layout(tmp_path, seen, truth):
    for split in ("train", "val", "test"):
        root, middle = tmp_path / "pcn" / split, truth.mean(axis=0)
        pw.write(pw.PointCloud(truth - middle), root / "complete" / "0269" / f"{split}.pcd")
        for view in range(2):
            path = root / "partial" / "0269" / split / f"0{view}.pcd"
            pw.write(pw.PointCloud(seen[view::2] - middle), path)
    pw.train_complete(tmp_path / "pcn", tmp_path / "m", network="pcn", epochs=1, batch=1)
    views = pw.evaluate_complete(tmp_path / "pcn", tmp_path / "m").views
    assert list(views) == ["0269/test/00", "0269/test/01"]
    assert (
        pw.load_model(tmp_path / "m").complete(pw.PointCloud(seen)).objects[0].predicted_error
        is None
    )


@pytest.mark.parametrize(
    ("options", "line"),
    [
        ({"network": "swift"}, "`network=` should be 'anchor' or 'pcn'"),
        ({"network": "pcn", "pooling": "max"}, 'need `network="anchor"`'),
        ({"init": "objects", "without": ["box"]}, "`init=` brings its own"),
        ({"init": "aerial"}, "one that completes shapes is needed"),
    ],
)
def test_wrong_options_are_refused_before_any_work(pairs, tmp_path, options, line):
    with pytest.raises(pw.PointwrightError, match=line):
        pw.train_complete(pairs, tmp_path / "m", **options)
