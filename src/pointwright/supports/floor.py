"""The floor around one support."""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.fits import (
    cell_keys,
    evenly,
    find_bottom_plane,
    find_top_plane,
    fit_plane,
    unit,
)
from pointwright.supports.legs import RANGE_NOISE
from pointwright.supports.parts import OTHER
from pointwright.supports.plates import Plate, pose_on, thinned
from pointwright.supports.row import Row
from pointwright.supports.sheet import Sheet

_STEEPEST = (0.2, 0.09)
_REACH = (-4.5, 5.0)
_COLUMN = np.array([0.2, 0.2, np.inf])
_LEAST_BASE = 0.12
"""A plane less than this far under a leg's foot is the top of its base."""


class Floor(NamedTuple):
    plate: Plate
    steel_normal: np.ndarray
    """Of the flat things on and about it, such as the conveyor's pan and the bases."""


def fit_floor(row: Row, foot: np.ndarray, up: np.ndarray, sheet: Sheet) -> Floor | None:
    """The plane that nothing lies under: bases, the conveyor and rubble all stand on it."""
    pose, half_width = pose_on(foot, up, row.frame[1]), 1.5 * sheet.centre_distance_m
    points = row.points.around(*pose, half_width + 0.5).within(half_width, *_REACH).of(OTHER)
    points = thinned(points[(points[:, 2] < 0) & (points[:, 2] > -sheet.height_range_m[1])], 0.05)
    points = points[np.argsort(points[:, 2])]
    _, first, column = np.unique(cell_keys(points, _COLUMN), return_index=True, return_inverse=True)
    lowest = points[first]
    if len(lowest) < 40:
        return None
    start = find_bottom_plane(evenly(lowest, 600), _STEEPEST)
    lying = points[points[:, 2] < lowest[column, 2] + 4 * RANGE_NOISE]
    plane = fit_plane(lying, start + np.array([0.02, 0, 0]), 0.7 * RANGE_NOISE, reach=3.5)
    if plane is None or plane.inliers.sum() < 30 or plane.coefficients[0] > -_LEAST_BASE:
        return None
    # A true floor has nothing far beneath it, and stands out from the sides of what is on it.
    beneath = max(-np.quantile(plane.above(lowest), 0.02) - 3 * plane.noise, 0)
    heights = plane.above(points) / plane.noise
    on, over = (np.count_nonzero(np.abs(heights - level) < 1.5) for level in (0, 3.5))
    flat = find_top_plane(points, _STEEPEST)
    slopes = np.zeros(2) if flat is None else flat[1:]
    # A floor seen only far from the legs reaches them by its slope, which the rest must confirm.
    unconfirmed = min(abs(plane.coefficients[1] - slopes[0]), abs(plane.coefficients[1]))
    reach = unconfirmed * np.quantile(np.abs(lying[plane.inliers, 0]), 0.2)
    level_sd = np.linalg.norm(
        [plane.noise / 2, beneath, reach, 0.06 * min(over / (on + 1), 1.5) ** 2]
    )
    plane = plane._replace(covariance=plane.covariance + np.diag([level_sd**2, 0, 0]))
    return Floor(Plate(pose, plane, np.array(_REACH)), unit(np.append(-slopes, 1) @ pose.frame))
