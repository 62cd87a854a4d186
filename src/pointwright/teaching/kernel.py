"""The kernel that says how alike two cells are, and sums of it over many cells.

It has two terms. The global one compares features alone, so a mark teaches the whole scan. The
local one also compares positions, so a mark mends the object that it is on.
"""

import numpy as np
from numba import prange

from pointwright.runtime.jit import kernel, parallel_kernel
from pointwright.runtime.simd import WIDTH, broadcast, load, store
from pointwright.teaching.embedding import EMBEDDING_STEP, EMBEDDING_WIDTH, LOCAL_COLUMNS
from pointwright.teaching.features import ScanFeatures

_HEIGHT_WEIGHT = 0.32
_LOCAL_SHARE, _LOCAL_REACH_VOXELS = 0.25, 175.0
# Scans lie this far apart for the local term, so that it never joins two of them.
_SCAN_GAP = 100.0
SELF_KERNEL = 1 + _LOCAL_SHARE
"""The kernel of a cell with itself."""

GLOBAL_WIDTH = EMBEDDING_WIDTH - (LOCAL_COLUMNS.stop - LOCAL_COLUMNS.start) + 1
VECTOR_WIDTH = EMBEDDING_WIDTH + 4
_LOCAL_START, _LOCAL_STOP = LOCAL_COLUMNS.start, LOCAL_COLUMNS.stop
# This many vectors are compared with each regressor at a time. They fit the fastest cache.
_PACK = 8 * WIDTH


def build_vectors(features: ScanFeatures, scan: int, cells: np.ndarray) -> np.ndarray:
    """Return the (N, `VECTOR_WIDTH`) vectors that the kernel compares: global, and then local."""
    voxels, heights = features.voxel_of_cell.take(cells), features.heights.take(cells)
    return _write_vectors(features.embedding, features.positions, voxels, heights, scan)


@parallel_kernel
def _write_vectors(
    embedding: np.ndarray, positions: np.ndarray, voxels: np.ndarray, heights: np.ndarray, scan: int
) -> np.ndarray:
    vectors, step = np.empty((len(voxels), VECTOR_WIDTH), np.float32), np.float32(EMBEDDING_STEP)
    for i in prange(len(voxels)):
        row, out = embedding[voxels[i]], vectors[i]
        for column in range(_LOCAL_START):
            out[column] = row[column] * step
        for column in range(EMBEDDING_WIDTH - _LOCAL_STOP):
            out[_LOCAL_START + column] = row[_LOCAL_STOP + column] * step
        out[GLOBAL_WIDTH - 1] = heights[i] * _HEIGHT_WEIGHT
        for column in range(_LOCAL_STOP - _LOCAL_START):
            out[GLOBAL_WIDTH + column] = row[_LOCAL_START + column] * step
        out[VECTOR_WIDTH - 3] = positions[voxels[i], 0] / _LOCAL_REACH_VOXELS
        out[VECTOR_WIDTH - 2] = positions[voxels[i], 1] / _LOCAL_REACH_VOXELS
        out[VECTOR_WIDTH - 1] = scan * _SCAN_GAP
    return vectors


@kernel
def _pack_vectors(vectors: np.ndarray, start: int) -> np.ndarray:
    """Return `_PACK` vectors from this row on, as columns. The last row fills what is left."""
    pack = np.empty((VECTOR_WIDTH, _PACK), np.float32)
    for i in range(_PACK):
        row = min(start + i, len(vectors) - 1)
        for column in range(VECTOR_WIDTH):
            pack[column, i] = vectors[row, column]
    return pack


@kernel
def _write_squared_distances(
    regressors: np.ndarray, row: int, pack: np.ndarray, first: int, last: int, out: np.ndarray
) -> None:
    """Write the squared distance from a regressor to each vector of a pack, over some columns."""
    for start in range(0, _PACK, 4 * WIDTH):
        a = b = c = d = broadcast(np.float32(0))
        for column in range(first, last):
            value = broadcast(regressors[np.uint32(row), np.uint32(column)])
            at = column * _PACK + start
            p, q = load(pack, at) - value, load(pack, at + WIDTH) - value
            r, s = load(pack, at + 2 * WIDTH) - value, load(pack, at + 3 * WIDTH) - value
            a, b, c, d = a + p * p, b + q * q, c + r * r, d + s * s
        store(out, start, a)
        store(out, start + WIDTH, b)
        store(out, start + 2 * WIDTH, c)
        store(out, start + 3 * WIDTH, d)


@kernel
def _compute_pack_kernels(pack: np.ndarray, regressors: np.ndarray) -> np.ndarray:
    """Return the (R, `_PACK`) kernels of the regressors with the vectors of a pack.

    Each term is (1 + distance / 4) ** -4, which is close to exp(-distance) and far quicker.
    """
    kernels = np.empty((len(regressors), _PACK), np.float32)
    far, near = np.empty(_PACK, np.float32), np.empty(_PACK, np.float32)
    four, share = np.float32(4), np.float32(_LOCAL_SHARE)
    for row in range(len(regressors)):
        _write_squared_distances(regressors, row, pack, 0, GLOBAL_WIDTH, far)
        _write_squared_distances(regressors, row, pack, GLOBAL_WIDTH, VECTOR_WIDTH, near)
        for i in range(_PACK):
            first, second = four / (four + np.sqrt(far[i])), four / (four + np.sqrt(near[i]))
            first, second = first * first, second * second
            kernels[row, i] = first * first + share * second * second
    return kernels


def compute_kernels(vectors: np.ndarray, regressors: np.ndarray) -> np.ndarray:
    """Return the (R, N) float64 kernels of R regressors with N vectors."""
    packs = (_pack_vectors(vectors, start) for start in range(0, len(vectors), _PACK))
    kernels = np.hstack([_compute_pack_kernels(pack, regressors) for pack in packs])
    return kernels[:, : len(vectors)].astype(np.float64)


@parallel_kernel
def sum_kernels(vectors: np.ndarray, regressors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the (C, N) scores of N vectors, for (R, C) weights."""
    scores = np.empty((weights.shape[1], len(vectors)), np.float32)
    for number in prange((len(vectors) + _PACK - 1) // _PACK):
        first, total = int(number * _PACK), np.empty(_PACK, np.float32)
        kernels = _compute_pack_kernels(_pack_vectors(vectors, first), regressors)
        for index in range(weights.shape[1]):
            _write_weighted_sum(kernels, weights, index, total)
            for i in range(min(_PACK, len(vectors) - first)):
                scores[index, first + i] = total[i]
    return scores


@kernel
def _write_weighted_sum(
    kernels: np.ndarray, weights: np.ndarray, index: int, out: np.ndarray
) -> None:
    for start in range(0, _PACK, 4 * WIDTH):
        a = b = c = d = broadcast(np.float32(0))
        for row in range(len(kernels)):
            weight, at = broadcast(weights[row, index]), row * _PACK + start
            a, b = a + load(kernels, at) * weight, b + load(kernels, at + WIDTH) * weight
            c = c + load(kernels, at + 2 * WIDTH) * weight
            d = d + load(kernels, at + 3 * WIDTH) * weight
        store(out, start, a)
        store(out, start + WIDTH, b)
        store(out, start + 2 * WIDTH, c)
        store(out, start + 3 * WIDTH, d)
