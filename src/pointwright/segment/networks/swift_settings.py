"""The settings of `swift`, and its input: a voxel pyramid with shape and height at each level."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, PositiveInt

from pointwright.geometry.boxes import bounds
from pointwright.geometry.features import SHAPE_FEATURE_COUNT, compute_shape_features
from pointwright.geometry.ground import ground_height
from pointwright.geometry.octree import build_octree
from pointwright.geometry.voxels import Voxels
from pointwright.learn.widths import PrunableSettings
from pointwright.runtime.jit import kernel
from pointwright.segment.graph import Graph, Level

# Column width in voxels and radius in columns: openings 12, 40 and 112 voxels across.
_GROUND_WINDOWS = ((4, 1), (8, 2), (16, 3))
_WIDEST_COLUMN = _GROUND_WINDOWS[-1][0]
GEOMETRY_COLUMNS = SHAPE_FEATURE_COUNT + len(_GROUND_WINDOWS)
OCCUPANCY_COLUMNS = 2


class SwiftStageSettings(BaseModel, frozen=True, extra="forbid"):
    """One level of the pyramid."""

    width: PositiveInt
    neighbours: Literal[8, 12, 16, 20, 24]
    hidden: tuple[int, ...]
    """For each block, the width of the MLP that follows its mixing; 0 for none."""
    smoothing: tuple[int, ...] = ()
    """The same for blocks on the sum of this and the coarser levels, which hide cell borders."""


class SwiftSettings(PrunableSettings, frozen=True):
    """The width of every layer."""

    network: Literal["swift"] = "swift"
    stages: tuple[SwiftStageSettings, ...] = (
        SwiftStageSettings(width=32, neighbours=12, hidden=(0,)),
        SwiftStageSettings(width=48, neighbours=16, hidden=(64,), smoothing=(0,)),
        SwiftStageSettings(width=64, neighbours=16, hidden=(0, 128), smoothing=(64,)),
        SwiftStageSettings(width=96, neighbours=16, hidden=(0, 192), smoothing=(64,)),
        SwiftStageSettings(width=128, neighbours=16, hidden=(256,)),
    )
    summed: PositiveInt = 32
    head: PositiveInt = 32


def build_swift_graph(voxels: Voxels, settings: SwiftSettings) -> Graph:
    """The pyramid over one or more voxels. Each level's positions are in its own cells."""
    low, high = bounds(voxels.xyz)
    centre = np.round((low + high) / 2)
    xyz = _recentred(voxels.xyz, centre)
    tiers = build_octree(voxels.keys, xyz, tuple(stage.neighbours for stage in settings.stages))
    # Columns lie on the scan's own grid, so a tile finds the ground that the whole scan would.
    corner = (low // _WIDEST_COLUMN * _WIDEST_COLUMN - centre)[:2].astype(np.float32)
    ground = np.stack([ground_height(xyz, corner, *window) for window in _GROUND_WINDOWS])

    graph = []
    for depth, tier in enumerate(tiers):
        own = OCCUPANCY_COLUMNS + voxels.values.shape[1] if depth == 0 else 0
        features = np.empty((len(tier.xyz), GEOMETRY_COLUMNS + own), np.float32)
        compute_shape_features(tier.xyz, tier.neighbours, 2.0**depth, features)
        if depth == 0:
            _describe_contents(voxels.counts, voxels.heights, voxels.values, features)
        else:
            ground = np.take(ground, tier.children[:, 0], axis=1)
        _describe_heights(tier.xyz, ground, features)
        parents = tier.parents[:, None] if depth < len(tiers) - 1 else tier.neighbours[:, :0]
        weights = np.ones(parents.shape, np.float32)
        graph.append(
            Level(tier.xyz / 2**depth, features, tier.neighbours, tier.children, parents, weights)
        )
    return graph


@kernel
def _recentred(xyz: np.ndarray, centre: np.ndarray) -> np.ndarray:
    local = np.empty(xyz.shape, np.float32)
    for i in range(len(xyz)):
        for axis in range(3):
            local[i, axis] = xyz[i, axis] - centre[axis]
    return local


@kernel
def _describe_heights(xyz: np.ndarray, ground: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(xyz)):
        for window in range(len(ground)):
            # Finer windows resolve lower things; none tells a tall thing from a taller one.
            height = max(xyz[i, 2] - ground[window, i], np.float32(0))
            out[i, SHAPE_FEATURE_COUNT + window] = (
                2 * height / (height + np.float32(1 << 2 * window))
            )


@kernel
def _describe_contents(
    counts: np.ndarray, heights: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(counts)):
        out[i, GEOMETRY_COLUMNS] = 1 / counts[i]
        out[i, GEOMETRY_COLUMNS + 1] = 2 * heights[i]
        for column in range(values.shape[1]):
            out[i, GEOMETRY_COLUMNS + OCCUPANCY_COLUMNS + column] = values[i, column]
