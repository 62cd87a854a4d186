"""Flat patches of a sweep, and the pose that lays them on a map.

TODO merged: Whether two sweeps could have been matched in another place.

Floors and walls match wherever they are slid along themselves, so only the surfaces that face a
direction say anything about it. Those must match where odometry put them, and nowhere else.

TODO merged: Motion from the sweeps themselves, by KISS-ICP, where the scene can bear it out.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from pykdtree.kdtree import KDTree

from pointwright.errors import DataError
from pointwright.extras import require_extra
from pointwright.geometry.neighbours import k_nearest
from pointwright.geometry.sampling import subsample_indices
from pointwright.geometry.transforms import transform_points
from pointwright.sensor.deskew import deskew_points, get_knot_times
from pointwright.sensor.motion.trajectory import Trajectory, pose_matrices
from pointwright.sensor.sweep import Sweep
from pointwright.sensor.thinning import VoxelSet

_PROBES = 3000
_NEIGHBOURS = 16
_GRAZING = 0.1
_WIDEST = 1.25
_KERNELS = (1.0, 1.0, 0.5, 0.25, 0.12, 0.06, 0.06)
"""In voxels, for each round."""


class PlanarPatches(NamedTuple):
    centres: np.ndarray
    """(P, 3)."""
    normals: np.ndarray
    """(P, 3)."""

    @classmethod
    def of(cls, xyz: np.ndarray, voxel: float) -> "PlanarPatches":
        """From some of (N, 3) evenly thinned points, with the sensor at the origin."""
        probes = xyz[subsample_indices(len(xyz), _PROBES)]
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

    def placed(self, pose: np.ndarray) -> "PlanarPatches":
        return PlanarPatches(transform_points(self.centres, pose), self.normals @ pose[:3, :3].T)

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


_FACING_PROBES = 300
_FEWEST_FACING = 20
_POOREST_MATCH = 0.3
_RIVAL_SHARE = 0.4
_FARTHEST_SHIFT = 5.0


def find_ambiguity(earlier: np.ndarray, later: PlanarPatches, voxel: float) -> str | None:
    """Why not to trust the fit of a sweep's patches to (N, 3) earlier points, if there is cause."""
    centres, normals = later
    unfixed = "nothing in the scene fixes the motion in one direction"
    if len(centres) < _FEWEST_FACING:
        return unfixed
    tree, reach = KDTree(earlier), voxel / 3
    weakest = np.linalg.eigh(normals.T @ normals).eigenvectors[:, 0]
    longest = np.linalg.eigh(np.cov(centres.T)).eigenvectors[:, 2]
    shifts = np.arange(3 * reach, _FARTHEST_SHIFT, reach / 2)
    shifts = np.concatenate([[0], shifts, -shifts])
    for direction in (longest, weakest):
        facing = centres[np.abs(normals @ direction) > 0.6]
        if len(facing) < _FEWEST_FACING:
            return unfixed
        slid = (
            facing[subsample_indices(len(facing), _FACING_PROBES)]
            + shifts[:, None, None] * direction
        )
        distances, _ = tree.query(slid.reshape(-1, 3), distance_upper_bound=reach)
        matched = np.isfinite(distances).reshape(len(shifts), -1).mean(axis=1)
        rival = 1 + matched[1:].argmax()
        if matched[rival] > _RIVAL_SHARE * max(matched[0], _POOREST_MATCH):
            return f"the scene repeats: it also fits {abs(shifts[rival]):.2f} m further along"
        if matched[0] < _POOREST_MATCH:
            return "the sweeps do not fit each other"
    return None


_FEWEST_POINTS = 200
_FIRST_SWEEPS = 3
_CHECK_EVERY = 5
_TREE_EVERY = 3


def estimate_trajectory(sweeps: Iterable[Sweep], name: str) -> Trajectory:
    """The sensor's poses, in its own frame at the start of the first sweep."""
    require_extra("odometry")
    usable = (sweep for sweep in sweeps if len(sweep.cloud) >= _FEWEST_POINTS)
    first = list(islice(usable, _FIRST_SWEEPS))
    if not first:
        raise DataError(f"{name} has no sweep of {_FEWEST_POINTS} points to find its motion from")
    ranges = np.linalg.norm(np.concatenate([sweep.cloud.xyz for sweep in first]), axis=1)
    # KISS-ICP's own metre outdoors, and less in tight places.
    voxel = float(np.clip(np.percentile(ranges, 99) / 40, 0.05, 1.0))
    odometer = _KissOdometry(voxel)
    if first[0].times is not None:
        # A trial run finds the speed at the start, without which the map begins skewed.
        deque(map(odometer.register, first), maxlen=0)
        odometer = _KissOdometry(voxel, odometer.recent)
    _check_registrations(map(odometer.register, chain(first, usable)), voxel, name)
    times, poses = np.array(odometer.times), np.array(odometer.poses)
    start = Trajectory.of_sweeps(times, poses).at(np.array(first[0].span[:1]))
    return Trajectory.of_sweeps(times, np.linalg.inv(start) @ poses)


