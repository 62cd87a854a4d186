"""Which way a surface faces."""

import numpy as np

from pointwright.geometry.neighbours import k_nearest


def neighbourhood_normals(xyz: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """(M, 3) unit directions, of either sign, in which (M, K) rows of `xyz` spread least."""
    offsets = xyz[neighbours] - xyz[neighbours[:, :1]]
    offsets -= offsets.mean(axis=1, keepdims=True)
    return np.linalg.eigh(offsets.mT @ offsets).eigenvectors[:, :, 0]


def normals_towards(xyz: np.ndarray, at: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(M, 3) normals of the (N, 3) cloud `at` some places, on the side of (M, 3) `directions`."""
    normals = neighbourhood_normals(xyz, k_nearest(xyz, at, 24)[1])
    return np.where((normals * directions).sum(axis=1, keepdims=True) < 0, -normals, normals)
