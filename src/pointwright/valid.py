"""Which rows of a scan are real points, and which of those may influence a result."""

from collections.abc import Collection

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.fields import LAS_LABEL, LAS_NOISE_IDS, ORIGINAL_LABEL, find_names


def is_finite(xyz: np.ndarray) -> np.ndarray:
    """Return (N,) whether each row is finite. This is several times quicker than `all(axis=1)`."""
    return np.asarray(np.isfinite(xyz[:, 0]) & np.isfinite(xyz[:, 1]) & np.isfinite(xyz[:, 2]))


def has_position(xyz: np.ndarray) -> np.ndarray:
    """Return (N,) whether each row is finite, and is not a sensor's (0, 0, 0) for no return."""
    return np.asarray(is_finite(xyz) & ((xyz[:, 0] != 0) | (xyz[:, 1] != 0) | (xyz[:, 2] != 0)))


def find_valid_rows(xyz: np.ndarray) -> np.ndarray | slice:
    """Return the rows that have a position, as a slice if all do."""
    return _mask_to_rows(has_position(xyz))


def is_withheld_or_noise(cloud: PointCloud, known_ids: Collection[int] = ()) -> np.ndarray:
    """Return (N,) whether each point is withheld, or has one of LAS's classes for noise.

    An id in `known_ids` has a meaning from a model or a classes file, so it is not noise.
    """
    flagged = cloud.withheld
    if cloud.is_las:
        # After `relabel_all=True`, only `original_label` still shows which points were noise.
        chosen = find_names([cloud.label_field or ""], [ORIGINAL_LABEL])
        for name in find_names(cloud.fields, [LAS_LABEL, *chosen]):
            classes = np.ascontiguousarray(cloud.fields[name])
            for noise in set(LAS_NOISE_IDS).difference(known_ids):
                flagged |= classes == noise
    return flagged


def find_usable_rows(cloud: PointCloud, known_ids: Collection[int] = ()) -> np.ndarray | slice:
    """Return the rows that have a position and are neither withheld nor known noise."""
    return _mask_to_rows(has_position(cloud.xyz) & ~is_withheld_or_noise(cloud, known_ids))


def _mask_to_rows(mask: np.ndarray) -> np.ndarray | slice:
    """Return the numbers of the true rows, or a slice, which copies nothing, if all are true."""
    return slice(None) if mask.all() else np.flatnonzero(mask)
