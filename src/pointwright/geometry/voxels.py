"""Voxel grids: averaging the points of each voxel, and remembering which voxels are occupied.

`voxelise` sorts voxels in Morton order, so each coarser cell is one run of rows. For a plain
downsample without Numba, see `sampling.voxel_downsample`.
"""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.boxes import bounds
from pointwright.runtime.jit import kernel
from pointwright.runtime.sharing import share_rows

MAX_CELLS = 2**21 - 2
"""Cells along one axis that fit a 64-bit Morton key."""


class Voxels(NamedTuple):
    """V occupied cells in the order of their keys."""

    keys: np.ndarray
    """(V,) int64 Morton keys. Dropping three bits gives the key of the cell twice the size."""
    xyz: np.ndarray
    """(V, 3) float64 centroids, in cells from the grid's origin."""
    counts: np.ndarray
    """(V,) int32 points in each cell."""
    heights: np.ndarray
    """(V,) float32 distance from the lowest to the highest point, in cells."""
    values: np.ndarray
    """(V, F) float32 means of the points' values."""

    def take(self, rows: np.ndarray) -> "Voxels":
        """Return the voxels at these increasing indices, on the same grid."""
        return Voxels(*(np.take(part, rows, axis=0) for part in self))


def voxelise(
    xyz: np.ndarray, values: np.ndarray, size: np.ndarray, corner: np.ndarray | None = None
) -> tuple[Voxels, np.ndarray]:
    """Group (N, 3) finite points and their (N, F) float32 values into cells of (3,) `size`.

    Returns the cells and each point's (N,) cell. The grid is anchored on the points' lowest
    corner, so it moves with them, and may span `MAX_CELLS`.
    A part of a scan gives the whole scan's (3,) lowest `corner`, and so shares its grid.
    """
    # Survey coordinates are multiples of a round step; an odd shift keeps them off cell faces,
    # where rounding would decide the cell.
    origin = (bounds(xyz)[0] if corner is None else corner) - size / np.pi
    keys = np.empty(len(xyz), np.int64)
    share_rows(_write_morton_keys, len(xyz), 10_000, xyz, origin, 1 / size, keys)
    order = _sort_order(keys)
    keys = keys[order]
    starts = run_starts(keys)
    count, cell_of_point = len(starts) - 1, np.empty(len(xyz), np.int32)
    centroids, heights = np.empty((count, 3)), np.empty(count, np.float32)
    means = np.empty((count, values.shape[1]), np.float32)
    results = centroids, heights, means, cell_of_point
    points = xyz, values, order, starts, origin, 1 / size
    share_rows(_average_voxels, count, 1500, *points, *results)
    return Voxels(keys[starts[:-1]], centroids, np.diff(starts), heights, means), cell_of_point


@kernel
def run_starts(keys: np.ndarray) -> np.ndarray:
    """Return the first index of each run of equal keys, and then the number of keys."""
    starts = np.empty(len(keys) + 1, np.int32)
    starts[0], runs = 0, 1
    for i in range(1, len(keys)):
        starts[runs] = i
        runs += keys[i] != keys[i - 1]
    starts[runs] = len(keys)
    return starts[: runs + 1]


def _sort_order(keys: np.ndarray) -> np.ndarray:
    """Return a stable argsort. Packing the index into each key makes it several times faster."""
    row_bits = len(keys).bit_length()
    if int(keys.max()).bit_length() + row_bits > 63:
        return np.argsort(keys, kind="stable")
    packed = keys << row_bits
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= (1 << row_bits) - 1
    return packed


@kernel
def _spread_bits(cell: int) -> int:
    """Put two zero bits between each of 21 bits."""
    cell = (cell | cell << 32) & 0x1F00000000FFFF
    cell = (cell | cell << 16) & 0x1F0000FF0000FF
    cell = (cell | cell << 8) & 0x100F00F00F00F00F
    cell = (cell | cell << 4) & 0x10C30C30C30C30C3
    return (cell | cell << 2) & 0x1249249249249249


