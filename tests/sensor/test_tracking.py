"""Tracking with an IMU, past square legs that repeat exactly. None of it is the simulator's."""

from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import pointwright as pw
from pointwright.sensor.motion.inertial.calibration import fit_imu
from pointwright.sensor.motion.inertial.drift import unbend
from pointwright.sensor.motion.inertial.surfels import SurfelMap
from tests.sensor.bags import Bag, table

TUNNEL = np.array([[-60, -2, -1.2], [60, 2.0, 1.3]])
LEGS = np.add.outer(1.75 * np.arange(-3, 6), [0, 0.8]).ravel()
IMU_AXES = Rotation.from_euler("ZX", [90, 180], degrees=True)
AXES = np.eye(4)
AXES[:3, :3] = IMU_AXES.as_matrix()


def move(times):
    """The rotations and positions of a tilted sensor that sways, and changes its speed."""
    angles = 0.1 * np.sin(np.outer(times, [5, 3.1, 4.2])) + [0.4, 0.3, 0]
    x = times + 0.2 * np.sin(2 * times)
    return Rotation.from_euler("ZYX", angles), np.column_stack([x, 0 * x, 0.02 * np.sin(9 * times)])


@cache
def scan(number, with_legs):
    """A sweep's points and times, by the slab method."""
    parts = np.arange(256) / 256
    azimuth, elevation = np.meshgrid(2 * np.pi * parts, np.linspace(-0.4, 0.4, 24))
    across = np.cos(elevation)
    rays = np.stack([across * np.cos(azimuth), across * np.sin(azimuth), np.sin(elevation)], -1)
    rotations, origins = move((number + parts) / 10)
    ways = np.einsum("cij,bcj->bci", rotations.as_matrix(), rays) + 1e-30
    ranges = np.maximum(*((side - origins) / ways for side in TUNNEL)).min(axis=-1)
    enter_y, leave_y = np.sort([(y - origins[:, 1]) / ways[..., 1] for y in (1, 1.35)], axis=0)
    for left in LEGS if with_legs else ():
        a, b = ((x - origins[:, 0]) / ways[..., 0] for x in (left, left + 0.35))
        near, far = np.maximum(np.minimum(a, b), enter_y), np.minimum(np.maximum(a, b), leave_y)
        ranges = np.where((near < far) & (near > 0), np.minimum(ranges, near), ranges)
    ranges += np.random.default_rng(number).normal(0, 0.01, ranges.shape)
    return table((rays * ranges[..., None]).reshape(-1, 3), time=np.tile(parts / 10, 24))


def feel(seconds):
    """(M, 7) rows of a biased IMU at 100 Hz."""
    times, step = np.arange(0, seconds + 0.01, 0.01), 1e-4
    (before, a), (now, b), (after, c) = (move(times + shift) for shift in (-step, 0, step))
    force = (now * IMU_AXES).inv().apply((a - 2 * b + c) / step**2 + [0, 0, 9.81])
    turning = IMU_AXES.inv().apply((before.inv() * after).as_rotvec() / (2 * step))
    return np.column_stack([times, force, turning + np.array([0.02, -0.01, 0.015])])


def record(path, numbers, rows, *, with_legs=True, lead=0.0, child="imu"):
    bag = Bag().tf(0, "lidar", child, AXES, "/tf_static")
    for number in numbers:
        bag.cloud(number / 10, scan(number, with_legs))
        bag.messages[-1] = (bag.messages[-1][0] + 10**8, *bag.messages[-1][1:])  # Once it ends.
    for time, *readings in rows:
        bag.imu(time, readings[:3], "imu", readings[3:], lead)
    return bag.write(path)


@pytest.mark.parametrize(
    ("numbers", "unit", "lead", "child"),
    [(range(20), 1, 0.015, "camera"), ([*range(17), *range(26, 30)], 9.81, -5000, "imu")],
    ids=["axes that tf does not give", "a leg passes in a gap, with g and another clock"],
)
def test_the_sensor_is_tracked_past_legs_that_repeat(tmp_path, numbers, unit, lead, child):
    rows = feel(3) / [1, unit, unit, unit, 1, 1, 1]
    path = record(tmp_path / "a.mcap", numbers, rows, lead=lead, child=child)
    poses = tmp_path / "poses.txt"
    done = pw.prepare(path, tmp_path / "map.ply", poses="imu", poses_out=poses)
    assert (done.motion, done.deskewed, done.left_out) == ("imu", len(numbers), [])
    assert ("another clock" in " ".join(done.notices)) == (abs(lead) > 1)
    found, (rotations, positions) = np.loadtxt(poses)[:-1], move(np.array(numbers) / 10)
    true_from_map = (rotations * Rotation.from_quat(found[:, 4:]).inv()).mean()
    assert true_from_map.apply([0, 0, 1])[2] > np.cos(np.radians(0.5))
    assert np.ptp(true_from_map.apply(found[:, 1:4]) - positions, axis=0).max() < 0.02


