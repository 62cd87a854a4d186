"""An error-state Kalman filter that follows an IMU, and is corrected by matching sweeps.

Errors of rotation are small turns about the map's axes.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from pointwright.geometry.transforms import levelling_transform

G = 9.80665
TURN, POSITION, VELOCITY = slice(0, 3), slice(3, 6), slice(6, 9)
_GYRO_BIAS, _FORCE_BIAS, _GRAVITY, _CLOCK = slice(9, 12), slice(12, 15), slice(15, 18), 18

_STEP_S = 0.005
_STEPS_PER_COVARIANCE = 25
_FIRST_SD = np.array([*[0] * 9, *[0.03] * 3, *[0.05] * 3, 0.7, 0.7, 0.3, 0.04])
"""Of each error at the start, in SI units. They suit an uncalibrated MEMS IMU."""
_WALK_SD = np.array([*np.repeat([6e-4, 1e-3, 0.015, 3e-5, 3e-4, 4e-3], 3), 3e-4])
"""What each gains in a second. Gravity's stands for the slow tilting of the map."""
_GYRO_GAIN_SD = 0.004
"""What the turn's gains in a second, for each rad/s."""
_LEAST_TURNING = 0.04
LONGEST_PAUSE_S = 0.15
_SURPRISE = 25.0
"""A squared Mahalanobis distance of a correction, past which the IMU is doubted."""
_DOUBT_STEP, _MOST_DOUBT, _DOUBT_DECAY = 5.0, 125.0, 0.98
_SILENT_DOUBT = 50.0
_KEPT_S = 60.0


class ImuSamples:
    """The latest samples of an IMU: rows of time, acceleration in m/s² or g, and rad/s."""

    def __init__(self) -> None:
        self.rows = np.empty((0, 7))
        self._unit: float | None = None

    def add(self, rows: np.ndarray) -> None:
        """Add (M, 7) rows, without those that are not finite or not later than all before."""
        rows = rows[np.isfinite(rows).all(axis=1) & rows[:, 1:4].any(axis=1)]
        latest = np.maximum.accumulate(
            np.append(self.rows[-1:, 0].max(initial=-np.inf), rows[:, 0])
        )
        if not len(rows := rows[rows[:, 0] > latest[:-1]]):
            return
        if self._unit is None:  # Livox and some other drivers count in g.
            self._unit = G if np.median(np.linalg.norm(rows[:, 1:4], axis=1)) < G / 3 else 1.0
        rows[:, 1:4] *= self._unit
        self.rows = np.vstack([self.rows, rows])
        self.forget(latest[-1] - _KEPT_S)

    def forget(self, before: float) -> None:
        """Remove the samples that no later time needs."""
        self.rows = self.rows[max(np.searchsorted(self.rows[:, 0], before) - 1, 0) :]

    def find_silence(self, start: float, end: float) -> float:
        """Return the seconds of the longest pause between samples that overlaps these times."""
        times = self.rows[:, 0]
        first, last = np.searchsorted(times, sorted([start, end]))
        if not len(near := times[max(first - 1, 0) : last + 1]):
            return np.inf
        return float(np.diff([min(start, near[0]), *near, max(end, near[-1])]).max())

    def average(self, times: np.ndarray) -> np.ndarray:
        """Return the (K - 1, 6) mean readings between K times. The end readings are held."""
        stamps = self.rows[:, 0]
        knots = np.union1d(times, stamps[(stamps > times.min()) & (stamps < times.max())])
        values = np.column_stack([np.interp(knots, stamps, column) for column in self.rows.T[1:]])
        areas = (values[1:] + values[:-1]) / 2 * np.diff(knots)[:, None]
        sums = np.vstack([np.zeros(6), areas.cumsum(axis=0)])[np.searchsorted(knots, times)]
        steps = np.diff(times)[:, None]
        return np.diff(sums, axis=0) / np.where(steps == 0, 1, steps)


