"""The floor around one support."""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.fits import (
    Plane,
    cell_keys,
    evenly,
    find_bottom_plane,
    find_top_plane,
    fit_plane,
    height_above,
    unit,
)
from pointwright.supports.legs import RANGE_NOISE
from pointwright.supports.parts import OTHER
from pointwright.supports.plates import Plate, pose_on, thinned
from pointwright.supports.row import Row
from pointwright.supports.sheet import Sheet

_STEEPEST = (0.2, 0.09)
_REACH = (-6.0, 5.0)
_STEEL = ((-2.2, 0.2), (1.0, 3.0))
_COLUMN = np.array([0.2, 0.2, np.inf])
_LEAST_BASE = 0.12
"""A plane less than this far under a leg's foot is the top of its base."""


class Floor(NamedTuple):
    plate: Plate
    steel_normal: np.ndarray | None
    """Of the bases' tops or the conveyor's pan, whichever agrees better with the floor."""


def fit_floor(row: Row, foot: np.ndarray, up: np.ndarray, sheet: Sheet) -> Floor | None:
    """The plane that nothing lies under: bases, the conveyor and rubble all stand on it."""
    pose, half_width = pose_on(foot, up, row.frame[1]), 1.5 * sheet.centre_distance_m
    points = row.points.around(*pose, half_width + 0.5).within(half_width, *_REACH).of(OTHER)
    points = thinned(points[(points[:, 2] < 0) & (points[:, 2] > -sheet.height_range_m[1])], 0.05)
    columns = _Columns(points, row.points.noise)
    if len(columns.lowest) < 40:
        return None
    # Taken together, the bases and the conveyor could pass for one sloping surface.
    stretches = (points[(points[:, 0] > back) & (points[:, 0] < front)] for back, front in _STEEL)
    steel = [find_top_plane(one, _STEEPEST)[1:] for one in stretches if len(one) >= 40]
    slope = min((slopes[0] for slopes in steel), key=abs, default=0.0)
    # The floor may show only between the bases, or only past the conveyor.
    planes = list(filter(None, (columns.floor_under(x, slope) for x in (-0.5, 1.0, 2.5))))
    if not planes:
        return None
    surest = min(planes, key=lambda plane: plane.covariance[0, 0])
    plate = Plate(pose, surest, np.array(_REACH))
    normals = [unit(np.append(-one, 1) @ pose.frame) for one in steel]
    return Floor(plate, max(normals, key=lambda normal: normal @ plate.normal, default=None))


class _Columns:
    """Points in upright columns, of which the lowest may be on the floor."""

    def __init__(self, points: np.ndarray, noise: float) -> None:
        self.points, self.noise = points[np.argsort(points[:, 2])], max(noise, RANGE_NOISE / 2)
        keys = cell_keys(self.points, _COLUMN)
        _, first, self.column = np.unique(keys, return_index=True, return_inverse=True)
        self.lowest = self.points[first]

    def floor_under(self, x: float, steel_slope: float) -> Plane | None:
        """The plane that bears the points at a distance ahead, with all doubt of its level."""
        start = find_bottom_plane(evenly(self.lowest, 1000), _STEEPEST, np.array([x, 0]), 0.025)
        bare = (height_above(self.lowest, start) < 2 * RANGE_NOISE)[self.column]
        low = self.points[:, 2] < self.lowest[self.column, 2] + 4 * RANGE_NOISE
        lying = self.points[bare & low]
        plane = fit_plane(lying, start + np.array([self.noise, 0, 0]), self.noise)
        if plane is None or plane.inliers.sum() < 30 or plane.coefficients[0] > -_LEAST_BASE:
            return None
        # A true floor has nothing far beneath it, and stands out from the sides of what is on it.
        beneath = max(-np.quantile(plane.above(self.lowest), 0.02) - 3 * plane.noise, 0)
        heights = plane.above(self.points) / plane.noise
        on, over = (np.count_nonzero(np.abs(heights - level) < 1.5) for level in (0, 3.5))
        blurred = 0.03 * min(over / (on + 1), 1.5) ** 2
        # It reaches the legs by its slope, which the steel or the canopies must confirm.
        unconfirmed = min(abs(plane.coefficients[1] - steel_slope), abs(plane.coefficients[1]))
        distance = 0.5 + np.quantile(np.abs(lying[plane.inliers, 0]), 0.2)
        doubts = np.array([plane.noise / 2, beneath, blurred, unconfirmed * distance])
        return plane._replace(covariance=plane.covariance + np.diag([doubts @ doubts, 0, 0]))
