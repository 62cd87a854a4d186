"""A terrain surface through ground points: a triangulated irregular network (TIN).

All positions are finite, in metres, with z up.
"""

from functools import cached_property

import numpy as np
from pykdtree.kdtree import KDTree

from pointwright.geometry.delaunay import FRAME, MAX_COORDINATE, interpolate, triangulate

_STEP_M = 0.005
"""Positions are rounded to this, so a surface reaches 1,300 km from its middle."""
_MAX_CELL_INDEX = 2**30
_HASH_FACTORS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)


class TerrainSurface:
    """The Delaunay triangulation of (N, 3) ground points, linear inside each triangle.

    It takes about 100 bytes a point. Of points above each other, the lowest counts.
    """

    def __init__(self, xyz: np.ndarray) -> None:
        self._middle = np.zeros(2)
        if len(xyz):
            self._middle = np.rint(np.median(xyz[:: len(xyz) // 1000 + 1, :2], axis=0) / _STEP_M)
        xy, in_reach = self._round_places(xyz[:, :2])
        xy, heights = xy[in_reach], xyz[in_reach, 2]
        rows = find_least_rows(_compute_morton_keys(xy), heights)
        # A few scattered points come first, which saves the long edges that would be flipped.
        rows = np.concatenate([rows[::16], rows[np.arange(len(rows)) % 16 > 0]])
        self._xy = np.concatenate([FRAME, xy[rows]])
        self._heights = np.concatenate([np.zeros(len(FRAME)), heights[rows]])
        self._starts, self._twins = np.empty((2, 6 * len(self._xy) - 15), np.int32)
        triangulate(self._xy, self._starts, self._twins)

    def __len__(self) -> int:
        return len(self._xy) - len(FRAME)

    def interpolate(self, xy: np.ndarray) -> np.ndarray:
        """Return the (M,) heights at (M, 2) places. They are NaN outside the points' hull."""
        places, in_reach = self._round_places(xy)
        order = np.argsort(_compute_morton_keys(places))
        found, outside = interpolate(
            self._xy, self._heights, self._starts, self._twins, places.take(order, axis=0)
        )
        heights = np.empty(len(xy))
        heights[order] = np.where(outside, np.nan, found)
        heights[~in_reach] = np.nan
        return heights

    def extrapolate(self, xy: np.ndarray) -> np.ndarray:
        """Return `interpolate`, with the height of the nearest ground point outside the hull.

        The heights are NaN only if there is no ground point.
        """
        heights = self.interpolate(xy)
        outside = np.flatnonzero(np.isnan(heights))
        if len(outside) and len(self):
            places, _ = self._round_places(xy[outside])
            _, nearest = self._tree.query(places.astype(np.float64))
            heights[outside] = self._heights[len(FRAME) :][nearest]
        return heights

    def measure_heights_above(self, xyz: np.ndarray) -> np.ndarray:
        """Return the (M,) heights of (M, 3) points above the result of `extrapolate`."""
        return xyz[:, 2] - self.extrapolate(xyz[:, :2])

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._xy[len(FRAME) :].astype(np.float64))

    def _round_places(self, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (M, 2) places as int64 steps from the middle, and the mask of those in reach."""
        steps = np.rint(xy / _STEP_M) - self._middle
        places = np.clip(steps, -MAX_COORDINATE, MAX_COORDINATE)
        in_reach = (places[:, 0] == steps[:, 0]) & (places[:, 1] == steps[:, 1])
        return np.ascontiguousarray(places, np.int64), in_reach


def triangulate_terrain(xyz: np.ndarray, side: float) -> TerrainSurface:
    """Return the surface through one random point of each square with this side."""
    return TerrainSurface(xyz[choose_square_rows(xyz, side)])


def choose_square_rows(xyz: np.ndarray, side: float) -> np.ndarray:
    """Return the row of one random point in each square of a grid through (0, 0).

    The choice depends only on the positions. So a choice among the chosen points of a scan's
    parts gives the same points as a choice among all its points.
    """
    bits = np.ascontiguousarray(xyz, np.float64).view(np.uint64)
    hashes = np.zeros(len(xyz), np.uint64)
    for axis, factor in enumerate(_HASH_FACTORS):
        hashes = (hashes ^ bits[:, axis]) * factor
        hashes ^= hashes >> 29
    return find_least_rows(compute_square_keys(xyz, side), hashes)


def compute_square_keys(xyz: np.ndarray, side: float) -> np.ndarray:
    """Return the (N,) int64 key of each point's square, on a grid through (0, 0)."""
    x, y = (
        np.clip(np.floor(xyz[:, axis] / side), -_MAX_CELL_INDEX, _MAX_CELL_INDEX).astype(np.int64)
        for axis in range(2)
    )
    return (x << 32) + y


def find_square_corners(keys: np.ndarray, side: float) -> np.ndarray:
    """Return the (N, 2) lowest corners of the squares with these `compute_square_keys`."""
    x = (keys + 2**31) >> 32
    return np.column_stack([x, keys - (x << 32)]) * side


def find_least_rows(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the row with the least value for each distinct key, in the order of the keys."""
    if not len(keys):
        return np.empty(0, np.int64)
    order = np.argsort(keys)
    keys, values = keys[order], values[order]
    is_first = np.concatenate([[True], keys[1:] != keys[:-1]])
    starts = np.flatnonzero(is_first)
    is_least = values == np.minimum.reduceat(values, starts)[np.cumsum(is_first) - 1]
    return np.minimum.reduceat(np.where(is_least, order, len(order)), starts)


def _compute_morton_keys(places: np.ndarray) -> np.ndarray:
    """Return (N,) keys along a Z-order curve, for (N, 2) results of `_round_places`."""
    bits = places + MAX_COORDINATE
    for shift in (16, 8, 4, 2, 1):
        bits |= bits << shift
        bits &= (2**64 - 1) // (2**shift + 1)
    return bits[:, 0] << 1 | bits[:, 1]
