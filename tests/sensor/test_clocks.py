"""Bad headers, wild point times, and clocks that differ."""

import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import pointwright as pw
from pointwright.sensor.info import describe_recording
from pointwright.sensor.sweep import Sweep
from pointwright.sensor.times import check_stamps
from tests.sensor.bags import Bag, table
from tests.sensor.world import EPOCH, off_the_walls, pose, turn

SWEEPS = 7
TURNS = [turn(number, beams=2) for number in range(SWEEPS)]


def record(tmp_path, absolute=True, stamps=None, frames=None, change=None, shift=0.0):
    """Write a run in which some sweeps have other stamps, frames or point times."""
    bag = Bag().moving(-1, 2, step=0.05)
    for number, made in enumerate(TURNS):
        times = made.offsets + shift + (EPOCH + made.start if absolute else 0)
        if change:
            change(number, times)
        stamp, frame = (stamps or {}).get(number, made.start), (frames or {}).get(number, "lidar")
        bag.cloud(stamp, table(made.xyz, timestamp=times), frame=frame)
        bag.messages[-1] = (round((EPOCH + 3600 + made.start) * 1e9), *bag.messages[-1][1:])
    return bag.write(tmp_path / "a.mcap")


def map_on_the_walls(path, **options):
    done = pw.prepare(path, path.with_name("map.ply"), overwrite=True, **options)
    assert off_the_walls(pw.read(done.output).xyz) < 2e-3
    return done


@pytest.mark.parametrize("absolute", [True, False])
@pytest.mark.parametrize("number", [0, 3, SWEEPS - 1])
@pytest.mark.parametrize("stamp", [-EPOCH, -5e5, 4e8, 50])
def test_one_bad_stamp_costs_at_most_its_own_sweep(tmp_path, absolute, number, stamp):
    done = map_on_the_walls(record(tmp_path, absolute, stamps={number: stamp}))
    assert (done.bad_stamps, done.left_out) == (([number], []) if absolute else ([], [number]))
    assert done.notices


def test_a_stamp_that_is_wrong_by_less_than_a_second_misplaces_nothing(tmp_path):
    assert map_on_the_walls(record(tmp_path, False, stamps={3: 0.9})).left_out == [3]
    assert map_on_the_walls(record(tmp_path, False, stamps={0: 0.5, 6: 0})).left_out == [0, 6]
    assert map_on_the_walls(record(tmp_path, True, stamps={0: -0.6})).bad_stamps == [0]


def test_stamps_that_are_not_yet_set_cost_only_their_sweeps(tmp_path):
    path = record(tmp_path, False, stamps={0: -EPOCH, 1: -EPOCH})
    assert map_on_the_walls(path).left_out == [0, 1]
    assert len(list(pw.read_sweeps(path))) == SWEEPS


@pytest.mark.parametrize(
    "stamps", [[0, 0.1, 0.3, 0.2, 0.4, 0.5], [0, 9, 9.1, 9.2, 60, 60.1, 99], [0, 0, 0.1, 0.1, 0.2]]
)
def test_swapped_messages_pauses_and_coarse_stamps_are_not_bad(stamps):
    sweeps = (Sweep(pw.PointCloud(np.ones((1, 3))), "lidar", stamp) for stamp in stamps)
    assert [sweep.bad_stamp for sweep, _ in check_stamps(sweeps, 0.1)] == [False] * len(stamps)


@pytest.mark.parametrize("number", [0, 3])
@pytest.mark.parametrize("frame", ["", "garbled"])
def test_one_wrong_frame_costs_its_own_sweep(tmp_path, number, frame):
    assert map_on_the_walls(record(tmp_path, frames={number: frame})).left_out == [number]


@pytest.mark.parametrize("absolute", [True, False])
@pytest.mark.parametrize("number", [0, 3])
@pytest.mark.parametrize("error", [-EPOCH, 0.25, 1e12, np.nan, np.inf])
def test_a_few_wild_times_cost_only_their_points(tmp_path, absolute, number, error):
    def spoil(at, times):
        if at == number:
            times[[5, 99, 200]] += error

    path = record(tmp_path, absolute, change=spoil)
    done = map_on_the_walls(path)
    assert (done.deskewed, done.wild_times, done.points) == (SWEEPS, 3, SWEEPS * 256 - 3)
    assert [len(cloud) for cloud in pw.read_sweeps(path, deskew=False)] == [256] * SWEEPS


