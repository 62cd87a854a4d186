"""Transforming each sweep into the frame that was asked for, deskewed and with z up."""

import logging
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError
from pointwright.geometry.transforms import levelling_transform, tilt_degrees, transform_points
from pointwright.sensor.motion.gravity import GravityEstimator, find_up_in_tf
from pointwright.sensor.motion.sources import ICP, IMU, SensorMotion
from pointwright.sensor.motion.tf import WORLD_NAMES, FrameTree, TransformChain
from pointwright.sensor.recording import Recording
from pointwright.sensor.sweep import Sweep, with_positions

log = logging.getLogger("pointwright")

_HARMLESS_TILT = 10.0
"""The degrees of tilt that a model copes with, so that `upright` leaves them."""
_LEVEL_SECONDS, _UPRIGHT_SECONDS = 1.0, 15.0
"""How far to either side the IMU is averaged. Over the longer, braking is not taken for tilt."""
_FLOAT32_REACH = 1000.0
"""The metres from the origin within which single precision is kept."""
_BAD_STAMP = "the header's stamp does not fit those around it"
_NOT_PLACED = "tracking could not place them"


class _SensorChains(NamedTuple):
    to_result: TransformChain
    """The sensor's pose in the result's frame."""
    to_still: TransformChain
    """The sensor's pose in the frame against which it is deskewed."""


def _find_chains(tree: FrameTree, frame: str | None, sensor: str) -> _SensorChains:
    frame = frame or sensor
    to_result = tree.require_chain(frame, sensor)
    still = frame if frame == tree.find_world(sensor) else tree.find_deskew_frame(sensor)
    return _SensorChains(to_result, tree.require_chain(still, sensor))


