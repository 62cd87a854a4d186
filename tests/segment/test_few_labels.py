import json

import numpy as np
import pytest

import pointwright as pw
from pointwright.learn.model_file import read_model, write_model
from pointwright.segment.inputs import DEFAULT_SCALING, InputField
from pointwright.segment.training import fine_tuning, shipped_start, start
from pointwright.segment.training.task import SegmentTrainingTask


@pytest.fixture(autouse=True)
def small_probe(monkeypatch):
    monkeypatch.setattr(fine_tuning, "_SAMPLED_CROPS", 2)
    monkeypatch.setattr(fine_tuning, "_SAMPLED_VOXELS", 3000)


def add_wire(cloud, label):
    """Return the yard with a wire above it, whose points come last."""
    rng = np.random.default_rng(0)
    wire = np.linspace((10, 12, 18), (34, 30, 18), 300) + rng.normal(0, 0.01, (300, 3))
    fields = {
        "intensity": np.append(cloud.fields["intensity"], rng.random(300, np.float32)),
        "label": np.append(cloud.labels, np.full(300, label)).astype(np.int32),
    }
    return pw.PointCloud(np.concatenate([cloud.xyz, wire]), fields)


def keep_labels(cloud, rows):
    labels = np.zeros(len(cloud), np.int32)
    labels[rows] = cloud.labels[rows]
    return pw.PointCloud(cloud.xyz, cloud.fields | {"label": labels})


def test_a_few_labels_add_a_class_and_the_others_keep_working(
    run, model, model_path, yard, tmp_path
):
    scan = add_wire(yard(3), 30)
    pw.write(keep_labels(scan, slice(-300, None, 10)), tmp_path / "scan.ply")
    options = "--init", model_path, "--out", tmp_path / "m", "--epochs", 4, "--json"
    result = json.loads(run("train", "segment", tmp_path / "scan.ply", *options).stdout)
    assert result["validation_miou"] is None
    assert result["labelled_points"] == {"ground": 0, "wall": 0, "bush": 0, "car": 0, "30": 30}
    assert result["kept_classes"] == ["ground", "wall", "bush", "car"]
    assert "validation_miou" not in pw.info(tmp_path / "m").training
    after = pw.load_model(tmp_path / "m").score(add_wire(yard(4), 30)).iou
    assert (after[:3] > model.score(yard(4)).iou[:3] - 2).all()
    assert after[4] > 80


def test_a_hundred_scattered_labels_are_all_trained_on(yard, yards, tmp_path):
    pw.write(keep_labels(yard(0), slice(100)), tmp_path / "scan.ply")
    classes = yards / "classes.yaml"
    done = pw.train_segment(tmp_path / "scan.ply", tmp_path / "m", classes=classes, epochs=1)
    assert sum(done.labelled_points.values()) == 100
    assert np.isnan(done.validation_miou)


def test_a_copy_of_the_training_scan_gives_no_score(yard, tmp_path):
    for name in ("a.ply", "b.ply"):
        pw.write(yard(0), tmp_path / name)
    done = pw.train_segment(
        tmp_path / "a.ply", tmp_path / "m", val=tmp_path / "b.ply", minutes=1e-4
    )
    assert np.isnan(done.validation_miou)
    assert "right beside" in done.notices[-1]


def test_marks_are_data_and_a_renamed_class_is_kept(model_path, yard, tmp_path):
    pw.write(add_wire(yard(3), 30), tmp_path / "scan.ply")
    session = pw.teach(tmp_path / "scan.ply", model_path, marks=tmp_path / "a.marks")
    session.rename_class("bush", "shrub")
    session.mark(len(session.scans[0]) - 1 - np.arange(0, 300, 10), "wire")
    done = pw.train_segment(tmp_path / "a.marks", tmp_path / "m", minutes=1e-4)
    assert done.labelled_points == {"ground": 0, "wall": 0, "shrub": 0, "car": 0, "wire": 30}
    assert "shrub" in done.kept_classes
    assert pw.load_model(done.model).classes.written_ids == list(session.class_ids.values())
    pw.write(add_wire(yard(4), 30), tmp_path / "scan.ply")
    with pytest.raises(pw.DataError):
        pw.train_segment(tmp_path / "a.marks", tmp_path / "n", minutes=1e-4)


