"""Finding and fitting planes in points with outliers, including the plane of the ground.

A plane is given by its coefficients (a, b, c), where z = a + b x + c y.
"""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.least_squares import median, robust_deviation, solve_robustly
from pointwright.geometry.sampling import random_subsample, uniform_subsample

GROUND_UNEVENNESS = 0.02
"""The ground may leave its plane by this share of the distance from the scene's middle."""

_TRIALS = 200
_TRIAL_POINTS = 400
_LEVEL_M = 0.008  # The width of a bin in a histogram of heights.
_LEVELS = 200
_LEVEL_WINDOW = np.exp(-0.5 * (np.arange(-5, 6) / 1.3) ** 2)
_SLOPE_GRID = np.mgrid[-2:3, -2:3].reshape(2, -1).T  # 5 by 5 steps around a pair of slopes.
_MIN_PEAK_SHARE = 0.25  # A large plane has at least this share of the fullest level's points.

_MAX_GROUND_SLOPE = np.tan(np.radians(25))
_GROUND_BAND_M = 0.15
_GROUND_SAMPLE = 2048
_MIN_GROUND_SHARE = 0.1


class Plane(NamedTuple):
    """A fitted plane, in the coordinates of its points."""

    coefficients: np.ndarray
    covariance: np.ndarray
    inliers: np.ndarray
    """(N,) bool."""
    noise: float

    def above(self, points: np.ndarray) -> np.ndarray:
        """Return the height of each of (N, 3) points above the plane."""
        return height_above(points, self.coefficients)


def _draw_trial_planes(points: np.ndarray, steepest: float | tuple[float, float]) -> np.ndarray:
    """Return the (T, 3) coefficients of planes through three random points each."""
    corners = points[np.random.default_rng(0).integers(len(points), size=(3, _TRIALS))]
    normals = np.cross(corners[1] - corners[0], corners[2] - corners[0])
    allowed = (np.abs(normals[:, :2]) < np.abs(normals[:, 2:]) * steepest).all(axis=1)
    normals = normals[allowed] / normals[allowed, 2:]
    return np.column_stack([(normals * corners[0, allowed]).sum(axis=1), -normals[:, :2]])


def find_plane(
    points: np.ndarray, steepest: float, band: float, solid_below: float = 0.0
) -> np.ndarray | None:
    """Find the plane with the most of (N, 3) points within `band` by RANSAC, or return None.

    `steepest` limits its slopes. Each point beneath the plane lowers its score by `solid_below`.
    """
    if len(points) < 6:
        return None
    sample = uniform_subsample(points, _TRIAL_POINTS)
    trials = _draw_trial_planes(sample, steepest)
    above = (sample[:, 2] - trials @ _design_matrix(sample).T) / band
    scores = np.maximum(1 - above**2, 0).sum(axis=1) - solid_below * (above < -2).sum(axis=1)
    return trials[scores.argmax()] if len(trials) else None


def find_top_plane(points: np.ndarray, steepest: tuple[float, float]) -> np.ndarray:
    """Return the highest large plane in (N, 3) points, with slopes up to `steepest`.

    The slopes are those that give the sharpest histogram of heights. Parallel surfaces, such as a
    plate and its ribs, then agree on the slopes and do not tilt the plane between them.
    """
    sample = uniform_subsample(points, _TRIAL_POINTS)
    # In clutter few trials lie on one surface, so slopes along x alone are tried as well.
    along_x = np.outer(np.linspace(-1, 1, 41), (steepest[0], 0))
    slopes = np.vstack([_draw_trial_planes(sample, steepest)[:, 1:], along_x])
    larger = uniform_subsample(points, 4 * _TRIAL_POINTS)
    for step in (0.016, 0.005, 0):
        counts, lowest = _count_levels(np.column_stack([-slopes, np.ones(len(slopes))]) @ sample.T)
        best = np.vecdot(counts, counts).argmax()
        slopes, sample = slopes[best] + step * _SLOPE_GRID, larger
    profile = np.concatenate([[0], counts[best], [0]])
    peaks = (profile[1:-1] >= np.maximum(profile[:-2], profile[2:])) & (
        counts[best] > _MIN_PEAK_SHARE * profile.max()
    )
    return np.array([lowest[best] + _LEVEL_M * np.flatnonzero(peaks)[-1], *slopes[0]])


