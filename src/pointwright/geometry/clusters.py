"""Euclidean clustering: groups of points with empty space between them."""

import numpy as np

from pointwright.runtime.jit import kernel

_BITS = 21  # For each axis in a key. Unlike `voxel_keys`, these clip far points to the grid.


def cluster_ids(xyz: np.ndarray, cell: float) -> np.ndarray:
    """Return (N,) cluster ids for one or more finite (N, 3) points. Id 0 is the largest.

    The clusters are the connected components of cubic cells that touch, so a gap under `cell` never
    separates two points.
    """
    reach = 2 ** (_BITS - 1) - 2
    cells = np.floor((xyz - xyz[len(xyz) // 2]) / cell + 0.5).clip(-reach, reach)
    keys = (cells.astype(np.int64) + reach + 1) @ (1 << _BITS * np.arange(3))
    keys, cell_of_point = np.unique(keys, return_inverse=True)
    roots = _join_touching(keys)[cell_of_point]
    by_size = np.argsort(-np.bincount(roots), kind="stable")
    return np.argsort(by_size)[roots]


@kernel
def _join_touching(keys: np.ndarray) -> np.ndarray:
    """Return, for each of the sorted cells, the first cell of its cluster, by union-find."""
    parents = np.arange(len(keys))
    # Nine rows of three cells surround a cell. Five are enough, because touching is symmetric.
    for y, z in ((0, 0), (1, 0), (-1, 1), (0, 1), (1, 1)):
        step, start = (y << _BITS) + (z << 2 * _BITS), 0
        for i in range(len(keys)):
            while start < len(keys) and keys[start] < keys[i] + step - 1:
                start += 1
            for j in range(start, min(start + 3, len(keys))):
                if keys[j] <= keys[i] + step + 1:
                    one, other = _find_root(parents, i), _find_root(parents, j)
                    parents[max(one, other)] = min(one, other)
    for i in range(len(keys)):
        parents[i] = parents[parents[i]]
    return parents


@kernel
def _find_root(parents: np.ndarray, i: int) -> int:
    while parents[i] != i:
        parents[i] = parents[parents[i]]
        i = parents[i]
    return i
