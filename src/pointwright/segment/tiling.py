"""Overlapping tiles of a large scan, with weights that fall linearly to each tile's edge."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pointwright.geometry.boxes import bounds

# In voxels. It keeps float32 positions exact to a thousandth of one, and ground rasters small.
_MAX_SPAN = 4096
_LEAST_WEIGHT = 1e-4


class Tile(NamedTuple):
    """The rows within a box. A side of the box that no other tile overlaps is infinite."""

    rows: np.ndarray
    low: np.ndarray
    high: np.ndarray
    ramp: float
    """How far in from a side the weight reaches 1."""

    def weights(self, xyz: np.ndarray) -> np.ndarray:
        """(N,) float32 weights of the tile's own (N, 3) positions."""
        weights = np.ones(len(xyz), np.float32)
        for axis in np.flatnonzero(np.isfinite(self.low) | np.isfinite(self.high)):
            inside = np.minimum(xyz[:, axis] - self.low[axis], self.high[axis] - xyz[:, axis])
            weights *= (inside / self.ramp).clip(_LEAST_WEIGHT, 1)
        return weights


def split_tiles(xyz: np.ndarray, most: int, margin: float) -> Iterator[Tile]:
    """Cut (N, 3) positions until each tile, with its margin, holds `most` or fewer.

    A tile may hold more where it is already as narrow as its margins. Tiles are upright columns,
    so that each holds its ground, unless a gap of thousands of voxels lies above it.
    """
    pending = [Tile(np.arange(len(xyz)), np.full(3, -np.inf), np.full(3, np.inf), 2 * margin)]
    while pending:
        tile = pending.pop()
        members = xyz if len(tile.rows) == len(xyz) else np.take(xyz, tile.rows, axis=0)
        low, high = bounds(members)
        span = high - low
        if span.max() > _MAX_SPAN:
            axis, share = int(span.argmax()), 0.5
        elif len(members) > most and span[:2].max() > 6 * margin:
            pieces = -(-len(members) // most)
            axis, share = int(span[:2].argmax()), pieces // 2 / pieces
        else:
            yield tile
            continue
        along = members[:, axis]
        middle = (low[axis] + high[axis]) / 2
        cut = middle if span.max() > _MAX_SPAN else np.quantile(along[::17], share)
        cut = np.clip(cut, low[axis] + 2 * margin, high[axis] - 2 * margin)
        on_axis = np.arange(3) == axis
        above, below = tile.rows[along >= cut - margin], tile.rows[along < cut + margin]
        pending.append(tile._replace(rows=above, low=np.where(on_axis, cut - margin, tile.low)))
        pending.append(tile._replace(rows=below, high=np.where(on_axis, cut + margin, tile.high)))


def cube_tiles(xyz: np.ndarray, side: float) -> Iterator[Tile]:
    """Every occupied cube of this side, at a stride of half of it on each axis."""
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
