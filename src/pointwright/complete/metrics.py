"""Scores of a completed shape against the true one: Chamfer distance, F-score and ICP error."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from pointwright.geometry.icp import icp_point_to_point
from pointwright.geometry.neighbours import k_nearest
from pointwright.geometry.transforms import normalise, transform_points, transforms_from_rotations

_F_SCORE_DISTANCE = 0.01  # As a share of the diagonal.

_ICP_STARTS = 5
_ICP_START_ANGLE = np.radians(10)
_ICP_START_SHIFT = 0.05  # As a share of the diagonal.
_ICP_ITERATIONS = 100
_ICP_POINTS = 1024


@dataclass(frozen=True)
class ShapeScores:
    """How near a cloud is to the truth. The diagonal is that of the truth's axis-aligned box.

    Attributes:
        cd_l1: the mean of the two mean nearest distances, in thousandths of the diagonal.
        cd_l1_mm: the same in millimetres.
        cd_l2: the sum of the two mean squared distances, in thousandths of the squared diagonal.
        f_score: the harmonic mean of precision and recall within 1% of the diagonal, from 0 to 1.
    """

    cd_l1: float
    cd_l1_mm: float
    cd_l2: float
    f_score: float

    @classmethod
    def compare(cls, xyz: np.ndarray, truth: np.ndarray) -> "ShapeScores":
        """Return the scores of (N, 3) points against (M, 3) true ones, both in metres."""
        diagonal = float(np.linalg.norm(np.ptp(truth, axis=0)))
        to_truth = k_nearest(truth, xyz, 1)[0] / diagonal
        from_truth = k_nearest(xyz, truth, 1)[0] / diagonal
        precision = float((to_truth < _F_SCORE_DISTANCE).mean())
        recall = float((from_truth < _F_SCORE_DISTANCE).mean())
        cd_l1 = 500 * float(to_truth.mean() + from_truth.mean())
        cd_l2 = 1000 * float(np.square(to_truth).mean() + np.square(from_truth).mean())
        f_score = 2 * precision * recall / (precision + recall or 1)
        return cls(cd_l1, cd_l1 * diagonal, cd_l2, f_score)

    @classmethod
    def mean(cls, scores: Sequence["ShapeScores"]) -> "ShapeScores":
        """Return the mean of each score over several objects."""
        return cls(*np.mean([astuple(one) for one in scores], axis=0).tolist())


@dataclass(frozen=True)
class IcpScores:
    """How well a cloud registers to the truth by point-to-point ICP.

    ICP runs from five starts, each 10 degrees and 5% of the diagonal away from the right pose.

    Attributes:
        error_mm: the mean distance from the aligned points to the nearest true ones.
        deviation_mm: the standard deviation of that distance between the starts.
        rms_mm: the root mean square of the same distances.
        shift_mm: how far the centroid ends from its right position.
    """

    error_mm: float
    deviation_mm: float
    rms_mm: float
    shift_mm: float

    @classmethod
    def compare(cls, xyz: np.ndarray, truth: np.ndarray) -> "IcpScores":
        """Return the scores of aligning (N, 3) points to (M, 3) true ones, both in metres."""
        from scipy.spatial.transform import Rotation  # Slow to load; `complete` does not need it.

        rng, centre = np.random.default_rng(0), truth.mean(axis=0)
        xyz, truth = xyz[rng.permutation(len(xyz))[:_ICP_POINTS]] - centre, truth - centre
        axes, directions = normalise(rng.normal(size=(2, _ICP_STARTS, 3)))
        rotations = Rotation.from_rotvec(_ICP_START_ANGLE * axes).as_matrix()
        shifts = directions * _ICP_START_SHIFT * np.linalg.norm(np.ptp(truth, axis=0))
        starts = transforms_from_rotations(rotations, np.zeros(3), shifts)
        aligned = icp_point_to_point(xyz, truth, starts, _ICP_ITERATIONS)
        errors = aligned.distances.mean(axis=1)
        moves = (transform_points(xyz, aligned.target_from_source) - xyz).mean(axis=1)
        return cls(
            error_mm=1000 * float(errors.mean()),
            deviation_mm=1000 * float(errors.std()),
            rms_mm=1000 * float(np.sqrt(np.square(aligned.distances).mean())),
            shift_mm=1000 * float(np.linalg.norm(moves, axis=1).mean()),
        )
