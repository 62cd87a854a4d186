import json
import re

import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp

import pointwright as pw
from pointwright.io.options import ReadOptions
from pointwright.sensor.motion.trajectory import Trajectory
from pointwright.sensor.outputs import iter_upright_clouds, read_map
from tests.sensor.bags import Bag
from tests.sensor.world import EPOCH, off_the_walls, pose

MOUNT = np.eye(4)
MOUNT[:3, :3], MOUNT[:3, 3] = Rotation.from_rotvec([0.1, 0.5, 2]).as_matrix(), [0.4, -0.1, 1.1]
HEADING = "t x y z qx qy qz qw"
TIMES = np.arange(0, 0.31, 0.02)


def mounted(ros=2):
    return Bag(ros).sweeps(3).tf(99, "/base_link", "/lidar", MOUNT, "/tf_static")


def vehicle(time):
    return pose(time)[0] @ np.linalg.inv(MOUNT)


def map_of(path, **options):
    done = pw.prepare(path, path.with_name("map.ply"), overwrite=True, **options)
    return done, pw.read(done.output).xyz


def test_poses_between_samples_match_scipy():
    rng = np.random.default_rng(0)
    times, turns = np.sort(rng.random(30)), Rotation.from_quat(rng.normal(size=(30, 4)))
    rows = np.column_stack([times, rng.normal(size=(30, 3)), turns.as_quat()])
    asked = rng.uniform(times[0], times[-1], 200)
    found = Trajectory(rng.permutation(np.vstack([rows, rows[:5]]))).interpolate(asked)
    assert np.allclose(found[:, :3, :3], Slerp(times, turns)(asked).as_matrix())
    assert np.allclose(found[:, 1, 3], np.interp(asked, times, rows[:, 2]))


@pytest.mark.parametrize("ros", [1, 2])
def test_a_chain_of_tf_reaches_survey_coordinates(tmp_path, ros):
    bag, far = mounted(ros), np.eye(4)
    far[:3, 3] = [650_000, 6_800_000, 300]
    for time in TIMES:
        bag.tf(time, "map", "odom", far).tf(time, "odom", "base_link", vehicle(time))
    path = bag.write(tmp_path / "a.mcap")
    done, xyz = map_of(path)
    assert (done.frame, done.motion, done.deskewed) == ("map", "tf", 3)
    assert off_the_walls(xyz - far[:3, 3]) < 1e-3
    cloud, start = next(pw.read_sweeps(path, frame="base_link")), vehicle(0)
    assert off_the_walls(cloud.xyz @ start[:3, :3].T + start[:3, 3]) < 1e-3


def test_an_odometry_topic_moves_the_vehicle_and_several_need_a_choice(tmp_path):
    bag = mounted()
    for time in TIMES:
        bag.odometry(time, vehicle(time))
    done, xyz = map_of(bag.write(tmp_path / "a.mcap"))
    assert (done.frame, done.motion) == ("odom", "/odom")
    assert off_the_walls(xyz) < 1e-3
    path = bag.odometry(0, np.eye(4), topic="/wheels").write(tmp_path / "b.mcap")
    with pytest.raises(pw.UsageError, match="`poses=` chooses: /odom, /wheels"):
        map_of(path)
    assert off_the_walls(map_of(path, poses="/odom")[1]) < 1e-3


def test_an_odometry_topic_fills_the_hole_in_a_tf_tree(tmp_path):
    bag = mounted().tf(0, "map", "odom", np.eye(4), "/tf_static")
    for time in TIMES:
        bag.odometry(time, vehicle(time))
    assert off_the_walls(map_of(bag.write(tmp_path / "a.mcap"), frame="map")[1]) < 1e-3


def test_a_missing_transform_names_both_frames_and_lists_those_that_exist(tmp_path, run):
    path = Bag().sweeps(2).tf(0, "map", "base_link", np.eye(4)).write(tmp_path / "a.mcap")
    for frame in ("map", "nowhere"):
        outcome = run("prepare", path, "--frame", frame, "--out", tmp_path / "map.ply")
        assert outcome.code == 1
        assert f"from 'lidar' to '{frame}'; the frames are: base_link, lidar, map" in outcome.stderr


