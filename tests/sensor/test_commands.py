import csv
import json

import numpy as np
import pytest

import pointwright as pw
from pointwright.extras import is_installed
from pointwright.io.options import ReadOptions
from pointwright.options import spell_flags
from pointwright.sensor.outputs import cache_sweeps
from pointwright.supports.table import TABLE_NAME
from tests.sensor.bags import JAZZY_METADATA, Bag, table
from tests.sensor.world import turn

needs_torch = pytest.mark.skipif(not is_installed("torch"), reason="needs the extra torch")


@pytest.fixture
def folder(tmp_path):
    """A ROS 2 bag with two cloud topics, of which /labelled has the floor marked."""
    bag = Bag().sweeps(1).moving(0, 0.3, parent="odom")
    bag.tf(0, "lidar", "imu", np.eye(4), "/tf_static")
    for made in map(turn, range(3)):
        label = (made.truth[:, 2] < -1.19).astype("u1")
        points = table(made.xyz, intensity=made.offsets, time=made.offsets, label=label)
        bag.cloud(made.start, points, "/labelled")
    bag.write(tmp_path / "run" / "run_0.mcap")
    metadata = JAZZY_METADATA.format(storage="mcap", files=["run_0.mcap"])
    (tmp_path / "run" / "metadata.yaml").write_text(metadata)
    return tmp_path / "run"


def test_info_lists_topics_fields_rates_and_the_tf_tree(folder, run):
    printed = run("info", folder).stdout
    assert "label (uint8)" in printed
    assert "at 10.0 Hz" in printed
    assert printed.endswith("tf\n  odom\n    lidar (16 poses)\n      imu (static)\n")
    found = json.loads(run("info", folder, "--json").stdout)
    assert found["frames"] == ["imu", "lidar", "odom"]
    counts = {topic["name"]: topic["messages"] for topic in found["topics"]}
    assert counts == {"/labelled": 3, "/points": 1, "/tf": 16, "/tf_static": 1}


@needs_torch
def test_segment_labels_the_sweeps_that_prepare_gives(folder, tmp_path, run):
    options = "--model", "aerial", "--topic", "/labelled", "--out"
    assert run("segment", folder, *options, tmp_path / "out").code == 0
    assert run("segment", folder, *options, tmp_path / "map.laz").code == 0
    model = pw.load_model("aerial")
    for number, sweep in zip(range(3), pw.read_sweeps(folder, topic="/labelled"), strict=True):
        found = pw.read(tmp_path / "out" / f"{number:06}.ply")
        assert np.array_equal(found.xyz, sweep.xyz)
        assert np.array_equal(found.labels, model.segment(sweep).labels)
    assert len(pw.read(tmp_path / "map.laz")) == 3 * 1024


def test_training_gets_a_bag_s_labelled_sweeps_once(folder, tmp_path):
    files = cache_sweeps(folder, tmp_path / "cache", ReadOptions(topic="/labelled"))
    assert np.array_equal(pw.read(files[2]).labels, turn(2).truth[:, 2] < -1.19)
    written = [file.stat().st_mtime_ns for file in files]
    again = cache_sweeps(folder, tmp_path / "cache", ReadOptions(topic="/labelled"))
    assert [file.stat().st_mtime_ns for file in again] == written
    assert len(cache_sweeps(folder, tmp_path / "cache", ReadOptions(topic="/points"))) == 1


@pytest.fixture(scope="module")
def face(tmp_path_factory):
    pytest.importorskip("embreex")
    folder = tmp_path_factory.mktemp("face")
    options = {"supports": 5, "faults": ["pitch"], "mount": "tilted", "beams": "os0-32"}
    pw.simulate_face(folder, seed=2, bag=True, speed=4, points=2000, **options)
    return folder


def test_a_simulated_run_goes_from_a_bag_to_a_posture_report(face, tmp_path, run):
    options = "--support", face / "support.yaml", "--use-labels", "--out", tmp_path
    outcome = run("measure", face / "run.mcap", *options)
    assert outcome.code == 3
    assert (tmp_path / "report.html").is_file()
    with (face / "truth.csv").open() as stream:
        truth = list(csv.DictReader(stream))
    with (tmp_path / TABLE_NAME).open(encoding="utf-8-sig") as stream:
        measured = list(csv.DictReader(stream))
    for found, true in zip(measured, truth, strict=True):
        for column, limit in (("x", 0.02), ("y", 0.02), ("z", 0.02), ("canopy_pitch_deg", 0.5)):
            assert abs(float(found[column]) - float(true[column])) < limit


def test_odometry_along_the_repeating_face_is_refused(face, tmp_path, run):
    pytest.importorskip("kiss_icp")
    options = "--support", face / "support.yaml", "--use-labels", "--out", tmp_path / "report"
    outcome = run("measure", face / "run.mcap", "--poses", "icp", *options)
    assert outcome.code == 1
    assert "odometry cannot be trusted" in outcome.stderr
    assert not (tmp_path / "report").exists()


@needs_torch
def test_a_bad_recording_does_not_stop_the_scan_beside_it(tmp_path):
    pw.write(pw.PointCloud(turn(0).xyz), tmp_path / "a.ply")
    done = pw.segment_files([tmp_path / "b.mcap", tmp_path / "a.ply"], "aerial", tmp_path / "out")
    assert (len(done.files), list(done.failed)) == (1, [tmp_path / "b.mcap"])


@needs_torch
def test_scoring_a_result_against_itself_names_the_earlier_labels(tmp_path, caplog):
    scan, model = pw.PointCloud(turn(0).xyz, {"label": np.full(1024, 2)}), pw.load_model("aerial")
    pw.write(model.segment(scan), tmp_path / "a.ply")
    earlier = pw.evaluate_segment(tmp_path / "a.ply", model, label_field="original_label")
    assert "label_field=" not in caplog.text
    assert pw.evaluate_segment(tmp_path / "a.ply", model).scores.oa == earlier.scores.oa < 100
    assert "--label-field original_label" in spell_flags(caplog.text)


def test_a_sweep_without_returns_raises_no_doubt_about_deskewing(tmp_path):
    bag = Bag().sweeps(2).moving(0, 0.3)
    bag.cloud(0.2, table(np.zeros((8, 3)), time=np.zeros(8, "f4")))
    done = pw.prepare(bag.write(tmp_path / "a.mcap"), tmp_path / "out")
    assert (done.sweeps, done.deskewed, done.not_deskewed) == (3, 2, {})
