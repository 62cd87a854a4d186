"""Nearest neighbours by k-d tree, and the surface normals that they give."""

import numpy as np
from pykdtree.kdtree import KDTree


def k_nearest(points: np.ndarray, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (M, k) distances and int32 indices of the points nearest to (M, 3) queries.

    The nearest comes first. There must be at least one point. If there are fewer than k, the
    farthest is repeated.
    """
    found = min(k, len(points))
    tree = KDTree(np.ascontiguousarray(points))
    distances, rows = tree.query(np.ascontiguousarray(queries, points.dtype), k=found)
    distances, rows = distances.reshape(-1, found), rows.reshape(-1, found).astype(np.int32)
    if found < k:
        columns = np.minimum(np.arange(k), found - 1)
        return distances.take(columns, axis=1), rows.take(columns, axis=1)
    return distances, rows


def neighbourhoods(points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `k_nearest` of a cloud in itself, with each point first in its own list."""
    distances, rows = k_nearest(points, points, k)
    # A duplicate of the point may be first. The point swaps places with it, or replaces it.
    displaced = np.flatnonzero(rows[:, 0] != np.arange(len(rows)))
    lists = rows[displaced]
    rows[displaced] = np.where(lists == displaced[:, None], lists[:, :1], lists)
    rows[displaced, 0] = displaced
    return distances, rows


def inverse_distance_weights(distances: np.ndarray) -> np.ndarray:
    """Return (M, k) weights that sum to 1 in each row. A distance of 0 gets nearly all of it."""
    weights = 1 / (distances + 1e-8)
    return weights / weights.sum(axis=1, keepdims=True)


def neighbourhood_normals(xyz: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Return (M, 3) unit normals of either sign, by PCA of (M, K) neighbours in `xyz`."""
    offsets = xyz[neighbours] - xyz[neighbours[:, :1]]
    offsets -= offsets.mean(axis=1, keepdims=True)
    return np.linalg.eigh(offsets.mT @ offsets).eigenvectors[:, :, 0]


def normals_towards(xyz: np.ndarray, at: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return the normals of a cloud `at` (M, 3) places, on the side of (M, 3) `directions`."""
    normals = neighbourhood_normals(xyz, k_nearest(xyz, at, 24)[1])
    return np.where((normals * directions).sum(axis=1, keepdims=True) < 0, -normals, normals)