def test_a_default_run_takes_the_better_shipped_start_and_resumes_with_it(
    model_path, yards, tmp_path, monkeypatch
):
    weights, metadata = read_model(model_path)
    blank = {name: np.zeros_like(array) for name, array in weights.items()}
    shipped = {"blank": tmp_path / "blank", "good": tmp_path / "good"}
    write_model(shipped["blank"], blank, metadata)
    write_model(shipped["good"], weights, metadata | {"training": {"credit": "Somebody"}})
    monkeypatch.setattr(shipped_start, "list_shipped_models", lambda: shipped)
    monkeypatch.setattr(start, "_MIN_POINTS_TO_CHOOSE", 0)
    unbroken = pw.train_segment(yards, tmp_path / "a", epochs=1)
    record = pw.info(unbroken.model).training
    assert (record["init"], record["init_credit"]) == ("good", "Somebody")

    run_batch, steps = SegmentTrainingTask.run_batch, []

    def dying(*arguments):
        steps.append(1)
        if len(steps) == 4:
            raise KeyboardInterrupt
        return run_batch(*arguments)

    monkeypatch.setattr(SegmentTrainingTask, "run_batch", dying)
    with pytest.raises(KeyboardInterrupt):
        pw.train_segment(yards, tmp_path / "b", epochs=1)
    with pytest.raises(pw.DataError, match="the model to start from"):
        pw.train_segment(yards, tmp_path / "b", epochs=1, init="none", resume=True)
    pw.train_segment(yards, tmp_path / "b", epochs=1, resume=True)
    np.testing.assert_equal(read_model(tmp_path / "a")[0], read_model(tmp_path / "b")[0])


def test_converted_inputs_give_the_same_first_layer():
    def make(name, optional):
        return InputField(name=name, optional=optional, scaling=DEFAULT_SCALING[name])

    old = [make("intensity", True), make("returns", True)]
    new = [make("intensity", False), make("colour", True)]
    rng = np.random.default_rng(0)
    keys = "stages.0.entry.linear.weight", "stages.0.entry.norm.running_mean"
    weights = dict(zip(keys, (rng.random((4, 2 + 5)), rng.random(4)), strict=True))
    converted = shipped_start.convert_inputs(weights, old, new)
    before = weights[keys[0]] @ [0.1, 0.2, 0.7, 1, 0, 0, 0] - weights[keys[1]]
    after = converted[keys[0]] @ [0.1, 0.2, 0.7, 0.3, 0.4, 0.5, 1] - converted[keys[1]]
    np.testing.assert_allclose(after, before)


def test_folders_with_other_ids_train_one_model_and_are_scored(yard, tmp_path):
    layouts = {
        "a": ((1, 2, 3), "ground: 1\nwall: 2\nbush: 3"),
        "b": ((2, 1, 1), "ground: 2\nwall: 1\nbush: 1"),
        "c": ((3, 1, 2), "ground: 3\nwall: 1\nbush: 2"),
    }
    data = tmp_path / "data"
    for seed, (name, (ids, text)) in enumerate(layouts.items()):
        pw.write(yard(seed, ids=ids), data / name / "scan.ply")
        (data / name / "classes.yaml").write_text(text, encoding="utf-8")
    done = pw.train_segment(data, tmp_path / "m", epochs=5, test=data / "c")
    assert done.labelled_points["wall or bush"] == 3900
    assert done.test["miou"] > 80
    scores = pw.evaluate_segment(data / "b", done.model).scores
    assert scores.shared_points == 3900
    assert scores.miou > 95
