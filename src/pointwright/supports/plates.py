"""The flat parts of a support: the canopy's main underside and the shield's plate."""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.fits import Plane, evenly, find_plane, fit_plane, frame_about, unit
from pointwright.supports.legs import RANGE_NOISE
from pointwright.supports.parts import CANOPY, LEG, SHIELD, UP, FacePoints, Patch
from pointwright.supports.sheet import Sheet

LEAST_POINTS = 20
CORE = (-1.0, 0.8)
"""Metres behind and ahead of the legs within which most of the underside is the main one."""
_MOST_POINTS = 4000
_SIDE_PLATE = 0.14
_CELL = np.array([0.12, 0.1])
_FLATNESS = 0.006


class Pose(NamedTuple):
    origin: np.ndarray
    frame: np.ndarray
    """(3, 3) unit rows: to the coal, to the left, and up."""

    def placed(self, local: np.ndarray) -> np.ndarray:
        return self.origin + local @ self.frame


class Plate(NamedTuple):
    """A plane in the coordinates of a pose."""

    pose: Pose
    plane: Plane
    span: np.ndarray
    """(2,) the least and greatest x at which it was seen."""

    @property
    def normal(self) -> np.ndarray:
        return unit(np.append(-self.plane.coefficients[1:], 1) @ self.pose.frame)

    def draws(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """(count, 3) points and normals: the fit first, then others as likely as its errors."""
        a, b, c = likely(self.plane.coefficients, self.plane.covariance, rng, count).T
        normals = unit(np.column_stack([-b, -c, np.ones(count)]) @ self.pose.frame)
        return self.pose.origin + a[:, None] * self.pose.frame[2], normals


def likely(
    best: np.ndarray, covariance: np.ndarray, rng: np.random.Generator, count: int
) -> np.ndarray:
    """(count, P) values: the best, then normal draws about it."""
    drawn = rng.multivariate_normal(best, covariance, count, method="eigh", check_valid="ignore")
    drawn[0] = best
    return drawn


def pose_on(origin: np.ndarray, up: np.ndarray, left: np.ndarray) -> Pose:
    return Pose(origin, frame_about(up, np.cross(left, up)))


def thinned(points: np.ndarray, cell: float) -> np.ndarray:
    """A point from each cell, so that a surface counts by its area and not by its nearness."""
    keys = np.floor(points / cell).astype(np.int64) @ (1 << 40, 1 << 20, 1)
    return points[np.unique(keys, return_index=True)[1]]


def flattest(points: np.ndarray, steepest: float, most: int = _MOST_POINTS) -> Plane | None:
    """The largest plane among (N, 3) points."""
    if len(points) < LEAST_POINTS:
        return None
    start = find_plane(thinned(points, 0.08), steepest, RANGE_NOISE)
    return None if start is None else fit_plane(evenly(points, most), start, RANGE_NOISE / 2)


def lane(face: FacePoints, pose: Pose, sheet: Sheet) -> Patch:
    """One support's points, clear of its side plates."""
    half_width, length = sheet.canopy_width_m / 2 - _SIDE_PLATE, sheet.canopy_length_m
    return face.around(*pose, sheet.centre_distance_m + 0.5).within(
        half_width, -1.5 * length, length
    )


def rough_canopy(
    face: FacePoints, top: np.ndarray, axis: np.ndarray, left: np.ndarray, sheet: Sheet
) -> Pose | None:
    """The pose of the underside where the line from `top` along `axis` meets it."""
    pose = pose_on(top, UP - (UP @ left) * left, left)
    for _ in range(2):
        points = lane(face, pose, sheet).within(np.inf, *CORE).of(CANOPY)
        plane = flattest(points[points[:, 2] > -0.8], steepest=0.7, most=500)
        if plane is None:
            return None
        normal = Plate(pose, plane, np.array(CORE)).normal
        on_plane = pose.placed(np.array([0, 0, plane.coefficients[0]]))
        meeting = top + axis * ((on_plane - top) @ normal) / (axis @ normal)
        settled = abs((meeting - pose.origin) @ pose.frame[0]) < 0.1
        pose = pose_on(meeting, normal, left)
        if settled:
            break
    return pose


class MainUnderside:
    """Where a canopy's underside is its main plane, learnt from all supports at once.

    They are built alike, so together they show ribs, sockets and the rise to the tip, which the
    noise hides in any one of them.
    """

    def __init__(self, lanes: list[np.ndarray]) -> None:
        points = np.concatenate([np.empty((0, 3)), *(evenly(p, _MOST_POINTS) for p in lanes)])
        points = evenly(points[np.abs(points[:, 2]) < 0.25], 200_000)
        keys = self._keys(points)
        points = points[np.lexsort((points[:, 2], keys))]
        cells, first, counts = np.unique(np.sort(keys), return_index=True, return_counts=True)
        middles = np.column_stack([np.add.reduceat(points[:, :2], first), first]) / counts[:, None]
        middles[:, 2] = points[first + counts // 2, 2]
        core = middles[(middles[:, 0] > CORE[0]) & (middles[:, 0] < CORE[1])]
        # Both sides share each cell, so its y says nothing of the plane.
        trend = _line_through_most(core[:, 0], core[:, 2])
        off = np.abs(middles[:, 2] - np.polyval(trend, middles[:, 0]))
        doubt = RANGE_NOISE / 2 / np.sqrt(counts)
        self._flat = cells[(off < _FLATNESS) & (counts >= 12)]
        self._raised = cells[off > _FLATNESS + 2 * doubt]

    @staticmethod
    def _keys(points: np.ndarray) -> np.ndarray:
        folded = np.column_stack([points[:, 0], np.abs(points[:, 1])])
        return np.floor(folded / _CELL).astype(np.int64) @ (1 << 10, 1)

    def holds(self, points: np.ndarray) -> np.ndarray:
        """Which of a lane's (N, 3) points lie over or under it."""
        keys, x = self._keys(points), points[:, 0]
        near_legs = (x > CORE[0]) & (x < CORE[1])
        return np.isin(keys, self._flat) | (near_legs & ~np.isin(keys, self._raised))


def _line_through_most(x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The slope and intercept, both small, that pass nearest most points."""
    slopes, levels = np.meshgrid(np.linspace(-0.04, 0.04, 41), np.linspace(-0.03, 0.03, 31))
    off = (z - slopes.reshape(-1, 1) * x - levels.reshape(-1, 1)) / _FLATNESS
    best = np.exp(-(off**2) / 2).sum(axis=1).argmax()
    return np.array([slopes.flat[best], levels.flat[best]])


def fit_canopy(points: Patch, pose: Pose, main: MainUnderside) -> Plate | None:
    """The main underside, from the lane of a rough pose."""
    usable = (np.abs(points.xyz[:, 2]) < 0.3) & (points.parts != LEG)
    usable[usable] = main.holds(points.xyz[usable])
    return _refitted(Patch(points.xyz[usable], points.parts[usable]), CANOPY, pose, steepest=0.2)


def fit_shield(points: Patch, canopy: Pose) -> Plate | None:
    """The shield's plate, from the lane under the canopy's pose."""
    behind = points.within(np.inf, -np.inf, 0)
    slant = pose_on(np.zeros(3), np.array([-1.0, 0, 1]), np.array([0, 1.0, 0])).frame
    found = flattest(behind.of(SHIELD) @ slant.T, steepest=0.9, most=500)
    if found is None:
        return None
    inside = Plate(Pose(np.zeros(3), slant), found, np.zeros(2))
    on_plane = found.coefficients[0] * slant[2]
    origin, frame = pose_on(on_plane, inside.normal, slant[1])
    local = Patch((behind.xyz - origin) @ frame.T, behind.parts)
    pose = Pose(canopy.placed(origin), frame @ canopy.frame)
    return _refitted(local, SHIELD, pose, steepest=0.2)


def _refitted(points: Patch, part: int, pose: Pose, steepest: float) -> Plate | None:
    """The plane of a part's points, refitted to all that lie on it, whatever their labels."""
    labelled = evenly(points.of(part), _MOST_POINTS)
    plane = flattest(labelled, steepest)
    if plane is None or plane.inliers.sum() < max(LEAST_POINTS, 0.3 * len(labelled)):
        return None
    span = np.percentile(labelled[plane.inliers, 0], (1, 99))
    near = points.within(np.inf, *span).xyz
    near = evenly(near[np.abs(plane.above(near)) < 3 * RANGE_NOISE], _MOST_POINTS)
    plane = fit_plane(near, plane.coefficients, plane.noise)
    return None if plane is None or span[1] - span[0] < 0.4 else Plate(pose, plane, span)
