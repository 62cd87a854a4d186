"""Flat patches of a sweep, and the pose that lays them on a map."""

from typing import NamedTuple

import numpy as np
from pykdtree.kdtree import KDTree

from pointwright.geometry.neighbours import k_nearest
from pointwright.geometry.registration import transformed
from pointwright.geometry.sampling import some_rows
from pointwright.sensor.motion.trajectory import pose_matrices

_PROBES = 3000
_NEIGHBOURS = 16
_GRAZING = 0.1
_WIDEST = 1.25
_KERNELS = (1.0, 1.0, 0.5, 0.25, 0.12, 0.06, 0.06)
"""In voxels, for each round."""


class Patches(NamedTuple):
    centres: np.ndarray
    """(P, 3)."""
    normals: np.ndarray
    """(P, 3)."""

    @classmethod
    def of(cls, xyz: np.ndarray, voxel: float) -> "Patches":
        """From some of (N, 3) evenly thinned points, with the sensor at the origin."""
        probes = xyz[some_rows(len(xyz), _PROBES)]
        around = xyz[k_nearest(xyz, probes, _NEIGHBOURS)[1]]
        around -= around.mean(axis=1, keepdims=True)
        spread, axes = np.linalg.eigh(around.transpose(0, 2, 1) @ around)
        normals = axes[:, :, 0]
        flat = spread[:, 1] > np.maximum(0.05 * spread[:, 2], 6 * spread[:, 0])
        # One beam's trace round a corner is flat too, in a plane that holds the sensor.
        facing = np.abs(np.einsum("ij,ij->i", normals, probes)) / np.linalg.norm(probes, axis=1)
        # So is the outline of a tunnel far ahead, but it is wide.
        kept = flat & (facing > _GRAZING) & (spread[:, 2] < _NEIGHBOURS * (_WIDEST * voxel) ** 2)
        return cls(probes[kept], normals[kept])

    def placed(self, pose: np.ndarray) -> "Patches":
        return Patches(transformed(self.centres, pose), self.normals @ pose[:3, :3].T)

    def laid_on(self, tree: KDTree, pose: np.ndarray, voxel: float) -> np.ndarray:
        """A (4, 4) pose near the given one, by point-to-plane ICP against the tree's points."""
        for width in _KERNELS if len(self.centres) else ():
            centres, normals = self.placed(pose)
            distances, rows = tree.query(centres, distance_upper_bound=2 * voxel)
            found = np.isfinite(distances)
            centres, normals = centres[found], normals[found]
            gaps = np.einsum("ij,ij->i", tree.data.reshape(-1, 3)[rows[found]] - centres, normals)
            slopes = np.hstack([np.cross(centres - pose[:3, 3], normals), normals])
            weighted = slopes.T / (1 + (gaps / (width * voxel)) ** 2) ** 2
            # The identity holds still any direction that the scene says nothing about.
            step = np.linalg.solve(weighted @ slopes + np.eye(6), weighted @ gaps)
            turn = pose_matrices(pose[None, :3, 3] + step[3:], np.append(step[:3] / 2, 1)[None])[0]
            turn[:3, :3] = turn[:3, :3] @ pose[:3, :3]
            pose = turn
        return pose