def test_a_bare_tunnel_is_refused_with_the_time_and_the_place(tmp_path, run):
    path = record(tmp_path / "a.mcap", range(8), feel(1), with_legs=False)
    outcome = run("prepare", path, "--poses", "imu", "--out", tmp_path / "map.ply")
    assert outcome.code == 1
    assert "the track is lost 0.0 s into the run" in outcome.stderr
    assert not (tmp_path / "map.ply").exists()


def test_a_jerk_during_a_gap_is_refused_rather_than_taken_for_the_next_leg(tmp_path):
    rows = feel(4)
    jerk = slice(170, 180)  # It misleads by one leg at the end of the gap.
    rows[jerk, 1:4] += (move(rows[jerk, 0])[0] * IMU_AXES).inv().apply([8.9, 0, 0])
    path = record(tmp_path / "a.mcap", [*range(17), *range(26, 40)], rows)
    with pytest.raises(pw.DataError, match=r"the track is lost 1\.6 s into the run"):
        pw.prepare(path, tmp_path / "map.ply", poses="imu")


@pytest.mark.parametrize(
    ("rows", "reason"),
    [([], "has no IMU readings"), (feel(0.3) * [1, 0.4, 0.4, 0.4, 1, 1, 1], "is not gravity")],
)
def test_a_missing_or_senseless_imu_is_named(tmp_path, rows, reason):
    with pytest.raises(pw.DataError, match=reason):
        pw.prepare(record(tmp_path / "a.mcap", range(3), rows), tmp_path / "a.ply", poses="imu")


def fit(rows, given):
    times = np.arange(1, 5, 0.1)
    (rotations, positions), poses = move(times), np.tile(np.eye(4), (len(times), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = rotations.as_matrix(), positions
    return fit_imu(rows, times, poses, given.inv().as_matrix())


def test_the_motion_gives_an_imus_clock_and_axes():
    rows = feel(6)
    rows[:, 0] += 0.235
    found = fit(rows, Rotation.identity())
    assert found.clock_lead == pytest.approx(0.235, abs=0.003)
    assert found.axes == pytest.approx(AXES[:3, :3].T)
    assert found.is_contradicted
    assert not fit(rows, IMU_AXES).is_contradicted


@pytest.mark.parametrize(
    ("askew", "force", "turning"),
    [(8, 1, 1), (0, -1, 1), (0, 1, 57.3), (0, 1, 0)],
    ids=["askew", "the force's sign", "degrees", "no gyro"],
)
def test_an_imu_that_does_not_move_as_the_sweeps_do_is_told(askew, force, turning):
    given = IMU_AXES * Rotation.from_euler("y", askew, degrees=True)
    assert fit(feel(6) * np.repeat([1, force, turning], [1, 3, 3]), given).is_contradicted


@pytest.mark.parametrize(("drift_sd", "bow"), [(2e-3, 0), (1e-6, 1e-3 * 150**2 / 8)])
def test_a_bent_run_is_levelled_and_is_straightened_only_if_it_may_have_drifted(drift_sd, bow):
    along = np.arange(0, 150, 0.25)
    bend = Rotation.from_rotvec(np.outer(along, [0, 3e-4, 0]))
    turn = bend * Rotation.from_rotvec(np.outer(along, [0, 0, 1e-3]))
    poses = np.tile(np.eye(4), (len(along), 1, 1, 1))
    poses[:, 0, :3, :3], poses[:, 0, :3, 3] = turn.as_matrix(), turn.apply([0.25, 0, 0]).cumsum(0)
    x, y, z = unbend(poses, bend.apply([0, 0, 1]), drift_sd)[0][:, 0, :3, 3].T
    assert np.ptp(z) < 0.02
    assert np.ptp(y - np.interp(x, x[[0, -1]], y[[0, -1]])) == pytest.approx(bow, abs=0.05)
    assert np.hypot(np.diff(x), np.diff(y)) == pytest.approx(0.25, rel=0.003)


def test_surfels_give_the_distance_to_a_plane_from_its_seen_side_until_they_are_forgotten():
    rng, axes = np.random.default_rng(0), Rotation.from_rotvec([0.3, -0.5, 0.2])
    surfels, sensor = SurfelMap(), axes.apply([0, 0, 2])
    surfels.add(axes.apply(rng.uniform([-1, -1, 0], [1, 1, 0], (20_000, 3))), sensor, 0.0)
    probes = axes.apply(rng.uniform([-0.5, -0.5, 0.02], [0.5, 0.5, 0.02], (200, 3)))
    found = surfels.match(probes, sensor)
    assert len(found.rows) > 160  # The others lie at the rim of each cell's points.
    assert found.distances == pytest.approx(0.02, abs=1e-3)
    assert not len(surfels.match(probes, -sensor).rows)
    surfels.forget(before=1.0)
    assert (len(surfels), len(surfels.match(probes, sensor).rows)) == (0, 0)


def test_a_plane_is_not_carried_on_beyond_its_points():
    surfels, sensor = SurfelMap(), np.array([0, 0, 2.0])
    patch = np.random.default_rng(0).uniform([0, 0, 0.1], [0.14, 0.2, 0.1], (2000, 3))
    surfels.add(patch, sensor, 0.0)
    assert list(surfels.match(np.array([[0.07, 0.1, 0.1], [0.19, 0.1, 0.1]]), sensor).rows) == [0]
