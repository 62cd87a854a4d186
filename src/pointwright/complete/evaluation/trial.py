"""One view's scores, and those of many views together."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from statistics import fmean

import numpy as np
from scipy.stats import spearmanr

from pointwright.complete.defaults import MAX_ERROR
from pointwright.complete.evaluation.alignment import Alignment
from pointwright.complete.evaluation.cases import Case
from pointwright.complete.evaluation.grasps import plan_grasps
from pointwright.complete.evaluation.physics import grasps_that_hold
from pointwright.complete.evaluation.stress import stressed
from pointwright.complete.inference import infer
from pointwright.complete.metrics import ShapeScores
from pointwright.complete.model import CompleteModel
from pointwright.complete.shape import Shape
from pointwright.complete.trust import doubt
from pointwright.geometry.normals import normals_towards
from pointwright.geometry.registration import transformed

GRASPS = 10


@dataclass(frozen=True)
class Grasping:
    """How many of the ten best grasps hold. One that could not be planned does not."""

    before: float
    after: float


@dataclass(frozen=True)
class Trial:
    """Of one view, or the means over many; for `icp`, the medians."""

    completed: ShapeScores
    untouched: ShapeScores
    """The input's own scores."""
    predicted_cd_l1: float | None
    reliable: float
    """The share of results that were not marked unreliable."""
    icp: Alignment | None
    grasps: Grasping | None
    stress: dict[str, ShapeScores] | None

    @classmethod
    def pooled(cls, trials: Sequence["Trial"]) -> "Trial":
        predicted = [one.predicted_cd_l1 for one in trials if one.predicted_cd_l1 is not None]
        aligned = [astuple(one.icp) for one in trials if one.icp]
        grasped = [astuple(one.grasps) for one in trials if one.grasps]
        stress = [one.stress for one in trials if one.stress]
        return cls(
            ShapeScores.mean([one.completed for one in trials]),
            ShapeScores.mean([one.untouched for one in trials]),
            fmean(predicted) if predicted else None,
            fmean(one.reliable for one in trials),
            Alignment(*np.median(aligned, axis=0).tolist()) if aligned else None,
            Grasping(*np.mean(grasped, axis=0).tolist()) if grasped else None,
            {name: ShapeScores.mean([one[name] for one in stress]) for name in stress[0]}
            if stress
            else None,
        )


def error_rank_correlation(trials: Sequence[Trial]) -> float | None:
    """Spearman's, between the predicted and the true CD-L1, where there is one."""
    predicted = [one.predicted_cd_l1 for one in trials]
    if len(set(predicted)) < 3:
        return None
    return float(spearmanr(predicted, [one.completed.cd_l1 for one in trials]).statistic)


def run_trial(
    model: CompleteModel, case: Case, *, icp: bool, stress: bool
) -> tuple[Trial, np.ndarray]:
    """The view's scores and its completion. Grasps are tried if the case has a mesh."""
    inferred = infer(case.seen, model.spec, model.predictor)
    shape, error = inferred.shape, inferred.error
    trial = Trial(
        ShapeScores.of(shape.xyz, case.truth),
        ShapeScores.of(case.seen.xyz, case.truth),
        None if error is None else 1000 * error,
        float(doubt(inferred, case.seen.sensor, MAX_ERROR) is None),
        Alignment.of(shape.xyz, case.truth) if icp else None,
        _grasping(case, shape),
        _under_stress(model, case) if stress else None,
    )
    return trial, shape.xyz


def _grasping(case: Case, shape: Shape) -> Grasping | None:
    if case.mesh is None:
        return None
    seen, whole, normals = case.seen.xyz, shape.xyz, shape.normals
    if normals is None:
        normals = normals_towards(whole, whole, whole - whole.mean(axis=0))
    table = float(case.mesh.vertices[:, 2].min())
    before = plan_grasps(seen, normals_towards(seen, seen, case.seen.sensor - seen), table, GRASPS)
    held = grasps_that_hold(case.mesh, before + plan_grasps(whole, normals, table, GRASPS))
    return Grasping(sum(held[: len(before)]), sum(held[len(before) :]))


def _under_stress(model: CompleteModel, case: Case) -> dict[str, ShapeScores]:
    rng = np.random.default_rng(list(case.name.encode(errors="replace")))
    return {
        name: ShapeScores.of(
            transformed(infer(seen, model.spec, model.predictor).shape.xyz, back), case.truth
        )
        for name, seen, back in stressed(case.seen, rng)
    }
