import json
import shutil

import numpy as np
import pytest

import pointwright as pw
from pointwright.io.options import ReadOptions
from pointwright.learn.model_file import read_model
from pointwright.segment.classes import Classes
from pointwright.segment.training import store
from pointwright.segment.training.crops import (
    CropSampler,
    LabelledScan,
    iter_validation_crops,
    split_validation,
)
from pointwright.segment.training.task import SegmentTrainingTask


def assert_same_weights(one, other):
    np.testing.assert_equal(read_model(one)[0], read_model(other)[0])


def test_the_command_leaves_a_model_and_its_curves(run, yards, tmp_path):
    done = run(
        "train", "segment", yards, "--out", tmp_path / "m.safetensors", "--epochs", 1, "--json"
    )
    assert done.code == 0
    assert json.loads(done.stdout)["epochs"] == 1
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {"m.safetensors", "m.curves.png", ".pointwright-cache"}
    assert (tmp_path / "m.curves.png").read_bytes().startswith(b"\x89PNG")
    assert pw.load_model(tmp_path / "m.safetensors").classes.written_ids == [4, 12, 14, 99]
    assert str(yards).encode() not in (tmp_path / "m.safetensors").read_bytes()


@pytest.mark.parametrize("network", ["swift", "randla-compact"])
def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(
    yards, tmp_path, monkeypatch, network
):
    settings = {"epochs": 2, "seed": 3, "network": network, "batch": 2}
    unbroken = pw.train_segment(yards, tmp_path / "a", **settings)
    run_batch, steps = SegmentTrainingTask.run_batch, []

    def dying(*arguments):
        steps.append(1)
        if len(steps) == unbroken.steps - 2:
            raise KeyboardInterrupt
        return run_batch(*arguments)

    monkeypatch.setattr(SegmentTrainingTask, "run_batch", dying)
    with pytest.raises(KeyboardInterrupt):
        pw.train_segment(yards, tmp_path / "b", **settings)
    with pytest.raises(pw.FileError, match="`resume=True`"):
        pw.train_segment(yards, tmp_path / "b", **settings)
    with pytest.raises(pw.DataError, match="in `seed=`:"):
        pw.train_segment(yards, tmp_path / "b", **settings | {"seed": 4}, resume=True)
    pw.train_segment(yards, tmp_path / "b", **settings, resume=True)
    assert len(steps) < 1.5 * unbroken.steps
    assert_same_weights(unbroken.model, tmp_path / "b")


def test_which_id_is_ignored_changes_no_weight_but_the_seed_does(yard, yards, tmp_path):
    for name, ignored, seed in (("a", 99, 0), ("b", 0, 0), ("c", 0, 1)):
        scan = tmp_path / f"{name}.npz"
        pw.write(yard(0, ids=(4, 12, ignored)), scan)
        pw.train_segment(scan, tmp_path / name, classes=yards / "classes.yaml", epochs=1, seed=seed)
    assert_same_weights(tmp_path / "a", tmp_path / "b")
    with pytest.raises(AssertionError):
        assert_same_weights(tmp_path / "b", tmp_path / "c")


def test_fine_tuning_takes_other_classes_and_keeps_what_was_learnt(model_path, yard, tmp_path):
    pw.write(yard(5, ids=(0, 7, 7)), tmp_path / "scan.ply")
    (tmp_path / "classes.yaml").write_text("thing: 7\nground: 0")
    done = pw.train_segment(
        tmp_path / "scan.ply",
        tmp_path / "m",
        classes=tmp_path / "classes.yaml",
        init=model_path,
        epochs=2,
    )
    assert pw.load_model(done.model).score(yard(6, ids=(0, 7, 7))).miou > 90
    before, after = (
        read_model(path)[0]["stages.2.blocks.0.mix.weight"] for path in (model_path, done.model)
    )
    assert np.corrcoef(before.ravel(), after.ravel())[0, 1] > 0.9


@pytest.mark.parametrize(
    "settings",
    [
        {"network": "randla", "recipe": "supports", "epochs": 4, "batch": 2},
        {"network": "nfe", "recipe": "supports", "epochs": 4, "batch": 2},
        {
            "network": "randla",
            "sampling": "normals",
            "upsampling": "three",
            "epochs": 4,
            "batch": 2,
        },
        {"recipe": "aerial", "epochs": 4},
    ],
)
def test_other_networks_and_recipes_learn(yards, yard, tmp_path, settings):
    done = pw.train_segment(yards, tmp_path / "m", classes=yards / "classes.yaml", **settings)
    assert pw.load_model(done.model).score(yard(10)).oa > 85


