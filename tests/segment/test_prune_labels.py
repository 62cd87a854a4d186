import json

import numpy as np
import pytest
import trimesh
from safetensors import safe_open

import pointwright as pw
from pointwright.learn.model_file import locate_model, read_model
from pointwright.segment.training.distillation import SegmentDistillation


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr("pointwright.learn.pruning.shrink._RANKING_BATCHES", 4)
    monkeypatch.setattr("pointwright.learn.pruning.shrink._NORM_BATCHES", 2)
    monkeypatch.setattr("pointwright.learn.loop._ROUNDS", 2)
    monkeypatch.setattr("pointwright.api.train.draw_curves", lambda *_: None)
    monkeypatch.setattr("pointwright.learn.pruning.run._TIMING_SECONDS", 0)


def test_half_the_model_labels_as_well_and_is_an_ordinary_file(
    model_path, model, yards, yard, tmp_path, run
):
    half, quarter = tmp_path / "half", tmp_path / "quarter"
    done = run("prune", model_path, "--data", yards / "0.ply", "--out", half, "--epochs", 1)
    assert done.code == 0
    assert all(word in done.stdout for word in ("File, MB", "Network, ms", "mIoU"))
    assert "so they may be lost: car" in done.stderr
    assert 0.45 < half.stat().st_size / model_path.stat().st_size <= 0.5
    assert pw.load_model(half).score(yard(7)).miou > model.score(yard(7)).miou - 2
    for path in (model_path, half):
        assert safe_open(path, "numpy").metadata()["format_version"] == "6"

    pw.write(yard(1, ids=(1, 2, 3)), tmp_path / "other.ply")
    (tmp_path / "ids.yaml").write_text("bush: 3\nwall: 2\nground: 1\ncar: 9")
    options = "--classes", tmp_path / "ids.yaml", "--epochs", 1, "--json"
    again = json.loads(
        run("prune", half, "--data", tmp_path / "other.ply", "--out", quarter, *options).stdout
    )
    assert again["after"]["file_bytes"] == quarter.stat().st_size <= half.stat().st_size / 2
    assert again["after"]["score"] > 80
    assert pw.load_model(quarter).classes == model.classes
    tuned = pw.train_segment(yards / "0.ply", tmp_path / "tuned", init=quarter, epochs=1)
    assert pw.load_model(tuned.model).spec.network.channels == again["channels"]


def test_a_killed_run_resumes_without_ranking_again(model_path, yards, tmp_path, monkeypatch):
    given = model_path, yards / "0.ply"
    pw.prune(*given, tmp_path / "a", epochs=1)
    validate, calls = SegmentDistillation.validate, []

    def dying(*arguments):
        calls.append(None)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return validate(*arguments)

    monkeypatch.setattr(SegmentDistillation, "validate", dying)
    with pytest.raises(KeyboardInterrupt):
        pw.prune(*given, tmp_path / "b", epochs=1)
    monkeypatch.delattr("pointwright.learn.pruning.shrink.estimate_curvatures")
    with pytest.raises(pw.DataError, match="differs from the interrupted one in `keep=`:"):
        pw.prune(*given, tmp_path / "b", epochs=1, keep=0.4, resume=True)
    pw.prune(*given, tmp_path / "b", epochs=1, resume=True)
    (first, _), (second, _) = read_model(tmp_path / "a"), read_model(tmp_path / "b")
    assert all(np.array_equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize(
    ("arguments", "code", "line"),
    [
        ("aerial --data meshes --out m", 1, "labels points, and needs labelled scans"),
        ("objects --data scans --out m", 1, "completes shapes, and needs meshes or pairs"),
        ("aerial --data few.ply --out m", 1, "at least 10,000 points of the model's classes"),
        ("objects --data meshes --out m", 1, "at least 5 different shapes, and meshes holds 2"),
        ("cut --data scans --out m", 1, "is cut off"),
        ("whole --data scans --out whole", 2, "would overwrite the input"),
        ("aerial --data scans --out m.onnx", 2, "then export it"),
        ("aerial --data scans --out m --keep 50", 2, "--keep should be less than 1"),
        ("aerial --data scans --out m --keep 0.01", 2, "cannot go below 0.0"),
        ("objects --data meshes --out m --classes c.yaml", 2, "is for labelled scans"),
    ],
)
def test_bad_input_gets_one_line(arguments, code, line, yard, tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "meshes").mkdir()
    for name in "ab":
        trimesh.creation.box().export(f"meshes/{name}.ply")
        pw.write(yard(0, side=15, ids=(2, 6, 1)), f"scans/{name}.ply")
    pw.write(yard(0, side=8, ids=(2, 6, 5)), "few.ply")
    content = locate_model("aerial").read_bytes()
    (tmp_path / "whole").write_bytes(content)
    (tmp_path / "cut").write_bytes(content[:-100])
    done = run("prune", *arguments.split())
    errors = [
        text for text in done.stderr.splitlines() if not text.startswith(("No point", "Not read"))
    ]
    assert (done.code, len(errors)) == (code, 1)
    assert line in errors[0]
    assert (tmp_path / "whole").read_bytes() == content
    assert not (tmp_path / "m").exists()
