"""Ways to choose some of a cloud's points. Each gives rising rows, so the cloud's order is kept."""

import numpy as np

from pointwright.geometry.normals import neighbourhood_normals


def random_rows(total: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` of `total` rows, each as likely as any other."""
    return np.sort(rng.choice(total, count, replace=False, shuffle=False))


def some_rows(total: int, most: int) -> np.ndarray:
    """At most `most` rows, the same each time. A stride would beat against the scan lines."""
    return random_rows(total, min(most, total), np.random.default_rng(0))


def sparse_rows(distances: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The `count` points farthest from their nearest neighbour.

    `distances` is (N, K), from each point to itself and then to its neighbours, nearest first.
    """
    return _highest_rows(distances[:, 1], count, rng)


def bending_rows(
    xyz: np.ndarray, neighbours: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """The `count` of (N, 3) points whose normal differs most from those of (N, K) `neighbours`."""
    normals = neighbourhood_normals(xyz, neighbours)
    # A fitted normal has no sign.
    agreement = np.abs(normals[neighbours] @ normals[:, :, None]).mean(axis=(1, 2))
    return _highest_rows(-agreement, count, rng)


def _highest_rows(scores: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    # Ties fall at random; by row, a regular grid would keep only one of its corners.
    shuffled = rng.permutation(len(scores))
    return np.sort(shuffled[np.argpartition(-scores[shuffled], count - 1)[:count]])
