"""Writing sweeps and their poses as a ROS 2 bag."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.extras import require_extra
from pointwright.io.atomic import atomic_write
from pointwright.sensor.motion.trajectory import pose_rows
from pointwright.sensor.times import TIME

_WORLD, _SENSOR = "map", "lidar"
_EPOCH = 1_000_000_000.0
"""Added to every time, because tf takes a stamp of 0 for the latest."""


def write_bag(path: Path, sweeps: Iterable[tuple[PointCloud, np.ndarray, np.ndarray]]) -> None:
    """Write an MCAP file with the topics `/points` and `/tf`.

    Each sweep is a cloud in the sensor's frame with a field `time` in seconds, (K,) times on the
    same clock from the sweep's start to its end, and (K, 4, 4) `map_from_sensor` at those times.
    """
    require_extra("recordings")
    from mcap.writer import CompressionType, Writer

    from pointwright.sensor.drivers import ros
    from pointwright.sensor.drivers import ros as point_cloud2

    with atomic_write(path) as temporary, temporary.open("wb") as stream:
        writer = Writer(stream, compression=CompressionType.NONE)
        writer.start("ros2", "pointwright")
        channels = {}
        for topic, kind in (("/points", ros.CLOUD), ("/tf", ros.TF)):
            text, _ = ros.load_typestore("cdr").generate_msgdef(kind, ros_version=2)
            schema = writer.register_schema(kind, "ros2msg", text.encode())
            channels[kind] = writer.register_channel(
                topic, "cdr", schema, {"offered_qos_profiles": ""}
            )

        def write(message: Any, time: float) -> None:
            logged = round((_EPOCH + time) * 1e9)
            writer.add_message(
                channels[message.__msgtype__], logged, ros.serialise(message), logged
            )

        written = -np.inf
        for cloud, times, map_from_sensor in sweeps:
            for time, pose in zip(times, pose_rows(map_from_sensor), strict=True):
                if time > written + 1e-6:
                    write(ros.build_transform(_EPOCH + time, _WORLD, _SENSOR, pose), time)
                    written = time
            fields = {**cloud.fields, TIME: (cloud.fields[TIME] - times[0]).astype(np.float32)}
            header = ros.build_header(_EPOCH + times[0], _SENSOR)
            write(point_cloud2.encode_cloud(PointCloud(cloud.xyz, fields), header), times[-1])
        writer.finish()
