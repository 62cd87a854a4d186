"""Writing sweeps and their poses as a ROS 2 bag."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.extras import require_extra
from pointwright.geometry.transforms import transforms_to_quaternions
from pointwright.io.atomic import atomic_write
from pointwright.sensor.times import TIME

_WORLD, _SENSOR = "map", "lidar"
_EPOCH = 1_000_000_000.0
"""The seconds added to every time, because in tf a stamp of 0 asks for the latest pose."""


def write_bag(path: Path, sweeps: Iterable[tuple[PointCloud, np.ndarray, np.ndarray]]) -> None:
    """Write an MCAP file with the topics `/points` and `/tf`.

    Each sweep is a cloud in the sensor's frame with a field `time` in seconds, (K,) times on the
    same clock from the sweep's start to its end, and (K, 4, 4) `map_from_sensor` at those times.
    """
    require_extra("recordings")
    from mcap.writer import CompressionType, Writer

    from pointwright.sensor.drivers import ros

    with atomic_write(path) as temporary, temporary.open("wb") as stream:
        writer = Writer(stream, compression=CompressionType.NONE)
        writer.start("ros2", "pointwright")
        channels = {}
        for topic, type_name in (("/points", ros.CLOUD), ("/tf", ros.TF)):
            text, _ = ros.load_typestore("cdr").generate_msgdef(type_name, ros_version=2)
            schema = writer.register_schema(type_name, "ros2msg", text.encode())
            channels[type_name] = writer.register_channel(
                topic, "cdr", schema, {"offered_qos_profiles": ""}
            )

        def write(message: Any, time: float) -> None:
            logged = round((_EPOCH + time) * 1e9)
            writer.add_message(
                channels[message.__msgtype__], logged, ros.serialise(message), logged
            )

        latest_pose_time = -np.inf
        for cloud, times, map_from_sensor in sweeps:
            for time, pose in zip(times, transforms_to_quaternions(map_from_sensor), strict=True):
                if time > latest_pose_time + 1e-6:
                    write(ros.build_transform(_EPOCH + time, _WORLD, _SENSOR, pose), time)
                    latest_pose_time = time
            fields = {**cloud.fields, TIME: (cloud.fields[TIME] - times[0]).astype(np.float32)}
            header = ros.build_header(_EPOCH + times[0], _SENSOR)
            write(ros.encode_cloud(PointCloud(cloud.xyz, fields), header), times[-1])
        writer.finish()
