"""Tracking a whole recording: choosing its IMU, joining the two clocks, and judging the result."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from pointwright.errors import DataError
from pointwright.sensor.motion.inertial.calibration import ImuFit, fit_imu
from pointwright.sensor.motion.inertial.drift import unbend
from pointwright.sensor.motion.inertial.kalman import G
from pointwright.sensor.motion.inertial.sweeps import TrackedSweep
from pointwright.sensor.motion.inertial.tracker import CHECK_IMU, InertialTracker, TrackLostError
from pointwright.sensor.motion.trajectory import Trajectory
from pointwright.sensor.recording import ImuReadings, Recording, TopicStats
from pointwright.sensor.sweep import Sweep, SweepReader

_OTHER_CLOCK_S = 0.5
"""Stamps that the recorder finds further apart than this are on two clocks."""
_LOOK_AHEAD_S = 0.7
_LARGEST_MISMATCH = 0.15
"""The share of 1 g by which the usual reading may differ from it."""
_FEWEST_TO_CALIBRATE = 12
_FOLLOWED_LEAD_S = 0.035
"""The filter itself follows a clock that is off by this much."""
_DRIFT_AT_1_M = 4e-4
"""The radians a metre by which the heading drifts, if the view reaches 1 m along the face.

It falls with the square of that reach. This is from simulated runs.
"""
_NOTED_BOW_M = 0.05


class TrackedRun(NamedTuple):
    """The sensor's poses in a map with z up, and the stamps of the sweeps that were placed."""

    trajectory: Trajectory
    placed: frozenset[float]


class _Pass(NamedTuple):
    """The S sweeps that one pass over a recording has placed, as in `TrackedSweep`."""

    tracker: InertialTracker
    loss: TrackLostError | None
    stamps: np.ndarray
    times: np.ndarray
    poses: np.ndarray
    ups: np.ndarray

    def fit_imu(self, rows: np.ndarray, imu_from_lidar: np.ndarray) -> ImuFit:
        given, middle = imu_from_lidar[:3, :3], self.times.shape[1] // 2
        if len(self.stamps) < _FEWEST_TO_CALIBRATE:
            return ImuFit(0.0, given, is_contradicted=False)
        return fit_imu(rows, self.times[:, middle], self.poses[:, middle], given)


def track_recording(
    recording: Recording, topic: str, first: Sweep, imus: list[ImuReadings], read: SweepReader
) -> TrackedRun:
    """Track the sweeps of a cloud topic, of which `first` is one, with one of its `imus`.

    Raises:
        DataError: the IMU does not fit the sweeps, or the track is lost.
    """
    try:
        imu, mounting = _choose_imu(recording, imus, first.frame)
        rows = _move_to_sweep_clock(recording, topic, first, imu)
        done = _track_and_calibrate(recording, first, rows, mounting, read)
    except DataError as error:
        raise type(error)(f"{recording.path}: {error}") from None
    poses, bow = unbend(done.poses, done.ups, _DRIFT_AT_1_M / done.tracker.view_m**2)
    recording.add_notice(
        f"The motion was tracked from the sweeps and {imu.topic or 'the IMU'}. The heading drifts "
        "slowly, so the map cannot show whether the face bows as a whole"
        + (f"; a bow of {bow:.2f} m was taken out as drift." if bow > _NOTED_BOW_M else ".")
    )
    if bridges := done.tracker.bridges:
        recording.add_notice(
            f"The IMU alone placed {bridges} sweeps that overlapped no earlier ones. Distances "
            "across those places may be off by a few centimetres."
        )
    trajectory = Trajectory.from_sweep_poses(done.times.ravel(), poses.reshape(-1, 4, 4))
    return TrackedRun(trajectory, frozenset(done.stamps.tolist()))


def _track_and_calibrate(
    recording: Recording,
    first: Sweep,
    rows: np.ndarray,
    mounting: np.ndarray | None,
    read: SweepReader,
) -> _Pass:
    """Track the sweeps, and again if they show another clock, or axes that tf did not give."""
    imu_from_lidar = np.eye(4) if mounting is None else mounting
    done = _track_once(first, rows, imu_from_lidar, read)
    fit = done.fit_imu(rows, imu_from_lidar)
    is_turned = mounting is None and not np.array_equal(fit.axes, np.eye(3))
    is_late = abs(fit.clock_lead) > _FOLLOWED_LEAD_S
    if is_turned:
        imu_from_lidar[:3, :3] = fit.axes
    if is_late:
        rows[:, 0] -= fit.clock_lead
        recording.add_notice(
            f"The sweeps' turns show that the IMU's clock leads by {fit.clock_lead:+.3f} s."
        )
    if is_turned or is_late:
        done = _track_once(first, rows, imu_from_lidar, read)
        fit = done.fit_imu(rows, imu_from_lidar)
    if done.loss:
        raise done.loss
    if fit.is_contradicted:
        raise DataError(f"the IMU does not move as the sweeps do; {CHECK_IMU}")
    if mounting is None:
        axes = "the axes that fit the motion best" if is_turned else "the LiDAR's axes"
        recording.add_notice(
            f"No static transform joins the IMU to '{first.frame}', so it is taken to have {axes}."
        )
    return done


