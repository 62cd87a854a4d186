"""Turning a `PointCloud2` into the sweep that a step gets: deskewed, upright and with its pose."""

import logging
from dataclasses import replace

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.geometry.transforms import levelling_transform
from pointwright.live.graph import RosNode
from pointwright.live.motion import ImuListener, TfListener, sweep_extent
from pointwright.live.step import LiveSweep
from pointwright.sensor.deskew import deskew_points, deskew_sweep
from pointwright.sensor.drivers import ros
from pointwright.sensor.motion.gravity import find_up_in_tf
from pointwright.sensor.motion.tf import TransformChain, is_vehicle
from pointwright.sensor.recording import translate_read_errors
from pointwright.sensor.sweep import Sweep, with_positions
from pointwright.sensor.times import PointClock
from pointwright.valid import find_valid_rows

log = logging.getLogger("pointwright")


def warm_up_deskewing() -> None:
    """Load the kernel of deskewing, so that the first sweep need not wait for it."""
    sweep = Sweep(PointCloud(np.ones((2, 3))), "", 0.0, times=np.arange(2.0))
    deskew_points(sweep, np.tile(np.eye(4), (2, 1, 1)))


class SweepReader:
    """Reads the messages of a cloud topic, with the help of tf and perhaps an IMU."""

    def __init__(
        self, node: RosNode, topic: str, tf_namespace: str | None, imu_topic: str | None
    ) -> None:
        self._topic = topic
        self._tf = TfListener(node, topic, tf_namespace)
        self._imu = ImuListener(node, imu_topic) if imu_topic else None

    def update(self) -> None:
        """Keep up with tf and the IMU while no sweep comes."""
        self._tf.update()
        if self._imu:
            self._imu.update()

    def read(self, data: bytes) -> LiveSweep:
        """Return the sweep of a serialised `PointCloud2`, or raise a `PointwrightError`."""
        with translate_read_errors(f"a message on {self._topic}"):
            message = ros.deserialise(data, ros.CLOUD, "cdr")
            received = ros.decode_cloud(message, self._topic)
        valid_rows = find_valid_rows(received.cloud.xyz)
        sweep = replace(received, cloud=received.cloud.take(valid_rows))
        sweep = PointClock.from_sweeps([sweep]).add_times(sweep)

        world, motion = self._tf.wait_for_motion(sweep)
        tree, imu, imu_position, up = self._tf.tree, np.empty((0, 7)), np.zeros(3), None
        if self._imu:
            imu, imu_position, up = self._imu.read(sweep, tree)
        has_world = tree.reaches_world(sweep.frame)
        is_levelled = has_world or up is not None or is_vehicle(world)
        if has_world or up is None:  # The IMU is better than a vehicle's axis, but not a map's.
            up = find_up_in_tf(tree, sweep)
        pose = np.eye(4) if up is None else levelling_transform(up)

        is_deskewed = _can_deskew(sweep, motion)
        if is_deskewed:
            xyz = deskew_sweep(sweep, motion, pose, sweep.stamp)
        else:
            xyz = sweep.cloud.xyz @ pose[:3, :3].T
        is_posed = has_world and motion.covers(sweep.stamp, sweep.stamp)
        return LiveSweep(
            received=received.cloud,
            height=max(message.height, 1),
            header=message.header,
            stamp=sweep.stamp,
            frame=sweep.frame,
            valid_rows=valid_rows,
            upright=with_positions(sweep.cloud, xyz),
            upright_from_sensor=pose[:3, :3],
            is_levelled=is_levelled,
            is_deskewed=is_deskewed,
            times=sweep.times,
            world=world if has_world else None,
            world_from_sensor=motion.interpolate([sweep.stamp])[0] if is_posed else None,
            imu=imu,
            imu_position=imu_position,
        )


def _can_deskew(sweep: Sweep, motion: TransformChain) -> bool:
    """Return whether a sweep can be deskewed, and warn if not."""
    if sweep.times is None:
        if "optical" in sweep.frame:  # A camera takes all its points at once.
            return False
        fields = ", ".join(["x", "y", "z", *sweep.cloud.fields])
        reason = f"the points have no times that can be read; their fields are: {fields}"
    elif not motion.moves:
        reason = "there is no motion in tf"
    elif not motion.covers(*sweep_extent(sweep)):
        reason = "tf does not cover their times, and is not extrapolated"
    else:
        if sweep.time_shift:
            log.warning(
                "Some point times are on another clock, so their headers say when they start."
            )
        return True
    log.warning("Deskewing is off for some sweeps: %s.", reason)
    return False