@kernel
def _write_morton_keys(
    start: int,
    stop: int,
    xyz: np.ndarray,
    origin: np.ndarray,
    per_unit: np.ndarray,
    keys: np.ndarray,
) -> None:
    for i in range(start, stop):
        x = _spread_bits(int((xyz[i, 0] - origin[0]) * per_unit[0]))
        y = _spread_bits(int((xyz[i, 1] - origin[1]) * per_unit[1]))
        z = _spread_bits(int((xyz[i, 2] - origin[2]) * per_unit[2]))
        keys[i] = x << 2 | y << 1 | z


@kernel
def _average_voxels(
    start: int,
    stop: int,
    xyz: np.ndarray,
    values: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    origin: np.ndarray,
    per_unit: np.ndarray,
    centroids: np.ndarray,
    heights: np.ndarray,
    means: np.ndarray,
    cell_of_point: np.ndarray,
) -> None:
    for cell in range(start, stop):
        first, last = starts[cell], starts[cell + 1]
        x = y = z = 0.0
        low = high = xyz[order[first], 2]
        for row in range(first, last):
            i = order[row]
            cell_of_point[i] = cell
            x += xyz[i, 0] - origin[0]
            y += xyz[i, 1] - origin[1]
            z += xyz[i, 2] - origin[2]
            low, high = min(low, xyz[i, 2]), max(high, xyz[i, 2])
        share = 1 / (last - first)
        centroids[cell, 0] = x * per_unit[0] * share
        centroids[cell, 1] = y * per_unit[1] * share
        centroids[cell, 2] = z * per_unit[2] * share
        heights[cell] = (high - low) * per_unit[2]
        for column in range(values.shape[1]):
            total = 0.0
            for row in range(first, last):
                total += values[order[row], column]
            means[cell, column] = total * share


class VoxelSet:
    """The occupied voxels of an endless grid, for downsampling points that come in many parts.

    It is a hash set with open addressing, which holds a 64-bit hash for each voxel.
    """

    def __init__(self, size: float) -> None:
        self._per_unit = 1 / size
        self._table = np.zeros(1, np.uint64)
        self._count = 0

    def add(self, xyz: np.ndarray) -> np.ndarray:
        """Add (N, 3) finite points, and return for each whether it is the first in its voxel."""
        needed = 2 * (self._count + len(xyz))
        if needed > len(self._table):
            known = self._table[self._table != 0]
            self._table = np.zeros(1 << needed.bit_length(), np.uint64)
            _insert_hashes(self._table, known)
        is_new = _insert_hashes(self._table, hash_voxels(xyz, self._per_unit))
        self._count += int(np.count_nonzero(is_new))
        return is_new


@kernel
def hash_voxels(xyz: np.ndarray, per_unit: float) -> np.ndarray:
    """Return a SplitMix64 hash of each point's voxel."""
    hashes = np.empty(len(xyz), np.uint64)
    for i in range(len(xyz)):
        mixed = np.uint64(0x9E3779B97F4A7C15)
        for axis in range(3):
            mixed += np.uint64(np.int64(np.floor(xyz[i, axis] * per_unit)))
            mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            mixed ^= mixed >> np.uint64(31)
        hashes[i] = max(mixed, np.uint64(1))  # 0 marks a free slot.
    return hashes


@kernel
def _insert_hashes(table: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Insert the hashes by linear probing, and return for each whether it was new."""
    is_new, mask = np.empty(len(hashes), np.bool_), np.uint64(len(table) - 1)
    for i in range(len(hashes)):
        slot = hashes[i] & mask
        while table[slot] != 0 and table[slot] != hashes[i]:
            slot = (slot + np.uint64(1)) & mask
        is_new[i] = table[slot] == 0
        table[slot] = hashes[i]
    return is_new
