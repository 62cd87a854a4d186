"""Rigid alignment by iterated closest points, from several starts at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pykdtree.kdtree import KDTree

_SETTLED = 1e-5


class Alignments(NamedTuple):
    """S results."""

    target_from_source: np.ndarray
    """(S, 4, 4)."""
    distances: np.ndarray
    """(S, N) from each moved point to the nearest of the target."""
    rows: np.ndarray
    """(S, N) of those nearest points."""


def rigid(rotations: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """(S, 4, 4) transforms that turn by (S, 3, 3) and take the point `source` to `target`."""
    transforms = np.tile(np.eye(4), (len(rotations), 1, 1))
    transforms[:, :3, :3] = rotations
    transforms[:, :3, 3] = target - (rotations @ source[..., None])[..., 0]
    return transforms


def transformed(xyz: ArrayLike, transforms: np.ndarray) -> np.ndarray:
    """(..., 3) points under one (4, 4) transform, or (N, 3) points under each of (S, 4, 4)."""
    shifts = transforms[:, None, :3, 3] if transforms.ndim == 3 else transforms[:3, 3]
    return np.asarray(xyz) @ transforms[..., :3, :3].mT + shifts


def icp(source: np.ndarray, target: np.ndarray, starts: np.ndarray, iterations: int) -> Alignments:
    """Point-to-point ICP of (N, 3) float64 points onto (M, 3), from (S, 4, 4) transforms.

    A start ends early once a step no longer moves it.
    """
    tree, centre = KDTree(np.ascontiguousarray(target)), source.mean(axis=0)
    still = _SETTLED * np.linalg.norm(np.ptp(target, axis=0))
    transforms, active = starts.copy(), np.arange(len(starts))
    for _ in range(iterations):
        moved = transformed(source, transforms[active])
        matched = target[tree.query(moved.reshape(-1, 3))[1]].reshape(moved.shape)
        left, _, right = np.linalg.svd(matched.mT @ (source - centre))
        left[:, :, 2] *= np.linalg.det(left @ right)[:, None]  # A mirror is not a rotation.
        transforms[active] = rigid(left @ right, centre, matched.mean(axis=1))
        steps = np.abs(transformed(source, transforms[active]) - moved).max(axis=(1, 2))
        if not len(active := active[steps > still]):
            break
    found = tree.query(transformed(source, transforms).reshape(-1, 3))
    return Alignments(transforms, *(part.reshape(len(starts), -1) for part in found))
