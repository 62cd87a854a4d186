"""Fitting planes to the flat parts of a support: the canopy's underside and the shield's plate.

Both are seen from below and carry ribs. The plate is therefore the highest large plane, because
no ray passes through it. Pairs of slopes are along x and along y.
"""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.least_squares import robust_deviation
from pointwright.geometry.planes import (
    Plane,
    find_bottom_plane,
    find_top_plane,
    fit_plane,
    height_above,
)
from pointwright.geometry.sampling import uniform_subsample, voxel_downsample
from pointwright.geometry.transforms import normalise
from pointwright.supports.points import (
    CANOPY,
    LEG,
    SHIELD,
    UNNOTICED_STEP_M,
    UP,
    FacePoints,
    LocalFrame,
    LocalPoints,
)
from pointwright.supports.sheet import Sheet
from pointwright.supports.underside import UndersideMap, find_core_range

_MIN_POINTS = 20  # Fewer cannot tell a plate from its ribs.
_MAX_ROUGH_POINTS = 500  # Bounds the time of a first estimate.
_MAX_POINTS = 4000  # Bounds the time of a final fit.
_MAX_RIB_DEPTH_M = 0.22  # Points farther from the plate are on neither it nor a rib.
_COARSE_VOXEL_M = 0.07  # For choosing between planes by their area.
_FINE_COLUMN_M = np.array([0.025, 0.025, np.inf])  # Evens out the density for a final fit.

# Telling a plate from its ribs.
_ON_PLANE_SDS = 2
_BEHIND_PLANE_SDS = 3  # Noise seldom puts a point farther behind the plane.
_MIN_BEHIND_SHARE = 0.2  # With more than this behind it, against those on it, a plane is of ribs.
_MIN_BEHIND_POINTS = 10
_BEHIND_PERCENTILES = (20, 80)
_MIN_BEHIND_LENGTH_M = 0.3  # Between those percentiles of x. Shorter is a hole or a socket.
_NOISE_BAND_SDS = 4  # Points this near behind the plate show its noise, free of ribs.

# First estimates.
_CANOPY_PASSES = 2  # A leaning leg meets the canopy off the first origin, so it is moved once.
_SETTLED_M = 0.1  # A smaller move needs no second pass.
_MAX_CANOPY_DROP_M = 0.8  # Canopy points farther below the legs' tops are on the face guard.
_MAX_CANOPY_SLOPES = (0.7, 0.12)  # It may pitch far, but it rolls with the legs.
_SHIELD_NORMAL = np.array([-1.0, 0, 1])  # The search starts from a slope of 45 degrees.
_MAX_SHIELD_SLOPES = (0.9, 0.1)  # About 40 degrees either way from there.

# Final fits.
_MAX_REFIT_SLOPES = (0.2, 0.08)  # Against the first estimate.
_SPAN_BAND_SDS = 3  # Labelled points this near the plane show how long the plate is.
_SPAN_PERCENTILES = (1, 99)  # Leaves out stray points at the ends.
_REFIT_BAND_SDS = 6  # Wide, so that the band does not cut off the noise.
_MIN_SPAN_M = 0.4  # A shorter piece gives no useful slope.
_MIN_BREADTH_SD_M = 0.08  # One or two scan lines may lie on any plane, or on the side of a rib.
# Divided by the count of inliers, the errors of level (m) and slopes that a sparse fit may have.
_SPARSE_FIT_SD = np.array([0.6, 0.3, 0.3])

# Fits by the map of the underside's relief.
_RELIEF_SD = (0.012, 0.008, 0.002)  # The map's errors of level (m) and slopes.
_RELIEF_CELL_M = 0.15
_MIN_RELIEF_CELLS = 25  # A few scan lines cover less, and lie on some plane whatever they hit.
_MIN_RELIEF_SHARE = 0.5
_MAX_RELIEF_LEVEL_SD_M = 0.03  # A fit that is less sure may be of the wrong surface altogether.

