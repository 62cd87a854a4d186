"""Checking the sweeps, poses and samples that a watch is given."""

import numpy as np
from numpy.typing import ArrayLike

from pointwright.cloud import PointCloud
from pointwright.errors import UsageError
from pointwright.geometry.transforms import normalise
from pointwright.sensor.sweep import Sweep
from pointwright.supports.watch.dust import compute_ray_keys

_RANGE_M = 0.05, 12.0  # Nearer is a sensor's "no return". Farther, a support has too few points.
_MAX_SWEEP_POINTS = 70_000
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # Its multiples spread evenly between 0 and 1.
_ROTATION_TOLERANCE = 1e-3


def check_sweep(
    cloud: PointCloud,
    time: float,
    point_times: ArrayLike | None,
    keep_fields: bool,
) -> Sweep:
    """Return a copy of the points that are of use, with their times and perhaps their fields."""
    if not isinstance(cloud, PointCloud):
        raise UsageError(f"a sweep is a PointCloud, not {type(cloud).__name__}")
    stamp = float(_read_array("time", time, ()))
    with np.errstate(over="ignore", invalid="ignore"):
        squares = np.einsum("ij,ij->i", cloud.xyz, cloud.xyz)
    is_used = (squares > _RANGE_M[0] ** 2) & (squares < _RANGE_M[1] ** 2)
    rows = np.flatnonzero(is_used)
    if len(rows) > _MAX_SWEEP_POINTS:  # The same rays of each sweep are kept, to tell dust by.
        keys = compute_ray_keys(cloud.xyz[rows], np.sqrt(squares[rows]))
        rows = rows[keys * _GOLDEN_RATIO % 1 < _MAX_SWEEP_POINTS / len(rows)]
    times = None
    if point_times is not None:
        times = _read_array("point_times", point_times, (len(cloud),))[rows]
    used = cloud.take(rows) if keep_fields else PointCloud(cloud.xyz.take(rows, axis=0))
    return Sweep(used, "", stamp, times=times)


def check_pose(keyword: str, pose: ArrayLike) -> np.ndarray:
    """Return a copy of a (4, 4) transform, or raise `UsageError` if it is not rigid."""
    matrix = _read_array(keyword, pose, (4, 4))
    rotation = matrix[:3, :3]
    error = max(np.abs(rotation @ rotation.T - np.eye(3)).max(), np.abs(matrix[3, :3]).max())
    if error > _ROTATION_TOLERANCE or np.linalg.det(rotation) < 0:
        raise UsageError(f"`{keyword}=` must be a rotation, with a shift in its last column")
    return matrix


def check_up(up: ArrayLike) -> np.ndarray:
    """Return the (3,) unit vector of a direction."""
    direction = _read_array("up", up, (3,))
    if not direction.any():
        raise UsageError("`up=` must be a direction, not zero")
    return normalise(direction)


def check_imu(samples: ArrayLike) -> np.ndarray:
    """Return the finite ones of (K, 7) samples. One sample may be given as (7,)."""
    rows = np.array(samples, np.float64, ndmin=2)
    if rows.size and rows.shape[1:] != (7,):
        raise UsageError(f"an IMU's samples are rows of 7 numbers, not an array of {rows.shape}")
    rows = rows.reshape(-1, 7)
    return rows[np.isfinite(rows).all(axis=1)]


def _read_array(keyword: str, value: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    try:
        array = np.array(value, np.float64)
    except (TypeError, ValueError):
        array = np.full(shape, np.nan)
    if array.shape != shape or not np.isfinite(array).all():
        wanted = f"finite numbers in an array of {shape}" if shape else "a finite number"
        raise UsageError(f"`{keyword}=` must be {wanted}")
    return array
