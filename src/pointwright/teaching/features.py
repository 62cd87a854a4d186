"""What a session knows about every point of its scans. The network runs once, to find it.

Points are learnt in cells. A cell is a voxel or, where the network tells the ground, a layer of
a voxel: heights above the ground part low plants from it more finely than voxels can.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.geometry.neighbours import k_nearest
from pointwright.geometry.sampling import random_subsample, uniform_indices
from pointwright.io.units import Coordinates
from pointwright.progress import track_progress
from pointwright.segment.classes import IGNORED
from pointwright.segment.ground_refinement import weigh_ground_by_height
from pointwright.segment.vegetation import thin_ground, to_metres
from pointwright.teaching.backbone import Backbone
from pointwright.teaching.embedding import (
    EMBEDDING_WIDTH,
    collect_features,
    embed_tile,
    fit_projection,
)
from pointwright.teaching.grid import ScanGrid, build_grid
from pointwright.valid import has_position

_PILOT_TILES, _PILOT_VOXELS = 3, 9000
# Heights count evenly below about this one, and by their logarithm above it.
_HEIGHT_UNIT_M, _MAX_HEIGHT_M = 0.15, 1000.0
_LAYERS_PER_UNIT = 4


class ScanFeatures(NamedTuple):
    """The features of a scan of N rows, V voxels and S cells."""

    cell_of_row: np.ndarray
    """(N,) int32. A withheld point or noise has the nearest cell; a row with no position -1."""
    is_usable: np.ndarray
    """(N,) whether the row is a part of its cell, so that a mark on it may be learnt."""
    voxel_of_cell: np.ndarray
    heights: np.ndarray
    """(S,) float32 heights above the ground, compressed by `arcsinh`. They are 0 if unknown."""
    positions: np.ndarray
    """(V, 3) float32 centroids, in voxels."""
    embedding: np.ndarray
    """(V, `EMBEDDING_WIDTH`) int16."""
    logits: np.ndarray
    """(S, K) float16 log-probabilities of the starting model. K is 0 without one."""


class _VoxelOutputs(NamedTuple):
    embedding: np.ndarray
    probabilities: np.ndarray
    is_ground: np.ndarray


def compute_features(
    scans: Sequence[PointCloud], backbone: Backbone, coordinates: Coordinates
) -> list[ScanFeatures]:
    """Return the features of each scan. All scans share one projection."""
    grids = [build_grid(cloud, backbone, coordinates) for cloud in scans]
    outputs = _run_network(grids, backbone)
    return [
        _build_cells(cloud, grid, output, backbone, coordinates)
        for cloud, grid, output in zip(scans, grids, outputs, strict=True)
    ]


def _run_network(grids: Sequence[ScanGrid], backbone: Backbone) -> list[_VoxelOutputs]:
    outputs = [
        _VoxelOutputs(
            np.empty((count, EMBEDDING_WIDTH), np.int16),
            np.empty((count, backbone.kept_classes), np.float32),
            np.zeros(count, bool),
        )
        for count in (len(grid.positions) for grid in grids)
    ]
    jobs = [(tile, out) for grid, out in zip(grids, outputs, strict=True) for tile in grid.tiles]
    # The projection is fitted to the largest tiles, so that the rest need not be held in memory.
    largest = max(len(tile.own) for tile, _ in jobs)
    large = np.flatnonzero([2 * len(tile.own) >= largest for tile, _ in jobs])
    chosen = large[uniform_indices(len(large), _PILOT_TILES)].tolist()
    pilots = {number: jobs[number][0].run(backbone) for number in chosen}
    samples = [
        collect_features(
            pilots[n][0], random_subsample(jobs[n][0].own, _PILOT_VOXELS // len(chosen))
        )
        for n in chosen
    ]
    projection = fit_projection(np.concatenate(samples), backbone.spec, pilots[chosen[0]][0])
    terrain = backbone.spec.find_terrain_classes()
    for number, (tile, out) in enumerate(track_progress("Preparing", jobs)):
        result, probabilities = pilots.pop(number, None) or tile.run(backbone)
        probabilities = probabilities.take(tile.own, axis=0)
        out.embedding[tile.voxels] = embed_tile(result, projection).take(tile.own, axis=0)
        out.probabilities[tile.voxels] = probabilities[:, : backbone.kept_classes]
        if terrain:
            out.is_ground[tile.voxels] = np.isin(probabilities.argmax(axis=1), terrain)
    return outputs


def _build_cells(
    cloud: PointCloud,
    grid: ScanGrid,
    output: _VoxelOutputs,
    backbone: Backbone,
    coordinates: Coordinates,
) -> ScanFeatures:
    cell_of_row, count = grid.voxel_of_row, len(grid.positions)
    is_usable = cell_of_row != IGNORED
    rows = slice(None) if is_usable.all() else np.flatnonzero(is_usable)
    voxel_of_cell, heights = np.arange(count, dtype=np.int32), np.zeros(count, np.float32)
    logits = _to_logits(output.probabilities)
    if output.is_ground.any():
        metres = to_metres(coordinates.to_z_up(cloud.xyz[rows]), coordinates.metres_per_unit(cloud))
        voxel_of_point = cell_of_row[rows].copy()
        above = _measure_heights(metres, output.is_ground[voxel_of_point])
        cell_of_row[rows], voxel_of_cell, heights = _split_layers(voxel_of_point, above, count)
        logits = logits.take(voxel_of_cell, axis=0)
        if backbone.is_start:  # As in `segment`, the lower points of a voxel are likelier ground.
            ground = backbone.spec.find_terrain_classes()[0]
            mixed, own = weigh_ground_by_height(
                output.probabilities, ground, voxel_of_point, metres[:, 2], 1.0
            )
            logits[cell_of_row[rows][mixed]] = _to_logits(own)
    others = np.flatnonzero(~is_usable)
    if len(flagged := others[has_position(cloud.xyz[others])]):
        row_of_voxel = np.empty(count, np.int64)
        row_of_voxel[voxel_of_cell[cell_of_row[rows]]] = np.flatnonzero(is_usable)
        nearest = k_nearest(cloud.xyz[row_of_voxel], cloud.xyz[flagged], 1)[1][:, 0]
        cell_of_row[flagged] = cell_of_row[row_of_voxel[nearest]]
    return ScanFeatures(
        cell_of_row, is_usable, voxel_of_cell, heights, grid.positions, output.embedding, logits
    )


def _to_logits(probabilities: np.ndarray) -> np.ndarray:
    return np.asarray(np.log(probabilities.clip(np.finfo(np.float32).tiny)), np.float16)


def _measure_heights(metres: np.ndarray, is_ground: np.ndarray) -> np.ndarray:
    """Return the compressed heights of (N, 3) points above a TIN of those that are ground."""
    from pointwright.geometry.surface import TerrainSurface  # It is slow to load.

    heights = TerrainSurface(thin_ground(metres[is_ground])).measure_heights_above(metres)
    heights = np.nan_to_num(heights, copy=False).clip(0, _MAX_HEIGHT_M).astype(np.float32)
    return np.arcsinh(heights / np.float32(_HEIGHT_UNIT_M))


def _split_layers(
    voxel_of_point: np.ndarray, heights: np.ndarray, voxels: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each point's cell, and each cell's voxel and mean height. Some cells are empty."""
    layers = (heights * _LAYERS_PER_UNIT).astype(np.int32)
    lowest, highest = np.full(voxels, layers.max()), np.zeros(voxels, np.int32)
    np.minimum.at(lowest, voxel_of_point, layers)
    np.maximum.at(highest, voxel_of_point, layers)
    counts = highest - lowest + 1
    cell_of_point = (counts.cumsum() - counts - lowest).take(voxel_of_point) + layers
    means = np.bincount(cell_of_point, heights) / np.bincount(cell_of_point).clip(1)
    voxel_of_cell = np.repeat(np.arange(voxels, dtype=np.int32), counts)
    return cell_of_point, voxel_of_cell, means.astype(np.float32)