class SweepTransformer:
    """Finds the pose of each sweep in the result's frame, and moves its points there.

    Attributes:
        frame: the name of the result's frame.
        source: where the motion comes from, or None if the sensor has no motion.
        in_world: whether the result's frame stands still, rather than moving with the sensor.
    """

    def __init__(
        self,
        recording: Recording,
        topic: str,
        motion: SensorMotion,
        first: Sweep,
        *,
        frame: str | None,
        level: bool,
        upright: bool,
        time_offset: float,
    ) -> None:
        """Find the chains of transforms, and the direction of up if it is needed.

        Args:
            frame: the result's. With None, each sweep is in the sensor's frame at its start.
            level: rotate the points so that z is up by the IMU, and refuse without one.
            upright: rotate them only if the IMU or tf shows more than `_HARMLESS_TILT`.
            time_offset: the seconds that were added to the sweeps' times.
        """
        self.motion, self.frame = motion, frame or first.frame
        self._recording = recording
        self._find_chains = cache(partial(_find_chains, motion.tree, frame))
        self._describe_missing_link = cache(motion.tree.describe_missing_link)
        chains = self._find_chains(first.frame)
        self.source = motion.source if chains.to_still.moves else None
        self.in_world = chains.to_result.moves or self.frame in WORLD_NAMES

        # Where tf reaches a world, it knows up better than an IMU. Otherwise the IMU comes first.
        self._trusts_motion = motion.is_recorded or motion.source == IMU
        tf_knows_up = self._trusts_motion and motion.tree.reaches_world(first.frame)
        self._level = level = level and not (motion.source == IMU and self.in_world)
        self._upright = upright and not (tf_knows_up and self.in_world)
        self._gravity: GravityEstimator | None = None
        if level or (upright and not tf_knows_up):
            self._gravity = self._load_gravity(topic, first, time_offset)
        self._has_logged_tilt = False
        self._level_from_world = np.eye(4)
        if self.in_world and (level or self._upright):
            up = self._find_up_in_world(first, recording.topics[topic].duration)
            self._level_from_world = self._build_levelling(up)

    def explain_missing_pose(self, sweep: Sweep) -> str:
        """Return why the sweep cannot be put into the result's frame, or "" if it can."""
        try:
            chain = self._find_chains(sweep.frame).to_result
        except DataError as error:
            return str(error)
        if chain.moves and sweep.bad_stamp:
            return _BAD_STAMP
        if chain.moves and not self._is_placed(sweep):
            return _NOT_PLACED
        if chain.covers(*sweep.span):
            return ""
        return f"motion is not extrapolated: {chain.describe_gap(*sweep.span)}"

    def explain_missing_motion(self, sweep: Sweep) -> str:
        """Return why the motion is not enough to deskew the sweep, or "" if it is."""
        chain = self._find_chains(sweep.frame).to_still
        if not chain.moves:
            lack = "there is no motion from tf, odometry or `poses=`"
            return ": ".join(filter(None, [lack, self._describe_missing_link(sweep.frame)]))
        if sweep.bad_stamp:
            return _BAD_STAMP
        if not self._is_placed(sweep):
            return _NOT_PLACED
        if chain.covers(*sweep.span):
            return ""
        return "the motion does not cover their times, and is not extrapolated"

    def find_chain(self, sweep: Sweep) -> TransformChain:
        """Return the chain that gives the pose of the sweep's sensor in the result's frame."""
        return self._find_chains(sweep.frame).to_result

    def find_pose(self, sweep: Sweep) -> np.ndarray:
        """Return the sensor's (4, 4) pose in the result's frame, at the start of the sweep."""
        pose = self._find_chains(sweep.frame).to_result.interpolate(sweep.span[:1])[0]
        if self.in_world:
            return self._level_from_world @ pose
        up = self._find_up_in_sensor(sweep) if self._level or self._upright else None
        return pose if up is None else self._build_levelling(pose[:3, :3] @ up) @ pose

    def find_world_poses(self, sweep: Sweep) -> np.ndarray | None:
        """Return the sensor's (2, 4, 4) poses at the sweep's start and end, if they are known."""
        chains = self._find_chains(sweep.frame)
        if self.in_world:
            return self._level_from_world @ chains.to_result.interpolate(sweep.span)
        if self.explain_missing_motion(sweep):
            return None
        return chains.to_still.interpolate(sweep.span)

    def transform_cloud(
        self, cloud: PointCloud, sweep: Sweep, pose: np.ndarray, *, deskew: bool
    ) -> PointCloud:
        """Return `cloud`, which has the sweep's rows, in the frame where the sensor has `pose`."""
        if deskew:
            from pointwright.sensor.deskew import deskew_sweep  # It loads Numba.

            xyz = deskew_sweep(sweep, self._find_chains(sweep.frame).to_still, pose, sweep.span[0])
        elif np.array_equal(pose, np.eye(4)):
            return cloud
        else:
            xyz = transform_points(sweep.cloud.xyz, pose)
        is_near = not self.in_world and np.abs(pose[:3, 3]).max() < _FLOAT32_REACH
        if is_near and sweep.cloud.single_precision:
            xyz = xyz.astype(np.float32)
        return with_positions(cloud, xyz)

    def _is_placed(self, sweep: Sweep) -> bool:
        return self.motion.placed is None or sweep.stamp in self.motion.placed

    def _load_gravity(self, topic: str, first: Sweep, offset: float) -> GravityEstimator | None:
        """Return the estimator of the sensor's IMU. Without `level`, a useless IMU gives None."""
        recording = self._recording
        try:
            imus = recording.read_imus(topic, offset)
            gravity = GravityEstimator(imus, recording.tf, first.frame, str(recording.path))
            if not self._level:
                self._latest_up = gravity.find_up_in_sensor(first.stamp, _UPRIGHT_SECONDS)
        except DataError:
            if self._level:
                raise
            return None
        return gravity

    def _find_up_in_sensor(self, sweep: Sweep) -> np.ndarray | None:
        """Return the (3,) direction of up in the sensor's frame, by the IMU or else by tf."""
        if self._gravity is None:
            tree = self.motion.tree if self._trusts_motion else self._recording.tf
            return find_up_in_tf(tree, sweep)
        if self._level:
            return self._gravity.find_up_in_sensor(sweep.stamp, _LEVEL_SECONDS)
        with suppress(DataError):
            self._latest_up = self._gravity.find_up_in_sensor(sweep.stamp, _UPRIGHT_SECONDS)
        return self._latest_up

    def _find_up_in_world(self, first: Sweep, duration: float) -> np.ndarray | None:
        """Return the (3,) direction of up in the result's frame, for a run of `duration` s."""
        chain = self._find_chains(first.frame).to_result
        if self._gravity is not None:
            start, end = first.span
            return self._gravity.find_up_in_world(chain, start, end + duration)
        if (up := self._find_up_in_sensor(first)) is not None:
            return chain.interpolate([first.stamp])[0, :3, :3] @ up
        if self.motion.source == ICP:
            self._recording.add_notice(
                "There is no IMU, so the map takes the sensor's first z axis as up."
            )
        return None

    def _build_levelling(self, up: np.ndarray | None) -> np.ndarray:
        """Return the (4, 4) rotation that makes `up` the z axis, or the identity if none is due."""
        is_exact = self._level or (self.in_world and self.motion.source == ICP)
        if up is None or (tilt_degrees(up) < _HARMLESS_TILT and not is_exact):
            return np.eye(4)
        if not self._has_logged_tilt:
            self._has_logged_tilt = True
            log.info(f"The points are turned by {tilt_degrees(up):.1f} degrees, so that z is up.")
        return levelling_transform(up)
