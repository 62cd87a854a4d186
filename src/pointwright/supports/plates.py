"""The flat parts of a support: the canopy's main underside and the shield's plate."""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.fits import (
    Plane,
    cell_keys,
    evenly,
    find_bottom_plane,
    find_top_plane,
    fit_plane,
    frame_about,
    height_above,
    robust_spread,
    unit,
)
from pointwright.supports.legs import MISSED_STEP
from pointwright.supports.parts import CANOPY, LEG, SHIELD, UP, FacePoints, Patch
from pointwright.supports.sheet import Sheet
from pointwright.supports.underside import CORE, MainUnderside, surest_range

LEAST_POINTS = 20
_MOST_POINTS = 4000
_SIDE_PLATE = 0.14
_THICKEST_RIB = 0.22
_AREA = 0.07
_GRAIN = np.array([0.025, 0.025, np.inf])
_NEARLY_LEVEL = (0.2, 0.08)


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

    def above(self, point: np.ndarray) -> float:
        return float(self.plane.above(self.pose.frame.dot(point - self.pose.origin)[None])[0])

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


def thinned(points: np.ndarray, cell: float | np.ndarray) -> np.ndarray:
    """A point from each cell, so that a surface counts by its area and not by its nearness."""
    return points[np.unique(cell_keys(points, cell), return_index=True)[1]]


def flattest(
    points: np.ndarray, steepest: tuple[float, float], noise: float, most: int = 500
) -> Plane | None:
    """The plate, rather than its ribs, among (N, 3) points seen from below."""
    if len(points) < LEAST_POINTS:
        return None
    spread = thinned(points, _AREA)
    start = find_top_plane(spread, steepest)
    # Nothing is seen through a plate, so what lies behind it is noise, or else it is a rib.
    heights = height_above(spread, start)
    behind = (heights > 3 * noise) & (heights < _THICKEST_RIB)
    many = behind.sum() > max(0.2 * np.count_nonzero(np.abs(heights) < 2 * noise), 10)
    if many and np.ptp(np.percentile(spread[behind, 0], (20, 80))) > 0.3:
        start[0] += np.median(heights[behind])
    points = evenly(points, most)
    heights = height_above(points, start)
    own_noise = robust_spread(np.append(heights[(heights > 0) & (heights < 4 * noise)], noise))
    return fit_plane(points, start, float(np.clip(own_noise, noise / 2, noise)))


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
        points = lane(face, pose, sheet)
        points = points.where((points.parts == CANOPY) & (points.xyz[:, 2] > -0.8))
        plane = flattest(
            points.within(np.inf, *surest_range(points.xyz)).xyz, (0.7, 0.12), face.noise
        )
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


def fit_canopy(points: Patch, pose: Pose, main: MainUnderside) -> Plate | None:
    """The main underside, from the lane of a rough pose."""
    points = points.where((np.abs(points.xyz[:, 2]) < _THICKEST_RIB) & (points.parts != LEG))
    points = points.where(main.holds(points.xyz))
    return _refitted(points, CANOPY, pose, surest_range(points.of(CANOPY)))


def fit_shield(points: Patch, canopy: Pose) -> Plate | None:
    """The shield's plate, from the lane under the canopy's pose."""
    behind = points.within(np.inf, -np.inf, 0)
    slant = pose_on(np.zeros(3), np.array([-1.0, 0, 1]), np.array([0, 1.0, 0]))
    found = flattest(behind.of(SHIELD) @ slant.frame.T, (0.9, 0.1), points.noise)
    if found is None:
        return None
    on_plane = found.coefficients[0] * slant.frame[2]
    origin, frame = pose_on(on_plane, Plate(slant, found, np.zeros(2)).normal, slant.frame[1])
    local = behind._replace(xyz=(behind.xyz - origin) @ frame.T)
    local = local.where(np.abs(local.xyz[:, 2]) < _THICKEST_RIB)
    pose = Pose(canopy.placed(origin), frame @ canopy.frame)
    return _refitted(local, SHIELD, pose, (-np.inf, np.inf))


def _refitted(points: Patch, part: int, pose: Pose, surest: tuple[float, float]) -> Plate | None:
    """The plane of a part's points in the `surest` range of x, refitted to all that lie on it."""
    seeds = evenly(thinned(points.within(np.inf, *surest).of(part), _GRAIN), _MOST_POINTS)
    found = _likeliest_plane(seeds, points.noise)
    if found is None:
        return None
    rough, doubt = found
    labelled = points.of(part)
    span = np.percentile(labelled[np.abs(rough.above(labelled)) < 3 * rough.noise, 0], (1, 99))
    near = points.within(np.inf, *span).xyz
    near = evenly(thinned(near[np.abs(rough.above(near)) < 6 * rough.noise], _GRAIN), _MOST_POINTS)
    plane = fit_plane(near, rough.coefficients, rough.noise)
    if plane is None or np.ptp(span) < 0.4:
        return None
    # Of a few points, chance may line up more on a rib or a socket than on the plate.
    sparsity = np.diag(np.square(np.array([0.6, 0.3, 0.3]) / plane.inliers.sum()))
    # On a short stretch, a small step passes for a slope.
    step = MISSED_STEP / np.ptp(span) ** 2 / 2 * np.array([-span.mean(), 1, 0])
    covariance = plane.covariance + doubt + sparsity + np.outer(step, step)
    return Plate(pose, plane._replace(covariance=covariance), span)


def _likeliest_plane(points: np.ndarray, noise: float) -> tuple[Plane, np.ndarray] | None:
    """The best of three fits from different starts, and the covariance of choosing wrongly."""
    sharpest = flattest(points, _NEARLY_LEVEL, noise, _MOST_POINTS)
    if sharpest is None:
        return None
    spread = thinned(points, _AREA)
    # Where ribs hide most of a plate, it still bounds what is seen.
    upturned, middle = evenly(spread, 400) * (1, 1, -1), spread[:, :2].mean(axis=0)
    bound = -find_bottom_plane(upturned, _NEARLY_LEVEL, middle, share=0.05)
    starts = bound - (sharpest.noise, 0, 0), np.zeros(3)
    planes = [sharpest, *(fit_plane(points, start, sharpest.noise) or sharpest for start in starts)]
    merits = np.array([_merit(plane.above(spread) / sharpest.noise) for plane in planes])
    best, share = planes[merits.argmax()], merits.max() / len(spread)
    if merits.max() < LEAST_POINTS / 2 or share < 0.1:
        return None
    others = np.array([plane.coefficients - best.coefficients for plane in planes])
    others *= (merits.clip(0)[:, None] / merits.max()) ** 3 / 2
    # The less of the part is this plane, the more it matters that its outline runs another way.
    askew = (bound[1] - best.coefficients[1]) * (1 - share) ** 2
    # The sides of ribs make a skirt on the near side of the plate, which pulls the fit.
    deviations = best.above(spread) / best.noise
    skirt = np.sign(deviations[np.abs(np.abs(deviations) - 2.75) < 1.25]).sum() / merits.max()
    pull = skirt * best.noise / (spread[:, 0].std() + 0.05)
    lever = np.hypot(askew, pull) * np.array([-spread[:, 0].mean(), 1, 0])
    doubts = np.vstack([others, lever, [skirt * best.noise, 0, 0]])
    return best, doubts.T @ doubts


def _merit(deviations: np.ndarray) -> float:
    """The points on a plate, less those behind it, which would not have been seen."""
    return float(np.exp(-(deviations**2) / 4).sum() - 2 * np.count_nonzero(deviations > 3.5))
