"""`SupportWatch` on simulated streams with their true labels, people and dust."""

import json
from copy import deepcopy

import numpy as np
import pytest

import pointwright as pw
from pointwright.geometry.transforms import transform_from_euler
from pointwright.supports.watch import observation
from tests.supports.streams import SMALL_FACE, Stream

pytest.importorskip("embreex")


@pytest.fixture(scope="module")
def started():
    stream = Stream(**SMALL_FACE)
    nearest = stream.find_nearest(stream.locate_sensor())
    watch = pw.SupportWatch(stream.sheet, sensor_at=nearest, use_labels=True)
    events = stream.feed(watch, 1.6, "pose")
    return stream, watch, nearest, events


@pytest.fixture
def shift(started):
    """A fixed sensor's stream, a watch that has had its first sweeps, and the nearest number."""
    stream, watch, nearest, _ = started
    return stream.fork(), deepcopy(watch), nearest


@pytest.fixture
def _fits_fail(monkeypatch):
    def refuse(*_, **__):
        raise pw.DataError("it shows no supports")

    monkeypatch.setattr(observation, "fit_face", refuse)


def list_events(events, kind="fault"):
    return [(event.support, event.check) for event in events if event.kind == kind]


def get_support(watch, number):
    return next(one for one in watch.survey.supports if one.number == number)


def assert_true_places(stream, watch, least):
    located = [one for one in watch.survey.supports if one.figures["x"]]
    assert len(located) >= least
    for one in located:
        place = [one.figures[axis].value for axis in "xyz"]
        assert place == pytest.approx(stream.scanner.face.truth[one.number - 1][1:4], abs=0.15)


def test_a_sound_face_has_its_true_numbers_and_places_and_no_fault(started):
    stream, watch, nearest, events = started
    assert list_events(events) == []
    assert_true_places(stream, watch, least=3)
    assert "tipping" not in get_support(watch, nearest).not_checked


def test_a_tipped_canopy_is_reported_in_time_and_cleared_when_it_is_back(shift):
    stream, watch, nearest = shift
    stream.repose(nearest, pitch=10)
    raised = list_events(stream.feed(watch, 2, "pose"))
    assert (nearest, "tipping") in raised
    assert {number for number, _ in raised} == {nearest}
    assert watch.survey.verdict == "fail"
    assert get_support(watch, nearest).figures["tipping_deg"].value == pytest.approx(10, abs=1.5)
    stream.repose(nearest, pitch=-10)
    assert sorted(list_events(stream.feed(watch, 3, "pose"), "cleared")) == sorted(raised)
    assert watch.survey.numbers("fail") == []


@pytest.mark.usefixtures("_fits_fail")
def test_a_tip_that_spoils_the_fit_is_reported_and_does_not_lapse_unseen(shift):
    stream, watch, nearest = shift
    stream.repose(nearest + 1, pitch=-10)
    assert list_events(stream.feed(watch, 2, "pose")) == [(nearest + 1, "tipping")]
    assert "tipped down by" in get_support(watch, nearest + 1).message
    stream.number += 700
    assert list_events(stream.feed(watch, 2, "pose"), "cleared") == []
    assert watch.survey.numbers("fail") == [nearest + 1]
    assert watch.survey.numbers("pass") == []


@pytest.mark.parametrize("fits_fail", [False, True])
def test_a_sensor_that_is_knocked_round_blames_no_canopy(shift, fits_fail, request):
    stream, watch, _ = shift
    if fits_fail:
        request.getfixturevalue("_fits_fail")
    pose, map_from_seam = stream.locate_sensor(), stream.scanner.face.map_from_seam[:3, :3]
    knock = map_from_seam @ transform_from_euler(pitch=10)[:3, :3] @ map_from_seam.T
    pose[:3, :3] = knock @ pose[:3, :3]
    events = []
    for _ in range(18):
        cloud, times, _ = next(stream)
        events += watch.add_sweep(cloud, times[0], world_from_sensor=pose)
    assert list_events(events) == []


def test_an_advance_is_reported_as_one_and_is_no_fault(shift):
    stream, watch, nearest = shift
    stream.repose(nearest - 1, advance=0.8)
    events = stream.feed(watch, 4.6, "pose")
    (advance,) = (event for event in events if event.kind == "advanced")
    assert advance.support == nearest - 1
    assert float(advance.message.split()[1]) == pytest.approx(0.8, abs=0.05)
    assert list_events(events) == []