def test_motion_is_not_extrapolated_past_its_ends_or_across_a_gap(tmp_path, run):
    bag = Bag().sweeps(17, beams=2).moving(0.1, 0.34).moving(1.5, 1.64)
    path = bag.write(tmp_path / "a.mcap")
    outcome = run("prepare", path, "--out", tmp_path / "map.ply", "--json")
    assert set(range(17)) - set(json.loads(outcome.stdout)["left_out"]) == {1, 2, 15}
    assert "Left out 14 of 17 sweeps, since motion is not extrapolated" in outcome.stderr
    assert off_the_walls(pw.read(tmp_path / "map.ply").xyz) < 1e-3
    outcome = run("prepare", path, "--out", tmp_path / "sweeps")
    assert "Deskewing is off for 14 of 17 sweeps: the motion does not cover" in outcome.stderr


def test_motion_on_another_clock_is_refused_with_both_times(tmp_path):
    with pytest.raises(pw.DataError, match=r"1700000000\.000 to .* runs from 1700000050\.000"):
        map_of(Bag().sweeps(2).moving(50, 50.2).write(tmp_path / "a.mcap"))


def tum_lines():
    poses = pose(TIMES)
    turns = Rotation.from_matrix(poses[:, :3, :3]).as_quat()
    rows = np.column_stack([EPOCH + TIMES, poses[:, :3, 3], turns])
    return [" ".join(f"{value:.7f}" for value in row) for row in rows]


@pytest.mark.parametrize(
    "saved",
    [
        "\n".join,
        lambda lines: "\ufeff# poses\r\n\r\n" + "\r\n".join(reversed(lines)) + "\r\n",
        lambda lines: "\n".join([HEADING, *lines]).replace(" ", ","),
        lambda lines: re.sub(r"(?m)( \S+ \S+ \S+)( \S+)$", r"\2\1", "\n".join([HEADING, *lines])),
    ],
)
def test_a_tum_file_gives_the_motion_however_it_was_saved(tmp_path, saved):
    (tmp_path / "poses.txt").write_text(saved(tum_lines()), "utf-8")
    done, xyz = map_of(mounted().write(tmp_path / "a.mcap"), poses=tmp_path / "poses.txt")
    assert (done.frame, done.deskewed) == ("map", 3)
    assert off_the_walls(xyz) < 1e-3


@pytest.mark.parametrize("camera", [np.eye(4), MOUNT])
def test_a_kitti_file_gives_a_pose_for_each_sweep(tmp_path, camera):
    poses = camera @ pose(np.arange(3) / 10) @ np.linalg.inv(camera)
    np.savetxt(tmp_path / "poses.txt", poses[:, :3].reshape(-1, 12))
    if camera is MOUNT:
        (tmp_path / "calib.txt").write_text("P0: 1 2\nTr: " + " ".join(map(str, MOUNT[:3].flat)))
    done, xyz = map_of(Bag().sweeps(3).write(tmp_path / "a.mcap"), poses=tmp_path / "poses.txt")
    assert done.sweeps == 3
    assert off_the_walls(xyz[: 2 * len(xyz) // 3]) < 1e-3
    assert off_the_walls(xyz) < 0.01


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 0 0 0 0 1 0 0 0 0 1 0\n", "1 poses for 3 sweeps"),
        ("1 0 0 0 0 1 0 0 0 0 7 0\n", "not a rotation"),
        ("1 2 3\n", "3 numbers a line"),
        ("0 0 0 0 0 0 0 1\n1 0 0 x 0 0 0 1\n", "line 2"),
        ("0 0 0 0 0 0 0 0\n", "unit quaternion"),
    ],
)
def test_a_bad_pose_file_is_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "poses.txt").write_text(text)
    with pytest.raises(pw.PointwrightError, match=message):
        map_of(Bag().sweeps(3).write(tmp_path / "a.mcap"), poses=tmp_path / "poses.txt")


def test_a_camera_s_poses_without_the_way_to_the_lidar_are_refused(tmp_path):
    np.savetxt(tmp_path / "poses.txt", pose([0, 0.1])[:, :3].reshape(-1, 12))
    (tmp_path / "calib.txt").write_text("P0: 1 2\n")
    with pytest.raises(pw.DataError, match="no line 'Tr:'"):
        map_of(Bag().sweeps(2).write(tmp_path / "a.mcap"), poses=tmp_path / "poses.txt")


