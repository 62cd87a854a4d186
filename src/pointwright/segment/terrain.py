"""The input field `terrain`: a wide view of an airborne scan, from the lowest points around.

A network sees some tens of metres, in which a large roof looks like open ground. These columns
tell it what lies up to `REACH_M` away, and how sparse the scan is. Positions are metres from the
corner of the scan's grid, with z up.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from pointwright.geometry.boxes import bounds
from pointwright.geometry.relief import (
    CELL_M,
    EMPTY,
    LEVEL_COUNT,
    MEASURE_COUNT,
    RAY_CELLS,
    fill_holes,
    measure_relief,
    remove_pits,
)
from pointwright.geometry.voxels import Voxels
from pointwright.io.columns import iter_cache_slices
from pointwright.runtime.jit import kernel
from pointwright.runtime.sharing import share_rows

TERRAIN_COLUMNS = 1 + MEASURE_COUNT
"""The scale, a point's heights above the levels of `measure_relief`, and its other measures."""

# For each scale: the fewest points on a square metre, and the radius in cells that judges a pit.
_SCALES = {1: (2.5, 4), 2: (0.6, 5), 4: (0.12, 7), 8: (0.0, 10)}
_MAX_SCALE_BITS = 3
_MARGIN_CELLS = RAY_CELLS + 12
REACH_M = (_MARGIN_CELLS + 1) * CELL_M
"""Points farther away along x or y than this do not change a point's columns."""

COVER_CELL_M = 8.0
_BLOCK_CELLS = 1024
# Outliers are drawn in to these limits, so that keys and float32 heights cannot overflow.
_MAX_CELL, _MAX_HEIGHT_M = 2**30 - 1, 10_000.0
_MAX_SPAN_M = 1e6
# The height above each level at which its column reaches half of its range.
_HALF_HEIGHTS_M = np.array([1.0, 0.7, 0.7, 1.5, 1.5, 4.0, 4.0], np.float32)


class PointTerrain(NamedTuple):
    """The terrain around N points. It is kept by cell, since columns take 80 bytes a point."""

    xyz: np.ndarray
    cell_of_point: np.ndarray
    measures: np.ndarray
    """(C, `MEASURE_COUNT`) from `measure_relief`, with heights above the cell's datum."""
    datums: np.ndarray
    scale: int

    def to_columns(self) -> np.ndarray:
        """Return the points' (N, `TERRAIN_COLUMNS`) float32 columns."""
        count = len(self.xyz)
        own, ones = np.arange(count, dtype=np.int32), np.ones(count, np.int32)
        return self._average(slice(None), own, ones, np.empty((count, 0), np.float32), 0)

    def add_to_voxels(
        self, voxels: Voxels, rows: np.ndarray | slice, voxel_of_point: np.ndarray, start: int
    ) -> Voxels:
        """Return the voxels of some `rows` with their mean columns inserted at column `start`."""
        values = self._average(rows, voxel_of_point, voxels.counts, voxels.values, start)
        return voxels._replace(values=values)

    def _average(
        self,
        rows: np.ndarray | slice,
        groups: np.ndarray,
        counts: np.ndarray,
        others: np.ndarray,
        start: int,
    ) -> np.ndarray:
        out = np.empty((len(counts), others.shape[1] + TERRAIN_COLUMNS), np.float32)
        points = self.xyz[rows], self.cell_of_point[rows], groups
        scale = np.float32((self.scale.bit_length() - 1) / _MAX_SCALE_BITS)
        cells = self.measures, self.datums, scale
        share_rows(_average_columns, len(out), 1500, *points, *cells, counts, others, start, out)
        return out


def measure_scan_terrain(xyz: np.ndarray, metres_per_unit: np.ndarray) -> PointTerrain:
    """Return the terrain of a whole scan, whose (N, 3) positions are in the file's units."""
    corner, far_corner = bounds(xyz) if len(xyz) else np.zeros((2, 3))
    if (far_corner / 2 - corner / 2 > _MAX_SPAN_M / 2 / metres_per_unit).any():
        corner = np.quantile(xyz, 0.5, axis=0, method="lower")
    metres = to_local_metres(xyz, corner, metres_per_unit)
    rows, cell_of_point = _group_columns(metres)
    lowest = metres[rows]
    scale = choose_scale(len(xyz), len(find_covered_cells(lowest)))
    return PointTerrain(metres, cell_of_point, *_measure_cells(lowest, lowest, scale), scale)


