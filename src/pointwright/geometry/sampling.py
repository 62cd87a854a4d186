"""Ways to choose some of a cloud's points. Each gives rising rows, so the cloud's order is kept."""

import numpy as np


def random_indices(total: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` of `total` rows, each as likely as any other."""
    return np.sort(rng.choice(total, count, replace=False, shuffle=False))


def subsample_indices(total: int, most: int) -> np.ndarray:
    """At most `most` rows, the same each time. A stride would beat against the scan lines."""
    return random_indices(total, min(most, total), np.random.default_rng(0))


def voxel_keys(points: np.ndarray, cell: float | np.ndarray) -> np.ndarray:
    """A number for the cell of each of (N, 3) points, which span under a million cells."""
    return np.floor(points / cell).astype(np.int64) @ (1 << 40, 1 << 20, 1)


def uniform_subsample(points: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of the rows, from first to last."""
    if len(points) <= most:
        return points
    return points[np.linspace(0, len(points) - 1, most).astype(int)]


def voxel_downsample(points: np.ndarray, cell: float | np.ndarray) -> np.ndarray:
    """Return the first of the (N, 3) points in each voxel.

    A surface then counts by its area, and not by how near it was to the sensor.
    """
    return points[np.unique(voxel_keys(points, cell), return_index=True)[1]]


_QUANTILE_SAMPLE = 20_000


def sample_for_quantiles(values: np.ndarray) -> np.ndarray:
    """Enough of the rows to tell their quantiles."""
    if len(values) <= _QUANTILE_SAMPLE:
        return values
    return values[np.random.default_rng(0).integers(len(values), size=_QUANTILE_SAMPLE)]


def is_inside_box(xyz: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Which of (N, 3) points lie between (2, 3) corners."""
    within = (xyz >= box[0]) & (xyz <= box[1])
    return np.asarray(within[:, 0] & within[:, 1] & within[:, 2])
