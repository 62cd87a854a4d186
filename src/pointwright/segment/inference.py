"""From points to classes: voxels, tiles, a predictor, and back to the points."""

from collections.abc import Callable, Iterator

import numpy as np
from numba import prange

from pointwright.errors import DataError
from pointwright.geometry.voxels import MAX_CELLS, Voxels, bounds, voxelise
from pointwright.kernels import parallel_kernel
from pointwright.progress import progress
from pointwright.segment.graph import Graph
from pointwright.segment.spec import Spec
from pointwright.segment.swift_graph import SwiftSettings
from pointwright.segment.tiling import Tile, cube_tiles, split_tiles

Predictor = Callable[[Graph], np.ndarray]
"""Gives (N, classes) float32 probabilities for the points of a graph's finest level."""

TILE_VOXELS = 200_000
MAX_ISLANDS = 1000
_SWIFT_MARGIN = 40
_RANDLA_MARGIN = 6


def classify(
    xyz: np.ndarray,
    values: np.ndarray,
    metres_per_unit: np.ndarray,
    spec: Spec,
    predictor: Predictor,
    tile_voxels: int = TILE_VOXELS,
) -> tuple[np.ndarray, np.ndarray]:
    """The (N,) class index and probability of (N, 3) finite points with (N, F) input values."""
    indices, confidence = np.empty(len(xyz), np.uint8), np.empty(len(xyz), np.float32)
    size = spec.voxel / metres_per_unit
    for rows in _islands(xyz, size * MAX_CELLS):
        voxels, voxel_of_point = voxelise(xyz[rows], values[rows], size)
        best, share = _winners(_blended(voxels, spec, predictor, tile_voxels))
        indices[rows], confidence[rows] = best.take(voxel_of_point), share.take(voxel_of_point)
    return indices, confidence


def _blended(voxels: Voxels, spec: Spec, predictor: Predictor, tile_voxels: int) -> np.ndarray:
    """(V, classes) weighted sums of the tiles' probabilities."""
    tiles = list(_tiles(voxels.xyz, spec, tile_voxels))
    if len(tiles) == 1:
        return predictor(spec.graph(voxels, np.random.default_rng(0)))
    total = np.zeros((len(voxels.keys), len(spec.classes)), np.float32)
    with progress("Labelling", len(tiles)) as report:
        for done, tile in enumerate(tiles, 1):
            part = voxels.take(tile.rows)
            probabilities = predictor(spec.graph(part, np.random.default_rng(0)))
            probabilities *= tile.weights(part.xyz)[:, None]
            probabilities += total.take(tile.rows, axis=0)
            total[tile.rows] = probabilities
            report(done)
    return total


def _tiles(xyz: np.ndarray, spec: Spec, tile_voxels: int) -> Iterator[Tile]:
    if spec.cube is not None:
        return cube_tiles(xyz, spec.cube / spec.voxel)
    if isinstance(spec.network, SwiftSettings):
        return split_tiles(xyz, tile_voxels, _SWIFT_MARGIN)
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
