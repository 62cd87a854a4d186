"""A completion network as an ONNX graph: its named inputs and outputs, and its predictor."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pointwright.complete.inference import (
    INPUT_NAMES,
    MAX_INPUT_POINTS,
    ShapePrediction,
    prepare_input,
)
from pointwright.complete.partial import PartialCloud
from pointwright.complete.spec import CompleteSpec
from pointwright.learn.onnx.signature import DimRange, Feeds, GraphSignature, OnnxPredictor

_FEWEST_POINTS = 64
_EXAMPLE_POINTS = (_FEWEST_POINTS, 512, MAX_INPUT_POINTS)


class CompleteOnnxPredictor(OnnxPredictor):
    """Returns the prediction for the `arrays` of one `NetworkInput`."""

    def __call__(self, *arrays: np.ndarray) -> ShapePrediction:
        return ShapePrediction(*self.run(_to_feeds(arrays)))


def build_signature(spec: CompleteSpec) -> GraphSignature:
    """Return the signature. One object goes in, and the parts of a `ShapePrediction` come out."""
    examples = [_to_feeds(make_example(spec, points)) for points in _EXAMPLE_POINTS]
    return GraphSignature(
        forward=_forward,
        examples=examples,
        rows={"points": "count"},
        sizes={"count": DimRange(_FEWEST_POINTS, spec.points, MAX_INPUT_POINTS)},
        outputs=spec.network.outputs,
        measured=list(examples[0]),
        decoder=spec.network.decoder_layers,
        # Two neighbours at nearly one distance may change places, which moves their discs.
        tolerance=0.005,
    )


def make_example(spec: CompleteSpec, points: int | None = None) -> tuple[np.ndarray, ...]:
    """Return the network's arguments for the near side of a rounded box."""
    points = points or spec.points
    rng = np.random.default_rng(points)
    rays = rng.normal(size=(MAX_INPUT_POINTS, 3))
    rays[:, 0] = -np.abs(rays[:, 0])
    xyz = rays / np.linalg.norm(rays, 6, axis=1, keepdims=True) * (0.1, 0.15, 0.08) + (1, 0, -0.4)
    cloud = PartialCloud.from_points(xyz, np.zeros(3))
    return prepare_input(cloud, spec.model_copy(update={"points": points})).arrays


def _to_feeds(arrays: tuple[np.ndarray, ...]) -> Feeds:
    return dict(zip(INPUT_NAMES, arrays, strict=False))


def _forward(network: Any, inputs: Mapping[str, Any]) -> list[Any]:
    return [output[0] for output in network(*(part[None] for part in inputs.values()))]
