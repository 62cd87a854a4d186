import json

import laspy
import numpy as np
import pytest
from safetensors.numpy import save_file

import pointwright as pw
from pointwright.learn import model_file


def test_a_folder_gives_a_folder_and_bad_files_do_not_stop_the_rest(
    run, model_path, yard, tmp_path
):
    scans, out = tmp_path / "scans", tmp_path / "out"
    for name in ("a.laz", "deep/a.laz", "z.ply"):
        pw.write(yard(10), scans / name)
    (scans / "empty.ply").touch()
    (scans / "cut.laz").write_bytes((scans / "a.laz").read_bytes()[:5000])
    (scans / "wrong.las").write_text("a shopping list")
    done = run("segment", scans, "--model", model_path, "--out", out, "--json")
    assert done.code == 1
    assert [line.split()[0] for line in done.stderr.splitlines()].count("Error:") == 3
    assert len(json.loads(done.stdout)["failed"]) == 3
    written = sorted(path.relative_to(out).as_posix() for path in out.rglob("*.*"))
    assert written == ["a.laz", "deep/a.laz", "z.ply"]
    assert (laspy.read(out / "a.laz").classification == yard(10).labels).mean() > 0.95


def test_las_points_of_an_unknown_class_keep_it_unless_asked(run, model_path, yard, tmp_path):
    pw.write(yard(10, ids=(9, 1, 0)), tmp_path / "in.las")
    for options, ground in (([], 9), (["--relabel-all"], 4)):
        run(
            "segment",
            tmp_path / "in.las",
            "--model",
            model_path,
            "--out",
            tmp_path / "o.las",
            "--overwrite",
            *options,
        )
        assert set(pw.read(tmp_path / "o.las").labels) == {ground, 12, 14}


def test_results_never_land_on_or_among_the_inputs(run, model_path, yard, tmp_path):
    scan = tmp_path / "a.ply"
    pw.write(yard(10), scan)
    before = scan.read_bytes()
    for source, out in ((scan, scan), (scan, tmp_path), (tmp_path, tmp_path)):
        assert run("segment", source, "--model", model_path, "--out", out).code == 2
    assert scan.read_bytes() == before


def test_evaluation_pools_the_files_and_shows_an_absent_class(run, model_path, yards):
    found = json.loads(run("evaluate", "segment", yards, "--model", model_path, "--json").stdout)
    assert found["confusion"] == np.sum([f["confusion"] for f in found["files"]], axis=0).tolist()
    assert found["classes"]["car"]["absent"]
    ious = [found["classes"][name]["iou"] for name in ("ground", "wall", "bush")]
    assert found["miou"] == pytest.approx(np.mean(ious))
    table = run("evaluate", "segment", yards, "--model", model_path).stdout
    assert all(word in table for word in ("absent", "2.ply", f"{found['miou']:.1f}"))


def test_data_with_other_ids_is_scored_through_a_classes_file(model, yard, tmp_path):
    pw.write(yard(10, ids=(1, 2, 3)), tmp_path / "a.ply")
    (tmp_path / "c.yaml").write_text("car: 9\nbush: 3\nwall: 2\nground: 1")
    found = pw.evaluate_segment(tmp_path, model, classes=tmp_path / "c.yaml")
    np.testing.assert_array_equal(found.scores.confusion, model.score(yard(10)).confusion)


def test_scoring_without_labels_is_named(run, model_path, yard, tmp_path):
    pw.write(pw.PointCloud(yard(10).xyz), tmp_path / "bare.ply")
    done = run("evaluate", "segment", tmp_path / "bare.ply", "--model", model_path)
    assert (done.code, done.stderr.count("\n")) == (1, 1)
    assert "bare.ply has no labels" in done.stderr


def test_info_describes_a_model(run, model_path):
    found = json.loads(run("info", model_path, "--json").stdout)
    assert found["classes"] == {"ground": [4], "wall": [12, 13], "bush": [14], "car": [20]}
    assert "12, 13" in run("info", model_path).stdout


def test_cut_off_foreign_and_newer_models_are_refused(model_path, tmp_path):
    (tmp_path / "cut").write_bytes(model_path.read_bytes()[:-100])
    save_file({"weight": np.zeros(3)}, tmp_path / "foreign")
    weights, metadata = model_file.read_model(model_path)
    model_file.write_model(tmp_path / "short", dict(list(weights.items())[1:]), metadata)
    save_file(
        weights, tmp_path / "newer", model_file.encode_metadata(metadata) | {"format_version": "99"}
    )
    reasons = {
        "cut": "cut off",
        "foreign": "not a point",
        "short": "damaged",
        "newer": "newer release",
    }
    for name, reason in reasons.items():
        with pytest.raises(pw.FileError, match=reason):
            pw.load_model(tmp_path / name)
