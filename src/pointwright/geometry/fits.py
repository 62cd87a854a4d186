"""Robust least squares, and planes fitted by it to points with outliers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

LEAST_NOISE = 0.002
_PATCH = 0.25
_TRIALS = 200
_TRIAL_POINTS = 400
_LEVEL = 0.008
_GRID = np.mgrid[-2:3, -2:3].reshape(2, -1).T

Model = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From (P,) parameters to (N,) residuals and the (N, P) rates at which they fall."""


class Solution(NamedTuple):
    parameters: np.ndarray
    covariance: np.ndarray
    weights: np.ndarray
    """(N,) from 0 for an outlier to 1."""
    noise: float


class Plane(NamedTuple):
    """In the coordinates of its points, z = a + b x + c y."""

    coefficients: np.ndarray
    covariance: np.ndarray
    inliers: np.ndarray
    """(N,) bool."""
    noise: float

    def above(self, points: np.ndarray) -> np.ndarray:
        return height_above(points, self.coefficients)


def unit(vectors: np.ndarray) -> np.ndarray:
    """(..., 3) vectors scaled to length 1."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def frame_about(z: np.ndarray, x_hint: np.ndarray) -> np.ndarray:
    """(3, 3) right-handed unit rows x, y and z, with x as near the hint as it can be."""
    z = unit(z)
    x = unit(x_hint - (x_hint @ z) * z)
    return np.array([x, np.cross(z, x), z])


def cell_keys(points: np.ndarray, cell: float | np.ndarray) -> np.ndarray:
    """A number for the cell of each of (N, 3) points, which span under a million cells."""
    return np.floor(points / cell).astype(np.int64) @ (1 << 40, 1 << 20, 1)


def median(values: np.ndarray) -> np.ndarray:
    """Of finite values, along the last axis. Sorting is several times quicker than `np.median`."""
    count = values.shape[-1]
    return np.sort(values)[..., (count - 1) // 2 : count // 2 + 1].mean(axis=-1)


def robust_spread(residuals: np.ndarray) -> float:
    """The standard deviation about 0 of normal residuals, which outliers hardly move."""
    return 1.4826 * float(median(np.abs(residuals)))


def solve(
    model: Model, start: np.ndarray, points: np.ndarray, noise: float, reach: float, steps: int
) -> Solution | None:
    """Gauss-Newton with Tukey's weights, from a first guess of the noise; None if undetermined.

    Residuals of more than `reach` times the noise get no weight. Neighbouring points share
    errors, so the covariance also counts the scatter between patches.
    """
    parameters, greatest = start.astype(float), 1.25 * noise
    for _ in range(steps):
        residuals, slopes = model(parameters)
        near = np.abs(residuals) < max(reach, 3) * noise
        if np.count_nonzero(near) < 2 * len(start):
            return None
        noise = float(np.clip(robust_spread(residuals[near]), LEAST_NOISE, greatest))
        weights = np.maximum(1 - (residuals / (reach * noise)) ** 2, 0) ** 2
        weighted = slopes * weights[:, None]
        inverse = np.linalg.inv(weighted.T @ slopes + 1e-9 * np.eye(len(start)))
        parameters = parameters + inverse @ (weighted.T @ residuals)
    patch = np.unique(cell_keys(points, _PATCH), return_inverse=True)[1]
    pulls = inverse @ [np.bincount(patch, column * residuals) for column in weighted.T]
    return Solution(parameters, inverse * noise**2 + pulls @ pulls.T, weights, noise)


def evenly(points: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of the rows, from first to last."""
    if len(points) <= most:
        return points
    return points[np.linspace(0, len(points) - 1, most).astype(int)]


def _trial_planes(points: np.ndarray, steepest: float | tuple[float, float]) -> np.ndarray:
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
    sample = evenly(points, _TRIAL_POINTS)
    trials = _trial_planes(sample, steepest)
    above = (sample[:, 2] - trials @ _design(sample).T) / band
    scores = np.maximum(1 - above**2, 0).sum(axis=1) - solid_below * (above < -2).sum(axis=1)
    return trials[scores.argmax()] if len(trials) else None


def find_top_plane(points: np.ndarray, steepest: tuple[float, float]) -> np.ndarray:
    """The coefficients of the highest large plane in (N, 3) points, with slopes up to `steepest`.

    The slope is that along which the points fall into the sharpest levels, so that parallel
    surfaces, such as a plate and its ribs, agree on it rather than tilt it between them.
    """
    sample = evenly(points, _TRIAL_POINTS)
    # In clutter few trials lie on one surface, so slopes along x alone are tried as well.
    along_x = np.outer(np.linspace(-1, 1, 41), (steepest[0], 0))
    slopes = np.vstack([_trial_planes(sample, steepest)[:, 1:], along_x])
    for step in (0.016, 0.005, 0):
        counts, lowest = _level_counts(sample[:, 2] - slopes @ sample[:, :2].T)
        best = (counts**2).sum(axis=1).argmax()
        slopes, sample = slopes[best] + step * _GRID, evenly(points, 4 * _TRIAL_POINTS)
    profile = np.pad(counts[best], 1)
    peaks = (profile[1:-1] >= np.maximum(profile[:-2], profile[2:])) & (
        counts[best] > 0.25 * profile.max()
    )
    return np.array([lowest[best] + _LEVEL * np.flatnonzero(peaks)[-1], *slopes[0]])


def _level_counts(heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A smoothed histogram of each row of (T, N) heights, and the height of its first bin."""
    from scipy.ndimage import gaussian_filter1d  # Slow to load.

    bins = 200
    lowest = median(heights) - _LEVEL * bins / 2
    level = np.rint((heights - lowest[:, None]) / _LEVEL).clip(-1, bins).astype(int) + 1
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
        slopes = slopes[0] + step * _GRID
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
    design = _design(points)

    def model(guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return points[:, 2] - design @ guess, design

    found = solve(model, start, points, noise, reach, steps=7)
    if found is None:
        return None
    return Plane(found.parameters, found.covariance, found.weights > 0, found.noise)


def height_above(points: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """How far along z each of (N, 3) points lies above a plane."""
    return points[:, 2] - coefficients[0] - points[:, :2] @ coefficients[1:]


def _design(points: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(points)), points[:, :2]])
