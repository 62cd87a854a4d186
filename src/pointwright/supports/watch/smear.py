"""Measuring how far the legs moved while the sweeps of one window were taken.

If a few legs moved, their support is advancing. If most did, the sensor moved, and its poses are
missing or wrong.
"""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.cylinders import Cylinder
from pointwright.geometry.least_squares import robust_deviation
from pointwright.supports.pairing import LegPair

_REACH_M = 0.15  # Outside a leg's radius. Points that are farther off are not of this leg.
_MIN_POINTS = 60
_MIN_SMEAR_M = 0.025  # Less does not spoil a fit.
_SMEAR_SDS = 3
_CLIP_SDS = 4  # Limits the pull of valves, hoses and dust.


class Smear(NamedTuple):
    """The (3,) move of a pair of legs from the first sweep to the last, and its deviation."""

    shift: np.ndarray
    sd: float

    @property
    def is_moving(self) -> bool:
        return bool(np.linalg.norm(self.shift) > _MIN_SMEAR_M + _SMEAR_SDS * self.sd)

    @property
    def is_precise(self) -> bool:
        """Whether a move that matters would show."""
        return self.sd < _MIN_SMEAR_M


def measure_smear(pair: LegPair, xyz: np.ndarray, phases: np.ndarray, sd: float) -> Smear | None:
    """Return the move of a pair's legs, or None if they have too few of the (N, 3) leg points.

    The (N,) `phases` run from -0.5 at the first sweep to 0.5 at the last. A move makes each point
    stand out from the fitted cylinder by its phase times the move's part along its normal, so the
    move follows from least squares. `sd` is the known error of the poses, in metres.
    """
    found = [_compare_with_leg(leg, xyz) for leg in pair.legs]
    rows, normals, residuals = (np.concatenate(column) for column in zip(*found, strict=True))
    if len(rows) < _MIN_POINTS or not np.ptp(phases[rows]):
        return None
    across = pair.legs[0].frame[:2]
    design = normals @ across.T
    design = np.column_stack([design * phases[rows, None], design, np.ones(len(rows))])
    limit = _CLIP_SDS * robust_deviation(residuals)
    residuals = residuals.clip(-limit, limit)
    inverse = np.linalg.inv(design.T @ design + 1e-9 * np.eye(5))
    solution = inverse @ (design.T @ residuals)
    variance = np.var(residuals - design @ solution) * np.trace(inverse[:2, :2])
    return Smear(solution[:2] @ across, float(np.sqrt(variance + sd**2)))


def _compare_with_leg(leg: Cylinder, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows of the points near a leg, their normals, and how far they stand out."""
    local = (xyz - leg.centre) @ leg.frame.T
    reach = np.hypot(local[:, 0], local[:, 1]) + 1e-9
    beside = (local[:, 2] > leg.ends[0]) & (local[:, 2] < leg.ends[-1])
    rows = np.flatnonzero(beside & (reach < leg.radii.max() + _REACH_M))
    radii = leg.radii[np.searchsorted(leg.ends[1:-1], local[rows, 2])]
    return rows, local[rows, :2] / reach[rows, None] @ leg.frame[:2], reach[rows] - radii
