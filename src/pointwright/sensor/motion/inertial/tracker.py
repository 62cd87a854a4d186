"""Tracking a LiDAR by its IMU and a map of planes, one sweep at a time.

The IMU predicts each sweep's path, far more closely than legs stand apart, and deskews it. The
sweep is then matched to the map, which corrects the pose, the velocity, the IMU's biases, gravity
and the offset between the two clocks. `InertialTracker._track` lists the steps.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from pointwright.cloud import PointCloud
from pointwright.errors import DataError
from pointwright.geometry.sampling import subsample_indices
from pointwright.geometry.transforms import normalise, transform_points
from pointwright.sensor.deskew import deskew_points
from pointwright.sensor.motion.inertial.kalman import (
    LONGEST_PAUSE_S,
    POSITION,
    TURN,
    Doubt,
    ImuSamples,
    InertialState,
)
from pointwright.sensor.motion.inertial.matching import (
    FEWEST_LANDMARKS,
    PredictedSweep,
    Registration,
    register,
    search_along,
)
from pointwright.sensor.motion.inertial.surfels import SurfelMap
from pointwright.sensor.sweep import Sweep

_KNOTS = 11
_RANGE_M = 0.4, 25.0
_MOST_POINTS = 15_000
_POWER = 1.5
_MOST_MATCHED = 4000
_FEWEST_POINTS, _FEWEST_INLIERS = 300, 60
_TRIAL_SWEEPS = 15
"""These are tracked twice. The first time finds the speed at the start, and gravity."""
_KEYFRAME_M, _KEYFRAME_RAD, _KEYFRAME_S = 0.04, 0.01, 2.0
"""A sweep joins the map after this much motion or time, so that a long stop does not fill it."""

_SURPRISE = 25.0
"""A squared Mahalanobis distance of a correction, past which the IMU is doubted."""
_DOUBT_STEP, _MOST_DOUBT, _DOUBT_DECAY = 5.0, 125.0, 0.98
_SEARCH_SD_M, _PLACED_SD_M, _LOST_SD_M = 0.03, 0.035, 0.6
"""Of the position. Past these, a match is searched for, a sweep is unused, and all is refused."""
_SEARCH_SDS, _LEAST_REACH_M = 3.5, 0.25
_LONGEST_STEP_S = 0.35
_POOR_SHARE, _USUAL_WEIGHT = 0.45, 0.1
"""A match is poor below this share of the usual, which is a running mean of this weight."""
_LONGEST_SILENCE_S, _LONGEST_BLIND_S = 3.0, 20.0

CHECK_IMU = "check the IMU's axes in /tf_static, its clock, and that it gives rad/s"


class TrackLostError(DataError):
    """The sensor's place is no longer known."""


class TrackedSweep(NamedTuple):
    """A sweep, and the sensor's (K, 4, 4) poses at K `times` from its start to its end."""

    sweep: Sweep
    times: np.ndarray
    map_from_lidar: np.ndarray
    up: np.ndarray
    """(3,) in the map's frame, as far as is known yet. It is within about a degree of z."""
    is_placed: bool
    """False if the sweep could not be matched, so that its poses are only a guess."""

    def deskew(self) -> np.ndarray:
        """Return the sweep's (N, 3) points in the map's frame."""
        return _move_points(self.sweep, self.map_from_lidar)


class _Prediction(NamedTuple):
    state: InertialState
    """At the middle of the sweep."""
    map_from_imu: np.ndarray
    """(K, 4, 4) through the sweep."""
    turning: np.ndarray
    """(3,) rad/s about the map's axes."""

    @property
    def covariance(self) -> np.ndarray:
        """(9, 9) of the sweep's turn, position and velocity."""
        observed = self.state.observe(self.turning)
        return observed @ self.state.covariance @ observed.T


