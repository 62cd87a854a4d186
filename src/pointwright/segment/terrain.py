"""The input field `terrain`: a wide view of an airborne scan, from the lowest points around.

A network sees some tens of metres, in which a large roof looks like open ground. These columns
tell it what lies up to `REACH_M` away, and how sparse the scan is. Positions are metres from the
corner of the scan's grid, with z up.
"""

import numpy as np
from numba import prange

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
from pointwright.runtime.jit import kernel, parallel_kernel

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
_HALF_HEIGHTS_M = (1.0, 0.7, 0.7, 1.5, 1.5, 4.0, 4.0)


def describe_terrain(xyz: np.ndarray, metres_per_unit: np.ndarray) -> np.ndarray:
    """Return the (N, `TERRAIN_COLUMNS`) float32 columns of a whole scan, in the file's units."""
    if not len(xyz):
        return np.empty((0, TERRAIN_COLUMNS), np.float32)
    corner, far_corner = bounds(xyz)
    if (far_corner / 2 - corner / 2 > _MAX_SPAN_M / 2 / metres_per_unit).any():
        corner = np.quantile(xyz, 0.5, axis=0, method="lower")
    with np.errstate(over="ignore"):
        metres = (xyz - corner) * metres_per_unit
    lowest = find_lowest_points(metres)
    scale = choose_scale(len(xyz), len(find_covered_cells(lowest)))
    return compute_terrain_inputs(metres, lowest, scale)


def find_lowest_points(xyz: np.ndarray) -> np.ndarray:
    """Return the (L, 3) lowest of (N, 3) points in each cell of the raster."""
    return xyz[_group_columns(_to_keys(xyz, CELL_M), xyz)[0]]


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


def compute_terrain_inputs(xyz: np.ndarray, lowest: np.ndarray, scale: int) -> np.ndarray:
    """Return the (N, `TERRAIN_COLUMNS`) float32 columns of (N, 3) points.

    `lowest` is the result of `find_lowest_points` for all points within `REACH_M`, these included.
    """
    keys = _to_keys(xyz, CELL_M)
    rows, cell_of_point = _group_columns(keys, xyz)
    cells, around = _to_cells(keys[rows]), _to_cells(_to_keys(lowest, CELL_M))
    measures, datums = np.empty((len(rows), MEASURE_COUNT), np.float32), np.empty(len(rows))
    neighbours = _split_blocks(around)
    for (x, y), own in _split_blocks(cells).items():
        blocks = [(x + across, y + along) for across in (-1, 0, 1) for along in (-1, 0, 1)]
        near = np.concatenate([neighbours[block] for block in blocks if block in neighbours])
        datums[own] = datum = np.quantile(xyz[rows[own], 2], 0.5, method="lower")
        heights, near_heights = _to_heights(xyz[rows[own]], datum), _to_heights(lowest[near], datum)
        measures[own] = _measure_block(cells[own], heights, around[near], near_heights, scale)
    encoded_scale = (scale.bit_length() - 1) / _MAX_SCALE_BITS
    return _write_columns(xyz, cell_of_point, measures, datums, encoded_scale)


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


@kernel
def _group_columns(keys: np.ndarray, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the row of the lowest point for each distinct key, and each point's group.

    The groups are found by a hash table with linear probing, which is quicker than sorting.
    """
    bits = 1
    while 1 << bits < 2 * len(keys):
        bits += 1
    table = np.zeros(1 << bits, np.int32)
    lowest, groups = np.empty(len(keys), np.int64), np.empty(len(keys), np.int32)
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
    return lowest[:count], groups


@parallel_kernel
def _write_columns(
    xyz: np.ndarray, cells: np.ndarray, measures: np.ndarray, datums: np.ndarray, scale: float
) -> np.ndarray:
    columns = np.empty((len(xyz), TERRAIN_COLUMNS), np.float32)
    for i in prange(len(xyz)):
        cell = np.uint32(cells[i])
        z = np.float32(min(max(xyz[i, 2] - datums[cell], -_MAX_HEIGHT_M), _MAX_HEIGHT_M))
        columns[i, 0] = scale
        for k in range(LEVEL_COUNT):
            height = z - measures[cell, k]
            columns[i, 1 + k] = 2 * height / (abs(height) + np.float32(_HALF_HEIGHTS_M[k]))
        for k in range(LEVEL_COUNT, MEASURE_COUNT):
            columns[i, 1 + k] = 2 * measures[cell, k]
    return columns
