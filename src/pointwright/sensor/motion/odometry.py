"""LiDAR odometry: the sensor's motion from the sweeps themselves.

KISS-ICP registers each sweep to a local map, and point-to-plane ICP refines the pose. Every few
sweeps, `find_ambiguity` tests whether the scene could have been matched in another place. If so,
the whole trajectory is refused.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from pykdtree.kdtree import KDTree

from pointwright.errors import DataError
from pointwright.extras import require_extra
from pointwright.geometry.icp import icp_point_to_plane
from pointwright.geometry.neighbours import k_nearest
from pointwright.geometry.sampling import random_subsample
from pointwright.geometry.transforms import transform_points
from pointwright.geometry.voxels import VoxelSet
from pointwright.sensor.deskew import deskew_points, get_knot_times
from pointwright.sensor.motion.trajectory import Trajectory
from pointwright.sensor.sweep import Sweep

_FEWEST_POINTS = 200
_FIRST_SWEEPS = 3
"""These give the scale of the scene, and the speed at the start."""
_VOXELS_IN_RANGE = 40
_VOXEL_LIMITS = 0.05, 1.0
"""In metres. The larger is KISS-ICP's own size for outdoors."""
_SWEEPS_PER_TREE = 3
_SWEEPS_PER_CHECK = 5

# Planar patches.
_MOST_PATCHES = 3000
_PATCH_POINTS = 16
_LEAST_WIDTH_BY_LENGTH, _LEAST_WIDTH_BY_THICKNESS = 0.05, 6
"""Ratios of variances. The first tells a patch from a line, and the second from a blob."""
_GRAZING_COSINE = 0.1
_LONGEST_PATCH = 1.25
"""The standard deviation along a patch, in voxels."""

# The test for ambiguity.
_FACING_COSINE = 0.6
_FEWEST_FACING, _MOST_FACING = 20, 300
_POOREST_MATCH = 0.3
"""The share of the facing patches that must match where odometry put them."""
_RIVAL_SHARE = 0.4
"""A shift that matches more than this share as many makes the place ambiguous."""
_FARTHEST_SHIFT = 5.0
"""In metres."""


class SlipError(DataError):
    """The sweeps could have been matched in another place."""


def estimate_trajectory(sweeps: Iterable[Sweep], name: str) -> Trajectory:
    """Return the sensor's poses, in its own frame at the start of the first sweep.

    Raises:
        DataError: the sweeps are too small, or their registration cannot be trusted.
    """
    require_extra("odometry")
    usable = (sweep for sweep in sweeps if len(sweep.cloud) >= _FEWEST_POINTS)
    first = list(islice(usable, _FIRST_SWEEPS))
    if not first:
        raise DataError(f"{name} has no sweep of {_FEWEST_POINTS} points to find its motion from")
    ranges = np.linalg.norm(np.concatenate([sweep.cloud.xyz for sweep in first]), axis=1)
    voxel = float(np.clip(np.percentile(ranges, 99) / _VOXELS_IN_RANGE, *_VOXEL_LIMITS))
    odometry = _KissOdometry(voxel)
    if first[0].times is not None:
        # A trial run finds the speed at the start, without which the map begins skewed.
        for sweep in first:
            odometry.register_sweep(sweep)
        odometry = _KissOdometry(voxel, odometry.recent_motion)
    _check_registrations(map(odometry.register_sweep, chain(first, usable)), voxel, name)
    times, poses = np.array(odometry.times), np.array(odometry.poses)
    start = Trajectory.from_sweep_poses(times, poses).interpolate(np.array(first[0].span[:1]))
    return Trajectory.from_sweep_poses(times, np.linalg.inv(start) @ poses)


class PlanarPatches(NamedTuple):
    """Small flat pieces of a sweep's surfaces, as (P, 3) centres and (P, 3) unit normals."""

    centres: np.ndarray
    normals: np.ndarray

    @classmethod
    def from_points(cls, xyz: np.ndarray, voxel: float) -> "PlanarPatches":
        """Find patches by PCA in (N, 3) evenly thinned points, with the sensor at the origin."""
        centres = random_subsample(xyz, _MOST_PATCHES)
        around = xyz[k_nearest(xyz, centres, _PATCH_POINTS)[1]]
        around -= around.mean(axis=1, keepdims=True)
        spread, axes = np.linalg.eigh(around.transpose(0, 2, 1) @ around)
        (thickness, width, length), normals = spread.T, axes[:, :, 0]
        is_flat = width > np.maximum(
            _LEAST_WIDTH_BY_LENGTH * length, _LEAST_WIDTH_BY_THICKNESS * thickness
        )
        # One beam's trace round a corner is flat too, but in a plane that holds the sensor.
        cosines = np.abs(np.einsum("ij,ij->i", normals, centres)) / np.linalg.norm(centres, axis=1)
        # The outline of a tunnel far ahead is flat too, but it is large.
        is_small = length < _PATCH_POINTS * (_LONGEST_PATCH * voxel) ** 2
        kept = is_flat & (cosines > _GRAZING_COSINE) & is_small
        return cls(centres[kept], normals[kept])

    def transform(self, pose: np.ndarray) -> "PlanarPatches":
        """Return the patches moved by a (4, 4) transform."""
        return PlanarPatches(transform_points(self.centres, pose), self.normals @ pose[:3, :3].T)


class _RegisteredSweep(NamedTuple):
    """A sweep's thinned points and its patches, in the map's frame."""

    xyz: np.ndarray
    patches: PlanarPatches


