"""Checking an IMU's clock and axes against the turns and accelerations that the sweeps show."""

from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.spatial.transform import Rotation

_LEADS_S = np.arange(-0.6, 0.6, 0.005)
_LONGEST_STEP_S = 0.6
_SPAN_S = 0.4
"""Accelerations are compared over this long, since a single sweep's is mostly noise."""
_RATE_SD, _FORCE_SD = 0.003, 0.03
"""In rad/s and m/s². A misfit that is smaller than these says nothing."""
_CLEARLY = 2.0
"""One fit is better than another if it leaves this many times less unexplained."""
_MOST_MISFIT = 0.3
"""The share of the sweeps' turning that the gyro may leave unexplained."""
_MOST_ASKEW_RAD, _SIGNIFICANT = np.radians(4), 30.0
"""The axes are askew if a free rotation gains this angle's worth, and this much chi-square."""


class ImuFit(NamedTuple):
    """How an IMU fits the motion of a LiDAR.

    Attributes:
        clock_lead: the seconds by which its clock is ahead, or 0 if that is not clear.
        axes: the (3, 3) `imu_from_lidar` that was given, or a clearly better square one.
        is_contradicted: whether its readings clearly do not fit the axes that were given.
    """

    clock_lead: float
    axes: np.ndarray
    is_contradicted: bool


def fit_imu(rows: np.ndarray, times: np.ndarray, poses: np.ndarray, given: np.ndarray) -> ImuFit:
    """Fit an IMU's (M, 7) rows in SI units to a LiDAR's (S, 4, 4) poses at S times.

    The axes are chosen among the (3, 3) `given` rotation and the square ones. A free rotation
    would take up the noise of slight turns, and tilt the map by degrees.
    """
    steps = np.diff(times)[:, None]
    kept = steps[:, 0] < max(_LONGEST_STEP_S, 1.5 * np.median(steps))
    sums = cumulative_trapezoid(rows[:, 1:], rows[:, 0], axis=0, initial=0).T.copy()
    stamps, rotations = rows[:, 0].copy(), poses[:, :3, :3]

    def integrate(columns: np.ndarray, lead: float) -> np.ndarray:
        return np.diff([np.interp(times + lead, stamps, column) for column in columns]).T

    def find_rates(turns: np.ndarray) -> np.ndarray:
        rates = (turns / steps)[kept]
        return rates - rates.mean(axis=0)  # Without the gyro's bias.

    seen = find_rates(Rotation.from_matrix(rotations[:-1].mT @ rotations[1:]).as_rotvec())

    def fit_turns(lead: float, axes: np.ndarray | None = None) -> float:
        felt = find_rates(integrate(sums[3:], lead))
        if axes is None:  # The Kabsch algorithm.
            left, _, right = np.linalg.svd(felt.T @ seen)
            axes = left * [1, 1, np.linalg.det(left @ right)] @ right
        return float(np.mean((felt - seen @ axes.T) ** 2) + _RATE_SD**2)

    lead = float(min(_LEADS_S, key=fit_turns))
    lead *= _CLEARLY * fit_turns(lead) < fit_turns(0.0)
    # The 24 ways in which one set of axes lies along another.
    mountings = np.array([given, *Rotation.create_group("O").as_matrix().round()])
    impulses = integrate(sums[:3], lead)
    misfits = [
        fit_turns(lead, axes) * _compare_forces(impulses @ axes, times, poses) for axes in mountings
    ]
    best = np.argmin(misfits) if _CLEARLY * min(misfits) < misfits[0] else 0
    misfit, energy = fit_turns(lead, given), np.mean(seen**2)
    excess = misfit - fit_turns(lead)
    is_askew = excess > max(_MOST_ASKEW_RAD**2 * energy, _SIGNIFICANT * misfit / seen.size)
    is_senseless = misfit > _MOST_MISFIT * energy + (10 * _RATE_SD) ** 2
    felt, opposite = (_compare_forces(sign * impulses @ given, times, poses) for sign in (1, -1))
    is_reversed = _CLEARLY * opposite < felt
    return ImuFit(lead, mountings[best], bool(best or is_askew or is_senseless or is_reversed))


def _compare_forces(impulses: np.ndarray, times: np.ndarray, poses: np.ndarray) -> float:
    """Return the mean square by which the felt and the seen changes of acceleration differ.

    `impulses` are the (S - 1, 3) integrals of the force between the poses, in the LiDAR's axes.
    Comparing changes needs neither the velocity nor gravity.
    """
    midway = (poses[1:, :3, :3] + poses[:-1, :3, :3]) / 2
    gains = np.einsum("kij,kj->ki", midway, impulses)
    steps = np.diff(times)[:, None]
    gains -= steps * gains.sum(axis=0) / steps.sum()
    velocities = np.vstack([np.zeros(3), gains]).cumsum(axis=0)
    apart = cumulative_trapezoid(velocities, times, axis=0, initial=0) - poses[:, :3, 3]
    grid = np.arange(times[0], times[-1], _SPAN_S)
    changes = np.diff([np.interp(grid, times, column) for column in apart.T], 3) / _SPAN_S**2
    return float((changes**2).sum() / max(changes.size, 1) + _FORCE_SD**2)
