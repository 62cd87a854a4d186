"""How near one cloud is to another."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from pointwright.geometry.neighbours import k_nearest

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
