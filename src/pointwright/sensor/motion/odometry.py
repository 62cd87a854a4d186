"""Motion from the sweeps themselves, by KISS-ICP, where the scene can bear it out."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from pykdtree.kdtree import KDTree

from pointwright.errors import DataError
from pointwright.extras import require
from pointwright.geometry.registration import transformed
from pointwright.sensor.deskew import deskewed, knot_times
from pointwright.sensor.motion.ambiguity import doubt
from pointwright.sensor.motion.patches import Patches
from pointwright.sensor.motion.trajectory import Trajectory
from pointwright.sensor.sweep import Sweep
from pointwright.sensor.thinning import VoxelSet

_FEWEST_POINTS = 200
_FIRST_SWEEPS = 3
_CHECK_EVERY = 5
_TREE_EVERY = 3


def find_motion(sweeps: Iterable[Sweep], name: str) -> Trajectory:
    """The sensor's poses, in its own frame at the start of the first sweep."""
    require("odometry")
    usable = (sweep for sweep in sweeps if len(sweep.cloud) >= _FEWEST_POINTS)
    first = list(islice(usable, _FIRST_SWEEPS))
    if not first:
        raise DataError(f"{name} has no sweep of {_FEWEST_POINTS} points to find its motion from")
    ranges = np.linalg.norm(np.concatenate([sweep.cloud.xyz for sweep in first]), axis=1)
    # KISS-ICP's own metre outdoors, and less in tight places.
    voxel = float(np.clip(np.percentile(ranges, 99) / 40, 0.05, 1.0))
    odometer = _Odometer(voxel)
    if first[0].times is not None:
        # A trial run finds the speed at the start, without which the map begins skewed.
        deque(map(odometer.register, first), maxlen=0)
        odometer = _Odometer(voxel, odometer.recent)
    _check(map(odometer.register, chain(first, usable)), voxel, name)
    times, poses = np.array(odometer.times), np.array(odometer.poses)
    start = Trajectory.of_sweeps(times, poses).at(np.array(first[0].span[:1]))
    return Trajectory.of_sweeps(times, np.linalg.inv(start) @ poses)


class _Placed(NamedTuple):
    """A sweep in the map."""

    xyz: np.ndarray
    patches: Patches


class _Odometer:
    """KISS-ICP's steps, with two changes.

    Deskewing goes by true times, where its own stretches every sweep to a full period. And each
    pose is refined against planes: matched point to point, the beams' rings on a floor hold a
    slow sensor in place.
    """

    def __init__(self, voxel: float, recent: Trajectory | None = None) -> None:
        self._voxel, self._icp = voxel, _kiss_icp(voxel)
        self._tree: KDTree | None = None
        self.recent = recent
        self.times: list[float] = []
        self.poses: list[np.ndarray] = []

    def register(self, sweep: Sweep) -> _Placed:
        middle = sum(sweep.span) / 2
        if self.times and middle <= self.times[-1]:
            raise DataError(f"{sweep.cloud.name}: the sweeps' stamps do not rise at {middle:.3f} s")
        xyz, guess = self._predicted(sweep, middle)
        xyz = xyz[VoxelSet(self._voxel / 3).add(xyz)]
        patches, (sparse, dense) = Patches.of(xyz, self._voxel), self._icp.voxelize(xyz)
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
        return _Placed(transformed(xyz, pose), patches.placed(pose))

    def _predicted(self, sweep: Sweep, middle: float) -> tuple[np.ndarray, np.ndarray]:
        """The deskewed points and their pose, if the sensor has kept its speed."""
        if self.recent is None:
            return sweep.cloud.xyz, np.eye(4)
        guess = self.recent.at(np.array([middle]))[0]
        if sweep.times is None:
            return sweep.cloud.xyz, guess
        return deskewed(sweep, np.linalg.inv(guess) @ self.recent.at(knot_times(sweep))), guess


def _kiss_icp(voxel: float) -> Any:
    from kiss_icp.config import KISSConfig
    from kiss_icp.kiss_icp import KissICP

    config = KISSConfig()
    config.data.max_range = 100 * voxel
    config.mapping.voxel_size = voxel
    config.adaptive_threshold.initial_threshold *= voxel
    config.adaptive_threshold.min_motion_th *= voxel
    config.registration.max_num_threads = 1  # Threads add in any order, so runs would differ.
    return KissICP(config)


def _check(placed: Iterator[_Placed], voxel: float, name: str) -> None:
    """Run through the sweeps, and refuse as soon as the fit of some is not to be trusted."""
    earlier, number = [next(placed)], 0
    while batch := list(islice(placed, _CHECK_EVERY)):
        number += len(batch)
        seen = np.concatenate([sweep.xyz for sweep in earlier])
        if reason := doubt(seen, batch[-1].patches, voxel):
            raise DataError(
                f"{name}: odometry cannot be trusted at sweep {number}, because {reason}; record "
                "tf or odometry, or give --poses FILE, or --poses none if the sensor stood still"
            )
        earlier = batch
