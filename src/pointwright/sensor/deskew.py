"""Moving each point by the sensor's pose at that point's own time."""

import numpy as np

from pointwright.runtime.jit import kernel
from pointwright.sensor.sweep import Sweep

_KNOTS = 65
"""Between two, a turn of 2 rad/s in a sweep of 0.1 s is off by 0.1 mm at 100 m."""


def get_knot_times(sweep: Sweep) -> np.ndarray:
    """The times at which `deskewed` wants poses."""
    return np.linspace(*sweep.span, _KNOTS)


def deskew_points(sweep: Sweep, poses: np.ndarray) -> np.ndarray:
    """(N, 3) points of a sweep with times, moved by the (K, 4, 4) poses at its `get_knot_times`."""
    assert sweep.times is not None
    start, end = sweep.span
    per_second = (len(poses) - 1) / (end - start) if end > start else 0.0
    return _interpolate_points(
        sweep.cloud.xyz, sweep.times, start, per_second, np.ascontiguousarray(poses)
    )


@kernel
def _interpolate_points(
    xyz: np.ndarray, times: np.ndarray, start: float, per_second: float, poses: np.ndarray
) -> np.ndarray:
    placed = np.empty_like(xyz)
    for i in range(len(xyz)):
        position = (times[i] - start) * per_second
        k = max(min(int(position), len(poses) - 2), 0)
        x, y, z = xyz[i, 0], xyz[i, 1], xyz[i, 2]
        for axis in range(3):
            a, b = poses[np.uint32(k), axis], poses[np.uint32(k + 1), axis]
            before = a[0] * x + a[1] * y + a[2] * z + a[3]
            after = b[0] * x + b[1] * y + b[2] * z + b[3]
            placed[i, axis] = before + (position - k) * (after - before)
    return placed
