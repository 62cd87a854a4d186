"""Choosing some of the rows of an array: at even steps, at random, by voxel or by box.

This module needs only NumPy. The samplers that look at neighbours are in `spatial_sampling`.
"""

import numpy as np

_QUANTILE_SAMPLE = 20_000


def uniform_subsample(rows: np.ndarray, most: int) -> np.ndarray:
    """Return at most `most` rows at even steps from first to last, with indices rounded down."""
    if len(rows) <= most:
        return rows
    return rows.take(np.linspace(0, len(rows) - 1, most).astype(int), axis=0)


def uniform_indices(total: int, most: int) -> np.ndarray:
    """Return at most `most` indices at even steps from first to last, rounded to the nearest."""
    return np.linspace(0, total - 1, min(total, most)).round().astype(int)


def random_indices(total: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` sorted indices below `total`, drawn at random without replacement."""
    return np.sort(rng.choice(total, count, replace=False, shuffle=False))


def subsample_indices(total: int, most: int) -> np.ndarray:
    """Return at most `most` sorted random indices below `total`, the same on every call.

    Even steps would be a poor sample of a scan, because they can alias with its scan lines.
    """
    return random_indices(total, min(most, total), np.random.default_rng(0))


def random_subsample(rows: np.ndarray, most: int) -> np.ndarray:
    """Return a copy of at most `most` random rows in their order, the same on every call."""
    return rows[subsample_indices(len(rows), most)]


def sample_for_quantiles(rows: np.ndarray) -> np.ndarray:
    """Return enough rows to estimate their quantiles, drawn with replacement from a fixed seed."""
    if len(rows) <= _QUANTILE_SAMPLE:
        return rows
    return rows[np.random.default_rng(0).integers(len(rows), size=_QUANTILE_SAMPLE)]


def voxel_keys(points: np.ndarray, cell: float | np.ndarray) -> np.ndarray:
    """Return an int64 key for the voxel of each of (N, 3) points, which span under 2^20 voxels.

    `cell` is one size or a (3,) size. An infinite size ignores its axis.
    """
    x, y, z = np.floor(points / cell).astype(np.int64).T
    return np.asarray((x << 40) + (y << 20) + z)


def sort_into_voxels(points: np.ndarray, cell: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of (N, 3) points, sorted by `voxel_keys`, and where each voxel starts."""
    keys = voxel_keys(points, cell)
    order, is_first = keys.argsort(), np.ones(len(keys), bool)
    keys = keys.take(order)
    is_first[1:] = keys[1:] != keys[:-1]
    return order, np.flatnonzero(is_first)


def voxel_downsample(points: np.ndarray, cell: float | np.ndarray) -> np.ndarray:
    """Return the first of the (N, 3) points in each voxel, in the order of `voxel_keys`.

    A surface then counts by its area, and not by how near it was to the sensor.
    """
    return points.take(np.minimum.reduceat(*sort_into_voxels(points, cell)), axis=0)


def is_inside_box(xyz: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Return which of (N, 3) points lie in or on the box with (2, 3) low and high corners."""
    # One axis at a time, because NumPy is slow to broadcast over rows of three.
    x, y, z = ((xyz[:, i] >= corners[0][i]) & (xyz[:, i] <= corners[1][i]) for i in range(3))
    return np.asarray(x & y & z)
