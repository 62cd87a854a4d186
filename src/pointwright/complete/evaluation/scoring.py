"""One view's scores, and those of many views together.

TODO merged: The same view, made harder or put elsewhere.
"""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from statistics import fmean

import numpy as np
from scipy.stats import spearmanr

from pointwright.complete.augment import add_ghosts, occlude, thin
from pointwright.complete.defaults import MAX_ERROR
from pointwright.complete.evaluation.cases import EvaluationCase
from pointwright.complete.evaluation.grasps import plan_grasps
from pointwright.complete.evaluation.physics import grasps_that_hold
from pointwright.complete.inference import infer_shape
from pointwright.complete.metrics import IcpScores, ShapeScores
from pointwright.complete.model import CompleteModel
from pointwright.complete.partial import PartialCloud
from pointwright.complete.reliability import find_unreliable_reason
from pointwright.complete.result import CompletedShape
from pointwright.geometry.neighbours import normals_towards
from pointwright.geometry.transforms import (
    rotation_about_z,
    transform_points,
    transforms_from_rotations,
)

GRASPS = 10


@dataclass(frozen=True)
class GraspScores:
    """How many of the ten best grasps hold. One that could not be planned does not."""

    before: float
    after: float


@dataclass(frozen=True)
class CompletionScores:
    """Of one view, or the means over many; for `icp`, the medians."""

    completed: ShapeScores
    untouched: ShapeScores
    """The input's own scores."""
    predicted_cd_l1: float | None
    reliable: float
    """The share of results that were not marked unreliable."""
    icp: IcpScores | None
    grasps: GraspScores | None
    stress: dict[str, ShapeScores] | None

    @classmethod
    def pooled(cls, trials: Sequence["CompletionScores"]) -> "CompletionScores":
        predicted = [one.predicted_cd_l1 for one in trials if one.predicted_cd_l1 is not None]
        aligned = [astuple(one.icp) for one in trials if one.icp]
        grasped = [astuple(one.grasps) for one in trials if one.grasps]
        stress = [one.stress for one in trials if one.stress]
        return cls(
            ShapeScores.mean([one.completed for one in trials]),
            ShapeScores.mean([one.untouched for one in trials]),
            fmean(predicted) if predicted else None,
            fmean(one.reliable for one in trials),
            IcpScores(*np.median(aligned, axis=0).tolist()) if aligned else None,
            GraspScores(*np.mean(grasped, axis=0).tolist()) if grasped else None,
            {name: ShapeScores.mean([one[name] for one in stress]) for name in stress[0]}
            if stress
            else None,
        )


def error_rank_correlation(trials: Sequence[CompletionScores]) -> float | None:
    """Spearman's, between the predicted and the true CD-L1, where there is one."""
    predicted = [one.predicted_cd_l1 for one in trials]
    if len(set(predicted)) < 3:
        return None
    return float(spearmanr(predicted, [one.completed.cd_l1 for one in trials]).statistic)


def score_case(
    model: CompleteModel, case: EvaluationCase, *, icp: bool, stress: bool
) -> tuple[CompletionScores, np.ndarray]:
    """The view's scores and its completion. Grasps are tried if the case has a mesh."""
    inferred = infer_shape(case.seen, model.spec, model.predictor)
    shape, error = inferred.shape, inferred.error
    trial = CompletionScores(
        ShapeScores.of(shape.xyz, case.truth),
        ShapeScores.of(case.seen.xyz, case.truth),
        None if error is None else 1000 * error,
        float(find_unreliable_reason(inferred, case.seen.sensor, MAX_ERROR) is None),
        IcpScores.of(shape.xyz, case.truth) if icp else None,
        _grasping(case, shape),
        _under_stress(model, case) if stress else None,
    )
    return trial, shape.xyz


def _grasping(case: EvaluationCase, shape: CompletedShape) -> GraspScores | None:
    if case.mesh is None:
        return None
    seen, whole, normals = case.seen.xyz, shape.xyz, shape.normals
    if normals is None:
        normals = normals_towards(whole, whole, whole - whole.mean(axis=0))
    table = float(case.mesh.vertices[:, 2].min())
    before = plan_grasps(seen, normals_towards(seen, seen, case.seen.sensor - seen), table, GRASPS)
    held = grasps_that_hold(case.mesh, before + plan_grasps(whole, normals, table, GRASPS))
    return GraspScores(sum(held[: len(before)]), sum(held[len(before) :]))


def _under_stress(model: CompleteModel, case: EvaluationCase) -> dict[str, ShapeScores]:
    rng = np.random.default_rng(list(case.name.encode(errors="replace")))
    return {
        name: ShapeScores.of(
            transform_points(infer_shape(seen, model.spec, model.predictor).shape.xyz, back),
            case.truth,
        )
        for name, seen, back in stressed(case.seen, rng)
    }


_GHOSTS = 0.2
_HIDDEN = 0.3


def stressed(
    seen: PartialCloud, rng: np.random.Generator
) -> Iterator[tuple[str, PartialCloud, np.ndarray]]:
    """Each trial's name and sighting, and the (4, 4) transform that takes its result back."""
    same = np.eye(4)
    start, angle = rng.random(), rng.uniform(0, 2 * np.pi)
    hidden = occlude(seen, _HIDDEN, start, angle)
    # The bar moves by a tenth of the object a frame, and is still on it in all four.
    step = 0.1 / (1 - _HIDDEN) * (1 if start < 0.5 else -1)
    earlier = [occlude(seen, _HIDDEN, start + age * step, angle) for age in (1, 2, 3)]
    yield "ghosts", add_ghosts(seen, _GHOSTS, rng), same
    yield "30% hidden", hidden, same
    yield "30% hidden, at one edge", occlude(seen, _HIDDEN, 0, angle), same
    yield "30% hidden, with 3 earlier frames", hidden.after(earlier), same
    yield "200 points", thin(seen, 200, rng), same
    yield "top 5%", seen.take(seen.xyz[:, 2] >= np.quantile(seen.xyz[:, 2], 0.95)), same
    for name, turn, shift in (("turned", angle, np.zeros(3)), ("moved", 0, rng.normal(0, 1e6, 3))):
        (change,) = transforms_from_rotations(rotation_about_z(turn)[None], np.zeros(3), shift)
        sensor, xyz = (
            transform_points(seen.sensor[None], change)[0],
            transform_points(seen.xyz, change),
        )
        yield name, seen._replace(xyz=xyz, sensor=sensor), np.linalg.inv(change)