class Doubt(NamedTuple):
    """The factors by which the gyro and the accelerometer are noisier than a sound IMU's."""

    turn: float = 1.0
    force: float = 1.0

    @property
    def is_of_gyro(self) -> bool:
        """Whether the gyro has been wrong more than once of late."""
        return self.turn > _DOUBT_STEP

    def grow(self, prior: np.ndarray, correction: np.ndarray, posterior: np.ndarray) -> "Doubt":
        """Return the doubt, raised if a (9,) correction surprises, by its (9, 9) covariances."""
        factors = []
        for factor, part in zip(self, (TURN, POSITION), strict=True):
            expected = 1.01 * prior[part, part] - posterior[part, part]
            surprise = correction[part] @ np.linalg.solve(expected, correction[part])
            factors.append(
                min(factor * _DOUBT_STEP, _MOST_DOUBT) if surprise > _SURPRISE else factor
            )
        return Doubt(*factors)

    def fade(self) -> "Doubt":
        """Return the doubt one sweep later."""
        return Doubt(*(max(factor * _DOUBT_DECAY, 1.0) for factor in self))


def find_position_sd(covariance: np.ndarray) -> float:
    """Return the standard deviation of the position, in its least certain direction."""
    return float(np.sqrt(np.linalg.eigvalsh(covariance[POSITION, POSITION])[-1]))


class ImuPath(NamedTuple):
    """The IMU's (K, 3, 3) rotations, (K, 3) positions and (K, 3) velocities at K times."""

    rotations: np.ndarray
    positions: np.ndarray
    velocities: np.ndarray


