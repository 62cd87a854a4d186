"""A completion network as a function of named arrays, which is how ONNX holds it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pointwright.complete.inference import Prediction
from pointwright.complete.inputs import MOST_KEPT, network_input
from pointwright.complete.sighting import Sighting
from pointwright.complete.spec import AnchorSettings, CompleteSpec
from pointwright.learn.onnx.signature import DimRange, Feeds, GraphFunction, GraphSignature

_FEWEST_POINTS = 64
_ANCHOR_DECODER = ("box", "recall", "to_groups", "move", "mixing", "to_coarse", "grow", "judge")
_PCN_DECODER = ("coarse", "fold", "bend")


class OnnxPredictor:
    """Runs an exported network."""

    def __init__(self, run: GraphFunction) -> None:
        self.run = run

    def __call__(self, points: np.ndarray, view: np.ndarray) -> Prediction:
        return Prediction(*self.run(_feeds(points, view)))


def signature(spec: CompleteSpec) -> GraphSignature:
    """One object's `points` and `view` go in, and the parts of a `Prediction` come out."""
    anchor = isinstance(spec.network, AnchorSettings)
    return GraphSignature(
        _forward,
        [_feeds(*example(spec, points)) for points in (_FEWEST_POINTS, 512, MOST_KEPT)],
        rows={"points": "count"},
        sizes={"count": DimRange(_FEWEST_POINTS, spec.points, MOST_KEPT)},
        outputs=Prediction._fields if anchor else Prediction._fields[:1],
        measured=["points", "view"],
        decoder=_ANCHOR_DECODER if anchor else _PCN_DECODER,
        # Two neighbours at nearly one distance may change places, which moves their discs.
        tolerance=0.005,
    )


def _feeds(points: np.ndarray, view: np.ndarray) -> Feeds:
    return {"points": points, "view": view}


def _forward(network: Any, inputs: Mapping[str, Any]) -> list[Any]:
    return [output[0] for output in network(inputs["points"][None], inputs["view"][None])]


def example(spec: CompleteSpec, points: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The points and the view of a rounded box's near side."""
    points = points or spec.points
    rng = np.random.default_rng(points)
    rays = rng.normal(size=(MOST_KEPT, 3))
    rays[:, 0] = -np.abs(rays[:, 0])
    xyz = rays / np.linalg.norm(rays, 6, axis=1, keepdims=True) * (0.1, 0.15, 0.08) + (1, 0, -0.4)
    given = network_input(Sighting.of(xyz, np.zeros(3)), spec.model_copy(update={"points": points}))
    return given.points, given.view
