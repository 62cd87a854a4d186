"""A completion network as a function of named arrays, which is how ONNX holds it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pointwright.complete.inference import MAX_INPUT_POINTS, ShapePrediction, prepare_input
from pointwright.complete.partial import PartialCloud
from pointwright.complete.spec import AnchorSettings, CompleteSpec
from pointwright.learn.onnx.signature import DimRange, Feeds, GraphFunction, GraphSignature

_FEWEST_POINTS = 64
_ANCHOR_DECODER = ("box", "recall", "to_groups", "move", "mixing", "to_coarse", "grow", "judge")
_PCN_DECODER = ("coarse", "fold", "bend")


class CompleteOnnxPredictor:
    """Runs an exported network."""

    def __init__(self, run: GraphFunction) -> None:
        self.run = run

    def __call__(self, points: np.ndarray, view: np.ndarray) -> ShapePrediction:
        return ShapePrediction(*self.run(_feeds(points, view)))


def build_signature(spec: CompleteSpec) -> GraphSignature:
    """One object's `points` and `view` go in, and the parts of a `ShapePrediction` come out."""
    anchor = isinstance(spec.network, AnchorSettings)
    return GraphSignature(
        _forward,
        [_feeds(*make_example(spec, points)) for points in (_FEWEST_POINTS, 512, MAX_INPUT_POINTS)],
        rows={"points": "count"},
        sizes={"count": DimRange(_FEWEST_POINTS, spec.points, MAX_INPUT_POINTS)},
        outputs=ShapePrediction._fields if anchor else ShapePrediction._fields[:1],
        measured=["points", "view"],
        decoder=_ANCHOR_DECODER if anchor else _PCN_DECODER,
        # Two neighbours at nearly one distance may change places, which moves their discs.
        tolerance=0.005,
    )


def _feeds(points: np.ndarray, view: np.ndarray) -> Feeds:
    return {"points": points, "view": view}


def _forward(network: Any, inputs: Mapping[str, Any]) -> list[Any]:
    return [output[0] for output in network(inputs["points"][None], inputs["view"][None])]


def make_example(spec: CompleteSpec, points: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The points and the view of a rounded box's near side."""
    points = points or spec.points
    rng = np.random.default_rng(points)
    rays = rng.normal(size=(MAX_INPUT_POINTS, 3))
    rays[:, 0] = -np.abs(rays[:, 0])
    xyz = rays / np.linalg.norm(rays, 6, axis=1, keepdims=True) * (0.1, 0.15, 0.08) + (1, 0, -0.4)
    given = prepare_input(
        PartialCloud.of(xyz, np.zeros(3)), spec.model_copy(update={"points": points})
    )
    return given.points, given.view
