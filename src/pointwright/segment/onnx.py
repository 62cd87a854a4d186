"""A labelling network as an ONNX graph: its named inputs and outputs, and its predictor."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pointwright.geometry.voxels import voxelise
from pointwright.learn.onnx.signature import DimRange, Feeds, GraphSignature, OnnxPredictor
from pointwright.segment.graph import Graph, Level
from pointwright.segment.inputs import count_columns
from pointwright.segment.spec import SegmentSpec

_EXAMPLE_POINTS = (1, 300, 6000)


class SegmentOnnxPredictor(OnnxPredictor):
    """Returns the (N, classes) probabilities of the points of a graph's finest level."""

    def __call__(self, graph: Graph) -> np.ndarray:
        return self.run(_to_feeds(graph))[0]


def build_signature(spec: SegmentSpec) -> GraphSignature:
    """Return the signature. Each level's arrays go in, under names such as `neighbours_0`."""
    graphs = [make_example(spec, points) for points in _EXAMPLE_POINTS]
    counts = [len(level.xyz) for level in graphs[-1]]
    usual, most = spec.tile_sizes()
    examples = [_to_feeds(graph) for graph in graphs]
    return GraphSignature(
        forward=_forward,
        examples=examples,
        rows={name: f"points_{name.rpartition('_')[2]}" for name in examples[0]},
        # In a sparse scan, a coarse level has as many points as the finest.
        sizes={
            f"points_{depth}": DimRange(1, max(usual * count // counts[0], 1), most)
            for depth, count in enumerate(counts)
        },
        outputs=["probabilities"],
        measured=[name for name in examples[0] if name.startswith(("xyz", "features"))],
        decoder=spec.network.decoder_layers,
        tolerance=0.001,
    )


def make_example(spec: SegmentSpec, points: int = _EXAMPLE_POINTS[-1]) -> Graph:
    """Return the graph of rolling ground with points above it, in at most this many voxels."""
    rng = np.random.default_rng(points)
    xyz = rng.uniform(0, np.sqrt(points), (points, 3))
    heights = rng.exponential(4, points)
    heights[rng.random(points) >= 0.3] = 0
    xyz[:, 2] = 2 * np.sin(xyz[:, 0] / 9) + rng.normal(0, 0.1, points) + heights
    values = rng.random((points, count_columns(spec.inputs)), np.float32)
    return spec.graph(voxelise(xyz, values, np.ones(3))[0], rng)


def _to_feeds(graph: Graph) -> Feeds:
    """Return a graph's arrays by name. Those without columns are left out."""
    return {
        f"{name}_{depth}": part
        for depth, level in enumerate(graph)
        for name, part in level._asdict().items()
        if part.shape[1]
    }


def _forward(network: Any, inputs: Mapping[str, Any]) -> list[Any]:
    levels: list[Level[Any]] = []
    while (xyz := inputs.get(f"xyz_{len(levels)}")) is not None:
        parts = (inputs.get(f"{name}_{len(levels)}", xyz[:, :0]) for name in Level._fields)
        levels.append(Level(*parts))
    return [network(levels).softmax(dim=1)]
