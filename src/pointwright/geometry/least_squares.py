"""TODO: describe."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pointwright.geometry.sampling import voxel_keys

MIN_NOISE_M = 0.002
_PATCH_M = 0.25

ResidualModel = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From (P,) parameters to (N,) residuals and the (N, P) rates at which they fall."""


class RobustSolution(NamedTuple):
    parameters: np.ndarray
    covariance: np.ndarray
    weights: np.ndarray
    """(N,) from 0 for an outlier to 1."""
    noise: float


def median(values: np.ndarray) -> np.ndarray:
    """Of finite values, along the last axis. Sorting is several times quicker than `np.median`."""
    count = values.shape[-1]
    return np.sort(values)[..., (count - 1) // 2 : count // 2 + 1].mean(axis=-1)


def robust_deviation(residuals: np.ndarray) -> float:
    """The standard deviation about 0 of normal residuals, which outliers hardly move."""
    return 1.4826 * float(median(np.abs(residuals)))


def solve_robustly(
    model: ResidualModel,
    start: np.ndarray,
    points: np.ndarray,
    noise: float,
    reach: float,
    steps: int,
) -> RobustSolution | None:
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
        noise = float(np.clip(robust_deviation(residuals[near]), MIN_NOISE_M, greatest))
        weights = np.maximum(1 - (residuals / (reach * noise)) ** 2, 0) ** 2
        weighted = slopes * weights[:, None]
        inverse = np.linalg.inv(weighted.T @ slopes + 1e-9 * np.eye(len(start)))
        parameters = parameters + inverse @ (weighted.T @ residuals)
    patch = np.unique(voxel_keys(points, _PATCH_M), return_inverse=True)[1]
    pulls = inverse @ [np.bincount(patch, column * residuals) for column in weighted.T]
    return RobustSolution(parameters, inverse * noise**2 + pulls @ pulls.T, weights, noise)
