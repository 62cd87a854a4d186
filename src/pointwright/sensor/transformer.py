"""Putting a sweep into the frame that was asked for."""

import logging
from contextlib import suppress
from functools import cache

import numpy as np

from pointwright.errors import DataError
from pointwright.geometry.transforms import transform_points
from pointwright.sensor.motion.gravity import GravityEstimator, measure_tilt, rotation_to_z
from pointwright.sensor.motion.sources import ICP, SensorMotion
from pointwright.sensor.motion.tf import WORLD_NAMES, FrameTree, TransformChain, is_vehicle
from pointwright.sensor.recording import Recording
from pointwright.sensor.sweep import Sweep

log = logging.getLogger("pointwright")

_HARMLESS_TILT = 10.0
"""Degrees that a model copes with."""
_LEVEL_SECONDS, _MOUNT_SECONDS = 1.0, 15.0
"""How far to either side the IMU is averaged. Over the longer, braking is not taken for tilt."""
_FLOAT32_REACH = 1000.0
_BAD_STAMP = "the header's stamp does not fit those around it"


class SweepTransformer:
    def __init__(
        self,
        recording: Recording,
        topic: str,
        motion: SensorMotion,
        first: Sweep,
        frame: str | None,
        *,
        level: bool = False,
        upright: bool = False,
        offset: float = 0.0,
    ) -> None:
        """Without a `frame`, each sweep stays in the sensor's, as that was at the sweep's start.

        `offset` is the number of seconds that were added to the sweeps' times.
        """
        self.motion, self.frame = motion, frame or first.frame
        self._chains = cache(lambda sensor: _find_chains(motion.tree, frame or sensor, sensor))
        placement, movement = self._chains(first.frame)
        self.source = motion.source if movement.moves else None
        self._missing_link = cache(motion.tree.describe_missing_link)
        self._note, self._offset = recording.note, offset
        self.in_world = placement.moves or self.frame in WORLD_NAMES
        self._tf, self._level = recording.tf, level
        self._gravity: GravityEstimator | None = None
        # tf knows better than an IMU where it has a world; otherwise the IMU is asked first.
        known = motion.surveyed and _knows_up(motion.tree, first.frame, world_only=True)
        self._upright = upright and not (known and self.in_world)
        if level or (upright and not known):
            self._gravity = self._find_gravity(recording, topic, first)
        self._told = False
        self._world_turn = np.eye(4)
        if self.in_world and (level or self._upright):
            length = recording.topics[topic].length
            self._world_turn = self._turn(self._world_up(placement, first, length))

    def shortfall(self, sweep: Sweep) -> str:
        """Why the sweep cannot be placed, if it cannot."""
        try:
            placement, _ = self._chains(sweep.frame)
        except DataError as error:
            return str(error)
        if placement.moves and sweep.bad_stamp:
            return _BAD_STAMP
        if placement.covers(*sweep.span):
            return ""
        return f"motion is not extrapolated: {placement.shortfall(*sweep.span)}"

    def obstacle(self, sweep: Sweep) -> str:
        """Why the motion will not do for deskewing the sweep, if it will not."""
        _, movement = self._chains(sweep.frame)
        if not movement.moves:
            lack = "there is no motion from tf, odometry or --poses"
            return ": ".join(filter(None, [lack, self._missing_link(sweep.frame)]))
        if sweep.bad_stamp:
            return _BAD_STAMP
        covered = movement.covers(*sweep.span)
        return "" if covered else "the motion does not cover their times, and is not extrapolated"

    def pose(self, sweep: Sweep) -> np.ndarray:
        """The sensor's (4, 4) pose in the result's frame, at the sweep's start."""
        placement, _ = self._chains(sweep.frame)
        pose = placement.at(sweep.span[:1])[0]
        if self.in_world:
            return self._world_turn @ pose
        up = self._sensor_up(sweep) if self._level or self._upright else None
        return pose if up is None else self._turn(pose[:3, :3] @ up) @ pose

    def place(self, sweep: Sweep, pose: np.ndarray, deskew: bool) -> np.ndarray | None:
        """The (N, 3) points of a sweep with that pose, or None if they stay as they are."""
        if deskew:
            _, movement = self._chains(sweep.frame)
            xyz = deskew_sweep(pose, sweep, movement, sweep.span[0])
        elif np.array_equal(pose, np.eye(4)):
            return None
        else:
            xyz = transform_points(sweep.cloud.xyz, pose)
        near = not self.in_world and np.abs(pose[:3, 3]).max() < _FLOAT32_REACH
        return xyz.astype(np.float32) if near and sweep.cloud.single_precision else xyz

    def world_poses(self, sweep: Sweep) -> np.ndarray | None:
        """The sensor's (2, 4, 4) poses at the sweep's start and end, if they are known."""
        placement, movement = self._chains(sweep.frame)
        if self.in_world:
            return self._world_turn @ placement.at(sweep.span)
        return movement.at(sweep.span) if not self.obstacle(sweep) else None

    def _find_gravity(
        self, recording: Recording, topic: str, first: Sweep
    ) -> GravityEstimator | None:
        """Unless levelling was asked for, an IMU that will not do is passed over."""
        try:
            imus = recording.accelerations(topic, self._offset)
            gravity = GravityEstimator(imus, recording.tf, first.frame, str(recording.path))
            if not self._level:
                self._mount_up = gravity.up_in_sensor(first.stamp, _MOUNT_SECONDS)
        except DataError:
            if self._level:
                raise
            return None
        return gravity

    def _sensor_up(self, sweep: Sweep) -> np.ndarray | None:
        if self._gravity is None:
            return find_up_in_tf(self.motion.tree if self.motion.surveyed else self._tf, sweep)
        if self._level:
            return self._gravity.up_in_sensor(sweep.stamp, _LEVEL_SECONDS)
        with suppress(DataError):
            self._mount_up = self._gravity.up_in_sensor(sweep.stamp, _MOUNT_SECONDS)
        return self._mount_up

    def _world_up(
        self, placement: TransformChain, first: Sweep, length: float
    ) -> np.ndarray | None:
        if self._gravity is not None:
            start, end = first.span
            return self._gravity.up_in_world(placement, start, end + length)
        up = self._sensor_up(first)
        if up is None and self.motion.source == ICP:
            self._note("There is no IMU, so the map takes the sensor's first z axis as up.")
        return None if up is None else placement.at([first.stamp])[0, :3, :3] @ up

    def _turn(self, up: np.ndarray | None) -> np.ndarray:
        exact = self._level or (self.in_world and self.motion.source == ICP)
        if up is None or (measure_tilt(up) < _HARMLESS_TILT and not exact):
            return np.eye(4)
        if not self._told:
            self._told = True
            log.info(f"The points are turned by {measure_tilt(up):.1f} degrees, so that z is up.")
        return rotation_to_z(up)