def _count_levels(heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a smoothed histogram of each row of (T, N) heights, and its first bin's height."""
    from pointwright.geometry.fit_kernels import add_smoothed_histograms

    counts, lowest = np.zeros((len(heights), _LEVELS)), median(heights) - _LEVEL_M * _LEVELS / 2
    add_smoothed_histograms(heights, lowest, _LEVEL_M, _LEVEL_WINDOW, counts)
    return counts, lowest


def find_bottom_plane(
    points: np.ndarray, steepest: tuple[float, float], under: np.ndarray, share: float
) -> np.ndarray:
    """Return the plane that (N, 3) points rest on, and that is highest at the (2,) `under`.

    A `share` of the points may lie beneath it. The slopes come from a coarse-to-fine grid search.
    """
    slopes, across = np.zeros((1, 2)), points[:, :2] - under
    deepest = min(max(round(2 * share * len(points)), 1), len(points))
    for step in np.outer([1 / 3, 1 / 9, 1 / 27], steepest):
        slopes = slopes[0] + step * _SLOPE_GRID
        lowest = np.sort(np.partition(points[:, 2] - slopes @ across.T, deepest - 1)[:, :deepest])
        # The mean of the lowest points, unlike one quantile, falls if a far corner is cut off.
        best = lowest[:, deepest // 4 :].mean(axis=1).argmax()
        slopes = slopes[best : best + 1]
    return np.array([median(lowest[best]) - slopes[0] @ under, *slopes[0]])


def fit_plane(
    points: np.ndarray, start: np.ndarray, noise: float, reach: float = 2.6
) -> Plane | None:
    """Refine the plane `start` by robust least squares on (N, 3) points, or return None.

    `reach` is in multiples of the noise. A short one keeps the plane from sliding towards a surface
    close beside it.
    """
    design, heights = np.asfortranarray(_design_matrix(points)), points[:, 2].copy()

    def model(guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return heights - design @ guess, design

    found = solve_robustly(model, start, points, noise, reach, steps=7)
    if found is None:
        return None
    return Plane(found.parameters, found.covariance, found.weights > 0, found.noise)


def find_ground_by_band(xyz: np.ndarray) -> np.ndarray | None:
    """Return which of (N, 3) points in metres lie within a fixed band of the ground plane.

    This suits a LiDAR sweep. The plane comes from RANSAC on the lower half of the points, and is
    refitted by principal components. The result is None if no plane is near enough to level.
    """
    if len(xyz) < 3:
        return np.zeros(len(xyz), bool)
    xyz = xyz - xyz[0]
    sample = random_subsample(xyz, _GROUND_SAMPLE)
    low = sample[sample[:, 2] <= np.median(sample[:, 2])]
    # The wider band includes a road's camber and its verges.
    rough = find_plane(low, _MAX_GROUND_SLOPE, 1.5 * _GROUND_BAND_M, solid_below=1)
    if rough is None:
        return None
    near = sample[np.abs(height_above(sample, rough)) < _GROUND_BAND_M]
    normal = np.linalg.eigh(np.cov(near.T)).eigenvectors[:, 0]
    return np.abs((xyz - near.mean(axis=0)) @ normal) < _GROUND_BAND_M


def find_ground_by_noise(sample: np.ndarray, band: float) -> tuple[np.ndarray, float] | None:
    """Return the ground plane of (N, 3) centred points and its noise, or None if there is none.

    This suits a scene of any size and unit, which may have no ground. The plane comes from RANSAC
    within `band`, and is then refitted by least squares together with an estimate of the noise.
    """
    plane = find_plane(sample, _MAX_GROUND_SLOPE, band, solid_below=0.5)
    if plane is None:
        return None
    design, noise = _design_matrix(sample), band
    for _ in range(3):
        near = np.abs(height_above(sample, plane)) < 2.5 * noise
        plane = np.linalg.lstsq(design[near], sample[near, 2])[0]
        heights = height_above(sample, plane)
        noise = float(np.clip(robust_deviation(heights[near]), band / 20, 2 * band))
    beneath = heights < -3 * noise - GROUND_UNEVENNESS * np.hypot(sample[:, 0], sample[:, 1])
    # A slice through the foot of walls is not ground: it is no fuller than the slice above it.
    above = np.abs(heights - 5 * noise) < 2.5 * noise
    is_ground = near.mean() >= max(_MIN_GROUND_SHARE, 3 * beneath.mean(), 1.5 * above.mean())
    return (plane, noise) if is_ground else None


def height_above(points: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Return how far along z each of (N, 3) points lies above a plane."""
    return points[:, 2] - coefficients[0] - points[:, :2] @ coefficients[1:]


def _design_matrix(points: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(points)), points[:, :2]])