class _KissOdometry:
    """KISS-ICP's steps, with two changes.

    Deskewing uses the true point times, where KISS-ICP stretches every sweep to a full period.
    And each pose is refined against planes, because with point-to-point matches the beams' rings
    on a floor hold a slow sensor in place.

    Attributes:
        times, poses: the middle time and the (4, 4) pose of each sweep so far.
        recent_motion: the last two poses, from which the next is predicted.
    """

    def __init__(self, voxel: float, recent_motion: Trajectory | None = None) -> None:
        self._voxel, self._kiss = voxel, _build_kiss_icp(voxel)
        self._map_tree: KDTree | None = None
        self.recent_motion = recent_motion
        self.times: list[float] = []
        self.poses: list[np.ndarray] = []

    def register_sweep(self, sweep: Sweep) -> _RegisteredSweep:
        """Find the pose of the next sweep, and add its points to the local map."""
        middle = sum(sweep.span) / 2
        if self.times and middle <= self.times[-1]:
            raise DataError(f"{sweep.cloud.name}: the sweeps' stamps do not rise at {middle:.3f} s")
        xyz, guess = self._predict_sweep(sweep, middle)
        xyz = xyz[VoxelSet(self._voxel / 3).add(xyz)]
        patches = PlanarPatches.from_points(xyz, self._voxel)
        sparse, dense = self._kiss.voxelize(xyz)
        pose, threshold = guess, self._kiss.adaptive_threshold
        if self._map_tree is not None:
            sigma = threshold.get_threshold()
            pose = self._kiss.registration.align_points_to_map(
                sparse, self._kiss.local_map, guess, 3 * sigma, sigma
            )
            pose = icp_point_to_plane(*patches, self._map_tree, pose, self._voxel)
            threshold.update_model_deviation(np.linalg.inv(guess) @ pose)
        self._kiss.local_map.update(dense, pose)
        if len(self.times) % _SWEEPS_PER_TREE == 0:
            self._map_tree = KDTree(np.array(self._kiss.local_map.point_cloud()))
        self.times.append(middle)
        self.poses.append(pose)
        if len(self.times) > 1:
            times, poses = np.array(self.times[-2:]), np.array(self.poses[-2:])
            self.recent_motion = Trajectory.from_sweep_poses(times, poses)
        return _RegisteredSweep(transform_points(xyz, pose), patches.transform(pose))

    def _predict_sweep(self, sweep: Sweep, middle: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the (N, 3) deskewed points and their (4, 4) pose, at a constant velocity."""
        if self.recent_motion is None:
            return sweep.cloud.xyz, np.eye(4)
        guess = self.recent_motion.interpolate(np.array([middle]))[0]
        if sweep.times is None:
            return sweep.cloud.xyz, guess
        poses = self.recent_motion.interpolate(get_knot_times(sweep))
        return deskew_points(sweep, np.linalg.inv(guess) @ poses), guess


def _build_kiss_icp(voxel: float) -> Any:
    """Return KISS-ICP with its distances scaled from voxels of 1 m to this size."""
    from kiss_icp.config import KISSConfig
    from kiss_icp.kiss_icp import KissICP

    config = KISSConfig()
    config.data.max_range = 100 * voxel
    config.mapping.voxel_size = voxel
    config.adaptive_threshold.initial_threshold *= voxel
    config.adaptive_threshold.min_motion_th *= voxel
    config.registration.max_num_threads = 1  # Threads add in any order, so runs would differ.
    return KissICP(config)


def _check_registrations(sweeps: Iterator[_RegisteredSweep], voxel: float, name: str) -> None:
    """Take all the sweeps, and raise `SlipError` as soon as the place of one is in doubt."""
    earlier, number = [next(sweeps)], 0
    while batch := list(islice(sweeps, _SWEEPS_PER_CHECK)):
        number += len(batch)
        earlier_xyz = np.concatenate([sweep.xyz for sweep in earlier])
        if reason := find_ambiguity(earlier_xyz, batch[-1].patches, voxel):
            raise SlipError(
                f"{name}: odometry cannot be trusted at sweep {number}, because {reason}"
            )
        earlier = batch


def find_ambiguity(earlier: np.ndarray, later: PlanarPatches, voxel: float) -> str | None:
    """Return why the fit of a sweep's patches to (N, 3) earlier points is in doubt, or None.

    The patches are slid along the scene's longest axis, and along the axis that their normals
    constrain least. Floors and walls match wherever they are slid along themselves, so only the
    patches that face the direction count. Those must match where they are, and nowhere else.
    """
    centres, normals = later
    unconstrained = "nothing in the scene fixes the motion in one direction"
    if len(centres) < _FEWEST_FACING:
        return unconstrained
    tree, reach = KDTree(earlier), voxel / 3
    weakest = np.linalg.eigh(normals.T @ normals).eigenvectors[:, 0]
    longest = np.linalg.eigh(np.cov(centres.T)).eigenvectors[:, 2]
    shifts = np.arange(3 * reach, _FARTHEST_SHIFT, reach / 2)
    shifts = np.concatenate([[0], shifts, -shifts])
    for direction in (longest, weakest):
        facing = centres[np.abs(normals @ direction) > _FACING_COSINE]
        if len(facing) < _FEWEST_FACING:
            return unconstrained
        slid = random_subsample(facing, _MOST_FACING) + shifts[:, None, None] * direction
        distances, _ = tree.query(slid.reshape(-1, 3), distance_upper_bound=reach)
        matched = np.isfinite(distances).reshape(len(shifts), -1).mean(axis=1)
        rival = 1 + matched[1:].argmax()
        if matched[rival] > _RIVAL_SHARE * max(matched[0], _POOREST_MATCH):
            return f"the scene repeats: it also fits {abs(shifts[rival]):.2f} m further along"
        if matched[0] < _POOREST_MATCH:
            return "the sweeps do not fit each other"
    return None
