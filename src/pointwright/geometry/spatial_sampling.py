"""Choosing points by their neighbours: the farthest, the sparsest or the most curved."""

import numpy as np

from pointwright.geometry.neighbours import neighbourhood_normals
from pointwright.runtime.jit import kernel


@kernel
def farthest_point_sample(xyz: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Choose up to `count` of (N, 3) float32 points by farthest point sampling.

    Each chosen point is the farthest from those before it, so any first few are also spread evenly.
    The time grows as N times `count`.

    Returns:
        The indices of the chosen points, and for each of the N points the position in that list of
            the nearest chosen point.
    """
    x, y, z = xyz[:, 0].copy(), xyz[:, 1].copy(), xyz[:, 2].copy()
    rows, owners = np.empty(count, np.int32), np.zeros(len(xyz), np.int32)
    gaps = np.full(len(xyz), np.float32(1e30))
    # Positive floats sort as their bits do, and the compiler vectorises a maximum of integers.
    bits = gaps.view(np.int32)
    row = int(np.argmax((x - x.mean()) ** 2 + (y - y.mean()) ** 2 + (z - z.mean()) ** 2))
    for rank in range(count):
        rows[rank] = row
        px, py, pz = x[row], y[row], z[row]
        for i in range(len(x)):
            gap = (x[i] - px) ** 2 + (y[i] - py) ** 2 + (z[i] - pz) ** 2
            owners[i] = rank if gap < gaps[i] else owners[i]
            gaps[i] = min(gap, gaps[i])
        widest = np.int32(0)
        for i in range(len(x)):
            widest = max(widest, bits[i])
        if widest == 0:
            return rows[: rank + 1], owners
        first = np.int32(len(x))
        for i in range(len(x)):
            first = min(first, np.int32(i) if bits[i] == widest else np.int32(len(x)))
        row = int(first)
    return rows, owners


def sparsest_indices(distances: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the sorted indices of the `count` points farthest from their nearest neighbour.

    `distances` is (N, K), from each point to itself and then to its neighbours, nearest first.
    """
    return _highest_indices(distances[:, 1], count, rng)


def most_curved_indices(
    xyz: np.ndarray, neighbours: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the sorted indices of the `count` points where the surface bends most.

    These are the ones of the (N, 3) points whose normal differs most from the normals of their (N,
    K) `neighbours`.
    """
    normals = neighbourhood_normals(xyz, neighbours)
    # A fitted normal has no sign.
    agreement = np.abs(normals[neighbours] @ normals[:, :, None]).mean(axis=(1, 2))
    return _highest_indices(-agreement, count, rng)


def _highest_indices(scores: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the sorted indices of the `count` highest scores."""
    # Ties are broken at random. In row order, a regular grid would keep only one corner.
    shuffled = rng.permutation(len(scores))
    return np.sort(shuffled[np.argpartition(-scores[shuffled], count - 1)[:count]])
