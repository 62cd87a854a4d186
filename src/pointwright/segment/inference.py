"""From points to classes: voxels, tiles, a predictor, and back to the points."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from numba import prange

from pointwright.errors import DataError
from pointwright.geometry.boxes import bounds
from pointwright.geometry.voxels import MAX_CELLS, Voxels, voxelise
from pointwright.progress import track_progress
from pointwright.runtime.jit import kernel, parallel_kernel
from pointwright.segment.graph import Graph
from pointwright.segment.networks.swift_settings import SwiftSettings
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.tiling import Tile, cube_tiles, split_tiles

Predictor = Callable[[Graph], np.ndarray]
"""Gives (N, classes) float32 probabilities for the points of a graph's finest level."""
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""Like `map`, though it may work elsewhere, and on some items ahead."""
Tag = TypeVar("Tag")

TILE_VOXELS = 200_000
MAX_ISLANDS = 1000
_SWIFT_MARGIN = 24
# More of a small tile lies near its edge, so it must see farther for as many labels to agree.
_SMALL_TILE_MARGIN = 40
_RANDLA_MARGIN = 6
# Blocks are not blended, so they see farther than tiles do.
_BLOCK_MARGIN = 64


def classify_points(
    xyz: np.ndarray,
    values: np.ndarray,
    metres_per_unit: np.ndarray,
    spec: SegmentSpec,
    predictor: Predictor,
    tile_voxels: int = TILE_VOXELS,
) -> tuple[np.ndarray, np.ndarray]:
    """The (N,) class index and probability of (N, 3) finite points with (N, F) input values."""
    return Labeller(spec, predictor, tile_voxels).classify(xyz, values, metres_per_unit)


@dataclass(frozen=True)
class Labeller:
    """A model, the size of its tiles, and where they are run."""

    spec: SegmentSpec
    predictor: Predictor
    tile_voxels: int = TILE_VOXELS
    run: Map = map

    @property
    def margin(self) -> float:
        """How far around a block of a large scan its voxels are labelled with it, in voxels."""
        return max(_BLOCK_MARGIN, (self.spec.cube or 0) / self.spec.voxel)

    def classify(
        self, xyz: np.ndarray, values: np.ndarray, metres_per_unit: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """As the function `classify`."""
        indices, confidence = np.empty(len(xyz), np.uint8), np.empty(len(xyz), np.float32)
        size = self.spec.voxel / metres_per_unit

        def gridded(rows: np.ndarray | slice) -> tuple[tuple[Any, np.ndarray], Voxels]:
            voxels, voxel_of_point = voxelise(xyz[rows], values[rows], size)
            return (rows, voxel_of_point), voxels

        for (rows, own), best, share in self.label(map(gridded, _islands(xyz, size * MAX_CELLS))):
            indices[rows], confidence[rows] = best.take(own), share.take(own)
        return indices, confidence

    def label(
        self, groups: Iterable[tuple[Tag, Voxels]]
    ) -> Iterator[tuple[Tag, np.ndarray, np.ndarray]]:
        """Each group's tag, with the (V,) class index and probability of its voxels."""
        # Workers may take tiles from later groups while this one's are still being blended.
        begun: deque[tuple[Tag, Voxels, list[Tile]]] = deque()

        def tiled() -> Iterator[Voxels]:
            for tag, voxels in groups:
                tiles = list(_tiles(voxels.xyz, self.spec, self.tile_voxels))
                begun.append((tag, voxels, tiles))
                yield from [voxels] if len(tiles) == 1 else (voxels.take(t.rows) for t in tiles)

        predictions = self.run(partial(_predict, self.spec, self.predictor), tiled())
        for first in predictions:
            tag, voxels, tiles = begun.popleft()
            own, classes = chain([first], predictions), len(self.spec.classes)
            total = first if len(tiles) == 1 else _blended(voxels, tiles, own, classes)
            yield tag, *_winners(total)


def _predict(spec: SegmentSpec, predictor: Predictor, voxels: Voxels) -> np.ndarray:
    return predictor(spec.graph(voxels, np.random.default_rng(0)))


def _blended(
    voxels: Voxels, tiles: list[Tile], predictions: Iterator[np.ndarray], classes: int
) -> np.ndarray:
    """(V, classes) weighted sums of the tiles' probabilities."""
    total = np.zeros((len(voxels.keys), classes), np.float32)
    for tile, probabilities in zip(track_progress("Labelling", tiles), predictions, strict=False):
        weights = tile.weights(voxels.xyz.take(tile.rows, axis=0))
        _add_rows(total, tile.rows, probabilities, weights)
    return total


@kernel
def _add_rows(total: np.ndarray, rows: np.ndarray, values: np.ndarray, weights: np.ndarray) -> None:
    for i in range(len(rows)):
        for c in range(total.shape[1]):
            total[rows[i], c] += weights[i] * values[i, c]


def _tiles(xyz: np.ndarray, spec: SegmentSpec, tile_voxels: int) -> Iterator[Tile]:
    if spec.cube is not None:
        return cube_tiles(xyz, spec.cube / spec.voxel)
    if isinstance(spec.network, SwiftSettings):
        margin = _SMALL_TILE_MARGIN if tile_voxels < TILE_VOXELS else _SWIFT_MARGIN
        return split_tiles(xyz, tile_voxels, margin)
    # RandLA-Net sees absolute positions, so its tiles must be about as large as its crops were.
    return split_tiles(xyz, min(tile_voxels, spec.patch * 4 // 3), _RANDLA_MARGIN)


def _islands(xyz: np.ndarray, span: np.ndarray) -> list[np.ndarray | slice]:
    """Groups of rows that each fit one grid. There are several only if points lie far astray."""
    if not len(xyz):
        return []
    low, high = bounds(xyz)
    if (high / 2 - low / 2 < span / 2).all():
        return [slice(None)]
    islands: list[np.ndarray | slice] = []
    left = np.arange(len(xyz))
    while len(left):
        if len(islands) == MAX_ISLANDS:
            raise DataError(
                f"the points lie in over {MAX_ISLANDS:,} groups far apart; is the file damaged?"
            )
        halves = xyz[left] / 2
        middle = np.argpartition(halves[:, 0], len(left) // 2)[len(left) // 2]
        near = (np.abs(halves - halves[middle]) < span / 4).all(axis=1)
        islands.append(left[near])
        left = left[~near]
    return islands


@parallel_kernel
def _winners(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    best, share = np.empty(len(weights), np.uint8), np.empty(len(weights), np.float32)
    for i in prange(len(weights)):
        winner, total = 0, np.float32(0)
        for c in range(weights.shape[1]):
            winner = c if weights[i, c] > weights[i, winner] else winner
            total += weights[i, c]
        best[i], share[i] = winner, min(weights[i, winner] / total, 1)
    return best, share
