"""The settings of `swift`, and its input: an octree with shape and height features."""

from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import BaseModel, NonNegativeInt, PositiveInt

from pointwright.geometry.boxes import bounds
from pointwright.geometry.features import SHAPE_FEATURE_COUNT, compute_shape_features
from pointwright.geometry.ground import ground_height
from pointwright.geometry.octree import build_octree
from pointwright.geometry.voxels import Voxels
from pointwright.learn.backends import Backend
from pointwright.runtime.jit import kernel
from pointwright.segment.graph import Graph, Level
from pointwright.segment.networks.settings import GridSettings, SegmentNetworkSettings
from pointwright.segment.tiling import TILE_VOXELS, Tiling

# Each pair is a raster cell's width in voxels and a radius in cells. The ground is estimated by
# morphological openings with these windows, which are 12, 40 and 112 voxels wide.
_GROUND_WINDOWS = ((4, 1), (8, 2), (16, 3))
_WIDEST_CELL = _GROUND_WINDOWS[-1][0]
GEOMETRY_COLUMNS = SHAPE_FEATURE_COUNT + len(_GROUND_WINDOWS)
"""The features of every level: local shape, and height above each estimate of the ground."""
OCCUPANCY_COLUMNS = 2
"""Further features of the finest level: how many points a voxel has, and how high they reach."""

_MARGIN_VOXELS = 24
# More of a small tile lies near its edge, so it needs more context for the same labels.
_SMALL_TILE_MARGIN_VOXELS = 40
_VOXELS_PER_SWEEP = 50_000
_USUAL_WIDTH = 32


class SwiftStageSettings(BaseModel, frozen=True, extra="forbid"):
    """The layers at one level of the octree."""

    width: PositiveInt
    neighbours: Literal[8, 12, 16, 20, 24]
    hidden: tuple[int, ...]
    """For each encoder block, the width of its MLP, or 0 if it has none."""
    smoothing: tuple[int, ...] = ()
    """The same for the decoder blocks, which hide the borders of the coarser level's cells."""


class SwiftSettings(SegmentNetworkSettings, frozen=True):
    """The width of every layer of `swift`."""

    network: Literal["swift"] = "swift"
    stages: tuple[SwiftStageSettings, ...] = (
        SwiftStageSettings(width=32, neighbours=12, hidden=(0,)),
        SwiftStageSettings(width=48, neighbours=16, hidden=(64,), smoothing=(0,)),
        SwiftStageSettings(width=64, neighbours=16, hidden=(0, 128), smoothing=(64,)),
        SwiftStageSettings(width=96, neighbours=16, hidden=(0, 192), smoothing=(64,)),
        SwiftStageSettings(width=128, neighbours=16, hidden=(256,)),
    )
    summed: PositiveInt = 32
    """The width of the decoder, in which all levels are summed."""
    head: PositiveInt = 32
    readout: NonNegativeInt = 0
    """The number of further hidden units, which read every level. `teach` adds them."""

    decoder_layers: ClassVar[tuple[str, ...]] = (
        "exit",
        "smoothing",
        "head",
        "readout",
        "classifier",
    )
    omitted_if_empty: ClassVar[tuple[str, ...]] = ("channels", "readout")
    runs_on_arrays = True

    def build(self, features: int, classes: int, backend: Backend = "pytorch") -> Any:
        from pointwright.segment.networks.swift import Swift

        return Swift.build(backend, self, features, classes)

    def graph(self, voxels: Voxels, rng: np.random.Generator, grid: GridSettings) -> Graph:
        return build_swift_graph(voxels, self, grid.scale)

    def tiling(self, tile_voxels: int, patch: int) -> Tiling:
        if tile_voxels < TILE_VOXELS:
            return Tiling(tile_voxels, _SMALL_TILE_MARGIN_VOXELS)
        # A wider network gets smaller tiles, whose arrays the allocator can still reuse.
        width = max(self.stages[0].width, self.summed, _USUAL_WIDTH)
        return Tiling(tile_voxels * _USUAL_WIDTH // width, _MARGIN_VOXELS)

    def tile_sizes(self, patch: int) -> tuple[int, int]:
        return _VOXELS_PER_SWEEP, TILE_VOXELS


def build_swift_graph(voxels: Voxels, settings: SwiftSettings, scale: int = 1) -> Graph:
    """Return the octree over one or more voxels, with each level's positions in its own cells.

    With a `scale`, the finest level keeps its voxels, and all else is that many times larger. The
    points of a sparse scan thus have neighbours, and each still gets a label of its own.
    """
    low, high = bounds(voxels.xyz)
    centre = np.round((low + high) / 2)
    xyz = _subtract_centre(voxels.xyz, centre)
    neighbours = tuple(stage.neighbours for stage in settings.stages)
    octree = build_octree(voxels.keys, xyz, neighbours, scale)
    # The raster lies on the scan's own grid, so a tile finds the ground that the whole scan would.
    widest = _WIDEST_CELL * scale
    corner = (low // widest * widest - centre)[:2].astype(np.float32)
    ground = np.stack(
        [ground_height(xyz, corner, cell * scale, radius) for cell, radius in _GROUND_WINDOWS]
    )

    graph = []
    for depth, level in enumerate(octree):
        voxel_columns = OCCUPANCY_COLUMNS + voxels.values.shape[1] if depth == 0 else 0
        features = np.empty((len(level.xyz), GEOMETRY_COLUMNS + voxel_columns), np.float32)
        compute_shape_features(level.xyz, level.neighbours, scale * 2.0**depth, features)
        if depth == 0:
            _write_voxel_features(voxels.counts, voxels.heights, voxels.values, features)
        else:
            ground = np.take(ground, level.children[:, 0], axis=1)
        _write_height_features(level.xyz, ground, features)
        parents = level.parents[:, None] if depth < len(octree) - 1 else level.neighbours[:, :0]
        graph.append(
            Level(
                xyz=level.xyz / (scale << depth),
                features=features,
                neighbours=level.neighbours,
                finer=level.children,
                coarser=parents,
                coarser_weights=np.ones(parents.shape, np.float32),
            )
        )
    return graph


@kernel
def _subtract_centre(xyz: np.ndarray, centre: np.ndarray) -> np.ndarray:
    local = np.empty(xyz.shape, np.float32)
    for i in range(len(xyz)):
        for axis in range(3):
            local[i, axis] = xyz[i, axis] - centre[axis]
    return local


@kernel
def _write_height_features(xyz: np.ndarray, ground: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(xyz)):
        for window in range(len(ground)):
            # The feature saturates at 2, and does so at a lower height for a smaller window.
            height = max(xyz[i, 2] - ground[window, i], np.float32(0))
            out[i, SHAPE_FEATURE_COUNT + window] = (
                2 * height / (height + np.float32(1 << 2 * window))
            )


@kernel
def _write_voxel_features(
    counts: np.ndarray, heights: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(counts)):
        out[i, GEOMETRY_COLUMNS] = 1 / counts[i]
        out[i, GEOMETRY_COLUMNS + 1] = 2 * heights[i]
        for column in range(values.shape[1]):
            out[i, GEOMETRY_COLUMNS + OCCUPANCY_COLUMNS + column] = values[i, column]
