"""Finding which way is up, from an accelerometer or from tf."""

import numpy as np

from pointwright.errors import DataError
from pointwright.sensor.motion.tf import FrameTree, TransformChain, is_vehicle
from pointwright.sensor.recording import ImuReadings
from pointwright.sensor.sweep import Sweep

_G = 9.80665
_LARGEST_MISMATCH = 0.06
"""The share of 1 g by which a mean reading may differ from it."""
_VELOCITY_SECONDS = 1.0
"""The velocities at the start and the end of a run are measured over this long."""
_MOST_SAMPLES = 50_000
_STEADY_COSINE = np.cos(np.radians(2))
"""A sensor never tilted if the mean reading of each second is within this angle of the run's."""


class GravityEstimator:
    """Finds up as the mean of an accelerometer's readings. Its vectors are (3,), in m/s².

    Its methods raise `DataError` if the readings do not cover the time, or are far from 1 g.
    """

    def __init__(self, imus: list[ImuReadings], tf: FrameTree, sensor: str, name: str) -> None:
        """Take the first IMU that `tf` fixes to the frame `sensor`. `name` is for messages."""
        imus = [ImuReadings(i.frame, i.rows[np.isfinite(i.rows[:, :4]).all(1), :4]) for i in imus]
        imus = [imu for imu in imus if imu.rows[:, 1:].any()]
        if not imus:
            raise DataError(f"{name} has no IMU readings to level it by")
        static = tf.static_tree
        frame, rows, _ = next((i for i in imus if static.find_chain(sensor, i.frame)), imus[0])
        rows = rows[np.argsort(rows[:, 0])]
        sensor_from_imu = static.require_chain(sensor, frame).interpolate([0.0])[0]
        self._times = rows[:, 0].copy()
        self._forces = rows[:, 1:] @ sensor_from_imu[:3, :3].T
        self._name = name
        if np.median(np.linalg.norm(self._forces, axis=1)) < _G / 3:
            self._forces *= _G  # Livox and some other drivers count in g.

    def find_up_in_sensor(self, time: float, reach: float) -> np.ndarray:
        """Return the mean reading within `reach` seconds of that time, in the sensor's frame."""
        first, last = np.searchsorted(self._times, [time - reach, time + reach])
        if last == first:
            return self._find_steady_up(time)
        return self._check_magnitude(self._forces[first:last].mean(axis=0), time)

    def find_up_in_world(
        self, world_from_sensor: TransformChain, start: float, end: float
    ) -> np.ndarray:
        """Return the mean reading of a run in the world's frame, less its mean acceleration."""
        during = (self._times >= start) & (self._times <= end)
        rows = np.flatnonzero(during & world_from_sensor.covers(self._times, self._times))
        if len(rows) < 2:
            return world_from_sensor.interpolate([start])[0, :3, :3] @ self._find_steady_up(start)
        rows = rows[:: len(rows) // _MOST_SAMPLES + 1]
        first, last = self._times[rows[[0, -1]]]
        rotations = world_from_sensor.interpolate(self._times[rows])[:, :3, :3]
        force = np.einsum("kij,kj->i", rotations, self._forces[rows]) / len(rows)
        step = min((last - first) / 2, _VELOCITY_SECONDS) or np.nan
        times = [first, first + step, last - step, last]
        a, b, c, d = world_from_sensor.interpolate(times)[:, :3, 3]
        acceleration = ((d - c) - (b - a)) / step / (last - first - step)
        return self._check_magnitude(force - acceleration, start)

    def _find_steady_up(self, time: float) -> np.ndarray:
        """Return the mean of all readings, for an IMU on another clock that never tilted."""
        seconds = (self._times - self._times[0]).astype(np.int64)
        sums = np.add.reduceat(self._forces, np.unique(seconds, return_index=True)[1])
        up = self._forces.mean(axis=0)
        if (sums @ up < _STEADY_COSINE * np.linalg.norm(sums, axis=1) * np.linalg.norm(up)).any():
            raise DataError(
                f"{self._name}: the IMU runs from {self._times[0]:.3f} to {self._times[-1]:.3f} s, "
                f"and does not cover a sweep at {time:.3f} s"
            )
        return self._check_magnitude(up, time)

    def _check_magnitude(self, force: np.ndarray, time: float) -> np.ndarray:
        """Return the force, or raise `DataError` if it is not about 1 g."""
        share = np.linalg.norm(force) / _G
        if not abs(share - 1) < _LARGEST_MISMATCH:
            raise DataError(
                f"{self._name}: the IMU reads {share:.2f} g near {time:.3f} s, "
                "so the sensor is accelerating too much to be levelled by it"
            )
        return force


def find_up_in_tf(tree: FrameTree, sweep: Sweep) -> np.ndarray | None:
    """Return the (3,) z axis of the world or the vehicle in the sweep's frame, or None.

    It is taken at the sweep's stamp, or at the nearest time that tf has.
    """
    root = tree.find_world(sweep.frame)
    if not (tree.reaches_world(sweep.frame) or is_vehicle(root)):
        # By ROS's convention, a camera's optical frame has y down.
        return np.array([0.0, -1.0, 0.0]) if sweep.frame.endswith("optical_frame") else None
    chain = tree.require_chain(root, sweep.frame)
    if not all(len(link.trajectory.times) for link, _ in chain.steps):
        return None
    return chain.interpolate([sweep.stamp])[0, 2, :3]
