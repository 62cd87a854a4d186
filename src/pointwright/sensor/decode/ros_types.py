"""The standard ROS messages. Only rosbags' types are used, which all its releases share."""

import math
import struct
from collections.abc import Iterable
from functools import cache
from typing import Any

from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from pointwright.sensor.motion.frames import FrameTree
from pointwright.sensor.motion.trajectory import QUATERNION_SLACK

CLOUD = "sensor_msgs/msg/PointCloud2"
IMU = "sensor_msgs/msg/Imu"
ODOMETRY = "nav_msgs/msg/Odometry"
POSE = "geometry_msgs/msg/PoseStamped"
TF = "tf2_msgs/msg/TFMessage"
OLD_TF = "tf/msg/tfMessage"
VELODYNE_SCAN = "velodyne_msgs/msg/VelodyneScan"
HEADER_BYTES = 272


@cache
def typestore(encoding: str) -> Any:
    store = get_typestore(Stores.ROS1_NOETIC if encoding == "ros1" else Stores.ROS2_HUMBLE)
    definitions = {
        TF: "geometry_msgs/TransformStamped[] transforms",
        "velodyne_msgs/msg/VelodynePacket": "builtin_interfaces/Time stamp\nuint8[1206] data",
        VELODYNE_SCAN: "std_msgs/Header header\nvelodyne_msgs/VelodynePacket[] packets",
    }
    for name, text in definitions.items():
        if name not in store.types:
            store.register(get_types_from_msg(text, name))
    return store


def deserialise(data: bytes, type_name: str, encoding: str) -> Any:
    store, type_name = typestore(encoding), TF if type_name == OLD_TF else type_name
    decode = store.deserialize_ros1 if encoding == "ros1" else store.deserialize_cdr
    return decode(memoryview(data), type_name)


def serialise(message: Any) -> bytes:
    return bytes(typestore("cdr").serialize_cdr(message, message.__msgtype__))


def build(type_name: str, *values: Any) -> Any:
    """A ROS 2 message, from its fields in order."""
    return typestore("cdr").types[type_name](*values)


def build_header(stamp: float, frame: str) -> Any:
    whole = int(stamp // 1)
    carry, nanoseconds = divmod(round((stamp - whole) * 1e9), 10**9)
    time = build("builtin_interfaces/msg/Time", whole + carry, nanoseconds)
    return build("std_msgs/msg/Header", time, frame)


def build_transform(stamp: float, parent: str, child: str, pose: Iterable[float]) -> Any:
    """A `TFMessage` of one link, from x, y, z, qx, qy, qz, qw."""
    x, y, z, *turn = pose
    shift = build("geometry_msgs/msg/Vector3", x, y, z)
    both = build("geometry_msgs/msg/Transform", shift, build("geometry_msgs/msg/Quaternion", *turn))
    link = build("geometry_msgs/msg/TransformStamped", build_header(stamp, parent), child, both)
    return build(TF, [link])


def byte_order(data: bytes, encoding: str) -> str:
    return "<" if encoding == "ros1" or data[1] else ">"


def peek_header(data: bytes, encoding: str) -> tuple[float, str, int]:
    """The stamp, the frame and the header's end, from the start of a message that has one."""
    whole, nanoseconds, letters = struct.unpack_from(f"{byte_order(data, encoding)}iII", data, 4)
    frame = data[16 : 16 + letters].rstrip(b"\0").decode(errors="replace")
    return whole + nanoseconds * 1e-9, frame_name(frame), 16 + letters


def seconds(time: Any) -> float:
    return time.sec + time.nanosec * 1e-9


def frame_name(frame: str) -> str:
    """As in tf, a leading slash means nothing."""
    return frame.lstrip("/")


def pose_numbers(position: Any, turn: Any) -> tuple[float, ...]:
    return position.x, position.y, position.z, turn.x, turn.y, turn.z, turn.w


def add_transforms(tree: FrameTree, message: Any, static: bool) -> None:
    """Put the links of a `TFMessage` into the tree, except those that tf2 rejects."""
    for link in message.transforms:
        parent, child = frame_name(link.header.frame_id), frame_name(link.child_frame_id)
        pose = pose_numbers(link.transform.translation, link.transform.rotation)
        valid = math.isfinite(sum(pose)) and abs(math.hypot(*pose[3:]) - 1) < QUATERNION_SLACK
        if valid and parent and child and parent != child:
            tree.add(parent, child, None if static else seconds(link.header.stamp), pose)