# Choosing between rival planes, and the error of that choice.
_MAX_ENVELOPE_POINTS = 400
_ENVELOPE_OUTLIER_SHARE = 0.05  # May lie behind the plane that bounds the points.
_SCORE_WIDTH_SDS = 2  # Of the bell curve by which a point counts for a plane.
_SEEN_THROUGH_SDS = 3.5  # A point farther behind a plane would have been hidden by it.
_SEEN_THROUGH_PENALTY = 2  # Such a point counts against the plane as much as this many on it.
_MIN_SCORE_SHARE = 0.1  # A plane that holds less of the part is not its plate.
_RIVAL_WEIGHT_POWER = 3  # Only a rival of nearly the same score adds much to the error.
_RIB_SIDE_SDS = 2.75  # The middle of the band in which the sides of ribs still pull the fit.
_RIB_SIDE_HALF_BAND_SDS = 1.25
_MIN_LEVER_M = 0.05  # Keeps the error of the slope finite for points in one short strip.


class Plate(NamedTuple):
    """A plane that was fitted in the coordinates of a local frame."""

    frame: LocalFrame
    plane: Plane
    span: np.ndarray
    """(2,) the least and the greatest local x at which the scan shows it."""

    @property
    def normal(self) -> np.ndarray:
        """The (3,) unit normal in the face's coordinates, pointing up."""
        return plane_normal(self.plane.coefficients[1:], self.frame)

    def height_of(self, point: np.ndarray) -> float:
        """Return how far a point in the face's coordinates is above the plane, along local z."""
        local = self.frame.axes.dot(point - self.frame.origin)
        return float(self.plane.above(local[None])[0])

    def sample(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return (count, 3) points and normals of planes: the fit, then draws from its errors."""
        level, slope_x, slope_y = sample_fit(
            self.plane.coefficients, self.plane.covariance, rng, count
        ).T
        normals = normalise(np.column_stack([-slope_x, -slope_y, np.ones(count)]) @ self.frame.axes)
        return self.frame.origin + level[:, None] * self.frame.axes[2], normals


def plane_normal(slopes: np.ndarray, frame: LocalFrame) -> np.ndarray:
    """Return the upward unit normal, outside a frame, of a plane with (2,) slopes inside it."""
    return normalise(np.append(-slopes, 1) @ frame.axes)


def sample_fit(
    best: np.ndarray, covariance: np.ndarray, rng: np.random.Generator, count: int
) -> np.ndarray:
    """Return (count, P) parameters: `best` in the first row, then normal draws about it."""
    drawn = rng.multivariate_normal(best, covariance, count, method="eigh", check_valid="ignore")
    drawn[0] = best
    return drawn


def fit_plate_between_ribs(
    points: np.ndarray,
    max_slopes: tuple[float, float],
    noise: float,
    max_points: int = _MAX_ROUGH_POINTS,
) -> Plane | None:
    """Return the plane of a ribbed plate from (N, 3) points seen from below, or None."""
    if len(points) < _MIN_POINTS:
        return None
    coarse = voxel_downsample(points, _COARSE_VOXEL_M)
    start = find_top_plane(coarse, max_slopes)

    # Nothing is seen through a plate. If much lies behind this plane, it is that of the ribs.
    heights = height_above(coarse, start)
    behind = (heights > _BEHIND_PLANE_SDS * noise) & (heights < _MAX_RIB_DEPTH_M)
    on_plane = np.count_nonzero(np.abs(heights) < _ON_PLANE_SDS * noise)
    if behind.sum() > max(_MIN_BEHIND_SHARE * on_plane, _MIN_BEHIND_POINTS):
        length = np.ptp(np.percentile(coarse[behind, 0], _BEHIND_PERCENTILES))
        if length > _MIN_BEHIND_LENGTH_M:
            start[0] += np.median(heights[behind])

    points = uniform_subsample(points, max_points)
    heights = height_above(points, start)
    just_behind = heights[(heights > 0) & (heights < _NOISE_BAND_SDS * noise)]
    plate_noise = robust_deviation(np.append(just_behind, noise))
    return fit_plane(points, start, float(np.clip(plate_noise, noise / 2, noise)))


def estimate_canopy_frame(
    points: FacePoints,
    top: np.ndarray,
    axis: np.ndarray,
    left: np.ndarray,
    sheet: Sheet,
    x_range: tuple[float, float] | None = None,
) -> LocalFrame | None:
    """Return a first estimate of a canopy's underside, or None if the scan does not show it.

    The frame's origin is where the line from `top` along `axis` meets the underside. The points
    within `x_range` are used, or else those of the canopy's core.
    """
    frame = LocalFrame.from_up(top, UP - (UP @ left) * left, left)
    for _ in range(_CANOPY_PASSES):
        local = points.crop_support(frame, sheet)
        local = local.select((local.parts == CANOPY) & (local.xyz[:, 2] > -_MAX_CANOPY_DROP_M))
        core = local.crop(*(x_range or find_core_range(local.xyz)))
        plane = fit_plate_between_ribs(core.xyz, _MAX_CANOPY_SLOPES, points.noise)
        if plane is None:
            return None
        normal = plane_normal(plane.coefficients[1:], frame)
        on_plane = frame.to_parent(np.array([0, 0, plane.coefficients[0]]))
        intersection = top + axis * ((on_plane - top) @ normal) / (axis @ normal)
        settled = abs((intersection - frame.origin) @ frame.axes[0]) < _SETTLED_M
        frame = LocalFrame.from_up(intersection, normal, left)
        if settled:
            break
    return frame


def fit_canopy(points: LocalPoints, frame: LocalFrame, underside: UndersideMap) -> Plate | None:
    """Fit a canopy's main underside to a support's points, given in its first estimate's frame."""
    points = points.select((np.abs(points.xyz[:, 2]) < _MAX_RIB_DEPTH_M) & (points.parts != LEG))
    points = points.select(underside.is_main_plane(points.xyz))
    return _refine_plate(points, CANOPY, frame, find_core_range(points.xyz_of(CANOPY)))


def fit_canopy_by_relief(
    points: LocalPoints, frame: LocalFrame, underside: UndersideMap
) -> Plate | None:
    """Fit a canopy that shows too little of its main plane, from its ribs and its tip as well.

    Each point is moved by the relief that the other canopies have there, so all lie in one plane.
    """
    points = points.select(points.parts == CANOPY)
    xyz = points.xyz.copy()
    xyz[:, 2] -= underside.find_relief(xyz)
    points = points._replace(xyz=xyz).select(np.abs(xyz[:, 2]) < _MAX_RIB_DEPTH_M)
    plate = _refine_plate(points, CANOPY, frame, (-np.inf, np.inf))
    if plate is None or plate.plane.covariance[0, 0] > _MAX_RELIEF_LEVEL_SD_M**2:
        return None
    cells = voxel_downsample(points.xyz, _RELIEF_CELL_M)
    on_plate = np.count_nonzero(np.abs(plate.plane.above(cells)) < _SPAN_BAND_SDS * points.noise)
    if on_plate < max(_MIN_RELIEF_CELLS, _MIN_RELIEF_SHARE * len(cells)):
        return None
    covariance = plate.plane.covariance + np.diag(np.square(_RELIEF_SD))
    return plate._replace(plane=plate.plane._replace(covariance=covariance))


def fit_shield(points: LocalPoints, canopy: LocalFrame) -> Plate | None:
    """Fit a shield's plate to a support's points, given in its canopy's frame."""
    behind = points.crop(-np.inf, 0)
    slant = LocalFrame.from_up(np.zeros(3), _SHIELD_NORMAL, np.array([0, 1.0, 0]))
    slanted = behind.xyz_of(SHIELD) @ slant.axes.T
    rough = fit_plate_between_ribs(slanted, _MAX_SHIELD_SLOPES, points.noise)
    if rough is None:
        return None
    on_plane = rough.coefficients[0] * slant.axes[2]
    normal = plane_normal(rough.coefficients[1:], slant)
    origin, axes = LocalFrame.from_up(on_plane, normal, slant.axes[1])
    local = behind._replace(xyz=(behind.xyz - origin) @ axes.T)
    local = local.select(np.abs(local.xyz[:, 2]) < _MAX_RIB_DEPTH_M)
    frame = LocalFrame(canopy.to_parent(origin), axes @ canopy.axes)
    return _refine_plate(local, SHIELD, frame, (-np.inf, np.inf))


def _downsample_for_fit(xyz: np.ndarray) -> np.ndarray:
    return uniform_subsample(voxel_downsample(xyz, _FINE_COLUMN_M), _MAX_POINTS)


def _refine_plate(
    points: LocalPoints, part: int, frame: LocalFrame, x_range: tuple[float, float]
) -> Plate | None:
    """Find a plane in a part's points within `x_range`, then refit it to all points near it.

    The second fit ignores the labels. Its covariance includes errors that residuals cannot show.
    """
    seeds = _downsample_for_fit(points.crop(*x_range).xyz_of(part))
    chosen = _choose_plane(seeds, points.noise)
    if chosen is None:
        return None
    rough, choice_covariance = chosen
    labelled = points.xyz_of(part)
    on_plate = np.abs(rough.above(labelled)) < _SPAN_BAND_SDS * rough.noise
    span = np.percentile(labelled[on_plate, 0], _SPAN_PERCENTILES)
    near = points.crop(*span).xyz
    near = _downsample_for_fit(near[np.abs(rough.above(near)) < _REFIT_BAND_SDS * rough.noise])
    plane = fit_plane(near, rough.coefficients, rough.noise)
    if plane is None or np.ptp(span) < _MIN_SPAN_M:
        return None
    if np.linalg.eigvalsh(np.cov(near[plane.inliers, :2].T))[0] < _MIN_BREADTH_SD_M**2:
        return None
    # Of a few points, chance may line up more on a rib or a socket than on the plate.
    sparse_covariance = np.diag(np.square(_SPARSE_FIT_SD / plane.inliers.sum()))
    # On a short stretch, a small step looks like a slope.
    step_error = UNNOTICED_STEP_M / np.ptp(span) ** 2 / 2 * np.array([-span.mean(), 1, 0])
    step_covariance = np.outer(step_error, step_error)
    covariance = plane.covariance + choice_covariance + sparse_covariance + step_covariance
    return Plate(frame, plane._replace(covariance=covariance), span)


def _choose_plane(points: np.ndarray, noise: float) -> tuple[Plane, np.ndarray] | None:
    """Return the best of three fits, and the (3, 3) covariance of having chosen the wrong one.

    They start from the highest large plane, from the points' upper envelope, and from z = 0.
    """
    first = fit_plate_between_ribs(points, _MAX_REFIT_SLOPES, noise, _MAX_POINTS)
    if first is None:
        return None
    coarse = voxel_downsample(points, _COARSE_VOXEL_M)
    # Where ribs hide most of a plate, it still bounds what is seen.
    flipped = uniform_subsample(coarse, _MAX_ENVELOPE_POINTS) * (1, 1, -1)
    middle = coarse[:, :2].mean(axis=0)
    envelope = -find_bottom_plane(flipped, _MAX_REFIT_SLOPES, middle, _ENVELOPE_OUTLIER_SHARE)
    starts = envelope - (first.noise, 0, 0), np.zeros(3)
    planes = [first, *(fit_plane(points, start, first.noise) or first for start in starts)]
    scores = np.array([_score_plane(plane.above(coarse) / first.noise) for plane in planes])
    best = planes[scores.argmax()]
    share = scores.max() / len(coarse)
    if scores.max() < _MIN_POINTS / 2 or share < _MIN_SCORE_SHARE:
        return None

    rival_errors = np.array([plane.coefficients - best.coefficients for plane in planes])
    rival_errors *= (scores.clip(0)[:, None] / scores.max()) ** _RIVAL_WEIGHT_POWER / 2
    # The less of the part lies on this plane, the more it matters that the envelope differs.
    envelope_slope = (envelope[1] - best.coefficients[1]) * (1 - share) ** 2
    # The sides of ribs put points on only one side of the plate, which pulls the fit.
    residuals = best.above(coarse) / best.noise
    on_rib_sides = np.abs(np.abs(residuals) - _RIB_SIDE_SDS) < _RIB_SIDE_HALF_BAND_SDS
    rib_level = np.sign(residuals[on_rib_sides]).sum() / scores.max() * best.noise
    rib_slope = rib_level / (coarse[:, 0].std() + _MIN_LEVER_M)
    slope_error = np.hypot(envelope_slope, rib_slope) * np.array([-coarse[:, 0].mean(), 1, 0])
    errors = np.vstack([rival_errors, slope_error, [rib_level, 0, 0]])
    return best, errors.T @ errors


def _score_plane(residuals: np.ndarray) -> float:
    """Return a soft count of the points on a plane, less a penalty for those behind it.

    The (N,) residuals are in standard deviations of the noise.
    """
    on_plane = np.exp(-(residuals**2) / _SCORE_WIDTH_SDS**2).sum()
    seen_through = np.count_nonzero(residuals > _SEEN_THROUGH_SDS)
    return float(on_plane - _SEEN_THROUGH_PENALTY * seen_through)
