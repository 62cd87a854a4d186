"""Robust least squares, and planes fitted by it to points with outliers."""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.least_squares import median, solve_robustly
from pointwright.geometry.sampling import uniform_subsample

_TRIALS = 200
_TRIAL_POINTS = 400
_LEVEL_M = 0.008
_SLOPE_GRID = np.mgrid[-2:3, -2:3].reshape(2, -1).T


class Plane(NamedTuple):
    """In the coordinates of its points, z = a + b x + c y."""

    coefficients: np.ndarray
    covariance: np.ndarray
    inliers: np.ndarray
    """(N,) bool."""
    noise: float

    def above(self, points: np.ndarray) -> np.ndarray:
        return height_above(points, self.coefficients)


def _draw_trial_planes(points: np.ndarray, steepest: float | tuple[float, float]) -> np.ndarray:
    """The (T, 3) coefficients of planes through three of the points each."""
    corners = points[np.random.default_rng(0).integers(len(points), size=(3, _TRIALS))]
    normals = np.cross(corners[1] - corners[0], corners[2] - corners[0])
    allowed = (np.abs(normals[:, :2]) < np.abs(normals[:, 2:]) * steepest).all(axis=1)
    normals = normals[allowed] / normals[allowed, 2:]
    return np.column_stack([(normals * corners[0, allowed]).sum(axis=1), -normals[:, :2]])


def find_plane(
    points: np.ndarray, steepest: float, band: float, solid_below: float = 0.0
) -> np.ndarray | None:
    """The coefficients of the plane that has most of (N, 3) points within `band`, by RANSAC.

    `steepest` bounds its slopes. Each point beneath it counts `solid_below` against it.
    """
    if len(points) < 6:
        return None
    sample = uniform_subsample(points, _TRIAL_POINTS)
    trials = _draw_trial_planes(sample, steepest)
    above = (sample[:, 2] - trials @ _design_matrix(sample).T) / band
    scores = np.maximum(1 - above**2, 0).sum(axis=1) - solid_below * (above < -2).sum(axis=1)
    return trials[scores.argmax()] if len(trials) else None


def find_top_plane(points: np.ndarray, steepest: tuple[float, float]) -> np.ndarray:
    """The coefficients of the highest large plane in (N, 3) points, with slopes up to `steepest`.

    The slope is that along which the points fall into the sharpest levels, so that parallel
    surfaces, such as a plate and its ribs, agree on it rather than tilt it between them.
    """
    sample = uniform_subsample(points, _TRIAL_POINTS)
    # In clutter few trials lie on one surface, so slopes along x alone are tried as well.
    along_x = np.outer(np.linspace(-1, 1, 41), (steepest[0], 0))
    slopes = np.vstack([_draw_trial_planes(sample, steepest)[:, 1:], along_x])
    for step in (0.016, 0.005, 0):
        counts, lowest = _count_levels(sample[:, 2] - slopes @ sample[:, :2].T)
        best = (counts**2).sum(axis=1).argmax()
        slopes, sample = (
            slopes[best] + step * _SLOPE_GRID,
            uniform_subsample(points, 4 * _TRIAL_POINTS),
        )
    profile = np.pad(counts[best], 1)
    peaks = (profile[1:-1] >= np.maximum(profile[:-2], profile[2:])) & (
        counts[best] > 0.25 * profile.max()
    )
    return np.array([lowest[best] + _LEVEL_M * np.flatnonzero(peaks)[-1], *slopes[0]])


def _count_levels(heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A smoothed histogram of each row of (T, N) heights, and the height of its first bin."""
    from scipy.ndimage import gaussian_filter1d  # Slow to load.

    bins = 200
    lowest = median(heights) - _LEVEL_M * bins / 2
    level = np.rint((heights - lowest[:, None]) / _LEVEL_M).clip(-1, bins).astype(int) + 1
    level += (bins + 2) * np.arange(len(heights))[:, None]
    counts = np.bincount(level.ravel(), minlength=len(heights) * (bins + 2)).reshape(-1, bins + 2)
    return gaussian_filter1d(counts[:, 1:-1].astype(float), 1.3, mode="constant"), lowest


def find_bottom_plane(
    points: np.ndarray, steepest: tuple[float, float], under: np.ndarray, share: float
) -> np.ndarray:
    """The coefficients of the highest plane at the (2,) place `under` that the points rest on.

    A `share` of the (N, 3) points may lie beneath it.
    """
    slopes, across = np.zeros((1, 2)), points[:, :2] - under
    deepest = max(round(2 * share * len(points)), 1)
    for step in np.outer([1 / 3, 1 / 9, 1 / 27], steepest):
        slopes = slopes[0] + step * _SLOPE_GRID
        lowest = np.sort(points[:, 2] - slopes @ across.T)[:, :deepest]
        # Their mean, unlike one of them, suffers if the plane tips to cut off a far corner.
        best = lowest[:, deepest // 4 :].mean(axis=1).argmax()
        slopes = slopes[best : best + 1]
    return np.array([median(lowest[best]) - slopes[0] @ under, *slopes[0]])


def fit_plane(
    points: np.ndarray, start: np.ndarray, noise: float, reach: float = 2.6
) -> Plane | None:
    """The plane of those (N, 3) points that lie near the one with coefficients `start`.

    A short `reach`, in times the noise, keeps it from sliding towards a surface close beside it.
    """
    design = _design_matrix(points)

    def model(guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return points[:, 2] - design @ guess, design

    found = solve_robustly(model, start, points, noise, reach, steps=7)
    if found is None:
        return None
    return Plane(found.parameters, found.covariance, found.weights > 0, found.noise)


def height_above(points: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """How far along z each of (N, 3) points lies above a plane."""
    return points[:, 2] - coefficients[0] - points[:, :2] @ coefficients[1:]


def _design_matrix(points: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(points)), points[:, :2]])
