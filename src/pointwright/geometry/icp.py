"""Rigid registration by iterative closest points (ICP): point to point, and point to plane."""

from typing import NamedTuple

import numpy as np
from pykdtree.kdtree import KDTree

from pointwright.geometry.transforms import (
    transform_points,
    transforms_from_quaternions,
    transforms_from_rotations,
)

_CONVERGED_SHARE = 1e-5  # A step under this share of the target's size ends the iteration.
# For each step of point-to-plane ICP, the scale of the Geman-McClure weights, in voxels.
_WEIGHT_SCALES = (1.0, 1.0, 0.5, 0.25, 0.12, 0.06, 0.06)
_MAX_MATCH_VOXELS = 2


class IcpResult(NamedTuple):
    """The results of point-to-point ICP from S starts."""

    target_from_source: np.ndarray
    """(S, 4, 4) transforms."""
    distances: np.ndarray
    """(S, N) distances from each moved source point to the nearest target point."""
    rows: np.ndarray
    """(S, N) indices of those nearest target points."""


def icp_point_to_point(
    source: np.ndarray, target: np.ndarray, starts: np.ndarray, iterations: int
) -> IcpResult:
    """Align (N, 3) float64 points with (M, 3) points, from each of (S, 4, 4) start transforms.

    Each step matches nearest points and solves for the rotation by the Kabsch algorithm. A start
    ends early when a step no longer moves it.
    """
    tree, centre = KDTree(np.ascontiguousarray(target)), source.mean(axis=0)
    tolerance = _CONVERGED_SHARE * np.linalg.norm(np.ptp(target, axis=0))
    transforms, active = starts.copy(), np.arange(len(starts))
    for _ in range(iterations):
        moved = transform_points(source, transforms[active])
        matched = target[tree.query(moved.reshape(-1, 3))[1]].reshape(moved.shape)
        left, _, right = np.linalg.svd(matched.mT @ (source - centre))
        left[:, :, 2] *= np.linalg.det(left @ right)[:, None]  # A mirror is not a rotation.
        transforms[active] = transforms_from_rotations(left @ right, centre, matched.mean(axis=1))
        steps = np.abs(transform_points(source, transforms[active]) - moved).max(axis=(1, 2))
        if not len(active := active[steps > tolerance]):
            break
    found = tree.query(transform_points(source, transforms).reshape(-1, 3))
    return IcpResult(transforms, *(part.reshape(len(starts), -1) for part in found))


def icp_point_to_plane(
    points: np.ndarray, normals: np.ndarray, tree: KDTree, start: np.ndarray, voxel: float
) -> np.ndarray:
    """Return the (4, 4) transform near `start` that aligns points with those of a k-d tree.

    The (N, 3) `normals` belong to the (N, 3) source `points`, so the target needs none. `voxel`
    is the spacing of the target's points. Each step is one of Gauss-Newton, with robust weights
    that become narrower.
    """
    pose = start
    for scale in _WEIGHT_SCALES if len(points) else ():
        moved, turned = transform_points(points, pose), normals @ pose[:3, :3].T
        distances, rows = tree.query(moved, distance_upper_bound=_MAX_MATCH_VOXELS * voxel)
        is_matched = np.isfinite(distances)
        moved, turned = moved[is_matched], turned[is_matched]
        matches = tree.data.reshape(-1, 3)[rows[is_matched]]
        residuals = np.einsum("ij,ij->i", matches - moved, turned)
        jacobian = np.hstack([np.cross(moved - pose[:3, 3], turned), turned])
        weighted = jacobian.T / (1 + (residuals / (scale * voxel)) ** 2) ** 2
        # The identity damps any direction that the scene does not constrain.
        step = np.linalg.solve(weighted @ jacobian + np.eye(6), weighted @ residuals)
        position, quaternion = pose[None, :3, 3] + step[3:], np.append(step[:3] / 2, 1)[None]
        updated = transforms_from_quaternions(position, quaternion)[0]
        updated[:3, :3] = updated[:3, :3] @ pose[:3, :3]
        pose = updated
    return pose
