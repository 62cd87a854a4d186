"""The steps from points to classes: voxels, tiles, the network, and blending.

Each step is a generator over groups of voxels. Workers can thus run the tiles of later groups
while an earlier group is being blended. `labelling.classify_cloud` shows the steps in order.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from pointwright.batch.executor import Executor
from pointwright.errors import DataError
from pointwright.geometry.boxes import bounds
from pointwright.geometry.voxels import MAX_CELLS, Voxels, voxelise
from pointwright.learn.array_predictor import ArrayPredictor
from pointwright.runtime.jit import kernel
from pointwright.runtime.sharing import map_in_lanes, share_rows
from pointwright.segment.classes import IGNORED
from pointwright.segment.graph import Graph
from pointwright.segment.ground_refinement import (
    ROOF_NAMES,
    suppress_roofs,
    suppress_spikes,
    weigh_ground_by_height,
)
from pointwright.segment.inputs import find_scale, find_terrain_columns
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.terrain import measure_scan_terrain
from pointwright.segment.tiling import TILE_VOXELS, Tile, blend_tiles

Predictor = Callable[[Graph], np.ndarray]
"""Returns (N, classes) float32 probabilities for the points of a graph's finest level."""

MAX_ISLANDS = 1000


class PointClasses(NamedTuple):
    """The prediction for N points."""

    indices: np.ndarray
    """(N,) class indices, with `IGNORED` for a row that was left out."""
    confidence: np.ndarray
    """(N,) float32 probabilities of those classes."""

    @classmethod
    def make_blank(cls, count: int) -> "PointClasses":
        """Return int16 indices and confidences for `count` rows that are all left out."""
        return cls(np.full(count, IGNORED, np.int16), np.zeros(count, np.float32))


class VoxelGroup(NamedTuple):
    """Voxels on one grid, and the points that take their labels."""

    voxels: Voxels
    rows: np.ndarray | slice
    voxel_of_point: np.ndarray
    """The voxel of each of `rows`."""


TiledGroup = tuple[VoxelGroup, list[Tile]]
PredictedGroup = tuple[VoxelGroup, list[Tile], Iterator[np.ndarray]]
"""Its last part yields each tile's probabilities, and must be used up before the next group."""
BlendedGroup = tuple[VoxelGroup, np.ndarray]
"""Its last part has (V, classes) probabilities, whose rows are not normalised."""


@dataclass(frozen=True)
class Labeller:
    """A model's spec and network, the size of its tiles, and the executor that runs them."""

    spec: SegmentSpec
    predictor: Predictor
    tile_voxels: int = TILE_VOXELS
    executor: Executor = map

    def voxelise_scan(
        self, xyz: np.ndarray, features: np.ndarray, metres_per_unit: np.ndarray
    ) -> list[VoxelGroup]:
        """Return the voxels of a scan's (N, 3) points and `read_inputs`, with any terrain added."""
        groups = list(voxelise_islands(xyz, features, self.spec.voxel / metres_per_unit))
        if not (columns := find_terrain_columns(self.spec.inputs)):
            return groups
        terrain = measure_scan_terrain(xyz, metres_per_unit)
        return [one._replace(voxels=terrain.add_to_voxels(*one, columns.start)) for one in groups]

    def split_tiles(self, groups: Iterable[VoxelGroup]) -> Iterator[TiledGroup]:
        """Yield each group with its overlapping tiles."""
        for group in groups:
            yield group, list(self.spec.split_tiles(group.voxels, self.tile_voxels))

    def run_network(self, tiled: Iterable[TiledGroup]) -> Iterator[PredictedGroup]:
        """Yield each group with the network's probabilities for its tiles."""
        submitted: deque[TiledGroup] = deque()

        def iter_tile_voxels() -> Iterator[Voxels]:
            for group, tiles in tiled:
                submitted.append((group, tiles))
                if len(tiles) == 1:
                    yield group.voxels
                else:
                    yield from (group.voxels.take(tile.rows) for tile in tiles)

        # PyTorch and ONNX Runtime give each tile all the threads.
        in_lanes = self.executor is map and isinstance(self.predictor, ArrayPredictor)
        executor = map_in_lanes if in_lanes else self.executor
        results = executor(partial(_predict_tile, self.spec, self.predictor), iter_tile_voxels())
        for first in results:
            group, tiles = submitted.popleft()
            yield group, tiles, chain([first], islice(results, len(tiles) - 1))

    def predict_groups(self, groups: Iterable[VoxelGroup]) -> Iterator[BlendedGroup]:
        """Yield each group with its voxels' probabilities: tile it, run the network and blend."""
        return blend_groups(self.run_network(self.split_tiles(groups)))

    def classify_points(
        self, xyz: np.ndarray, features: np.ndarray, metres_per_unit: np.ndarray
    ) -> PointClasses:
        """Return the classes of (N, 3) finite points with z up, and their scaled `read_inputs`."""
        groups = self.voxelise_scan(xyz, features, metres_per_unit)
        return self.label_points(self.predict_groups(groups), xyz, metres_per_unit)

    def label_points(
        self, blended: Iterable[BlendedGroup], xyz: np.ndarray, metres_per_unit: np.ndarray
    ) -> PointClasses:
        """Return the most probable class of each of (N, 3) points. The groups hold all rows.

        A point has its voxel's class, unless its height decides whether it is airborne ground.
        """
        indices, confidence = np.empty(len(xyz), np.uint8), np.empty(len(xyz), np.float32)
        terrain = self.spec.find_terrain_classes()
        for (_, rows, voxel_of_point), probabilities in blended:
            best, share = (part.take(voxel_of_point) for part in _choose_classes(probabilities))
            if terrain:
                mixed, own = weigh_ground_by_height(
                    probabilities, terrain[0], voxel_of_point, xyz[rows, 2], metres_per_unit[2]
                )
                best[mixed], share[mixed] = _choose_classes(own)
            indices[rows], confidence[rows] = best, share
        return PointClasses(indices, confidence)


