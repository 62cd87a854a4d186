"""Rigid alignment by iterated closest points, from several starts at once."""

from typing import NamedTuple

import numpy as np
from pykdtree.kdtree import KDTree

from pointwright.geometry.transforms import transform_points, transforms_from_rotations

_SETTLED = 1e-5


class IcpResult(NamedTuple):
    """S results."""

    target_from_source: np.ndarray
    """(S, 4, 4)."""
    distances: np.ndarray
    """(S, N) from each moved point to the nearest of the target."""
    rows: np.ndarray
    """(S, N) of those nearest points."""


def icp_point_to_point(
    source: np.ndarray, target: np.ndarray, starts: np.ndarray, iterations: int
) -> IcpResult:
    """Point-to-point ICP of (N, 3) float64 points onto (M, 3), from (S, 4, 4) transforms.

    A start ends early once a step no longer moves it.
    """
    tree, centre = KDTree(np.ascontiguousarray(target)), source.mean(axis=0)
    still = _SETTLED * np.linalg.norm(np.ptp(target, axis=0))
    transforms, active = starts.copy(), np.arange(len(starts))
    for _ in range(iterations):
        moved = transform_points(source, transforms[active])
        matched = target[tree.query(moved.reshape(-1, 3))[1]].reshape(moved.shape)
        left, _, right = np.linalg.svd(matched.mT @ (source - centre))
        left[:, :, 2] *= np.linalg.det(left @ right)[:, None]  # A mirror is not a rotation.
        transforms[active] = transforms_from_rotations(left @ right, centre, matched.mean(axis=1))
        steps = np.abs(transform_points(source, transforms[active]) - moved).max(axis=(1, 2))
        if not len(active := active[steps > still]):
            break
    found = tree.query(transform_points(source, transforms).reshape(-1, 3))
    return IcpResult(transforms, *(part.reshape(len(starts), -1) for part in found))