def to_local_metres(xyz: np.ndarray, corner: np.ndarray, metres_per_unit: np.ndarray) -> np.ndarray:
    """Return (N, 3) positions in metres from a corner."""
    metres = np.empty(xyz.shape)
    with np.errstate(over="ignore"):
        # NumPy is slow to broadcast rows of three.
        for rows, axis in product(iter_cache_slices(len(xyz)), range(3)):
            metres[rows, axis] = (xyz[rows, axis] - corner[axis]) * metres_per_unit[axis]
    return metres


def find_lowest_points(xyz: np.ndarray) -> np.ndarray:
    """Return the (L, 3) lowest of (N, 3) points in each cell of the raster."""
    return xyz[_group_columns(xyz)[0]]


def find_covered_cells(xyz: np.ndarray) -> np.ndarray:
    """Return the sorted keys of the squares, a few cells wide, that hold any of (N, 3) points."""
    return np.unique(_to_keys(xyz, COVER_CELL_M))


def choose_scale(points: int, covered_cells: int) -> int:
    """Return how many times wider than usual the network must look: 1, or up to 8 if sparse."""
    density = points / (max(covered_cells, 1) * COVER_CELL_M**2)
    return next(scale for scale, (least, _) in _SCALES.items() if density >= least)


def read_scale(columns: np.ndarray) -> int:
    """Return the scale that one row of terrain columns was computed with."""
    return 1 << round(float(columns[0]) * _MAX_SCALE_BITS)


def measure_terrain(xyz: np.ndarray, lowest: np.ndarray, scale: int) -> PointTerrain:
    """Return the terrain of (N, 3) points that are a part of a scan.

    `lowest` is the result of `find_lowest_points` for all points within `REACH_M`, these included.
    """
    rows, cell_of_point = _group_columns(xyz)
    return PointTerrain(xyz, cell_of_point, *_measure_cells(xyz[rows], lowest, scale), scale)