class InertialTracker:
    """Takes an IMU's samples and a LiDAR's sweeps in the order of time, and finds the poses.

    The map's origin is the IMU at the first sweep.

    Attributes:
        sweeps: the number of sweeps that have been matched.
        turn_surprises: the number of those whose turn the gyro did not predict.
        bridges: the number of those that overlapped too little of the map to be checked.
        view_m: their mean `Registration.view_m`.
    """

    def __init__(
        self, imu_from_lidar: np.ndarray | None = None, forget_seconds: float | None = None
    ) -> None:
        """With `forget_seconds`, the map drops whatever has not been seen for that long."""
        self._imu_from_lidar = np.eye(4) if imu_from_lidar is None else imu_from_lidar
        self._forget_seconds = forget_seconds
        self._imu = ImuSamples()
        self._held: list[Sweep] | None = []
        self._start_time = np.nan
        self._latest_time = -np.inf

    @property
    def state(self) -> InertialState:
        """The filter's state at the latest sweep."""
        return self._state

    def add_imu(self, rows: np.ndarray) -> None:
        """Add (M, 7) samples: time, acceleration in m/s² or g, and angular velocity in rad/s."""
        self._imu.add(np.reshape(rows, (-1, 7)).astype(np.float64))

    def add_sweep(self, sweep: Sweep) -> list[TrackedSweep]:
        """Add the next sweep, after the IMU's samples up to its end. Return those now tracked.

        The first few sweeps are held back, and then returned together. Sweeps before the first
        with points and IMU samples, and those that come out of order, are never returned.

        Raises:
            TrackLostError: the tracker cannot go on.
        """
        middle = sum(sweep.span) / 2
        if not middle > self._latest_time:
            return []
        self._latest_time = middle
        if self._held is None:
            return [self._track(sweep)]
        has_imu = self._imu.find_silence(middle, middle) < LONGEST_PAUSE_S
        if self._held or (has_imu and len(_select_returns(sweep).cloud) >= _FEWEST_POINTS):
            self._held.append(sweep)
        return self.finish() if len(self._held) == _TRIAL_SWEEPS else []

    def finish(self) -> list[TrackedSweep]:
        """Return the sweeps that are still held back."""
        if not (held := self._held):
            return []
        self._start_time = start = sum(held[0].span) / 2
        force = self._imu.average(np.array([start - 0.1, start + 0.5]))[0, :3]
        first = InertialState.at_rest(start, force)
        trial = [self._begin(first, held[0]), *map(self._track, held[1:])]
        tracked = [self._begin(self._refine_start(first, trial), held[0])]
        tracked += map(self._track, held[1:])
        self._held = None
        return tracked

    def _begin(self, state: InertialState, sweep: Sweep) -> TrackedSweep:
        """Start a new map with this sweep."""
        self._state, self._doubt, self._surfels = state, Doubt(), SurfelMap()
        self.sweeps, self.turn_surprises, self.bridges, self.view_m = 0, 0, 0, 0.0
        self._usual, self._along = np.zeros(2), None
        self._forgotten_at = self._start_time
        prediction = self._predict(sweep)
        self._state = state.anchor(prediction.turning)
        return self._accept(sweep, _select_returns(sweep), prediction.map_from_imu, is_first=True)

    def _refine_start(self, first: InertialState, trial: list[TrackedSweep]) -> InertialState:
        """Return the state at the first sweep, with what the trial has shown, and level."""
        learnt = self._state
        state = replace(
            first,
            time=first.time + learnt.clock_lead,
            gyro_bias=learnt.gyro_bias,
            gravity=learnt.gravity - learnt.rotation @ learnt.force_bias,
            clock_lead=learnt.clock_lead,
        )
        if placed := [one for one in trial[1:] if one.is_placed][:3]:
            seconds = placed[-1].times[_KNOTS // 2] - first.time
            reached = placed[-1].map_from_lidar[_KNOTS // 2] @ np.linalg.inv(self._imu_from_lidar)
            reckoned = state.follow(self._imu, np.array([state.time + seconds])).positions[0]
            state = replace(state, velocity=(reached[:3, 3] - reckoned) / seconds)
        level = InertialState.at_rest(state.time, -state.gravity)
        return replace(
            state,
            rotation=level.rotation @ state.rotation,
            velocity=level.rotation @ state.velocity,
            gravity=level.gravity,
        )

    def _track(self, sweep: Sweep) -> TrackedSweep:
        """Predict the sweep, match it, correct the state, and add the sweep to the map."""
        if (blind := sweep.span[0] - self._placed_at) > _LONGEST_BLIND_S:
            raise self._describe_loss(f"for {blind:.1f} s there was no sweep to match")
        if self._imu.find_silence(self._state.time, sweep.span[1]) > _LONGEST_SILENCE_S:
            raise self._describe_loss(f"the IMU is silent for over {_LONGEST_SILENCE_S:.0f} s")
        prediction, returns = self._predict(sweep), _select_returns(sweep)
        prediction, match = self._match(sweep, returns, prediction)
        if match is None or _find_position_sd(match.covariance) > _PLACED_SD_M:
            if _find_position_sd(prediction.covariance) > _LOST_SD_M:
                raise self._describe_loss(self._explain_loss(sweep, match))
            self._state = prediction.state
            return self._describe(sweep, prediction.map_from_imu, is_placed=False)
        state, poses, turning = prediction
        self._state = state.correct(state.observe(turning), match.correction, match.covariance)
        counts = np.array([match.inliers, match.landmarks])
        self._usual += max(_USUAL_WEIGHT, 1 / (self.sweeps + 1)) * (counts - self._usual)
        if match.inliers > _POOR_SHARE * self._usual[0]:
            self._along = match.along
        self.sweeps += 1
        self.view_m += (match.view_m - self.view_m) / self.sweeps
        self.turn_surprises += self._doubt.turn > _DOUBT_STEP
        self._doubt = Doubt(*np.maximum(np.multiply(self._doubt, _DOUBT_DECAY), 1))
        delays = np.linspace(-0.5, 0.5, _KNOTS)[:, None] * np.ptp(sweep.span)
        path = PredictedSweep(poses[:, :3, 3] - state.position, delays, state.position)
        poses[:, :3, 3] = path.place(match.correction)
        poses[:, :3, :3] = (
            Rotation.from_rotvec(match.correction[TURN]).as_matrix() @ poses[:, :3, :3]
        )
        return self._accept(sweep, returns, poses)

    def _predict(self, sweep: Sweep) -> _Prediction:
        times = np.linspace(*sweep.span, _KNOTS) + self._state.clock_lead
        middle = times[_KNOTS // 2]
        state = self._state
        if middle > state.time:
            state = state.predict(self._imu, middle, self._doubt)
        before = state.follow(self._imu, times[_KNOTS // 2 - 1 :: -1])
        after = state.follow(self._imu, times[_KNOTS // 2 :])
        poses = np.tile(np.eye(4), (_KNOTS, 1, 1))
        poses[:, :3, :3] = np.vstack([before.rotations[::-1], after.rotations])
        poses[:, :3, 3] = np.vstack([before.positions[::-1], after.positions])
        turning = self._imu.average(np.array([middle - 0.05, middle + 0.05]))[0, 3:]
        return _Prediction(state, poses, state.rotation @ (turning - state.gyro_bias))

    def _match(
        self, sweep: Sweep, returns: Sweep, prediction: _Prediction
    ) -> tuple[_Prediction, Registration | None]:
        """Return the match, or None if it is poor or in doubt, and the prediction that it needs."""
        if len(returns.cloud) < _FEWEST_POINTS:
            return prediction, None
        xyz = _move_points(returns, prediction.map_from_imu @ self._imu_from_lidar, sweep.span)
        rows = subsample_indices(len(xyz), _MOST_MATCHED)
        middle, centre = sum(sweep.span) / 2, prediction.state.position
        delays = np.zeros(len(rows)) if returns.times is None else returns.times[rows] - middle
        points = PredictedSweep(xyz[rows] - centre, delays[:, None], centre)
        match = register(points, self._surfels, prediction.covariance)
        # After a jerk that the IMU missed, its prediction would hold the match back.
        while (doubt := _raise_doubt(self._doubt, match, prediction.covariance)) != self._doubt:
            self._doubt = doubt
            prediction = self._predict(sweep)
            match = register(points, self._surfels, prediction.covariance, match.correction)
        sd = _find_position_sd(prediction.covariance)
        is_unsure = sd > _SEARCH_SD_M or middle - self._placed_at > _LONGEST_STEP_S
        is_thin, lacks_landmarks = [match.inliers, match.landmarks] < _POOR_SHARE * self._usual
        if is_unsure and is_thin and sd < _PLACED_SD_M:
            # A narrow view has left its map during a short gap, which the IMU can bridge.
            self.bridges += 1
            return prediction, match
        if is_unsure or (lacks_landmarks and match.landmarks >= FEWEST_LANDMARKS):
            along = match.along if self._along is None else self._along
            reach = max(_SEARCH_SDS * sd, _LEAST_REACH_M)
            found = search_along(points, self._surfels, prediction.covariance, along, reach)
            if found is None:
                return prediction, None
            match = found
        is_poor = match.inliers < max(_FEWEST_INLIERS, _POOR_SHARE / 2 * self._usual[0])
        return prediction, None if is_poor else match

    def _accept(
        self, sweep: Sweep, returns: Sweep, map_from_imu: np.ndarray, is_first: bool = False
    ) -> TrackedSweep:
        """Return the placed sweep, and add it to the map if the sensor has moved."""
        tracked = self._describe(sweep, map_from_imu, is_placed=True)
        time, pose = tracked.times[_KNOTS // 2], tracked.map_from_lidar[_KNOTS // 2]
        self._placed_at, self._placed_position = time, pose[:3, 3]
        if is_first or self._held or self._has_moved(time, pose):
            xyz = _move_points(returns, tracked.map_from_lidar, sweep.span)
            self._surfels.add(xyz, pose[:3, 3].copy(), time - self._start_time)
            self._keyframe = time, pose
        if self._forget_seconds and time - self._forgotten_at > self._forget_seconds / 4:
            self._surfels.forget(time - self._start_time - self._forget_seconds)
            self._forgotten_at = time
        if not self._held:
            self._imu.forget(self._state.time - 1)
        return tracked

    def _has_moved(self, time: float, pose: np.ndarray) -> bool:
        earlier_time, earlier = self._keyframe
        change = pose - earlier
        return bool(
            time - earlier_time > _KEYFRAME_S
            or np.linalg.norm(change[:3, 3]) > _KEYFRAME_M
            or np.linalg.norm(change[:3, :3]) > np.sqrt(2) * _KEYFRAME_RAD
        )

    def _describe(self, sweep: Sweep, map_from_imu: np.ndarray, is_placed: bool) -> TrackedSweep:
        times, poses = np.linspace(*sweep.span, _KNOTS), map_from_imu @ self._imu_from_lidar
        return TrackedSweep(sweep, times, poses, normalise(-self._state.gravity), is_placed)

    def _explain_loss(self, sweep: Sweep, match: Registration | None) -> str:
        seconds = sum(sweep.span) / 2 - self._placed_at
        if match is not None:
            return "nothing in view fixes the motion in one direction"
        return f"for {seconds:.1f} s no sweep fitted the map in just one place"

    def _describe_loss(self, reason: str) -> TrackLostError:
        seconds, metres = self._placed_at - self._start_time, np.linalg.norm(self._placed_position)
        advice = f"; {CHECK_IMU}" if self._doubt.turn > _DOUBT_STEP else ""
        return TrackLostError(
            f"the track is lost {seconds:.1f} s into the run (stamp {self._placed_at:.1f}), "
            f"{metres:.1f} m from its start: {reason}{advice}"
        )


def _select_returns(sweep: Sweep) -> Sweep:
    """Return the sweep with a limited number of its points in a useful range, and no fields."""
    xyz = sweep.cloud.xyz
    ranges = np.sqrt(np.einsum("ij,ij->i", xyz, xyz))
    weights = np.where((ranges > _RANGE_M[0]) & (ranges < _RANGE_M[1]), ranges**_POWER, 0)
    draws = np.random.default_rng(len(xyz)).random(len(xyz))
    rows = np.flatnonzero(draws * weights.sum() < _MOST_POINTS * weights)
    times = None if sweep.times is None else sweep.times[rows]
    return Sweep(PointCloud(xyz[rows]), sweep.frame, sweep.stamp, times=times)


def _move_points(
    sweep: Sweep, poses: np.ndarray, span: tuple[float, float] | None = None
) -> np.ndarray:
    """Return the (N, 3) points, moved by (K, 4, 4) poses that are evenly spread over `span`."""
    if sweep.times is None:
        return transform_points(sweep.cloud.xyz, poses[len(poses) // 2])
    return deskew_points(sweep, poses, span)


def _find_position_sd(covariance: np.ndarray) -> float:
    """Return the standard deviation of the position, in its least certain direction."""
    return float(np.sqrt(np.linalg.eigvalsh(covariance[POSITION, POSITION])[-1]))


def _raise_doubt(doubt: Doubt, match: Registration, prior: np.ndarray) -> Doubt:
    """Return the doubt, raised for the gyro or the accelerometer if the match surprises it."""
    factors = []
    for factor, part in zip(doubt, (TURN, POSITION), strict=True):
        change = match.correction[part]
        explained = prior[part, part] - match.covariance[part, part] + 0.01 * prior[part, part]
        is_surprised = change @ np.linalg.solve(explained, change) > _SURPRISE
        factors.append(min(factor * _DOUBT_STEP, _MOST_DOUBT) if is_surprised else factor)
    return Doubt(*factors)