def deskew_sweep(
    pose: np.ndarray, sweep: Sweep, movement: TransformChain, time: float
) -> np.ndarray:
    """(N, 3) points in a frame in which the sensor had this (4, 4) pose at that time."""
    from pointwright.sensor.deskew import deskew_points, get_knot_times  # It loads Numba.

    poses = movement.at(np.append(get_knot_times(sweep), time))
    return deskew_points(sweep, pose @ np.linalg.inv(poses[-1]) @ poses[:-1])


def find_up_in_tf(tree: FrameTree, sweep: Sweep) -> np.ndarray | None:
    """The z axis of the world or the vehicle, in the sensor's frame, at the nearest known time."""
    if not _knows_up(tree, sweep.frame):
        # By ROS's convention, a camera's optical frame has y down.
        return np.array([0.0, -1.0, 0.0]) if sweep.frame.endswith("optical_frame") else None
    chain = tree.chain(tree.world(sweep.frame), sweep.frame)
    if not all(len(link.trajectory.times) for link, _ in chain.steps):
        return None
    return chain.at([sweep.stamp])[0, 2, :3]


def _knows_up(tree: FrameTree, sensor: str, world_only: bool = False) -> bool:
    root = tree.world(sensor)
    is_world = root in WORLD_NAMES or tree.chain(root, sensor).moves
    return is_world or (not world_only and is_vehicle(root))


def _find_chains(tree: FrameTree, frame: str, sensor: str) -> tuple[TransformChain, TransformChain]:
    """The sensor's pose in the frame, and in the one against which it is deskewed."""
    placement = tree.chain(frame, sensor)
    against = frame if frame == tree.world(sensor) else tree.steady(sensor)
    return placement, tree.chain(against, sensor)
