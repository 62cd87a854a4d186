"""Scoring a model on one view, on harder versions of it, and on a whole set of views."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from pointwright.batch.executor import map_files
from pointwright.complete.defaults import MAX_ERROR
from pointwright.complete.evaluation.cases import EvaluationCase, EvaluationSet, make_rng
from pointwright.complete.evaluation.physics import simulate_grasps
from pointwright.complete.evaluation.stress import make_stress_tests
from pointwright.complete.grasping.gripper import Gripper
from pointwright.complete.grasping.planner import plan_grasps
from pointwright.complete.inference import infer_shape
from pointwright.complete.metrics import IcpScores, ShapeScores
from pointwright.complete.model import CompleteModel
from pointwright.complete.reliability import find_unreliable_reason
from pointwright.complete.result import CompletedShape
from pointwright.geometry.neighbours import normals_towards
from pointwright.geometry.transforms import (
    transform_points,
)

_GRASPS = 10


@dataclass(frozen=True)
class GraspScores:
    """How many of the ten best grasps hold. One that could not be planned counts as failed.

    Attributes:
        before: of those planned on the partial cloud.
        after: of those planned on the completed shape.
    """

    before: float
    after: float


@dataclass(frozen=True)
class CompletionScores:
    """The scores of one view, or their means over many views. For `icp` they are the medians.

    Attributes:
        completed: the completed shape against the true one.
        untouched: the partial cloud against the true shape, for comparison.
        predicted_cd_l1: the CD-L1 that the network expected, if it predicts one.
        reliable: the share of results that were not marked unreliable.
        icp: how well the completed shape aligns to the true one, if that was asked for.
        grasps: how many grasps hold, if that was asked for.
        stress: the scores of each stress test, if they were asked for.
    """

    completed: ShapeScores
    untouched: ShapeScores
    predicted_cd_l1: float | None
    reliable: float
    icp: IcpScores | None
    grasps: GraspScores | None
    stress: dict[str, ShapeScores] | None

    @classmethod
    def pool(cls, views: Sequence["CompletionScores"]) -> "CompletionScores":
        """Return the scores of several views together."""
        predicted = [one.predicted_cd_l1 for one in views if one.predicted_cd_l1 is not None]
        icp = [astuple(one.icp) for one in views if one.icp]
        grasps = [astuple(one.grasps) for one in views if one.grasps]
        stress = [one.stress for one in views if one.stress]
        tests = stress[0] if stress else ()
        return cls(
            completed=ShapeScores.mean([one.completed for one in views]),
            untouched=ShapeScores.mean([one.untouched for one in views]),
            predicted_cd_l1=fmean(predicted) if predicted else None,
            reliable=fmean(one.reliable for one in views),
            icp=IcpScores(*np.median(icp, axis=0).tolist()) if icp else None,
            grasps=GraspScores(*np.mean(grasps, axis=0).tolist()) if grasps else None,
            stress={test: ShapeScores.mean([one[test] for one in stress]) for test in tests}
            or None,
        )


class ScoredCase(NamedTuple):
    """A view with its result."""

    case: EvaluationCase
    xyz: np.ndarray
    """(16384, 3) completed points."""
    scores: CompletionScores


class ScoredSet(NamedTuple):
    """The results of `score_set`."""

    views: dict[str, CompletionScores]
    samples: list[ScoredCase]
    failed: dict[Path, str]


def score_set(
    model: CompleteModel, data: EvaluationSet, *, icp: bool, stress: bool, max_samples: int
) -> ScoredSet:
    """Score every view, and keep the points of up to `max_samples` that are spread over the set.

    A file that fails is logged and listed, and the others are still scored.
    """
    sampled = set(data.files[:: math.ceil(len(data.files) / max_samples)] if max_samples else ())
    samples: list[ScoredCase] = []

    def score_file(path: Path) -> dict[str, CompletionScores]:
        results = [
            score_case(model, case, icp=icp, stress=stress) for case in data.read_cases(path)
        ]
        if path in sampled:
            samples.append(results[0])
        return {one.case.name: one.scores for one in results}

    results = map_files("Scoring", data.files, score_file)
    views = {name: scores for of_file in results.done.values() for name, scores in of_file.items()}
    return ScoredSet(views, samples, results.failed)


def score_case(
    model: CompleteModel, case: EvaluationCase, *, icp: bool, stress: bool
) -> ScoredCase:
    """Complete one view and score it. Grasps are tried if the case has a mesh."""
    inferred = infer_shape(case.partial, model.spec, model.predictor)
    shape, error = inferred.shape, inferred.error
    scores = CompletionScores(
        completed=ShapeScores.compare(shape.xyz, case.truth),
        untouched=ShapeScores.compare(case.partial.xyz, case.truth),
        predicted_cd_l1=None if error is None else 1000 * error,
        reliable=float(find_unreliable_reason(inferred, case.partial.sensor, MAX_ERROR) is None),
        icp=IcpScores.compare(shape.xyz, case.truth) if icp else None,
        grasps=_score_grasps(case, shape),
        stress=_score_stress_tests(model, case) if stress else None,
    )
    return ScoredCase(case, shape.xyz, scores)


def correlate_errors(views: Sequence[CompletionScores]) -> float | None:
    """Return Spearman's correlation of predicted and true CD-L1; None for too few predictions."""
    predicted = [one.predicted_cd_l1 for one in views]
    if len(set(predicted)) < 3:
        return None
    from scipy.stats import spearmanr  # It is slow to load, and `complete_files` does not need it.

    return float(spearmanr(predicted, [one.completed.cd_l1 for one in views]).statistic)


def _score_grasps(case: EvaluationCase, shape: CompletedShape) -> GraspScores | None:
    """Plan grasps on the partial cloud and on the completed shape, and try them on the mesh."""
    if case.mesh is None:
        return None
    seen, table, gripper = case.partial.xyz, float(case.mesh.vertices[:, 2].min()), Gripper()
    normals = normals_towards(seen, seen, case.partial.sensor - seen)
    before, after = (
        plan_grasps([one], [True], np.zeros((0, 3)), table, gripper, _GRASPS)[0].grasps
        for one in (CompletedShape(seen, normals, len(seen), shape.box), shape)
    )
    outcomes = simulate_grasps(case.mesh, before + after, gripper, table)
    held = [outcome == "held" for outcome in outcomes]
    return GraspScores(before=sum(held[: len(before)]), after=sum(held[len(before) :]))


def _score_stress_tests(model: CompleteModel, case: EvaluationCase) -> dict[str, ShapeScores]:
    scores, floor = {}, float(case.truth[:, 2].min())
    for name, partial, undo in make_stress_tests(case.partial, floor, make_rng(case.name)):
        xyz = infer_shape(partial, model.spec, model.predictor).shape.xyz
        scores[name] = ShapeScores.compare(transform_points(xyz, undo), case.truth)
    return scores
