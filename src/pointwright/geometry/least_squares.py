"""Robust non-linear least squares with a covariance, for fitting shapes to points in metres."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pointwright.geometry.sampling import voxel_keys

MIN_NOISE_M = 0.002
_PATCH_M = 0.25  # Points within a cube of this size are taken to share their errors.
_MAX_NOISE_GROWTH = 1.25  # The estimate of the noise may exceed the first guess by this factor.
_SETTLED_NOISES = 0.01  # The fit ends with a step that changes the residuals by less, as an RMS.
_DEVIATION_PER_MEDIAN = 1.4826  # For the absolute values of a normal distribution.

ResidualModel = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Takes (P,) parameters, and returns (N,) residuals and their (N, P) Jacobian, negated."""


class RobustSolution(NamedTuple):
    """The result of `solve_robustly`."""

    parameters: np.ndarray
    covariance: np.ndarray
    weights: np.ndarray
    """(N,) from 0 for an outlier to 1."""
    noise: float
    """The standard deviation of the inliers' residuals."""


def median(values: np.ndarray) -> np.ndarray:
    """Return the median of finite values along the last axis, faster than `np.median` does."""
    count = values.shape[-1]
    ordered = np.sort(values).T
    return ((ordered[(count - 1) // 2] + ordered[count // 2]) / 2).T


def robust_deviation(residuals: np.ndarray) -> float:
    """Return the standard deviation about 0, estimated from the median absolute residual."""
    return _DEVIATION_PER_MEDIAN * float(median(np.abs(residuals)))


def solve_robustly(
    model: ResidualModel,
    start: np.ndarray,
    points: np.ndarray | None,
    noise: float,
    reach: float,
    steps: int,
) -> RobustSolution | None:
    """Fit a model by Gauss-Newton steps with Tukey's weights. Return None for too few inliers.

    `noise` is a first guess of the residuals' standard deviation. Residuals of more than `reach`
    times the noise get no weight. Neighbouring ones of the (N, 3) `points` share errors, so the
    covariance also includes the scatter between patches of them. Without `points` it does not,
    which is quicker.
    """
    parameters, max_noise = start.astype(float), _MAX_NOISE_GROWTH * noise
    damping = 1e-9 * np.eye(len(start))
    for _ in range(steps):
        residuals, jacobian = model(parameters)
        sizes = np.abs(residuals)
        near = sizes[sizes < max(reach, 3) * noise]
        if len(near) < 2 * len(start):
            return None
        noise = min(max(robust_deviation(near), MIN_NOISE_M), max_noise)
        weights = np.maximum(1 - (residuals / (reach * noise)) ** 2, 0) ** 2
        weighted = jacobian.T * weights
        inverse = np.linalg.inv(weighted @ jacobian + damping)
        gradient = weighted @ residuals
        step = inverse @ gradient
        parameters = parameters + step
        if step @ gradient < len(near) * (_SETTLED_NOISES * noise) ** 2:
            break
    if points is None:
        return RobustSolution(parameters, inverse * noise**2, weights, noise)
    patch = np.unique(voxel_keys(points, _PATCH_M), return_inverse=True)[1]
    pulls = inverse @ [np.bincount(patch, column * residuals) for column in weighted]
    return RobustSolution(parameters, inverse * noise**2 + pulls @ pulls.T, weights, noise)