@pytest.mark.parametrize("absolute", [True, False])
@pytest.mark.parametrize("shift", [0.7, -0.7, 0.2, 37])
def test_point_times_on_a_second_clock_follow_their_headers(tmp_path, absolute, shift):
    done = map_on_the_walls(record(tmp_path, absolute, shift=shift))
    assert done.other_clock == SWEEPS
    assert f"{shift:+.3f} s away" in done.notices[0]


def test_the_summary_and_the_json_count_what_was_passed_over(tmp_path, run):
    path = record(tmp_path, False, stamps={0: -EPOCH}, shift=0.7)
    printed = run("prepare", path, "--out", tmp_path / "a.ply").stdout
    assert "1 sweep left out; 6 sweeps with point times on another clock" in printed
    outcome = run("prepare", path, "--out", tmp_path / "b.ply", "--json")
    assert json.loads(outcome.stdout)["notices"] == outcome.stderr.splitlines()


def test_a_notice_of_missing_times_lists_the_fields(tmp_path):
    bag = Bag().cloud(0, table(TURNS[0].xyz, point_clock=TURNS[0].offsets))
    (notice,) = pw.prepare(bag.write(tmp_path / "a.mcap"), tmp_path / "out").notices
    assert notice.endswith("their fields are: x, y, z, point_clock.")


def test_a_sweep_that_was_recorded_before_it_ended_gets_a_notice(tmp_path):
    bag = Bag(epoch=EPOCH).sweeps(2, beams=2).moving(0, 0.3)
    bag.messages = [(logged - 3599_995_000_000, *rest) for logged, *rest in bag.messages]
    (notice,) = pw.prepare(bag.write(tmp_path / "a.mcap"), tmp_path / "out").notices
    assert "`time_offset=-0.099`" in notice


def on_tai(tmp_path, recorder_delay=3600):
    """Write sweeps whose stamps are 37 s ahead of tf, which covers both readings of them."""
    bag = Bag(epoch=EPOCH + 37).sweeps(3, beams=2)
    bag.messages = [(logged - 37 * 10**9, *rest) for logged, *rest in bag.messages]
    bag.epoch = EPOCH
    bag.moving(0, 0.4).moving(36.5, 38, step=0.1)
    early = (3600 - recorder_delay) * 10**9
    bag.messages = [(logged - early, *rest) for logged, *rest in bag.messages]
    return bag.write(tmp_path / "a.mcap")


@pytest.mark.parametrize("offset", [0, -37])
def test_sweeps_on_tai_are_moved_to_the_utc_of_tf_once(tmp_path, offset):
    done = map_on_the_walls(on_tai(tmp_path), time_offset=offset)
    assert (done.deskewed, done.time_offset) == (3, -37)


@pytest.mark.parametrize("ahead", [0, 37])
def test_a_pose_file_may_be_on_utc_or_on_the_sensor_s_tai(tmp_path, ahead):
    times = np.arange(0, 0.4, 0.02)
    turns = Rotation.from_matrix(pose(times)[:, :3, :3]).as_quat()
    rows = np.column_stack([EPOCH + ahead + times, pose(times)[:, :3, 3], turns])
    np.savetxt(tmp_path / "poses.txt", rows)
    done = map_on_the_walls(on_tai(tmp_path, recorder_delay=0), poses=tmp_path / "poses.txt")
    assert (done.deskewed, done.time_offset) == (3, ahead - 37)


@pytest.mark.parametrize(("value", "left_out"), [(np.nan, []), (77.0, [2])])
def test_many_bad_point_times_do_not_smear_a_map(tmp_path, value, left_out):
    bag = Bag().moving(0, 0.6)
    for number in range(6):
        made = turn(number)
        if number == 2:
            made.offsets[:200] = value
        bag.cloud(made.start, table(made.xyz, time=made.offsets))
    done = pw.prepare(bag.write(tmp_path / "a.mcap"), tmp_path / "map.ply")
    assert done.left_out == left_out
    assert off_the_walls(pw.read(done.output).xyz) < 0.001


def test_a_stamp_of_zero_does_not_change_the_rate_that_is_shown(tmp_path):
    bag = Bag().sweeps(6)
    unstamped = Bag(epoch=0).sweeps(1).messages[0]
    bag.messages[0] = bag.messages[0][0], *unstamped[1:]
    (topic,) = describe_recording(bag.write(tmp_path / "a.mcap")).topics
    assert topic.rate == pytest.approx(10)
