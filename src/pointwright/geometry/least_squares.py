"""Robust non-linear least squares with a covariance, for fitting shapes to points in metres."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pointwright.geometry.sampling import sort_into_voxels

MIN_NOISE_M = 0.002
_PATCH_M = 0.25  # Points within a cube of this size are taken to share their errors.
_MAX_NOISE_GROWTH = 1.25  # The estimate of the noise may exceed the first guess by this factor.
_SETTLED_NOISES = 0.01  # The fit ends with a step that changes the residuals by less, as an RMS.
_DEVIATION_PER_MEDIAN = 1.4826  # For the absolute values of a normal distribution.
_MOST_TO_SORT = 1000  # For a median of more values, a partition is quicker.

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
    if count < _MOST_TO_SORT:
        ordered = np.sort(values)
        return (ordered[..., (count - 1) // 2] + ordered[..., count // 2]) / 2
    halves = np.partition(values, count // 2)
    return (halves[..., : (count + 1) // 2].max(axis=-1) + halves[..., count // 2]) / 2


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
    from pointwright.geometry.fit_kernels import sum_normal_equations

    parameters, max_noise = start.astype(float), _MAX_NOISE_GROWTH * noise
    damping = 1e-9 * np.eye(len(start))
    for _ in range(steps):
        residuals, jacobian = model(parameters)
        sizes = np.abs(residuals)
        near = sizes[sizes < max(reach, 3) * noise]
        if len(near) < 2 * len(start):
            return None
        noise = min(max(robust_deviation(near), MIN_NOISE_M), max_noise)
        rows, weights = np.ascontiguousarray(jacobian.T), np.empty(len(residuals))
        sums = np.empty((len(start), len(start) + 1))
        sum_normal_equations(residuals, rows, reach * noise, weights, sums)
        inverse, gradient = np.linalg.inv(sums[:, :-1] + damping), sums[:, -1]
        step = inverse @ gradient
        parameters = parameters + step
        if step @ gradient < len(near) * (_SETTLED_NOISES * noise) ** 2:
            break
    if points is None:
        return RobustSolution(parameters, inverse * noise**2, weights, noise)
    order, starts = sort_into_voxels(points, _PATCH_M)
    pulls = inverse @ np.add.reduceat((rows * (weights * residuals)).take(order, 1), starts, 1)
    return RobustSolution(parameters, inverse * noise**2 + pulls @ pulls.T, weights, noise)
