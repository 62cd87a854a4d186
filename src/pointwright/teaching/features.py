"""A short vector for each voxel of a session's scans, from a trained network's features.

The network runs once. Its features at all levels are reduced by principal component analysis.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.geometry.neighbours import k_nearest
from pointwright.geometry.sampling import subsample_indices, uniform_indices
from pointwright.geometry.voxels import Voxels
from pointwright.io.units import Coordinates
from pointwright.progress import track_progress
from pointwright.segment.classes import IGNORED
from pointwright.segment.inference import VoxelGroup, voxelise_islands
from pointwright.segment.inputs import PointSelection, add_terrain, read_inputs
from pointwright.segment.tiling import TILE_VOXELS
from pointwright.teaching.backbone import Backbone
from pointwright.valid import has_position

if TYPE_CHECKING:
    from pointwright.teaching.networks import TileFeatures

EMBEDDING_WIDTH = 64
_PILOT_TILES, _PILOT_VOXELS = 3, 12_000


class GridTile(NamedTuple):
    """One call of the network, and the voxels that take their features from it."""

    group: Voxels
    rows: np.ndarray
    """The rows of `group` that the network is given."""
    own: np.ndarray
    """The positions in `rows` of the voxels that lie farther inside this tile than in any other."""
    voxels: np.ndarray
    """The numbers of those voxels in the scan."""

    def run(self, backbone: Backbone) -> "TileFeatures":
        """Return the network's features for the tile."""
        graph = backbone.spec.graph(self.group.take(self.rows), np.random.default_rng(0))
        return backbone.read_features(graph)


class ScanGrid(NamedTuple):
    """The V voxels of a scan of N rows."""

    voxel_of_row: np.ndarray
    """(N,) int32. It is -1 for a row without a position, a withheld point and noise."""
    positions: np.ndarray
    """(V, 3) float32 centroids, in voxels."""
    tiles: list[GridTile]


class ScanFeatures(NamedTuple):
    """The features of the V voxels of a scan of N rows."""

    voxel_of_row: np.ndarray
    """(N,) int32. A withheld point or noise has the nearest voxel; a row with no position -1."""
    is_usable: np.ndarray
    """(N,) whether the row is a part of its voxel, so that a mark on it may be learnt."""
    positions: np.ndarray
    """(V, 3) float32 centroids, in voxels."""
    embedding: np.ndarray
    """(V, D) float16 principal components."""
    logits: np.ndarray
    """(V, K) float16 logits of the starting model. K is 0 without one."""


class SessionFeatures(NamedTuple):
    """The features of all scans."""

    scans: list[ScanFeatures]


def build_grid(
    cloud: PointCloud, backbone: Backbone, coordinates: Coordinates, yaw: float = 0
) -> ScanGrid:
    """Return a scan's voxels and tiles, as `segment` makes them. `yaw` first turns the scan."""
    spec, metres_per_unit = backbone.spec, coordinates.metres_per_unit(cloud)
    rows, xyz = PointSelection(coordinates, backbone.known_ids).select(cloud)
    inputs = read_inputs(cloud, spec.inputs, rows, len(xyz))
    add_terrain(inputs, spec.inputs, xyz, metres_per_unit)
    if yaw:
        cos, sin = np.cos(yaw), np.sin(yaw)
        xyz = xyz @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    voxel_of_point, positions, tiles = np.empty(len(xyz), np.int32), [], []
    first = 0
    for group in voxelise_islands(xyz, inputs, spec.voxel / metres_per_unit):
        voxel_of_point[group.rows] = group.voxel_of_point + first
        positions.append(group.voxels.xyz.astype(np.float32))
        tiles += _split_group(group, backbone, first)
        first += len(group.voxels.keys)
    voxel_of_row = np.full(len(cloud), IGNORED, np.int32)
    voxel_of_row[rows] = voxel_of_point
    return ScanGrid(voxel_of_row, np.concatenate(positions), tiles)


def _split_group(group: VoxelGroup, backbone: Backbone, first: int) -> Iterator[GridTile]:
    """Yield the tiles of a group whose first voxel has this number in the scan."""
    voxels = group.voxels
    tiles = list(backbone.spec.split_tiles(voxels, TILE_VOXELS))
    best, owner = np.zeros(len(voxels.keys), np.float32), np.zeros(len(voxels.keys), np.int32)
    for number, tile in enumerate(tiles if len(tiles) > 1 else []):
        weights = tile.weights(voxels.xyz.take(tile.rows, axis=0))
        is_better = weights > best[tile.rows]
        best[tile.rows[is_better]], owner[tile.rows[is_better]] = weights[is_better], number
    for number, tile in enumerate(tiles):
        if len(own := np.flatnonzero(owner[tile.rows] == number)):
            yield GridTile(voxels, tile.rows, own, tile.rows[own] + first)


def compute_features(
    scans: Sequence[PointCloud], backbone: Backbone, coordinates: Coordinates
) -> SessionFeatures:
    """Return the features of every voxel of the scans."""
    grids = [build_grid(cloud, backbone, coordinates) for cloud in scans]
    features = [_allocate(cloud, grid, backbone) for cloud, grid in zip(scans, grids, strict=True)]
    jobs = [(tile, out) for grid, out in zip(grids, features, strict=True) for tile in grid.tiles]
    # The components are fitted to a few tiles, so that the rest need not be held in memory.
    pilots = {n: jobs[n][0].run(backbone) for n in uniform_indices(len(jobs), _PILOT_TILES)}
    samples = []
    for number, result in pilots.items():
        own = jobs[number][0].own
        samples.append(
            result.gather(own[subsample_indices(len(own), _PILOT_VOXELS // len(pilots))])
        )
    matrix, offset = _fit_projection(np.concatenate(samples))
    for number, (tile, out) in enumerate(track_progress("Preparing", jobs)):
        result = pilots.pop(number, None) or tile.run(backbone)
        out.embedding[tile.voxels] = result.project(matrix)[tile.own] - offset
        out.logits[tile.voxels] = result.logits[tile.own, : backbone.kept_classes]
    return SessionFeatures(features)


def _allocate(cloud: PointCloud, grid: ScanGrid, backbone: Backbone) -> ScanFeatures:
    voxel_of_row, count = grid.voxel_of_row, len(grid.positions)
    is_usable = voxel_of_row != IGNORED
    others = np.flatnonzero(~is_usable)
    if len(flagged := others[has_position(cloud.xyz[others])]):
        row_of_voxel = np.empty(count, np.int64)
        row_of_voxel[voxel_of_row[is_usable]] = np.flatnonzero(is_usable)
        voxel_of_row[flagged] = k_nearest(cloud.xyz[row_of_voxel], cloud.xyz[flagged], 1)[1][:, 0]
    embedding = np.empty((count, EMBEDDING_WIDTH), np.float16)
    logits = np.empty((count, backbone.kept_classes), np.float16)
    return ScanFeatures(voxel_of_row, is_usable, grid.positions, embedding, logits)


def _fit_projection(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (F, D) matrix and the (D,) offset that give the principal components."""
    mean, scale = sample.mean(axis=0), 1 / (sample.std(axis=0) + 0.05)
    scaled = (sample - mean) * scale
    variances, axes = np.linalg.eigh(scaled.T @ scaled / len(sample))
    matrix = scale[:, None] * axes[:, : -EMBEDDING_WIDTH - 1 : -1] / np.sqrt(variances.sum() + 1e-6)
    return matrix.astype(np.float32), mean @ matrix
