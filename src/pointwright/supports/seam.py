"""The floor under each support, which gives the seam's slope and the support's height."""

from typing import NamedTuple, TypeVar

import numpy as np

from pointwright.geometry.fits import find_plane, fit_plane, robust_spread, unit
from pointwright.supports.legs import RANGE_NOISE
from pointwright.supports.parts import OTHER
from pointwright.supports.plates import Plate, pose_on, thinned
from pointwright.supports.row import Row
from pointwright.supports.sheet import Sheet

Item = TypeVar("Item")

_REACH = (-2.5, 2.5)
_LEAST_BASE = 0.12
"""A plane less than this far under a leg's foot is the top of its base."""
_ROOF_SD = np.radians(1.2)
_FLOOR_TILT_SD = np.radians(0.3)
_FLOOR_SD = 0.012


class Seam(NamedTuple):
    """The seam at one support."""

    normal: np.ndarray
    tilt_sd: float
    """In radians."""
    floor: np.ndarray | None
    """A point of the floor under the support, where the scan shows it."""
    floor_sd: float


def find_seam(row: Row, sheet: Sheet) -> list[Seam | None]:
    """The seam at each place of the row that holds a support."""
    roofs = [_roof_normal(row, place) for place in range(len(row.stands))]
    floors = [
        stand and _fit_floor(row, stand.foot, roof, sheet)
        for stand, roof in zip(row.stands, roofs, strict=True)
    ]
    seams: list[Seam | None] = []
    for place, (stand, roof) in enumerate(zip(row.stands, roofs, strict=True)):
        near = list(filter(None, _around(floors, place, 2)))
        if stand is None:
            seams.append(None)
        elif not near:
            seams.append(Seam(roof, _ROOF_SD, None, np.nan))
        else:
            seams.append(_agreed(near, floors[place], stand.foot))
    return seams


def _around(items: list[Item], place: int, reach: int) -> list[Item]:
    return items[max(place - reach, 0) : place + reach + 1]


def _roof_normal(row: Row, place: int) -> np.ndarray:
    """Most canopies lie along the seam, to a degree or two."""
    for stands in (_around(row.stands, place, 3), row.stands):
        normals = [stand.canopy.frame[2] for stand in stands if stand and stand.canopy]
        if len(normals) >= 3:
            break
    return unit(np.median(normals, axis=0))


def _fit_floor(row: Row, foot: np.ndarray, up: np.ndarray, sheet: Sheet) -> Plate | None:
    """The plane that nothing lies under: bases, the conveyor and rubble all stand on it."""
    pose, half_width = pose_on(foot, up, row.frame[1]), 1.25 * sheet.centre_distance_m
    points = row.points.around(*pose, half_width + 0.5).within(half_width, *_REACH).of(OTHER)
    points = points[(points[:, 2] < 0) & (points[:, 2] > -sheet.height_range_m[1])]
    rising = points[np.argsort(points[:, 2])]
    lowest = thinned(rising, np.array([0.25, 0.25, np.inf]))
    start = find_plane(lowest, steepest=0.15, band=0.04, solid_below=2)
    if start is None:
        return None
    points = thinned(points, 0.04)
    plane = fit_plane(points, start, RANGE_NOISE / 2)
    if plane is None or plane.inliers.sum() < 30 or plane.coefficients[0] > -_LEAST_BASE:
        return None
    return Plate(pose, plane, np.percentile(points[plane.inliers, 0], (5, 95)))


def _agreed(near: list[Plate], own: Plate | None, foot: np.ndarray) -> Seam:
    normals = np.array([plate.normal for plate in near])
    normal = unit(np.median(normals, axis=0))
    tilt_sd = np.hypot(robust_spread(np.linalg.norm(normals - normal, axis=1)), _FLOOR_TILT_SD)
    if own is None:
        return Seam(normal, tilt_sd, None, np.nan)
    depth = own.plane.coefficients[0]
    floor_sd = np.hypot(np.sqrt(own.plane.covariance[0, 0]), _FLOOR_SD)
    return Seam(normal, tilt_sd, own.pose.placed(np.array([0, 0, depth])), floor_sd)