def _track_once(
    first: Sweep, rows: np.ndarray, imu_from_lidar: np.ndarray, read: SweepReader
) -> _Pass:
    tracker, loss = InertialTracker(imu_from_lidar), None
    placed: list[tuple[float, np.ndarray, np.ndarray, np.ndarray]] = []

    def keep(tracked: Iterable[TrackedSweep]) -> None:
        for one in tracked:
            if one.is_placed:
                placed.append((one.sweep.stamp, one.times, one.map_from_lidar, one.up))

    with closing(read("Tracking")) as sweeps:
        usable = (s for s in sweeps if s.frame == first.frame and not (s.damage or s.bad_stamp))
        try:
            keep(_feed_tracker(tracker, rows, usable))
        except TrackLostError as error:
            keep(error.trial)
            loss = error
    if not placed:
        raise loss or DataError(
            f"no sweep has both enough points and IMU samples: the IMU runs from {rows[0, 0]:.3f} "
            f"to {rows[-1, 0]:.3f} s, and the sweeps begin at {first.stamp:.3f} s"
        )
    if not tracker.sweeps:
        raise DataError("the track is lost at its start: no sweep fits the first in just one place")
    stamps, times, poses, ups = map(np.array, zip(*placed, strict=True))
    return _Pass(tracker, loss, stamps, times, poses, ups)


def _choose_imu(
    recording: Recording, imus: list[ImuReadings], sensor: str
) -> tuple[ImuReadings, np.ndarray | None]:
    """Return the IMU that is fixed nearest to the sensor, and `imu_from_lidar` if tf gives it."""
    static = recording.tf.static_tree
    mounted = [
        (imu, chain.interpolate([0.0])[0])
        for imu in imus
        if (chain := static.find_chain(imu.frame, sensor))
    ]
    if mounted:
        return min(mounted, key=lambda pair: float(np.linalg.norm(pair[1][:3, 3])))
    if len({imu.frame for imu in imus}) > 1 or recording.tf.find_chain(imus[0].frame, sensor):
        raise DataError(f"no IMU is fixed to the frame '{sensor}'; record that link in /tf_static")
    return imus[0], None


def _move_to_sweep_clock(
    recording: Recording, topic: str, first: Sweep, imu: ImuReadings
) -> np.ndarray:
    """Return the IMU's rows in m/s². If its clock is another, the recorder's joins the two."""
    rows = imu.rows[np.isfinite(imu.rows).all(axis=1) & imu.rows[:, 1:4].any(axis=1)]
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    size = np.median(np.linalg.norm(rows[:, 1:4], axis=1))
    if not min(abs(size / G - 1), abs(size - 1)) < _LARGEST_MISMATCH:
        raise DataError(f"the IMU reads {size:.2f}, which is not gravity in m/s² or in g")
    rows[:, 1:4] *= G if size < G / 3 else 1
    if not imu.topic:
        return rows
    # A sweep is recorded once it has ended.
    lead = _find_lead(recording.topics[topic]) + first.span[1] - first.stamp
    if abs(shift := lead - _find_lead(recording.topics[imu.topic])) > _OTHER_CLOCK_S:
        rows[:, 0] += shift
        recording.add_notice(
            f"{imu.topic} is on another clock than {topic}, {-shift:+.2f} s away, so the two are "
            "joined by when they were recorded."
        )
    return rows


def _find_lead(topic: TopicStats) -> float:
    """Return the seconds by which a topic's stamps are ahead of the recorder's clock."""
    return float(np.median(topic.leads))


def _feed_tracker(
    tracker: InertialTracker, rows: np.ndarray, sweeps: Iterable[Sweep]
) -> Iterator[TrackedSweep]:
    """Give the tracker the IMU's rows and the sweeps in order, and yield what it returns."""
    given, stamps = 0, rows[:, 0].copy()
    for sweep in sweeps:
        due = max(int(np.searchsorted(stamps, sweep.span[1] + _LOOK_AHEAD_S)), given)
        tracker.add_imu(rows[given:due])
        given = due
        yield from tracker.add_sweep(sweep)
    yield from tracker.finish()
