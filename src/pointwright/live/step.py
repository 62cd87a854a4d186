"""What the node hands to a step for each sweep, and what a step must offer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.sensor.drivers import ros
from pointwright.sensor.sweep import with_positions
from pointwright.valid import find_valid_rows

Messages = Mapping[str, Any]
"""ROS messages, by the names that `LiveStep.topics` gives their topics."""


@dataclass(frozen=True)
class LiveSweep:
    """One `PointCloud2`, and what tf and the IMU tell of it.

    Attributes:
        received: every row of the message, in the sensor's frame.
        height: the number of rows of an organised cloud, or 1.
        header, stamp, frame: the message's `Header`, its time in seconds and its frame.
        valid_rows: the N rows of `received` that have a position.
        upright: those rows, deskewed if `is_deskewed`, with z up and the sensor at the origin.
        upright_from_sensor: (3, 3) the rotation that made z point up.
        is_levelled: whether tf or the IMU told which way is up. If not, it is assumed.
        times: (N,) the time of each point of `upright` on the clock of `stamp`, if they have any.
        world: the frame of tf that stands still, if there is one.
        world_from_sensor: (4, 4) the sensor's pose in it at `stamp`, if tf covers that time.
        imu: (K, 7) the readings since the last sweep that was handed over: the time, and the
            force in m/s² or g and the rate in rad/s along the sensor's axes.
        imu_position: (3,) where the IMU is in the sensor's frame.
    """

    received: PointCloud
    height: int
    header: Any
    stamp: float
    frame: str
    valid_rows: np.ndarray | slice
    upright: PointCloud
    upright_from_sensor: np.ndarray
    is_levelled: bool = False
    is_deskewed: bool = False
    times: np.ndarray | None = None
    world: str | None = None
    world_from_sensor: np.ndarray | None = None
    imu: np.ndarray = field(default_factory=lambda: np.empty((0, 7)))
    imu_position: np.ndarray = field(default_factory=lambda: np.zeros(3))

    @classmethod
    def from_cloud(
        cls,
        cloud: PointCloud,
        stamp: float,
        frame: str = "lidar",
        world_from_sensor: np.ndarray | None = None,
    ) -> "LiveSweep":
        """Return the sweep of a cloud that needs no deskewing, with its pose in `map` if given."""
        rows = find_valid_rows(cloud.xyz)
        is_posed = world_from_sensor is not None
        rotation = np.eye(3) if world_from_sensor is None else world_from_sensor[:3, :3]
        valid = cloud.take(rows)
        return cls(
            received=cloud,
            height=1,
            header=ros.build_header(stamp, frame),
            stamp=stamp,
            frame=frame,
            valid_rows=rows,
            upright=with_positions(valid, valid.xyz @ rotation.T),
            upright_from_sensor=rotation,
            is_levelled=is_posed,
            world="map" if is_posed else None,
            world_from_sensor=world_from_sensor,
        )


class LiveStep(ABC):
    """The work of a node: it turns sweeps into messages. One thread calls all its methods."""

    result: str
    """The last part of the default output topic, such as "labelled"."""
    topics: Mapping[str, str]
    """The type of each topic. "" is the output topic, "a" lies below it, and "/a" is absolute."""

    @abstractmethod
    def process(self, sweep: LiveSweep) -> Messages:
        """Return what to publish for a sweep. A `PointwrightError` counts the sweep as failed."""

    def report_silence(self, seconds: float) -> Messages:
        """Return what to publish, once a second, when no sweep has come for that long.

        It is also called at the end of the run, with 0, for what the step still holds.
        """
        return {}

    def warm_up(self) -> None:  # noqa: B027
        """Load what the first sweeps would otherwise wait for."""

    def close(self) -> None:  # noqa: B027
        """Release what the step holds. It is called however the run ends."""

    def summarise(self) -> dict[str, Any]:
        """Return what the step adds to the result of the run."""
        return {}
