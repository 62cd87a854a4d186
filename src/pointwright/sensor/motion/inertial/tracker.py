"""Tracking a LiDAR by its IMU and a map of planes, one sweep at a time.

The IMU predicts each sweep's path, far more closely than legs stand apart, and deskews it. The
sweep is then matched to the map, which corrects the pose, the velocity, the IMU's biases, gravity
and the offset between the two clocks. `InertialTracker._track` lists the steps.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from pointwright.errors import DataError
from pointwright.geometry.sampling import subsample_indices
from pointwright.geometry.transforms import normalise
from pointwright.sensor.motion.inertial.kalman import (
    LONGEST_PAUSE_S,
    POSITION,
    TURN,
    Doubt,
    ImuSamples,
    InertialState,
    find_position_sd,
)
from pointwright.sensor.motion.inertial.matching import (
    FEWEST_LANDMARKS,
    PredictedSweep,
    Registration,
    register,
    search_along,
)
from pointwright.sensor.motion.inertial.surfels import SurfelMap
from pointwright.sensor.motion.inertial.sweeps import TrackedSweep, move_points, sample_returns
from pointwright.sensor.sweep import Sweep

_KNOTS = 11
_MOST_MATCHED = 4000
_FEWEST_POINTS, _FEWEST_INLIERS = 300, 60
_TRIAL_SWEEPS = 15
"""These are tracked twice. The first time finds the speed at the start, and gravity."""
_FIRST_STEP_SD_M, _FIRST_SPEED_SD_M_S = 0.14, 0.15
"""Of the way between the first two sweeps, and of the speed once they have been matched."""
_MOST_STRAIN_M_S = 0.2
"""The mean correction of the first sweeps. A start that slips by a leg each time needs more."""
_KEYFRAME_M, _KEYFRAME_RAD, _KEYFRAME_S = 0.04, 0.01, 2.0
"""A sweep joins the map after this much motion or time, so that a long stop does not fill it."""

_SEARCH_SD_M, _PLACED_SD_M, _LOST_SD_M = 0.03, 0.035, 0.6
"""Of the position. Past these, a match is searched for, a sweep is unused, and all is refused."""
_SEARCH_SDS, _LEAST_REACH_M = 3.5, 0.25
_BEYOND_GAP_M, _BEYOND_START_M = 1.3, 0.6
"""How much farther a slip is looked for: by a leg after a gap, and by half a support at first."""
_LONGEST_STEP_S = 0.35
_NARROW_M = 1.2
"""Of the view along the face, as a sensor on its side has."""
_LOOSE_END_S, _LOOSE_END_M = 2.0, 1.0
"""A run that goes on for longer and farther after its last match has been lost."""
_POOR_SHARE, _USUAL_WEIGHT = 0.5, 0.1
"""A match is poor below this share of the usual, which is a running mean of this weight."""
_LONGEST_SILENCE_S, _LONGEST_BLIND_S = 3.0, 20.0

CHECK_IMU = "check the IMU's axes in /tf_static, its clock, its signs, and that it gives rad/s"


class TrackLostError(DataError):
    """The sensor's place is no longer known."""

    trial: Sequence[TrackedSweep] = ()
    """If it was lost at the start, the poses that the sweeps seemed to have."""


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
        self._start_time = self._placed_at = np.nan
        self._placed_position = np.zeros(3)
        self._along: np.ndarray | None = None
        self._keyframe = np.nan, np.eye(4)
        self._latest_time = -np.inf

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
        if self._held or (has_imu and len(sample_returns(sweep).cloud) >= _FEWEST_POINTS):
            self._held.append(sweep)
        return self._start(self._held) if len(self._held) == _TRIAL_SWEEPS else []

    def finish(self) -> list[TrackedSweep]:
        """Return the sweeps that are still held back, or raise if the run's end was not placed."""
        tracked = self._start(self._held) if self._held else []
        if self._held is None and self._latest_time - self._placed_at > _LOOSE_END_S:
            moved = np.linalg.norm(self._state.position - self._placed_position)
            if moved > _LOOSE_END_M:
                raise self._describe_loss("no later sweep fits the map in just one place")
        return tracked

    def _start(self, held: list[Sweep]) -> list[TrackedSweep]:
        """Track the first sweeps on trial, and then again from a better first state."""
        self._start_time = start = sum(held[0].span) / 2
        force = self._imu.average(np.array([start - 0.1, start + 0.5]))[0, :3]
        first = InertialState.at_rest(start, force)
        # Two sweeps are skewed alike, so they give the speed that deskews the others.
        speed_sd = _FIRST_STEP_SD_M / (sum(held[:2][-1].span) / 2 - start or 1)
        pair = self._begin(first, held[:2], speed_sd)
        first = self._aim(first, pair)
        if pair[-1].is_placed:
            speed_sd = _FIRST_SPEED_SD_M_S
        trial = self._begin(first, held, speed_sd)
        first = self._aim(first.learn_from(self._state), trial).level()
        tracked = self._begin(first, held, speed_sd)
        if self._strain > _MOST_STRAIN_M_S * max(self.sweeps, _TRIAL_SWEEPS / 2):
            error = self._describe_loss("the first sweeps contradict the IMU; start more slowly")
            error.trial = tracked
            raise error
        self._held = None
        return tracked

    def _begin(
        self, state: InertialState, sweeps: list[Sweep], speed_sd: float
    ) -> list[TrackedSweep]:
        """Start a new map with the first of the sweeps, and track the others."""
        self._state, self._doubt, self._surfels = state, Doubt(), SurfelMap()
        self.sweeps, self.bridges, self.view_m = 0, 0, 0.0
        self._usual, self._along, self._strain = np.zeros(2), None, 0.0
        self._forgotten_at = self._start_time
        prediction = self._predict(sweeps[0])
        self._state = state.anchor(prediction.turning, speed_sd)
        first = self._accept(sweeps[0], sample_returns(sweeps[0]), prediction.map_from_imu)
        return [first, *map(self._track, sweeps[1:])]

    def _aim(self, first: InertialState, trial: list[TrackedSweep]) -> InertialState:
        """Return the first state, with the velocity that leads to where a trial soon arrived."""
        if not (placed := [one for one in trial[1:] if one.is_placed][:3]):
            return first
        seconds = placed[-1].times[_KNOTS // 2] - self._start_time
        reached = placed[-1].map_from_lidar[_KNOTS // 2] @ np.linalg.inv(self._imu_from_lidar)
        reckoned = first.follow(self._imu, np.array([first.time + seconds])).positions[0]
        return replace(first, velocity=first.velocity + (reached[:3, 3] - reckoned) / seconds)

    def _track(self, sweep: Sweep) -> TrackedSweep:
        """Predict the sweep, match it, correct the state, and add the sweep to the map."""
        if (blind := sweep.span[0] - self._placed_at) > _LONGEST_BLIND_S:
            raise self._describe_loss(f"for {blind:.1f} s there was no sweep to match")
        end = sweep.span[1] + self._state.clock_lead
        if self._imu.find_silence(self._state.time, end) > _LONGEST_SILENCE_S:
            raise self._describe_loss(f"the IMU is silent for over {_LONGEST_SILENCE_S:.0f} s")
        prediction, returns = self._predict(sweep), sample_returns(sweep)
        prediction, match = self._match(sweep, returns, prediction)
        if match is None or find_position_sd(match.covariance) > _PLACED_SD_M:
            if find_position_sd(prediction.covariance) > _LOST_SD_M:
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
        elapsed = sum(sweep.span) / 2 - self._placed_at
        self._strain += float(np.linalg.norm(match.correction[POSITION])) / elapsed
        self.view_m += (match.view_m - self.view_m) / self.sweeps
        self._doubt = self._doubt.fade()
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
        xyz = move_points(returns, prediction.map_from_imu @ self._imu_from_lidar, sweep.span)
        rows = subsample_indices(len(xyz), _MOST_MATCHED)
        middle, centre = sum(sweep.span) / 2, prediction.state.position
        delays = np.zeros(len(rows)) if returns.times is None else returns.times[rows] - middle
        points = PredictedSweep(xyz[rows] - centre, delays[:, None], centre)
        match = register(points, self._surfels, prediction.covariance)
        # After a jerk that the IMU missed, its prediction would hold the match back.
        while (doubt := self._doubt.grow(prediction.covariance, *match[:2])) != self._doubt:
            self._doubt = doubt
            prediction = self._predict(sweep)
            match = register(points, self._surfels, prediction.covariance, match.correction)
        is_late = middle - self._placed_at > _LONGEST_STEP_S
        return prediction, self._confirm(points, prediction.covariance, match, is_late)

    def _confirm(
        self, points: PredictedSweep, prior: np.ndarray, match: Registration, is_late: bool
    ) -> Registration | None:
        """Return the match, or a better one nearby, or None if it may have slipped."""
        sd, view = find_position_sd(prior), max(self.view_m, match.view_m)
        fewest_inliers, fewest_landmarks = _POOR_SHARE * self._usual
        if is_late and match.inliers < fewest_inliers and view < _NARROW_M and sd < _PLACED_SD_M:
            self.bridges += 1  # The view has left its map during a gap that the IMU can bridge.
            return match
        if is_late or sd > _SEARCH_SD_M or FEWEST_LANDMARKS <= match.landmarks < fewest_landmarks:
            reach = max(_SEARCH_SDS * sd, _LEAST_REACH_M)
            if reach > max(view, 2 * _LEAST_REACH_M):  # The true place may lie beyond the map.
                return None
            along = match.along if self._along is None else self._along
            beyond = _BEYOND_GAP_M if is_late else 0.0 if self.sweeps else _BEYOND_START_M
            per_overlap = is_late or (not self.sweeps and view > _NARROW_M)
            found = search_along(
                points, self._surfels, prior, along, reach, beyond=beyond, per_overlap=per_overlap
            )
            if found is None or (is_late and found.landmarks < fewest_landmarks / 2):
                return None
            match = found
        fewest_inliers = max(fewest_inliers if is_late else fewest_inliers / 2, _FEWEST_INLIERS)
        return match if match.inliers >= fewest_inliers else None

    def _accept(self, sweep: Sweep, returns: Sweep, map_from_imu: np.ndarray) -> TrackedSweep:
        """Return the placed sweep, and add it to the map if the sensor has moved."""
        tracked = self._describe(sweep, map_from_imu, is_placed=True)
        time, pose = tracked.times[_KNOTS // 2], tracked.map_from_lidar[_KNOTS // 2]
        self._placed_at, self._placed_position = time, pose[:3, 3]
        if self._held or self._has_moved(time, pose):
            xyz = move_points(returns, tracked.map_from_lidar, sweep.span)
            self._surfels.add(xyz, pose[:3, 3], time - self._start_time)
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
        seconds = max(self._placed_at - self._start_time, 0.0)
        metres = np.linalg.norm(self._placed_position)
        advice = f"; {CHECK_IMU}" if self._doubt.is_of_gyro else ""
        return TrackLostError(
            f"the track is lost {seconds:.1f} s into the run (stamp {self._placed_at:.1f}), "
            f"{metres:.1f} m from its start: {reason}{advice}"
        )
