import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import pointwright as pw
from pointwright.complete.metrics import IcpScores
from pointwright.extras import is_installed
from pointwright.sensor.bag_writer import write_bag

needs_bullet = pytest.mark.skipif(not is_installed("grasp"), reason="needs the extra grasp")


def test_a_folder_gives_the_same_names_and_a_bad_file_does_not_stop_it(run, tmp_path, seen):
    pw.write(pw.PointCloud(seen), tmp_path / "in" / "a.ply")
    pw.write(pw.PointCloud(seen[::53], crs="EPSG:2154"), tmp_path / "in" / "more" / "b.laz")
    pw.write(pw.PointCloud(seen[:1]), tmp_path / "in" / "c.ply")
    code, stdout, stderr = run(
        "complete", tmp_path / "in", "--model", "objects", "--out", tmp_path / "out"
    )
    assert code == 1
    assert "c.ply shows a single point" in stderr
    assert stdout.count("UNRELIABLE") == 1
    assert pw.read(tmp_path / "out" / "a.ply").fields["seen"].sum() == len(seen)
    sparse = pw.read(tmp_path / "out" / "more" / "b.laz")
    assert (len(sparse), sparse.fields["reliable"].max()) == (16384, 0)
    assert "Lambert" in sparse.crs


@pytest.mark.parametrize("choice", [("building",), ("6",), ("Box", "--classes", "classes.yaml")])
def test_a_label_picks_the_objects_of_its_class(run, tmp_path, seen, choice, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "classes.yaml").write_text("box: [6]\nrest: [1]\n")
    xyz = np.vstack([seen + np.array([0, y, 0]) for y in (0, 1, 2)])
    pw.write(pw.PointCloud(xyz, {"label": np.repeat([6, 1, 6], len(seen))}), "in.ply")
    done = run(
        "complete", "in.ply", "--model", "objects", "--out", "out.ply", "--json", "--label", *choice
    )
    objects = json.loads(done.stdout)["files"][0]["objects"]
    assert [one["box"]["centre"][1] for one in objects] == pytest.approx([0.2, 2.2], abs=0.03)


@pytest.mark.parametrize(
    ("arguments", "code", "line"),
    [
        ("--model aerial", 2, "aerial is a model that labels points"),
        ("--sensor 0 nan 0", 2, "--sensor should be a finite number"),
        ("--crop 1 0 0 0 1 1", 2, "lowest x, y and z"),
        ("--crop 5 5 5 6 6 6", 1, "inside the crop box"),
        ("--label teapot", 2, "--label teapot is not one of"),
        ("--label 3", 1, "has no labels"),
        ("--previous out.ply", 2, "would overwrite the input"),
        ("--topic /points", 2, "--topic is for recordings"),
        ("--max-objects 3 --one-object", 2, "--max-objects needs --scene"),
        ("--one-object --scene", 2, "--one-object cannot go with --scene"),
        ("--opening 0.08", 2, "needs --grasps"),
        ("--label-field kind", 2, "--label-field needs --label"),
        ("--up w", 2, "--up must be one of"),
        ("--templates nowhere", 1, "no such file or folder"),
        ("--templates in.ply", 1, "not a mesh"),
    ],
)
def test_wrong_requests_get_one_line(run, tmp_path, seen, monkeypatch, arguments, code, line):
    monkeypatch.chdir(tmp_path)
    pw.write(pw.PointCloud(seen), "in.ply")
    done = run("complete", "in.ply", "--model", "objects", "--out", "out.ply", *arguments.split())
    assert (done.code, done.stderr.count("\n")) == (code, 1)
    assert line in done.stderr
    assert not (tmp_path / "out.ply").exists()


@needs_bullet
def test_evaluation_reports_every_trial_and_draws_a_sheet(run, pairs, carton):
    carton((0.3, 0.2, 0.15), (0, 0, 0)).export(pairs / "mesh.stl")
    pose = np.eye(4)
    pose[:3, 3] = 1.5, 0.2, -0.6
    entry = {"mesh": "mesh.stl", "sensor_from_mesh": pose.tolist()}
    (pairs / "meshes.json").write_text(json.dumps({"carton": entry}))
    options = "--model", "objects", "--icp", "--stress", "--grasp", "--sheet", pairs / "sheet.png"
    found = json.loads(run("evaluate", "complete", pairs, *options, "--json").stdout)
    assert found["cd_l1"] < 8 < 25 < found["untouched"]["cd_l1"]
    assert found["stress"]["turned"]["cd_l1"] == pytest.approx(found["cd_l1"], rel=0.03)
    assert found["stress"]["top 5%"]["cd_l1"] > 2 * found["cd_l1"]
    assert found["icp"]["error_mm"] < 3
    assert found["grasps"]["after"] <= 2  # It is wider than the gripper.
    assert (pairs / "sheet.png").read_bytes().startswith(b"\x89PNG")


