"""Which way is up, from an accelerometer."""

import numpy as np

from pointwright.errors import DataError
from pointwright.sensor.motion.tf import FrameTree, TransformChain
from pointwright.sensor.recording import ImuReadings

_G = 9.80665
_LARGEST_MISMATCH = 0.06
_SPEED_SECONDS = 1.0
_MOST_SAMPLES = 50_000
_STEADY_COSINE = np.cos(np.radians(2))


class GravityEstimator:
    """An IMU's readings in the sensor's axes. Averaged, they point up."""

    def __init__(self, imus: list[ImuReadings], tf: FrameTree, sensor: str, name: str) -> None:
        imus = [ImuReadings(frame, rows[np.isfinite(rows).all(axis=1)]) for frame, rows in imus]
        imus = [imu for imu in imus if imu.rows[:, 1:].any()]
        if not imus:
            raise DataError(f"{name} has no IMU readings to level it by")
        fixed = tf.rigid
        frame, rows = next((imu for imu in imus if fixed.find(sensor, imu.frame)), imus[0])
        rows = rows[np.argsort(rows[:, 0])]
        self._times = rows[:, 0].copy()
        self._forces = rows[:, 1:] @ fixed.chain(sensor, frame).at([0.0])[0, :3, :3].T
        self._name = name
        # Livox and some other drivers count in g.
        self._forces *= _G if np.median(np.linalg.norm(self._forces, axis=1)) < _G / 3 else 1

    def up_in_sensor(self, time: float, reach: float) -> np.ndarray:
        """The mean within `reach` seconds of that time."""
        first, last = np.searchsorted(self._times, [time - reach, time + reach])
        if last == first:
            return self._steady_up(time)
        return self._checked(self._forces[first:last].mean(axis=0), time)

    def up_in_world(
        self, world_from_sensor: TransformChain, start: float, end: float
    ) -> np.ndarray:
        """The mean over a whole run, less what changed the sensor's speed."""
        during = (self._times >= start) & (self._times <= end)
        rows = np.flatnonzero(during & world_from_sensor.covers(self._times, self._times))
        if len(rows) < 2:
            return world_from_sensor.at([start])[0, :3, :3] @ self._steady_up(start)
        rows = rows[:: len(rows) // _MOST_SAMPLES + 1]
        first, last = self._times[rows[[0, -1]]]
        turns = world_from_sensor.at(self._times[rows])[:, :3, :3]
        force = np.einsum("kij,kj->i", turns, self._forces[rows]) / len(rows)
        step = min((last - first) / 2, _SPEED_SECONDS) or np.nan
        a, b, c, d = world_from_sensor.at([first, first + step, last - step, last])[:, :3, 3]
        return self._checked(force - ((d - c) - (b - a)) / step / (last - first - step), start)

    def _steady_up(self, time: float) -> np.ndarray:
        """An IMU on another clock will still do, if the sensor never tilted."""
        seconds = (self._times - self._times[0]).astype(np.int64)
        sums = np.add.reduceat(self._forces, np.unique(seconds, return_index=True)[1])
        up = self._forces.mean(axis=0)
        if (sums @ up < _STEADY_COSINE * np.linalg.norm(sums, axis=1) * np.linalg.norm(up)).any():
            raise DataError(
                f"{self._name}: the IMU runs from {self._times[0]:.3f} to {self._times[-1]:.3f} s, "
                f"and does not cover a sweep at {time:.3f} s"
            )
        return self._checked(up, time)

    def _checked(self, force: np.ndarray, time: float) -> np.ndarray:
        share = np.linalg.norm(force) / _G
        if not abs(share - 1) < _LARGEST_MISMATCH:
            raise DataError(
                f"{self._name}: the IMU reads {share:.2f} g near {time:.3f} s, "
                "so the sensor is accelerating too much to be levelled by it"
            )
        return force


def rotation_to_z(up: np.ndarray) -> np.ndarray:
    """The (4, 4) least turn that makes `up` the z axis."""
    x, y, z = up / np.linalg.norm(up)
    if z < -1 + 1e-9:
        return np.diag([1.0, -1.0, -1.0, 1.0])
    cross = np.array([[0, 0, -x, 0], [0, 0, -y, 0], [x, y, 0, 0], [0, 0, 0, 0]])
    return np.eye(4) + cross + cross @ cross / (1 + z)


def measure_tilt(up: np.ndarray) -> float:
    """Degrees between `up` and the z axis."""
    return float(np.degrees(np.arctan2(np.hypot(up[0], up[1]), up[2])))
