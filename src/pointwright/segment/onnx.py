"""A segmentation network as a function of named arrays, which is how ONNX holds it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pointwright.geometry.voxels import voxelise
from pointwright.learn.model_file import check_output
from pointwright.learn.onnx.signature import DimRange, Feeds, GraphFunction, GraphSignature
from pointwright.segment.graph import Graph, Level
from pointwright.segment.inference import TILE_VOXELS
from pointwright.segment.inputs import count_columns
from pointwright.segment.networks.swift_settings import SwiftSettings
from pointwright.segment.spec import SegmentSpec

_EXAMPLE_POINTS = (1, 300, 6000)
_SWEEP_VOXELS = 50_000


class SegmentOnnxPredictor:
    """Runs an exported network."""

    def __init__(self, run: GraphFunction) -> None:
        self.run = run

    def __call__(self, graph: Graph) -> np.ndarray:
        return check_output(self.run(_feeds(graph))[0])


def build_signature(spec: SegmentSpec) -> GraphSignature:
    """Each level's parts go in, by names such as `neighbours_0`, and probabilities come out."""
    graphs = [make_example(spec, points) for points in _EXAMPLE_POINTS]
    counts = [len(level.xyz) for level in graphs[-1]]
    tiled = isinstance(spec.network, SwiftSettings) and spec.cube is None
    usual, most = (_SWEEP_VOXELS, TILE_VOXELS) if tiled else (spec.patch, 2 * spec.patch)
    examples = [_feeds(graph) for graph in graphs]
    return GraphSignature(
        _forward,
        examples,
        rows={name: f"points_{name.rpartition('_')[2]}" for name in examples[0]},
        # In a sparse scan, a coarse level has as many points as the finest.
        sizes={
            f"points_{depth}": DimRange(1, max(usual * count // counts[0], 1), most)
            for depth, count in enumerate(counts)
        },
        outputs=["probabilities"],
        measured=[name for name in examples[0] if name.startswith(("xyz", "features"))],
        decoder=["exit", "smoothing", "decoder", "head", "classifier"],
        tolerance=0.001,
    )


def _feeds(graph: Graph) -> Feeds:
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


def make_example(spec: SegmentSpec, points: int = _EXAMPLE_POINTS[-1]) -> Graph:
    """Rolling ground with things above it, in up to this many voxels."""
    rng = np.random.default_rng(points)
    xyz = rng.uniform(0, np.sqrt(points), (points, 3))
    above = rng.exponential(4, points) * (rng.random(points) < 0.3)
    xyz[:, 2] = 2 * np.sin(xyz[:, 0] / 9) + rng.normal(0, 0.1, points) + above
    values = rng.random((points, count_columns(spec.inputs)), np.float32)
    return spec.graph(voxelise(xyz, values, np.ones(3))[0], rng)
