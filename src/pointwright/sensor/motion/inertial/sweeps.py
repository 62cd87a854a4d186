"""The points of a sweep that the tracker uses, and a sweep with the poses that it found."""

from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.geometry.transforms import transform_points
from pointwright.sensor.deskew import deskew_points
from pointwright.sensor.sweep import Sweep

_RANGE_M = 0.4, 25.0
_MOST_POINTS = 15_000
_RANGE_POWER = 1.5
"""A point's chance grows with this power of its range, so that near surfaces do not prevail."""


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
        return move_points(self.sweep, self.map_from_lidar, self.sweep.span)


def sample_returns(sweep: Sweep) -> Sweep:
    """Return a random sample of the sweep's points in a useful range, without their fields.

    Taking the first point of each voxel instead would favour noise in the direction of the spin,
    and twist the map.
    """
    xyz = sweep.cloud.xyz
    ranges = np.sqrt(np.einsum("ij,ij->i", xyz, xyz))
    weights = np.where((ranges > _RANGE_M[0]) & (ranges < _RANGE_M[1]), ranges**_RANGE_POWER, 0)
    draws = np.random.default_rng(len(xyz)).random(len(xyz))
    rows = np.flatnonzero(draws * weights.sum() < _MOST_POINTS * weights)
    times = None if sweep.times is None else sweep.times[rows]
    return Sweep(PointCloud(xyz[rows]), sweep.frame, sweep.stamp, times=times)


def move_points(sweep: Sweep, poses: np.ndarray, span: tuple[float, float]) -> np.ndarray:
    """Return the (N, 3) points, moved by (K, 4, 4) poses that are evenly spread over `span`."""
    if sweep.times is None:
        return transform_points(sweep.cloud.xyz, poses[len(poses) // 2])
    return deskew_points(sweep, poses, span)
