"""Which points and options a training run takes, and which it must keep when it resumes."""

import numpy as np
import pytest

import pointwright as pw
from pointwright.io.options import ReadOptions
from pointwright.learn.checkpoint import RunState
from pointwright.learn.task import DataRequest
from pointwright.options import validate_options
from pointwright.segment.classes import Classes
from pointwright.segment.networks import randla_settings
from pointwright.segment.training.auto_config import find_classes
from pointwright.segment.training.dataset import ScanDataset
from pointwright.segment.training.options import SegmentTrainingOptions


def prepared(path, classes=None, up=None):
    request = DataRequest(data=path, reading=ReadOptions(up=up), model_folder=path.parent)
    return ScanDataset(request, classes).prepare()


def table_of(scans):
    (scan,) = scans.training
    return scan.read(np.arange(len(scan.counts)))


def test_withheld_points_and_noise_leave_no_trace_in_the_training_data(yard, tmp_path):
    scan = yard(0, side=10.0, ids=(2, 6, 5))
    scan.fields["withheld"] = (np.arange(len(scan)) < 20).astype(np.uint8)
    scan.fields["label"][20:50] = [7, 18] * 15
    scan.xyz[:50] -= 30
    scan.fields["intensity"][:50] = 500
    pw.write(scan, tmp_path / "noisy.las")
    pw.write(pw.read(tmp_path / "noisy.las").take(slice(50, None)), tmp_path / "clean.las")
    noisy = prepared(tmp_path / "noisy.las")
    assert np.array_equal(table_of(noisy), table_of(prepared(tmp_path / "clean.las")))
    assert noisy.unused_points["withheld_or_noise"] == 50
    listed = prepared(tmp_path / "noisy.las", Classes.from_ids([2, 7]))
    assert listed.training[0].ids.tolist() == [2, 5, 6, 7]


def test_ids_for_noise_and_overlap_become_classes_only_if_listed(yard, tmp_path):
    scan = yard(0, side=10.0, ids=(7, 12, 5))
    scan.fields["kind"] = scan.labels
    pw.write(scan, tmp_path / "a.las")

    def classes_and_notices(label_field=None, classes=None):
        reading = ReadOptions(label_field=label_field)
        request = DataRequest(data=tmp_path / "a.las", reading=reading, model_folder=tmp_path)
        found = ScanDataset(request, classes)
        scans = found.prepare()
        return find_classes(scans.training).known_ids, found.report(scans).notices

    ids, (notice,) = classes_and_notices()
    assert ids == [5]
    assert notice.startswith(f"{np.count_nonzero(scan.labels != 5):,} points")
    assert "`classes=`" in notice
    assert classes_and_notices(classes=Classes.from_ids([5, 7, 12])) == ([5, 7, 12], [])
    assert 12 in classes_and_notices("kind")[0]


def test_a_scan_with_y_up_is_trained_on_with_z_up(yard, tmp_path):
    scan = yard(0, side=10.0)
    pw.write(scan, tmp_path / "z.ply")
    pw.write(pw.PointCloud(scan.xyz[:, [0, 2, 1]] * (1, 1, -1), scan.fields), tmp_path / "y.ply")
    upright, turned = prepared(tmp_path / "z.ply"), prepared(tmp_path / "y.ply", up="y")
    assert np.array_equal(table_of(upright), table_of(turned))


def test_resuming_refuses_another_reading_of_the_same_files(yard, tmp_path, monkeypatch):
    scan = yard(0, side=8.0)
    other = np.roll(scan.labels, 1)
    np.savetxt(tmp_path / "a.txt", np.c_[scan.xyz, scan.labels, other], fmt="%g")
    settings = {"epochs": 1, "voxel": 0.3, "columns": "x,y,z,label,other"}

    monkeypatch.setattr("pointwright.learn.loop.fit", stop_after_saving)
    with pytest.raises(KeyboardInterrupt):
        pw.train_segment(tmp_path / "a.txt", tmp_path / "m", **settings)
    changes = {
        "`label_field=`": {"label_field": "other"},
        "`units=`": {"units": "ft"},
        "`columns=`": {"columns": "y,x,z,label,other"},
        "`up=`": {"up": "-z"},
        "`crs=`": {"crs": "none"},
    }
    for option, change in changes.items():
        with pytest.raises(pw.DataError, match=f"from the interrupted one in .*{option}"):
            pw.train_segment(tmp_path / "a.txt", tmp_path / "m", **settings | change, resume=True)
    with pytest.raises(KeyboardInterrupt):
        pw.train_segment(tmp_path / "a.txt", tmp_path / "m", **settings, units="m", resume=True)


def test_an_existing_model_and_a_topic_without_a_recording_are_refused(yards, tmp_path):
    (tmp_path / "m").write_text("mine")
    with pytest.raises(pw.FileError, match="`overwrite=True`"):
        pw.train_segment(yards, tmp_path / "m")
    with pytest.raises(pw.UsageError, match="`topic=`"):
        pw.train_segment(yards, tmp_path / "new", topic="/points")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("fields", [["color", "Intensity"], "colour, intensity"])
def test_fields_are_spelt_in_python_as_on_the_command_line(fields):
    unset = dict.fromkeys(SegmentTrainingOptions.model_fields.keys() - {"started", "overwrite"})
    given = {"recipe": "default", "seed": 0, "resume": False, "device": "cpu", "fields": fields}
    assert validate_options(SegmentTrainingOptions, **unset | given).fields == (
        "colour",
        "intensity",
    )


def stop_after_saving(state: RunState, *arguments):
    state.save(arguments[-1])
    raise KeyboardInterrupt


def test_scans_that_there_is_no_time_for_are_named_and_stay_out_when_resuming(
    yard, tmp_path, monkeypatch
):
    for number in range(40):
        pw.write(yard(number, side=6.0, density=5), tmp_path / "in" / f"{number}.npz")
    arguments, settings = (tmp_path / "in", tmp_path / "m"), {"voxel": 0.3, "network": "swift"}
    with monkeypatch.context() as patch:
        patch.setattr("pointwright.learn.loop.fit", stop_after_saving)
        with pytest.raises(KeyboardInterrupt):
            pw.train_segment(*arguments, **settings, minutes=1e-6)
    trained = pw.train_segment(*arguments, **settings, minutes=10, epochs=1, resume=True)
    assert list(trained.left_out.values()) == 8 * ["there was no time to prepare it"]
    assert any("only 32 of the scans" in notice for notice in trained.notices)
    assert pw.info(trained.model).training["scans"] == 32


def test_a_stored_run_of_randla_in_metres_resumes_in_metres(yard, tmp_path, monkeypatch):
    pw.write(yard(0, side=6.0), tmp_path / "a.npz")
    arguments = tmp_path / "a.npz", tmp_path / "m"
    settings = {"voxel": 0.3, "network": "randla-compact", "epochs": 1}
    with monkeypatch.context() as patch:
        in_metres = randla_settings.COMPACT.model_copy(update={"rescaled": False})
        patch.setattr(randla_settings, "COMPACT", in_metres)
        patch.setattr(randla_settings, "_COMPACT_PATCH", 3000)
        patch.setattr("pointwright.learn.loop.fit", stop_after_saving)
        with pytest.raises(KeyboardInterrupt):
            pw.train_segment(*arguments, **settings)
    spec = pw.load_model(pw.train_segment(*arguments, **settings, resume=True).model).spec
    assert (spec.network, spec.patch) == (in_metres, 3000)