@dataclass(frozen=True)
class InertialState:
    """The IMU's motion in the map's frame at one `time` of its own clock, and its errors.

    `clock_lead` is the seconds by which that clock is ahead of the LiDAR's.
    """

    time: float
    rotation: np.ndarray
    position: np.ndarray
    velocity: np.ndarray
    gyro_bias: np.ndarray
    force_bias: np.ndarray
    gravity: np.ndarray
    clock_lead: float
    covariance: np.ndarray

    @classmethod
    def at_rest(cls, time: float, force: np.ndarray) -> "InertialState":
        """Return the first guess, at the origin of a map whose z lies along the (3,) `force`."""
        rotation, zero = levelling_transform(force)[:3, :3], np.zeros(3)
        gravity = np.array([0, 0, -np.linalg.norm(force)])
        return cls(time, rotation, zero, zero, zero, zero, gravity, 0.0, np.diag(_FIRST_SD**2))

    def learn_from(self, later: "InertialState") -> "InertialState":
        """Return this first state with the gyro's bias, gravity and clock of a later one."""
        return replace(
            self,
            time=self.time + later.clock_lead,
            gyro_bias=later.gyro_bias,
            gravity=later.gravity - later.rotation @ later.force_bias,
            clock_lead=later.clock_lead,
        )

    def level(self) -> "InertialState":
        """Return this first state in a map that is turned so that its gravity points down."""
        turn = levelling_transform(-self.gravity)[:3, :3]
        return replace(
            self,
            rotation=turn @ self.rotation,
            velocity=turn @ self.velocity,
            gravity=turn @ self.gravity,
        )

    def follow(self, imu: ImuSamples, times: np.ndarray) -> ImuPath:
        """Return the path by dead reckoning, at K times in order away from this state's own."""
        grid = np.linspace(self.time, times[-1], int(abs(times[-1] - self.time) / _STEP_S) + 2)
        grid = np.concatenate([grid, times])
        order = np.argsort(np.abs(grid - self.time), kind="stable")
        readings, steps = imu.average(grid[order]), np.diff(grid[order])[:, None]
        turns = Rotation.from_rotvec((readings[:, 3:] - self.gyro_bias) * steps).as_matrix()
        rotations = np.empty((len(grid), 3, 3))
        rotations[0] = self.rotation
        for step, turn in enumerate(turns):
            rotations[step + 1] = rotations[step] @ turn
        midway = (rotations[1:] + rotations[:-1]) / 2
        forces = np.einsum("kij,kj->ki", midway, readings[:, :3] - self.force_bias)
        velocities = np.vstack([self.velocity, (forces + self.gravity) * steps]).cumsum(axis=0)
        moves = (velocities[1:] + velocities[:-1]) / 2 * steps
        positions = np.vstack([self.position, moves]).cumsum(axis=0)
        rows = np.argsort(order)[-len(times) :]
        return ImuPath(rotations[rows], positions[rows], velocities[rows])

    def predict(self, imu: ImuSamples, time: float, doubt: Doubt) -> "InertialState":
        """Return the state at a later time."""
        count = int(abs(time - self.time) / (_STEP_S * _STEPS_PER_COVARIANCE)) + 1
        times = np.linspace(self.time, time, count + 1)
        path, step = self.follow(imu, times), (time - self.time) / count
        if imu.find_silence(self.time, time) > LONGEST_PAUSE_S:
            doubt = Doubt(*np.maximum(doubt, _SILENT_DOUBT))
        covariance, identity = self.covariance, np.eye(3)
        for k in range(count):
            rotation = path.rotations[k]
            rates = np.zeros_like(covariance)
            rates[TURN, _GYRO_BIAS] = rates[VELOCITY, _FORCE_BIAS] = -step * rotation
            rates[POSITION, VELOCITY] = rates[VELOCITY, _GRAVITY] = step * identity
            felt = path.velocities[k + 1] - path.velocities[k] - step * self.gravity
            rates[VELOCITY, TURN] = np.cross(felt, identity)
            transition = np.eye(len(rates)) + rates + rates @ rates / 2
            turning = np.linalg.norm(path.rotations[k + 1] - rotation) / np.sqrt(2) / step
            walk = _WALK_SD.copy()
            walk[TURN] = doubt.turn * walk[TURN] + _GYRO_GAIN_SD * turning
            walk[VELOCITY] *= doubt.force
            walk[_CLOCK] *= min(doubt.turn, _DOUBT_STEP**2)
            half = np.diag(walk**2 * abs(step) / 2)
            covariance = transition @ (covariance + half) @ transition.T + half
        rotation, position, velocity = (part[-1] for part in path)
        return replace(
            self,
            time=time,
            rotation=rotation,
            position=position,
            velocity=velocity,
            covariance=covariance,
        )

    def observe(self, turning: np.ndarray) -> np.ndarray:
        """Return the (9, 19) matrix from the errors to those of a sweep's turn, place and speed.

        `turning` is the (3,) angular velocity in the map's frame.
        """
        matrix = np.eye(9, len(self.covariance))
        # Near rest the turning is only noise, which would pass for knowledge of the clock.
        matrix[TURN, _CLOCK] = turning * (np.linalg.norm(turning) > _LEAST_TURNING)
        return matrix

    def anchor(self, turning: np.ndarray, speed_sd: float) -> "InertialState":
        """Return the state with the first covariance, for the sweep that defines the map."""
        spread = np.diag(_FIRST_SD)
        spread[VELOCITY, VELOCITY] = speed_sd * np.eye(3)
        spread[TURN, _CLOCK] = -self.observe(turning)[TURN, _CLOCK] * _FIRST_SD[_CLOCK]
        return replace(self, covariance=spread @ spread.T)

    def correct(
        self, observed: np.ndarray, correction: np.ndarray, covariance: np.ndarray
    ) -> "InertialState":
        """Return the state, given a (9,) posterior mean and covariance of the `observed` errors."""
        prior = observed @ self.covariance @ observed.T
        gain = np.linalg.solve(prior, observed @ self.covariance).T
        error = gain @ correction
        updated = self.covariance - gain @ (prior - covariance) @ gain.T
        velocity = self.velocity + error[VELOCITY]
        return InertialState(
            self.time,
            Rotation.from_rotvec(error[TURN]).as_matrix() @ self.rotation,
            # The position was found for the sweep's time, which has moved on the IMU's clock.
            self.position + error[POSITION] - velocity * error[_CLOCK],
            velocity,
            self.gyro_bias + error[_GYRO_BIAS],
            self.force_bias + error[_FORCE_BIAS],
            self.gravity + error[_GRAVITY],
            self.clock_lead + error[_CLOCK],
            (updated + updated.T) / 2,
        )
