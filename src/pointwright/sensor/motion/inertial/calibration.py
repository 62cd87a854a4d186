"""Finding an IMU's clock and axes, by comparing its gyro with the turns that the sweeps show."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

_LEADS_S = np.arange(-0.6, 0.6, 0.005)
_LONGEST_STEP_S = 0.6
_LEAST_SECOND_AXIS = 0.02
"""Turns fix the axes if they are about two, the lesser with this share of the greater's energy."""


class GyroFit(NamedTuple):
    """How a gyro fits the sweeps best, and the shares of their turning that it does not explain."""

    clock_lead: float
    imu_from_lidar: np.ndarray
    """(3, 3)."""
    misfit: float
    misfit_as_given: float


def fit_gyro(
    rows: np.ndarray, times: np.ndarray, rotations: np.ndarray, given: np.ndarray, free_axes: bool
) -> GyroFit:
    """Fit an IMU's (M, 7) rows to a LiDAR's (S, 3, 3) rotations at S times, by least squares.

    The (3, 3) `given` rotation `imu_from_lidar` is kept, unless `free_axes` and the turns fix it.
    """
    steps = np.diff(times)[:, None]
    kept = steps[:, 0] < max(_LONGEST_STEP_S, 1.5 * np.median(steps))
    angles = (rows[1:, 4:] + rows[:-1, 4:]) / 2 * np.diff(rows[:, :1], axis=0)
    angles = np.vstack([np.zeros(3), angles]).cumsum(axis=0)

    def find_rates(turns: np.ndarray) -> np.ndarray:
        rates = (turns / steps)[kept]
        return rates - rates.mean(axis=0)  # Without the gyro's bias.

    seen = find_rates(Rotation.from_matrix(rotations[:-1].mT @ rotations[1:]).as_rotvec())
    energies = np.linalg.eigvalsh(seen.T @ seen)
    free_axes = free_axes and energies[1] > _LEAST_SECOND_AXIS * energies[2]

    def fit(lead: float, free: bool) -> tuple[float, float, np.ndarray]:
        at = np.column_stack([np.interp(times + lead, rows[:, 0], column) for column in angles.T])
        felt, rotation = find_rates(np.diff(at, axis=0)), given
        if free:  # The Kabsch algorithm.
            left, _, right = np.linalg.svd(felt.T @ seen)
            rotation = left * [1, 1, np.linalg.det(left @ right)] @ right
        return float(((felt - seen @ rotation.T) ** 2).sum() / energies.sum()), lead, rotation

    misfit, lead, rotation = min((fit(lead, free_axes) for lead in _LEADS_S), key=lambda f: f[0])
    return GyroFit(float(lead), rotation, misfit, fit(0.0, False)[0])
