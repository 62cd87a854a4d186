"""A scan's voxels and tiles, as `segment` makes them, with one tile chosen for each voxel."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import softmax

from pointwright.cloud import PointCloud
from pointwright.geometry.sampling import sample_for_quantiles
from pointwright.geometry.voxels import Voxels
from pointwright.io.units import Coordinates
from pointwright.segment.classes import IGNORED
from pointwright.segment.graph import Graph
from pointwright.segment.inference import Labeller, VoxelGroup, voxelise_islands
from pointwright.segment.inputs import add_terrain, read_inputs
from pointwright.segment.tiling import TILE_VOXELS, Tile
from pointwright.teaching.backbone import Backbone

if TYPE_CHECKING:
    from pointwright.teaching.networks import TileFeatures


class GridTile(NamedTuple):
    """One call of the network, and the voxels that take their features from it."""

    group: Voxels
    tile: Tile
    own: np.ndarray
    """The positions in `tile.rows` of the voxels that lie farther inside it than in any other."""
    voxels: np.ndarray
    """The numbers of those voxels in the scan."""

    def run(self, backbone: Backbone) -> "tuple[TileFeatures, np.ndarray]":
        """Return the tile's features, and the probabilities that `segment` gives its voxels."""
        results = []

        def predict(graph: Graph) -> np.ndarray:
            results.append(backbone.read_features(graph))
            return compute_probabilities(results[-1].logits)

        group = VoxelGroup(self.group.take(self.tile.rows), slice(None), self.own)
        *_, probabilities = next(
            Labeller(backbone.spec, predict).run_network([(group, [self.tile])])
        )
        return results[0], next(probabilities)


class ScanGrid(NamedTuple):
    """The V voxels of a scan of N rows."""

    voxel_of_row: np.ndarray
    """(N,) int32. It is -1 for a row without a position, a withheld point and noise."""
    positions: np.ndarray
    """(V, 3) float32 centroids, in voxels."""
    tiles: list[GridTile]


def compute_probabilities(logits: np.ndarray) -> np.ndarray:
    """Return the softmax of (N, K) logits."""
    # It is several times quicker across long rows than along a few classes.
    return np.ascontiguousarray(softmax(np.ascontiguousarray(logits.T), axis=0).T)


def build_grid(cloud: PointCloud, backbone: Backbone, coordinates: Coordinates) -> ScanGrid:
    """Return the voxels and the tiles of a scan that has a usable point."""
    spec, metres_per_unit = backbone.spec, coordinates.metres_per_unit(cloud)
    rows, xyz = backbone.select_points(cloud, coordinates)
    inputs = read_inputs(cloud, spec.inputs, rows, len(xyz))
    add_terrain(inputs, spec.inputs, xyz, metres_per_unit)
    voxel_of_point, first = np.empty(len(xyz), np.int32), 0
    positions, tiles = [], list[GridTile]()
    for group in voxelise_islands(xyz, inputs, spec.voxel / metres_per_unit):
        voxel_of_point[group.rows] = group.voxel_of_point + first
        positions.append(group.voxels.xyz.astype(np.float32))
        tiles += _split_group(group.voxels, backbone, first)
        first += len(group.voxels.keys)
    voxel_of_row = np.full(len(cloud), IGNORED, np.int32)
    voxel_of_row[rows] = voxel_of_point
    return ScanGrid(voxel_of_row, np.concatenate(positions), tiles)


def _split_group(voxels: Voxels, backbone: Backbone, first: int) -> Iterator[GridTile]:
    """Yield the tiles of a group of voxels, of which the first has this number in the scan."""
    tiles = list(backbone.spec.split_tiles(voxels, TILE_VOXELS))
    best, owner = np.zeros(len(voxels.keys), np.float32), np.zeros(len(voxels.keys), np.int32)
    for number, tile in enumerate(tiles if len(tiles) > 1 else []):
        weights = tile.weights(voxels.xyz.take(tile.rows, axis=0))
        is_better = weights > best[tile.rows]
        best[tile.rows[is_better]], owner[tile.rows[is_better]] = weights[is_better], number
    for number, tile in enumerate(tiles):
        if len(own := np.flatnonzero(owner[tile.rows] == number)):
            yield GridTile(voxels, tile, own, tile.rows[own] + first)


def find_column(xyz: np.ndarray, centre: np.ndarray, count: float, reach: float) -> np.ndarray:
    """Return the rows of about `count` points in an upright square column around a centre.

    None lies farther than `reach` from the centre along any axis.
    """
    distances = np.maximum(np.abs(xyz[:, 0] - centre[0]), np.abs(xyz[:, 1] - centre[1]))
    share = min(count / len(xyz), 1)
    half_side = np.quantile(sample_for_quantiles(distances), share, method="higher")
    rows = np.flatnonzero(distances <= (reach if share == 1 else min(half_side, reach)))
    return rows[np.abs(xyz[rows, 2] - centre[2]) <= reach]