def test_the_indoor_recipe_trains_and_labels_in_cubes(yard, tmp_path):
    room = yard(0, side=8.0, density=400)
    pw.write(room, tmp_path / "room.ply")
    done = pw.train_segment(tmp_path / "room.ply", tmp_path / "m", recipe="indoor", epochs=6)
    model = pw.load_model(done.model)
    assert model.spec.cube == 3
    assert model.score(room).oa > 90


def test_a_spent_time_budget_still_gives_a_model(yards, tmp_path):
    assert pw.train_segment(yards, tmp_path / "m", minutes=1e-4).steps == 2
    assert len(pw.load_model(tmp_path / "m").classes) == 4


def test_unlabelled_and_damaged_files_are_named_and_the_rest_train(run, yard, tmp_path):
    data = tmp_path / "data"
    pw.write(yard(0, ids=(4, 13, 14)), data / "good.las")
    pw.write(yard(1, ids=(1, 1, 1)), data / "raw.las")
    (data / "cut.las").write_bytes((data / "good.las").read_bytes()[:999])
    done = run("train", "segment", data, "--out", tmp_path / "m", "--epochs", 1)
    assert done.code == 1
    assert "raw.las has not been labelled" in done.stderr
    assert "cut.las" in done.stderr
    assert pw.load_model(tmp_path / "m").classes.written_ids == [4, 13, 14]


def test_validation_scans_inside_the_data_are_not_trained_on(yards, tmp_path):
    done = pw.train_segment(yards, tmp_path / "m", val=yards / "2.ply", epochs=1)
    assert pw.info(done.model).training["scans"] == 2


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["--minutes", "0"], 2, "--minutes"),
        (["--network", "pointnet"], 2, "must be one of swift"),
        (["--pooling", "max"], 2, "--network randla"),
        (["--fields", "colour"], 1, "has no colour"),
        (["--init", "nothing"], 1, "no model file"),
        (["--classes", "nothing.yaml"], 1, "nothing.yaml"),
    ],
)
def test_a_wrong_option_gets_one_line(run, yards, tmp_path, arguments, code, words):
    done = run("train", "segment", yards, "--out", tmp_path / "m", "--epochs", 1, *arguments)
    assert (done.code, done.stderr.count("\n")) == (code, 1)
    assert words in done.stderr


def test_the_model_to_fine_tune_is_not_overwritten(model_path, yards, tmp_path):
    base = shutil.copy(model_path, tmp_path)
    with pytest.raises(pw.UsageError, match="overwrite"):
        pw.train_segment(yards, base, init=base, epochs=1)


def test_the_cache_is_reused_until_the_labels_change(yard, tmp_path, monkeypatch):
    source, cache = tmp_path / "scan.bin", tmp_path / "cache"
    pw.write(yard(0), source)
    first = store.prepare_scan(source, cache, ReadOptions())
    with monkeypatch.context() as patch:
        patch.setattr(ReadOptions, "read", None)
        assert store.prepare_scan(source, cache, ReadOptions()).stamp == first.stamp
    np.full(len(first), 7, np.uint32).tofile(tmp_path / "scan.label")
    assert store.prepare_scan(source, cache, ReadOptions()).ids.tolist() == [7]
    assert len(list(cache.iterdir())) == 2


def test_no_label_that_validates_is_trained_on(yards, tmp_path):
    prepared = store.prepare_scan(yards / "0.ply", tmp_path, ReadOptions())
    scan = LabelledScan(
        prepared, Classes.from_ids([4, 12, 14]), (), np.ones(len(prepared.counts), bool), 2
    )
    training, validation = split_validation([scan])

    def labelled(crops):
        return {tuple(point) for crop in crops for point in crop.xyz[crop.labels >= 0]}

    held = labelled(iter_validation_crops(validation, 0.3))
    trained = labelled([training[0].read(np.arange(len(prepared.counts)))])
    assert not held & trained
    assert len(held | trained) == len(prepared)
    assert 0.03 < len(held) / len(prepared) < 0.1
    sampler, rng = CropSampler(training, 1), np.random.default_rng(0)
    assert {tuple(sampler.draw_point(rng)[2]) for _ in range(100)} <= trained