def classify_points(
    xyz: np.ndarray,
    features: np.ndarray,
    metres_per_unit: np.ndarray,
    spec: SegmentSpec,
    predictor: Predictor,
) -> PointClasses:
    """Return the classes of (N, 3) points whose features have all columns, the terrain's too."""
    labeller = Labeller(spec, predictor)
    groups = voxelise_islands(xyz, features, spec.voxel / metres_per_unit)
    return labeller.label_points(labeller.predict_groups(groups), xyz, metres_per_unit)


def voxelise_islands(
    xyz: np.ndarray, features: np.ndarray, size: np.ndarray
) -> Iterator[VoxelGroup]:
    """Yield the voxels of (N, 3) points, with cells of (3,) `size` in the points' units.

    There is one group, unless outliers lie so far away that one grid cannot hold all points.
    """
    for rows in _split_islands(xyz, size * MAX_CELLS):
        voxels, voxel_of_point = voxelise(xyz[rows], features[rows], size)
        yield VoxelGroup(voxels, rows, voxel_of_point)


def blend_groups(predicted: Iterable[PredictedGroup]) -> Iterator[BlendedGroup]:
    """Yield each group with the weighted sum of its tiles' probabilities."""
    for group, tiles, probabilities in predicted:
        yield group, blend_tiles(group.voxels.xyz, tiles, probabilities)


def _predict_tile(spec: SegmentSpec, predictor: Predictor, voxels: Voxels) -> np.ndarray:
    # The fixed seed makes any random subsampling the same in every run.
    probabilities = predictor(spec.graph(voxels, np.random.default_rng(0)))
    if terrain := spec.find_terrain_classes():
        roofs = [index for index, name in enumerate(spec.classes.names) if name in ROOF_NAMES]
        suppress_roofs(probabilities, terrain, roofs)
        scale = find_scale(voxels.values, spec.inputs)
        suppress_spikes(probabilities, voxels.xyz, terrain, spec.voxel, scale)
    return probabilities


def _split_islands(xyz: np.ndarray, span: np.ndarray) -> list[np.ndarray | slice]:
    """Return groups of rows that each fit in a box of (3,) `span`."""
    if not len(xyz):
        return []
    low, high = bounds(xyz)
    # Coordinates are halved so that a difference of huge ones cannot overflow.
    if (high / 2 - low / 2 < span / 2).all():
        return [slice(None)]
    islands: list[np.ndarray | slice] = []
    remaining = np.arange(len(xyz))
    while len(remaining):
        if len(islands) == MAX_ISLANDS:
            raise DataError(
                f"the points lie in over {MAX_ISLANDS:,} groups far apart; is the file damaged?"
            )
        halves = xyz[remaining] / 2
        median = np.argpartition(halves[:, 0], len(remaining) // 2)[len(remaining) // 2]
        is_near = (np.abs(halves - halves[median]) < span / 4).all(axis=1)
        islands.append(remaining[is_near])
        remaining = remaining[~is_near]
    return islands


def _choose_classes(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the argmax of each row, and its share of the row's sum."""
    best, share = np.empty(len(weights), np.uint8), np.empty(len(weights), np.float32)
    share_rows(_write_best_classes, len(weights), 5000, weights, best, share)
    return best, share


@kernel
def _write_best_classes(
    start: int, stop: int, weights: np.ndarray, best: np.ndarray, share: np.ndarray
) -> None:
    for i in range(start, stop):
        winner, total = 0, np.float32(0)
        for c in range(weights.shape[1]):
            winner = c if weights[i, c] > weights[i, winner] else winner
            total += weights[i, c]
        best[i], share[i] = winner, min(weights[i, winner] / total, 1)