def test_a_missing_half_is_named_and_the_rest_is_scored(run, pairs):
    shutil.copy(pairs / "partial" / "carton.ply", pairs / "partial" / "mug.ply")
    shutil.copy(pairs / "complete" / "carton.ply", pairs / "complete" / "jug.ply")
    code, stdout, stderr = run("evaluate", "complete", pairs, "--model", "objects")
    assert code == 1
    assert "mug.ply has no complete shape" in stderr
    assert "jug.ply has no partial cloud" in stderr
    assert "Mean of 1" in stdout


def test_results_and_sheets_are_replaced_only_on_request(pairs, model, tmp_path):
    source, out, sheet = pairs / "partial" / "carton.ply", tmp_path / "out.ply", tmp_path / "a.png"
    out.write_text("old")
    sheet.write_text("old")
    with pytest.raises(pw.FileError, match="`overwrite=True`"):
        pw.complete_files(source, model, out)
    with pytest.raises(pw.FileError, match="`overwrite=True`"):
        pw.evaluate_complete(pairs, model, sheet=sheet)
    assert out.read_text() == sheet.read_text() == "old"
    pw.complete_files(source, model, out, overwrite=True)
    assert len(pw.read(out)) == 16384


def test_las_noise_is_left_out_unless_it_is_the_class_asked_for(model, seen, tmp_path):
    labels = np.repeat(np.uint8([1, 7]), len(seen))
    cloud = pw.PointCloud(np.vstack([seen, seen + np.array([0, 1, 0])]), {"classification": labels})
    pw.write(cloud, tmp_path / "in.las")
    for label, y in ((None, 0.2), ("7", 1.2)):
        done = pw.complete_files(tmp_path / "in.las", model, tmp_path / f"{label}.ply", label=label)
        [found] = done.files[0].objects
        assert found.box.centre[1] == pytest.approx(y, abs=0.03)


def test_pairs_in_other_units_and_axes_need_the_options(pairs, model):
    expected = pw.evaluate_complete(pairs, model).scores.completed.cd_l1_mm
    for file in (pairs / "partial" / "carton.ply", pairs / "complete" / "carton.ply"):
        pw.write(pw.PointCloud(pw.read(file).xyz[:, [0, 2, 1]] * (1000, 1000, -1000)), file)
    with pytest.raises(pw.DataError, match='`units="mm"`'):
        pw.evaluate_complete(pairs, model)
    found = pw.evaluate_complete(pairs, model, units="mm", up="y")
    assert found.scores.completed.cd_l1_mm == pytest.approx(expected, rel=0.02)


@pytest.mark.skipif(not is_installed("recordings"), reason="needs the extra recordings")
def test_a_sensor_at_the_origin_overrules_a_recordings_poses(model, seen, tmp_path):
    pose = np.eye(4)
    pose[:3, 3] = -seen.mean(axis=0)  # The map's origin then lies inside the carton.
    sweep = pw.PointCloud(seen, {"time": np.linspace(0, 0.1, len(seen))})
    write_bag(tmp_path / "a.mcap", [(sweep, np.array([0, 0.1]), np.array([pose, pose]))])
    for sensor, is_used in ((None, True), ((0, 0, 0), False)):
        options = {"sensor": sensor, "crop": (-1, -1, -1, 1, 1, 1), "overwrite": True}
        done = pw.complete_files(tmp_path / "a.mcap", model, tmp_path / "a.ply", **options)
        assert done.files[0].objects[0].sensor_used == is_used


@pytest.mark.skipif(not is_installed("e57"), reason="needs the extra e57")
def test_a_result_in_millimetres_is_written_to_e57_in_metres(model, seen, tmp_path):
    pw.write(model.complete(pw.PointCloud(1000 * seen), units="mm"), tmp_path / "a.e57")
    assert pw.read(tmp_path / "a.e57").xyz.mean(axis=0) == pytest.approx([1.5, 0.2, -0.6], abs=0.05)


def test_alignment_measures_a_known_thickness():
    directions = np.random.default_rng(0).normal(size=(16384, 3))
    ball = 0.05 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    assert IcpScores.compare(ball * 1.1, ball).error_mm == pytest.approx(5, abs=0.15)


def test_importing_the_functions_does_not_load_what_only_scoring_needs():
    slow = "scipy.spatial", "scipy.stats", "matplotlib", "pybullet", "torch"
    code = f"import sys, pointwright.api.complete; print(*{{*sys.modules}} & {{*{slow}}})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
