"""Cutting voxels into overlapping tiles, and blending the tiles' predictions.

A tile's weight falls linearly to zero towards each side that another tile overlaps.
All lengths are in voxels.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pointwright.geometry.boxes import bounds
from pointwright.progress import track_progress
from pointwright.runtime.jit import kernel

TILE_VOXELS = 200_000
"""By default, a scan with more voxels than this is cut into tiles."""

# This keeps float32 positions exact to a thousandth of a voxel, and ground rasters small.
_MAX_SPAN = 4096
_MIN_WEIGHT = 1e-4
# A tile narrower than this many margins is not cut, since the pieces would be mostly overlap.
_MIN_MARGINS_ACROSS = 6
_QUANTILE_STRIDE = 17


class Tiling(NamedTuple):
    """How large the tiles of a network may be, and how far each reaches beyond a cut."""

    max_voxels: int
    margin: float


class Tile(NamedTuple):
    """The rows within a box. A side of the box that no other tile overlaps is at infinity."""

    rows: np.ndarray
    low: np.ndarray
    high: np.ndarray
    ramp: float
    """The distance from a side at which the weight reaches 1."""

    def weights(self, xyz: np.ndarray) -> np.ndarray:
        """Return the (N,) float32 blending weights of the tile's own (N, 3) positions."""
        weights = np.ones(len(xyz), np.float32)
        for axis in np.flatnonzero(np.isfinite(self.low) | np.isfinite(self.high)):
            inside = np.minimum(xyz[:, axis] - self.low[axis], self.high[axis] - xyz[:, axis])
            weights *= (inside / self.ramp).clip(_MIN_WEIGHT, 1)
        return weights


def split_tiles(xyz: np.ndarray, max_voxels: int, margin: float) -> Iterator[Tile]:
    """Yield tiles of (N, 3) positions, cut as a k-d tree until each holds `max_voxels` or fewer.

    A tile may hold more if it is already as narrow as its margins allow. Tiles are upright
    columns, so that each holds its ground. Only one that is thousands of voxels high is cut in z.
    """
    pending = [Tile(np.arange(len(xyz)), np.full(3, -np.inf), np.full(3, np.inf), 2 * margin)]
    while pending:
        tile = pending.pop()
        members = xyz if len(tile.rows) == len(xyz) else np.take(xyz, tile.rows, axis=0)
        low, high = bounds(members)
        span = high - low
        if span.max() > _MAX_SPAN:
            axis = int(span.argmax())
            cut = (low[axis] + high[axis]) / 2
        elif len(members) > max_voxels and span[:2].max() > _MIN_MARGINS_ACROSS * margin:
            axis, pieces = int(span[:2].argmax()), -(-len(members) // max_voxels)
            cut = np.quantile(members[::_QUANTILE_STRIDE, axis], pieces // 2 / pieces)
        else:
            yield tile
            continue
        cut = np.clip(cut, low[axis] + 2 * margin, high[axis] - 2 * margin)
        along, on_axis = members[:, axis], np.arange(3) == axis
        above, below = tile.rows[along >= cut - margin], tile.rows[along < cut + margin]
        pending.append(tile._replace(rows=above, low=np.where(on_axis, cut - margin, tile.low)))
        pending.append(tile._replace(rows=below, high=np.where(on_axis, cut + margin, tile.high)))


def cube_tiles(xyz: np.ndarray, side: float) -> Iterator[Tile]:
    """Yield every occupied cube of this side, at a stride of half a side along each axis."""
    stride = side / 2
    origin = bounds(xyz)[0]
    cells = ((xyz - origin) // stride).astype(np.int64)
    occupied, owner, counts = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
    members = np.split(np.argsort(owner, kind="stable"), np.cumsum(counts)[:-1])
    last = np.maximum(occupied.max(axis=0) - 1, 0)
    cubes: dict[tuple[int, ...], list[np.ndarray]] = {}
    for cell, rows in zip(occupied, members, strict=True):
        choices = np.clip([cell - 1, cell], 0, last).T.tolist()
        for corner in set(itertools.product(*choices)):
            cubes.setdefault(corner, []).append(rows)
    for corner in sorted(cubes):
        low = origin + np.array(corner) * stride
        yield Tile(np.sort(np.concatenate(cubes[corner])), low, low + side, stride)


def blend_tiles(
    xyz: np.ndarray, tiles: Sequence[Tile], probabilities: Iterator[np.ndarray]
) -> np.ndarray:
    """Return the (N, classes) weighted sums of the tiles' probabilities, at (N, 3) positions.

    One array is taken from `probabilities` for each tile. A row's sum is not normalised.
    """
    first = next(probabilities)
    if len(tiles) == 1:
        return first
    total = np.zeros((len(xyz), first.shape[1]), np.float32)
    pairs = zip(
        track_progress("Labelling", tiles), itertools.chain([first], probabilities), strict=False
    )
    for tile, values in pairs:
        _add_weighted_rows(total, tile.rows, values, tile.weights(xyz.take(tile.rows, axis=0)))
    return total


@kernel
def _add_weighted_rows(
    total: np.ndarray, rows: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> None:
    for i in range(len(rows)):
        for c in range(total.shape[1]):
            total[rows[i], c] += weights[i] * values[i, c]
