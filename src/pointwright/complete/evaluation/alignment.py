"""How well a completion registers to the true shape."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from pointwright.geometry.fits import unit
from pointwright.geometry.registration import icp, rigid, transformed

_STARTS = 5
_START_TURN = np.radians(10)
_START_SHIFT = 0.05
_ITERATIONS = 100
_POINTS = 1024


@dataclass(frozen=True)
class Alignment:
    """ICP from five starts, each 10 degrees and 5% of the diagonal away from the right pose."""

    error_mm: float
    """The mean distance from the aligned points to the nearest true ones, over all starts."""
    deviation_mm: float
    """That figure's standard deviation between starts."""
    rms_mm: float
    shift_mm: float
    """How far the centroid ends from where it belongs."""

    @classmethod
    def of(cls, xyz: np.ndarray, truth: np.ndarray) -> "Alignment":
        """Align (N, 3) points to (M, 3) true ones, in metres."""
        rng, centre = np.random.default_rng(0), truth.mean(axis=0)
        xyz, truth = xyz[rng.permutation(len(xyz))[:_POINTS]] - centre, truth - centre
        axes, directions = unit(rng.normal(size=(2, _STARTS, 3)))
        shifts = directions * _START_SHIFT * np.linalg.norm(np.ptp(truth, axis=0))
        starts = rigid(Rotation.from_rotvec(_START_TURN * axes).as_matrix(), np.zeros(3), shifts)
        found = icp(xyz, truth, starts, _ITERATIONS)
        errors, rms = found.distances.mean(axis=1), np.sqrt(np.square(found.distances).mean())
        moved = (transformed(xyz, found.target_from_source) - xyz).mean(axis=1)
        figures = errors.mean(), errors.std(), rms, np.linalg.norm(moved, axis=1).mean()
        return cls(*(1000 * float(figure) for figure in figures))