class _RegisteredSweep(NamedTuple):
    """A sweep in the map."""

    xyz: np.ndarray
    patches: PlanarPatches


class _KissOdometry:
    """KISS-ICP's steps, with two changes.

    Deskewing goes by true times, where its own stretches every sweep to a full period. And each
    pose is refined against planes: matched point to point, the beams' rings on a floor hold a
    slow sensor in place.
    """

    def __init__(self, voxel: float, recent: Trajectory | None = None) -> None:
        self._voxel, self._icp = voxel, _build_kiss_icp(voxel)
        self._tree: KDTree | None = None
        self.recent = recent
        self.times: list[float] = []
        self.poses: list[np.ndarray] = []

    def register(self, sweep: Sweep) -> _RegisteredSweep:
        middle = sum(sweep.span) / 2
        if self.times and middle <= self.times[-1]:
            raise DataError(f"{sweep.cloud.name}: the sweeps' stamps do not rise at {middle:.3f} s")
        xyz, guess = self._predicted(sweep, middle)
        xyz = xyz[VoxelSet(self._voxel / 3).add(xyz)]
        patches, (sparse, dense) = PlanarPatches.of(xyz, self._voxel), self._icp.voxelize(xyz)
        pose, threshold = guess, self._icp.adaptive_threshold
        if self._tree is not None:
            sigma = threshold.get_threshold()
            pose = self._icp.registration.align_points_to_map(
                sparse, self._icp.local_map, guess, 3 * sigma, sigma
            )
            pose = patches.laid_on(self._tree, pose, self._voxel)
            threshold.update_model_deviation(np.linalg.inv(guess) @ pose)
        self._icp.local_map.update(dense, pose)
        if len(self.times) % _TREE_EVERY == 0:
            self._tree = KDTree(np.array(self._icp.local_map.point_cloud()))
        self.times.append(middle)
        self.poses.append(pose)
        if len(self.times) > 1:
            self.recent = Trajectory.of_sweeps(np.array(self.times[-2:]), np.array(self.poses[-2:]))
        return _RegisteredSweep(transform_points(xyz, pose), patches.placed(pose))

    def _predicted(self, sweep: Sweep, middle: float) -> tuple[np.ndarray, np.ndarray]:
        """The deskewed points and their pose, if the sensor has kept its speed."""
        if self.recent is None:
            return sweep.cloud.xyz, np.eye(4)
        guess = self.recent.at(np.array([middle]))[0]
        if sweep.times is None:
            return sweep.cloud.xyz, guess
        return deskew_points(
            sweep, np.linalg.inv(guess) @ self.recent.at(get_knot_times(sweep))
        ), guess


def _build_kiss_icp(voxel: float) -> Any:
    from kiss_icp.config import KISSConfig
    from kiss_icp.kiss_icp import KissICP

    config = KISSConfig()
    config.data.max_range = 100 * voxel
    config.mapping.voxel_size = voxel
    config.adaptive_threshold.initial_threshold *= voxel
    config.adaptive_threshold.min_motion_th *= voxel
    config.registration.max_num_threads = 1  # Threads add in any order, so runs would differ.
    return KissICP(config)


def _check_registrations(placed: Iterator[_RegisteredSweep], voxel: float, name: str) -> None:
    """Run through the sweeps, and refuse as soon as the fit of some is not to be trusted."""
    earlier, number = [next(placed)], 0
    while batch := list(islice(placed, _CHECK_EVERY)):
        number += len(batch)
        seen = np.concatenate([sweep.xyz for sweep in earlier])
        if reason := find_ambiguity(seen, batch[-1].patches, voxel):
            raise DataError(
                f"{name}: odometry cannot be trusted at sweep {number}, because {reason}; record "
                "tf or odometry, or give --poses FILE, or --poses none if the sensor stood still"
            )
        earlier = batch