def _measure_cells(
    bottoms: np.ndarray, lowest: np.ndarray, scale: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the measures and the datums of the cells whose lowest points are `bottoms`."""
    cells, around = (_to_cells(_to_keys(points, CELL_M)) for points in (bottoms, lowest))
    measures, datums = np.empty((len(cells), MEASURE_COUNT), np.float32), np.empty(len(cells))
    neighbours = _split_blocks(around)
    for (x, y), own in _split_blocks(cells).items():
        blocks = [(x + across, y + along) for across in (-1, 0, 1) for along in (-1, 0, 1)]
        near = np.concatenate([neighbours[block] for block in blocks if block in neighbours])
        datums[own] = datum = np.quantile(bottoms[own, 2], 0.5, method="lower")
        heights, near_heights = _to_heights(bottoms[own], datum), _to_heights(lowest[near], datum)
        measures[own] = _measure_block(cells[own], heights, around[near], near_heights, scale)
    return measures, datums


def _to_heights(xyz: np.ndarray, datum: float) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.nan_to_num(xyz[:, 2] - datum).clip(-_MAX_HEIGHT_M, _MAX_HEIGHT_M)


def _measure_block(
    cells: np.ndarray, heights: np.ndarray, around: np.ndarray, around_z: np.ndarray, scale: int
) -> np.ndarray:
    """Return `measure_relief` of (C, 2) cells, in the raster of the (A, 2) cells around them."""
    corner = cells.min(axis=0) - _MARGIN_CELLS
    shape = cells.max(axis=0) + _MARGIN_CELLS + 1 - corner
    across, along = (around - corner).T
    inside = (across >= 0) & (across < shape[0]) & (along >= 0) & (along < shape[1])
    raster = np.full(shape, EMPTY)
    raster[across[inside], along[inside]] = around_z[inside]
    raster = fill_holes(remove_pits(raster, _SCALES[scale][1]))
    flat = np.ravel_multi_index(tuple((cells - corner).T), tuple(shape))
    order = np.argsort(flat)
    measures = np.empty((len(cells), MEASURE_COUNT), np.float32)
    measures[order] = measure_relief(raster, flat[order], heights[order].astype(np.float32))
    return measures


def _split_blocks(cells: np.ndarray) -> dict[tuple[int, int], np.ndarray]:
    """Return the rows of (C, 2) cells in each square block, which keeps the rasters small."""
    x, y = (cells // _BLOCK_CELLS).T
    keys = x << 32 | y
    order = np.argsort(keys, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
    return {(int(x[rows[0]]), int(y[rows[0]])): rows for rows in groups if len(rows)}


def _to_cells(keys: np.ndarray) -> np.ndarray:
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF])


@kernel
def _to_keys(xyz: np.ndarray, cell: float) -> np.ndarray:
    """Return each point's square as one int64, with its two indices made positive."""
    keys = np.empty(len(xyz), np.int64)
    for i in range(len(xyz)):
        # Survey coordinates are multiples of a round step; an odd shift keeps them off the edges.
        x = min(max((xyz[i, 0] + CELL_M / np.pi) / cell, -_MAX_CELL), _MAX_CELL)
        y = min(max((xyz[i, 1] + CELL_M / np.pi) / cell, -_MAX_CELL), _MAX_CELL)
        keys[i] = (int(np.floor(x)) + _MAX_CELL + 1) << 32 | (int(np.floor(y)) + _MAX_CELL + 1)
    return keys


def _group_columns(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the row of the lowest point in each cell of the raster, and each point's cell."""
    keys = _to_keys(xyz, CELL_M)
    # A table for the cells in the bounds is mostly far smaller, and so stays in the cache.
    sides = np.diff(_to_cells(_to_keys(bounds(xyz), CELL_M)), axis=0)[0] + 1 if len(xyz) else [0]
    bits = (2 * min(len(xyz), math.prod(map(int, sides)))).bit_length()
    lowest, groups = np.empty(len(keys), np.int64), np.empty(len(keys), np.int32)
    count = _hash_columns(keys, xyz, np.zeros(1 << bits, np.int32), bits, lowest, groups)
    return lowest[:count], groups


@kernel
def _hash_columns(
    keys: np.ndarray,
    xyz: np.ndarray,
    table: np.ndarray,
    bits: int,
    lowest: np.ndarray,
    groups: np.ndarray,
) -> int:
    """Fill the results of `_group_columns` by linear probing, and return the number of cells."""
    count = group = 0
    for i in range(len(keys)):
        if i == 0 or keys[i] != keys[i - 1]:
            slot = np.int64(
                np.uint64(keys[i]) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits)
            )
            while table[slot] and keys[lowest[table[slot] - 1]] != keys[i]:
                slot = (slot + 1) & (len(table) - 1)
            if not table[slot]:
                lowest[count] = i
                table[slot] = count = count + 1
            group = table[slot] - 1
        groups[i] = group
        if xyz[i, 2] < xyz[lowest[group], 2]:
            lowest[group] = i
    return count


@kernel
def _average_columns(
    first: int,
    last: int,
    xyz: np.ndarray,
    cells: np.ndarray,
    groups: np.ndarray,
    measures: np.ndarray,
    datums: np.ndarray,
    scale: float,
    counts: np.ndarray,
    others: np.ndarray,
    start: int,
    out: np.ndarray,
) -> None:
    """Fill rows of `out` with a group's `others`, and from `start` its points' mean columns."""
    for group in range(first, last):
        for k in range(out.shape[1]):
            out[group, k] = 0
        for k in range(others.shape[1]):
            out[group, np.uint32(k + TERRAIN_COLUMNS * (k >= start))] = others[group, k]
        out[group, np.uint32(start)] = scale
    for i in range(len(xyz)):
        if first <= groups[i] < last:
            row, cell = np.uint32(groups[i]), np.uint32(cells[i])
            weight = np.float32(2 / counts[row])
            z = np.float32(min(max(xyz[i, 2] - datums[cell], -_MAX_HEIGHT_M), _MAX_HEIGHT_M))
            for k in range(LEVEL_COUNT):
                height = z - measures[cell, k]
                share = height / (abs(height) + _HALF_HEIGHTS_M[k])
                out[row, np.uint32(start + 1 + k)] += weight * share
            for k in range(LEVEL_COUNT, MEASURE_COUNT):
                out[row, np.uint32(start + 1 + k)] += weight * measures[cell, k]
