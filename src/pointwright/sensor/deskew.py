"""Deskewing: moving each point of a sweep by the sensor's pose at that point's own time.

Poses are taken at evenly spaced knots, and each point is interpolated linearly between its two
nearest knots. This module loads Numba, so import it only when a sweep is to be deskewed.
"""

import numpy as np

from pointwright.runtime.jit import kernel
from pointwright.sensor.motion.tf import TransformChain
from pointwright.sensor.sweep import Sweep

_KNOTS = 65
"""Between two knots, a rotation of 2 rad/s in a sweep of 0.1 s is off by 0.1 mm at 100 m."""


def deskew_sweep(sweep: Sweep, motion: TransformChain, pose: np.ndarray, time: float) -> np.ndarray:
    """Return the (N, 3) deskewed points, in a frame where the sensor has `pose` (4, 4) at `time`.

    `motion` gives the sensor's pose in any frame that stands still.
    """
    poses = motion.interpolate(np.append(get_knot_times(sweep), time))
    return deskew_points(sweep, pose @ np.linalg.inv(poses[-1]) @ poses[:-1])


def get_knot_times(sweep: Sweep) -> np.ndarray:
    """Return the (K,) times at which `deskew_points` needs the sensor's poses."""
    return np.linspace(*sweep.span, _KNOTS)


def deskew_points(
    sweep: Sweep, poses: np.ndarray, span: tuple[float, float] | None = None
) -> np.ndarray:
    """Return the (N, 3) points of a sweep with times, moved by the (K, 4, 4) poses at its knots.

    The knots are evenly spread over `span`, which by default is the sweep's own.
    """
    assert sweep.times is not None
    start, end = span or sweep.span
    knots_per_second = (len(poses) - 1) / (end - start) if end > start else 0.0
    poses = np.ascontiguousarray(poses)
    return _interpolate_points(sweep.cloud.xyz, sweep.times, start, knots_per_second, poses)


@kernel
def _interpolate_points(
    xyz: np.ndarray, times: np.ndarray, start: float, knots_per_second: float, poses: np.ndarray
) -> np.ndarray:
    moved = np.empty_like(xyz)
    for i in range(len(xyz)):
        position = (times[i] - start) * knots_per_second
        k = max(min(int(position), len(poses) - 2), 0)
        x, y, z = xyz[i, 0], xyz[i, 1], xyz[i, 2]
        for axis in range(3):
            a, b = poses[np.uint32(k), axis], poses[np.uint32(k + 1), axis]
            before = a[0] * x + a[1] * y + a[2] * z + a[3]
            after = b[0] * x + b[1] * y + b[2] * z + b[3]
            moved[i, axis] = before + (position - k) * (after - before)
    return moved
