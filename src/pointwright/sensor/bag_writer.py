"""Writing sweeps, their poses and an IMU's samples as a ROS 2 bag."""

from collections.abc import Iterable, Iterator
from heapq import merge
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.extras import require_extra
from pointwright.geometry.transforms import transforms_to_quaternions
from pointwright.io.atomic import atomic_write
from pointwright.sensor.times import TIME

_WORLD, _SENSOR, _IMU = "map", "lidar", "imu"
_EPOCH = 1_000_000_000.0
"""The seconds added to every time, because in tf a stamp of 0 asks for the latest pose."""
_LATCHED = "- history: 1\n  depth: 1\n  reliability: 1\n  durability: 1\n" + "".join(
    [
        *(
            f"  {name}:\n    sec: 0\n    nsec: 0\n"
            for name in ("deadline", "lifespan", "liveliness_lease_duration")
        ),
        "  liveliness: 1\n  avoid_ros_namespace_conventions: false",
    ]
)
"""The QoS of `/tf_static`, without which a player's late subscribers would miss it."""

PosedSweep = tuple[PointCloud, np.ndarray, np.ndarray | None]


class ImuStream(NamedTuple):
    """An IMU's (4, 4) mounting, and its samples as the rows that `ros.build_imu` takes."""

    imu_from_lidar: np.ndarray
    samples: Iterable[np.ndarray]


class _Entry(NamedTuple):
    time: float
    topic: str
    message: Any


def write_bag(path: Path, sweeps: Iterable[PosedSweep], imu: ImuStream | None = None) -> None:
    """Write an MCAP file with the topics `/points`, `/tf`, and for an `imu`, `/imu` and its tf.

    Each sweep is a cloud in the sensor's frame with a field `time` in seconds, (K,) times on the
    same clock from the sweep's start to its end, and (K, 4, 4) `map_from_sensor` at those times,
    or None to write no poses.
    """
    require_extra("recordings")
    from mcap.writer import CompressionType, Writer

    from pointwright.sensor.drivers import ros

    entries = merge(_iter_sweeps(sweeps), _iter_imu(imu) if imu else (), key=lambda e: e.time)
    with atomic_write(path) as temporary, temporary.open("wb") as stream:
        writer = Writer(stream, compression=CompressionType.NONE)
        writer.start("ros2", "pointwright")
        channels: dict[str, int] = {}
        for time, topic, message in entries:
            if topic not in channels:
                name = message.__msgtype__
                text, _ = ros.load_typestore("cdr").generate_msgdef(name, ros_version=2)
                schema = writer.register_schema(name, "ros2msg", text.encode())
                qos = {"offered_qos_profiles": _LATCHED if topic == "/tf_static" else ""}
                channels[topic] = writer.register_channel(topic, "cdr", schema, qos)
            logged = round((_EPOCH + time) * 1e9)
            writer.add_message(channels[topic], logged, ros.serialise(message), logged)
        writer.finish()


def _iter_sweeps(sweeps: Iterable[PosedSweep]) -> Iterator[_Entry]:
    from pointwright.sensor.drivers import ros

    latest_pose_time = -np.inf
    for cloud, times, map_from_sensor in sweeps:
        poses = () if map_from_sensor is None else transforms_to_quaternions(map_from_sensor)
        for time, pose in zip(times, poses, strict=False):
            if time > latest_pose_time + 1e-6:
                yield _Entry(time, "/tf", ros.build_transform(_EPOCH + time, _WORLD, _SENSOR, pose))
                latest_pose_time = time
        fields = {**cloud.fields, TIME: (cloud.fields[TIME] - times[0]).astype(np.float32)}
        header = ros.build_header(_EPOCH + times[0], _SENSOR)
        yield _Entry(times[-1], "/points", ros.encode_cloud(PointCloud(cloud.xyz, fields), header))


def _iter_imu(imu: ImuStream) -> Iterator[_Entry]:
    from pointwright.sensor.drivers import ros

    mounting = transforms_to_quaternions(np.linalg.inv(imu.imu_from_lidar)[None])[0]
    for number, (time, *readings) in enumerate(imu.samples):
        if number == 0:
            yield _Entry(time, "/tf_static", ros.build_transform(_EPOCH, _SENSOR, _IMU, mounting))
        yield _Entry(time, "/imu", ros.build_imu([_EPOCH + time, *readings], _IMU))