def test_a_moving_sensor_with_poses_keeps_the_numbers(shift):
    stream, watch, nearest = shift
    stream.stand_at(stream.run.travel.position(stream.time), speed=1.2)
    assert list_events(stream.feed(watch, 1.7, "pose")) == []
    assert stream.find_nearest(stream.locate_sensor()) > nearest
    assert_true_places(stream, watch, least=3)


def test_a_moving_sensor_without_poses_is_named_and_passes_nothing(started):
    stream = started[0].fork()
    stream.stand_at(0, speed=0.3)
    watch = pw.SupportWatch(stream.sheet, use_labels=True)
    assert list_events(stream.feed(watch, 1.1)) == []
    assert watch.survey.verdict == "unknown"
    assert "The sensor moves" in " ".join(watch.survey.notes)


def test_silence_makes_the_supports_stale(shift):
    _, watch, _ = shift
    events = watch.flush(silence=4)
    assert {one.status for one in watch.survey.supports} == {"stale"}
    assert watch.survey.verdict == "unknown"
    assert [event.message for event in events] == ["No new points are coming from the sensor."]


def test_one_sweep_gives_rows_and_the_log_goes_on_after_a_cut_line(shift, tmp_path):
    stream, _, nearest = shift
    log = tmp_path / "shift.jsonl"
    log.write_text('{"utc": "2020-01-01T00:00:00.000+00:00", "ti', "utf-8")
    with pw.SupportWatch(stream.sheet, sensor_at=nearest, use_labels=True, log=log) as watch:
        stream.feed(watch, 0.1, "pose")
    assert_true_places(stream, watch, least=2)
    cut, *lines = log.read_text("utf-8").splitlines()
    first, *_, last = map(json.loads, lines)
    assert cut.endswith('"ti')
    assert (first["kind"], first["sheet"], last["kind"]) == ("start", stream.sheet.name, "stop")
    assert [row["support"] for row in last["supports"]] == [
        one.number for one in watch.survey.supports
    ]


def test_another_file_is_not_taken_for_a_log(shift, tmp_path):
    (table := tmp_path / "supports.csv").write_text("support,x\n", "utf-8")
    with pytest.raises(pw.FileError, match="not a log"):
        pw.SupportWatch(shift[0].sheet, use_labels=True, log=table)
    assert table.read_text("utf-8") == "support,x\n"


def test_a_log_that_cannot_be_written_does_not_end_the_watch(shift, tmp_path):
    watch = pw.SupportWatch(shift[0].sheet, use_labels=True, log=tmp_path / "logs/a.jsonl")
    (tmp_path / "logs").rmdir()
    shift[0].feed(watch, 0.2)
    assert "The log has a gap" in " ".join(watch.survey.notes)


@pytest.mark.parametrize(
    "xyz", [np.empty((0, 3)), np.zeros((9, 3)), np.full((9, 3), np.nan), np.eye(3), 1e3 * np.eye(3)]
)
def test_sweeps_that_show_nothing_give_a_note(shift, xyz):
    with pw.SupportWatch(shift[0].sheet, use_labels=True) as watch:
        for number in range(40):
            watch.add_sweep(pw.PointCloud(xyz, {"label": np.zeros(len(xyz), int)}), number / 10)
    assert (watch.survey.verdict, watch.survey.supports) == ("unknown", [])
    assert watch.survey.notes


@pytest.mark.parametrize(
    "wrong",
    [
        {"time": np.nan},
        {"up": (0, 0, 0)},
        {"world_from_sensor": 2 * np.eye(4)},
        {"point_times": []},
    ],
)
def test_a_wrong_argument_is_named(shift, wrong):
    with pytest.raises(pw.UsageError, match=next(iter(wrong))):
        shift[1].add_sweep(pw.PointCloud(np.eye(3)), **{"time": 9} | wrong)


@pytest.mark.parametrize("face", ["a", "b"])
def test_one_sweep_of_another_simulator_gives_rows(data, face):
    sweep, sheet = (data / "faces" / face / name for name in ("frame.ply", "support.yaml"))
    with pw.SupportWatch(sheet) as watch:
        watch.add_sweep(pw.read(sweep), 0)
    assert watch.survey.supports
    assert pw.measure(sweep, sheet).supports
