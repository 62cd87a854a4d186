"""RandLA-Net's forward pass, with the same weights, patch and neighbours on both sides."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree

import pointwright as pw
from benchmarks.bench import GRIDS, Bench
from benchmarks.peer_weights import load_peer_weights
from benchmarks.table import Row
from benchmarks.timing import time_median
from pointwright.segment.graph import Graph, Level
from pointwright.segment.networks.randla import Randla
from pointwright.segment.networks.randla_settings import RandlaSettings, build_randla_graph

OUTDOOR = RandlaSettings()  # The peer's weights are for positions in metres.
PATCH = 16_384
CLASSES = 9
TOLERANCE = 1e-3


def run(bench: Bench) -> Iterator[Row]:
    graph = _build_patch(pw.read(bench.list_scans("street/test")[0]), bench.seed)
    patch, out = bench.scratch / "patch.npz", bench.scratch / "forward.npz"
    np.savez(patch, **_to_peer_inputs(graph))
    peer = bench.peer.run("time_forward", patch=patch, classes=CLASSES, out=out)
    saved = {name: torch.from_numpy(values) for name, values in np.load(out).items()}

    network = Randla(OUTDOOR, features=1, classes=CLASSES).eval()
    load_peer_weights(network, saved)
    levels = [Level(*map(torch.from_numpy, level)) for level in graph]
    with torch.no_grad():
        error = float((network(levels) - saved["logits"]).abs().max())
        ours = time_median(network, levels, runs=15, warm=5)
    if not error <= TOLERANCE:
        raise pw.PointwrightError(f"the logits differ from Open3D-ML's by {error:.1e}")
    note = f"logits agree within {error:.1e}"
    yield Row(f"randla, {len(graph[0].xyz):,} points", "ms", 1000 * ours, 1000 * peer, note)


def _build_patch(cloud: pw.PointCloud, seed: int) -> Graph:
    """Return the graph of one point from each of the voxels nearest the sensor."""
    rows = np.unique(cloud.xyz // GRIDS["street"], axis=0, return_index=True)[1]
    rows = rows[np.linalg.norm(cloud.xyz[rows], axis=1).argsort()[:PATCH]]
    # In the order of a tree's leaves near points are near in memory, which helps both sides.
    rows = rows[KDTree(cloud.xyz[rows]).indices]
    intensity = cloud.fields["intensity"][rows, None]
    return build_randla_graph(cloud.xyz[rows], intensity, OUTDOOR, np.random.default_rng(seed))


def _to_peer_inputs(graph: Graph) -> dict[str, Any]:
    inputs = {"features": np.hstack([graph[0].xyz, graph[0].features])}
    for depth, (level, below) in enumerate(pairwise(graph)):
        inputs[f"coords.{depth}"] = level.xyz
        inputs[f"neighbor_indices.{depth}"] = level.neighbours.astype(np.int64)
        inputs[f"sub_idx.{depth}"] = below.finer.astype(np.int64)
        inputs[f"interp_idx.{depth}"] = level.coarser.astype(np.int64)
    return inputs
