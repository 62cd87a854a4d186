"""Removing dust from the sweeps of a sensor at rest, which sends the same rays again and again.

Steel returns a ray from the same range each time, and dust from another. Left in, five sweeps of
a thick plume are dense enough for the model to take the edge of the sensor's fan for a canopy.
"""

import numpy as np

_RAY_CELL = 0.0047  # Of a unit direction; about a quarter of a degree.
_RANGE_STEP_M, _RANGE_BITS = 0.005, 14
_SAME_RANGE_M = 0.12  # Four times the noise of a poor sensor.
_REPEATS = 3
_MIN_REPEATED_SHARE = 0.6  # With less, the sensor is of a kind that never repeats its rays.


def compute_ray_keys(xyz: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Return an int64 key for the direction of each of (N, 3) points with these (N,) ranges."""
    cells = (xyz * (1 / _RAY_CELL / ranges)[:, None] + 256.37).astype(np.int64)
    return cells[:, 0] << 18 | cells[:, 1] << 9 | cells[:, 2]


def compute_return_keys(xyz: np.ndarray) -> np.ndarray:
    """Return keys that sort (N, 3) points within 40 m of the sensor by ray, and then by range."""
    ranges = np.sqrt(np.einsum("ij,ij->i", xyz, xyz))
    return compute_ray_keys(xyz, ranges) << _RANGE_BITS | (ranges / _RANGE_STEP_M).astype(np.int64)


def find_steady_returns(keys: np.ndarray) -> np.ndarray | None:
    """Return which of the (N,) returns of several sweeps recur, or None if their rays do not."""
    order = np.argsort(keys)
    ordered = keys[order]
    if _mark_runs(ordered >> _RANGE_BITS, 0).mean() < _MIN_REPEATED_SHARE:
        return None
    is_steady = np.empty(len(keys), bool)
    is_steady[order] = _mark_runs(ordered, round(_SAME_RANGE_M / _RANGE_STEP_M))
    return is_steady


def _mark_runs(ordered: np.ndarray, span: int) -> np.ndarray:
    """Return which of some rising values are among `_REPEATS` that lie within `span`."""
    starts = ordered[_REPEATS - 1 :] - ordered[: 1 - _REPEATS] <= span
    marked = np.zeros(len(ordered), bool)
    for shift in range(_REPEATS):
        marked[shift : shift + len(starts)] |= starts
    return marked
