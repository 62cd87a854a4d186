"""How near one cloud is to another.

TODO merged: How well a completion registers to the true shape.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from pointwright.geometry.icp import icp_point_to_point
from pointwright.geometry.neighbours import k_nearest
from pointwright.geometry.transforms import normalise, transform_points, transforms_from_rotations

F_SCORE_REACH = 0.01


@dataclass(frozen=True)
class ShapeScores:
    """Relative figures are to the diagonal of the true points' box along the frame's axes."""

    cd_l1: float
    """Half the sum of the two mean nearest distances, in thousandths of the diagonal."""
    cd_l1_mm: float
    cd_l2: float
    """The sum of the two mean squared distances, in thousandths of the squared diagonal."""
    f_score: float
    """Of precision and recall within 1% of the diagonal."""

    @classmethod
    def of(cls, xyz: np.ndarray, truth: np.ndarray) -> "ShapeScores":
        """Score (N, 3) points against (M, 3) true ones, both in metres."""
        diagonal = float(np.linalg.norm(np.ptp(truth, axis=0)))
        there, back = (k_nearest(a, b, 1)[0] / diagonal for a, b in ((truth, xyz), (xyz, truth)))
        precision, recall = (float((part < F_SCORE_REACH).mean()) for part in (there, back))
        cd_l1 = 500 * float(there.mean() + back.mean())
        cd_l2 = 1000 * float(np.square(there).mean() + np.square(back).mean())
        f_score = 2 * precision * recall / (precision + recall or 1)
        return cls(cd_l1, cd_l1 * diagonal, cd_l2, f_score)

    @classmethod
    def mean(cls, scores: Sequence["ShapeScores"]) -> "ShapeScores":
        """Each figure's mean over objects."""
        return cls(*np.mean([astuple(one) for one in scores], axis=0).tolist())


_STARTS = 5
_START_TURN = np.radians(10)
_START_SHIFT = 0.05
_ITERATIONS = 100
_POINTS = 1024


@dataclass(frozen=True)
class IcpScores:
    """ICP from five starts, each 10 degrees and 5% of the diagonal away from the right pose."""

    error_mm: float
    """The mean distance from the aligned points to the nearest true ones, over all starts."""
    deviation_mm: float
    """That figure's standard deviation between starts."""
    rms_mm: float
    shift_mm: float
    """How far the centroid ends from where it belongs."""

    @classmethod
    def of(cls, xyz: np.ndarray, truth: np.ndarray) -> "IcpScores":
        """Align (N, 3) points to (M, 3) true ones, in metres."""
        rng, centre = np.random.default_rng(0), truth.mean(axis=0)
        xyz, truth = xyz[rng.permutation(len(xyz))[:_POINTS]] - centre, truth - centre
        axes, directions = normalise(rng.normal(size=(2, _STARTS, 3)))
        shifts = directions * _START_SHIFT * np.linalg.norm(np.ptp(truth, axis=0))
        starts = transforms_from_rotations(
            Rotation.from_rotvec(_START_TURN * axes).as_matrix(), np.zeros(3), shifts
        )
        found = icp_point_to_point(xyz, truth, starts, _ITERATIONS)
        errors, rms = found.distances.mean(axis=1), np.sqrt(np.square(found.distances).mean())
        moved = (transform_points(xyz, found.target_from_source) - xyz).mean(axis=1)
        figures = errors.mean(), errors.std(), rms, np.linalg.norm(moved, axis=1).mean()
        return cls(*(1000 * float(figure) for figure in figures))