def test_too_large_a_map_is_refused_early(tmp_path, monkeypatch):
    monkeypatch.setattr("pointwright.sensor.pipeline.MAX_MAP_POINTS", 30 * 256)
    path = Bag().sweeps(40, beams=2).moving(0, 2.5, step=0.1).write(tmp_path / "a.mcap")
    with pytest.raises(pw.DataError, match="`voxel=` thins it"):
        map_of(path)
    assert map_of(path, voxel=1)[0].sweeps == 25


def test_written_poses_give_the_same_map_again(tmp_path):
    path = Bag().sweeps(3).moving(0, 0.3).write(tmp_path / "a.mcap")
    pw.prepare(path, tmp_path / "sweeps", poses_out=tmp_path / "p.txt")
    done, xyz = map_of(path, poses=tmp_path / "p.txt")
    assert done.sweeps == 3
    assert off_the_walls(xyz) < 2e-3
    expected = np.loadtxt(tum_lines())[::5]
    assert np.allclose(np.loadtxt(tmp_path / "p.txt")[:3] - expected[:3], 0, atol=1e-5)


@pytest.mark.parametrize("gravity", [9.81, 1.0])
@pytest.mark.parametrize("delay", [0, 5000])
@pytest.mark.parametrize("out", ["map.ply", "sweeps"])
def test_an_imu_levels_a_tilted_sensor(tmp_path, gravity, delay, out):
    still = {"speed": 0, "turning": 0, "tilt": 0.5}
    bag = Bag().sweeps(2, **still).tf(0, "lidar", "imu", MOUNT, "/tf_static")
    for time in TIMES:
        bag.imu(time + delay, gravity * (pose(0, **still)[0] @ MOUNT)[2, :3], "imu")
    done = pw.prepare(bag.write(tmp_path / "a.mcap"), tmp_path / out, level=True, poses="none")
    assert off_the_walls(pw.read(done.files[0]).xyz) < 1e-3


def test_a_vehicle_s_own_acceleration_does_not_tilt_the_map(tmp_path):
    bag, motion = Bag().sweeps(3, speed=3).moving(0, 0.3, speed=3), [0, 3 * 0.6, 9.81]
    for time in TIMES:
        bag.imu(time, motion)
    assert off_the_walls(map_of(bag.write(tmp_path / "a.mcap"), level=True)[1]) < 0.005


def test_an_imu_that_does_not_read_1_g_is_not_believed(tmp_path):
    path = Bag().sweeps(1).imu(0, [5, 0, 9.81]).write(tmp_path / "a.mcap")
    with pytest.raises(pw.DataError, match=r"reads 1\.12 g"):
        map_of(path, level=True)
    assert np.array_equal(
        read_map(path, ReadOptions(), voxel=None).xyz, next(pw.read_sweeps(path)).xyz
    )


def test_models_get_a_tilted_sensor_s_sweeps_with_z_up(tmp_path):
    path = Bag().sweeps(1, tilt=0.8).moving(0, 0.1, tilt=0.8).write(tmp_path / "a.mcap")
    ((cloud, file, _),) = iter_upright_clouds(path, tmp_path / "out", ReadOptions())
    assert file == tmp_path / "out" / "000000.ply"
    assert off_the_walls(cloud.xyz) < 1e-3


def test_a_clock_that_jumps_back_is_refused(tmp_path):
    bag = Bag().sweeps(15, beams=2).moving(0, 1.5, step=0.1)
    bag.messages += [(logged + 10**10, *rest) for logged, *rest in bag.messages]
    with pytest.raises(pw.DataError, match="the clock jumps back"):
        map_of(bag.write(tmp_path / "a.mcap"))


def test_a_map_that_is_prepared_again_keeps_its_times(tmp_path):
    done, _ = map_of(Bag().sweeps(20, beams=2).moving(0, 2).write(tmp_path / "a.mcap"))
    (again,) = pw.read_sweeps(done.output)
    assert np.array_equal(again.fields["time"], pw.read(done.output).fields["time"])
