"""The standard ROS messages. Only rosbags' types are used, which all its releases share.

TODO merged: `sensor_msgs/PointCloud2`, to and from a cloud.

TODO merged: Livox `CustomMsg`, as one array: a message library would make an object of each point.
"""

import math
import struct
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from pointwright.cloud import PointCloud
from pointwright.errors import DataError
from pointwright.fields import find_names, make_unique_name
from pointwright.io import colour
from pointwright.io.columns import AXES, build_table, select_numeric_columns
from pointwright.sensor.motion.tf import FrameTree
from pointwright.sensor.motion.trajectory import QUATERNION_SLACK
from pointwright.sensor.sweep import Sweep

CLOUD = "sensor_msgs/msg/PointCloud2"
IMU = "sensor_msgs/msg/Imu"
ODOMETRY = "nav_msgs/msg/Odometry"
POSE = "geometry_msgs/msg/PoseStamped"
TF = "tf2_msgs/msg/TFMessage"
OLD_TF = "tf/msg/tfMessage"
VELODYNE_SCAN = "velodyne_msgs/msg/VelodyneScan"
HEADER_BYTES = 272


@cache
def load_typestore(encoding: str) -> Any:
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
    store, type_name = load_typestore(encoding), TF if type_name == OLD_TF else type_name
    decode = store.deserialize_ros1 if encoding == "ros1" else store.deserialize_cdr
    return decode(memoryview(data), type_name)


def serialise(message: Any) -> bytes:
    return bytes(load_typestore("cdr").serialize_cdr(message, message.__msgtype__))


def build_message(type_name: str, *values: Any) -> Any:
    """A ROS 2 message, from its fields in order."""
    return load_typestore("cdr").types[type_name](*values)


def build_header(stamp: float, frame: str) -> Any:
    whole = int(stamp // 1)
    carry, nanoseconds = divmod(round((stamp - whole) * 1e9), 10**9)
    time = build_message("builtin_interfaces/msg/Time", whole + carry, nanoseconds)
    return build_message("std_msgs/msg/Header", time, frame)


def build_transform(stamp: float, parent: str, child: str, pose: Iterable[float]) -> Any:
    """A `TFMessage` of one link, from x, y, z, qx, qy, qz, qw."""
    x, y, z, *turn = pose
    shift = build_message("geometry_msgs/msg/Vector3", x, y, z)
    both = build_message(
        "geometry_msgs/msg/Transform", shift, build_message("geometry_msgs/msg/Quaternion", *turn)
    )
    link = build_message(
        "geometry_msgs/msg/TransformStamped", build_header(stamp, parent), child, both
    )
    return build_message(TF, [link])


def get_byte_order(data: bytes, encoding: str) -> str:
    return "<" if encoding == "ros1" or data[1] else ">"


def peek_header(data: bytes, encoding: str) -> tuple[float, str, int]:
    """The stamp, the frame and the header's end, from the start of a message that has one."""
    whole, nanoseconds, letters = struct.unpack_from(
        f"{get_byte_order(data, encoding)}iII", data, 4
    )
    frame = data[16 : 16 + letters].rstrip(b"\0").decode(errors="replace")
    return whole + nanoseconds * 1e-9, normalise_frame(frame), 16 + letters


def to_seconds(time: Any) -> float:
    return time.sec + time.nanosec * 1e-9


def normalise_frame(frame: str) -> str:
    """As in tf, a leading slash means nothing."""
    return frame.lstrip("/")


def to_pose_row(position: Any, turn: Any) -> tuple[float, ...]:
    return position.x, position.y, position.z, turn.x, turn.y, turn.z, turn.w


def add_transforms(tree: FrameTree, message: Any, static: bool) -> None:
    """Put the links of a `TFMessage` into the tree, except those that tf2 rejects."""
    for link in message.transforms:
        parent, child = normalise_frame(link.header.frame_id), normalise_frame(link.child_frame_id)
        pose = to_pose_row(link.transform.translation, link.transform.rotation)
        valid = math.isfinite(sum(pose)) and abs(math.hypot(*pose[3:]) - 1) < QUATERNION_SLACK
        if valid and parent and child and parent != child:
            tree.add(parent, child, None if static else to_seconds(link.header.stamp), pose)


_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "?"), 1))
# Only the first eight are known to every ROS release.
_CODES = {np.dtype(name): code for code, name in _TYPES.items() if code <= 8}
_FLOAT32_REACH = 2000.0
_PLAUSIBLE_METRES = 1e-6, 1e8
_BYTE_ORDER_PROBES = 200


def decode_cloud(message: Any, name: str) -> Sweep:
    """A row for each of the message's points, no-returns included."""
    columns = _read_columns(message, name)
    axes = [find_names(columns, [axis]) for axis in AXES]
    if not all(axes) and message.height * message.width:
        raise DataError(f"{name} has no x, y and z; it has: {', '.join(columns) or 'nothing'}")
    if all(axes) and _is_byte_swapped([columns[found[0]] for found in axes]):
        flag = "set on little" if message.is_bigendian else "not set on big"
        raise DataError(f"{name}: is_bigendian is {flag}-endian data; correct the driver's flag")
    xyz = np.empty((message.height * message.width, 3))
    with np.errstate(invalid="ignore"):
        single = True
        for index, found in enumerate(filter(None, axes)):
            xyz[:, index] = values = columns.pop(found[0])
            single &= values.itemsize <= 4
    for packed in find_names(columns, ["rgb", "rgba"])[:1]:
        if columns[packed].itemsize == 4 and columns[packed].ndim == 1:
            columns["rgb"] = colour.unpack_rgba(columns.pop(packed))[:, :3]
    cloud = PointCloud(xyz, columns, name=name)
    cloud.single_precision = single
    return Sweep(cloud, normalise_frame(message.header.frame_id), to_seconds(message.header.stamp))


def _is_byte_swapped(axes: list[np.ndarray]) -> bool:
    """Return whether far more of the coordinates are plausible in the opposite byte order."""
    probes = np.concatenate([axis[:: len(axis) // _BYTE_ORDER_PROBES + 1] for axis in axes])
    if probes.dtype.kind != "f":
        return False
    low, high = _PLAUSIBLE_METRES
    as_read, swapped = (
        np.count_nonzero((sizes > low) & (sizes < high))
        for sizes in (np.abs(probes), np.abs(probes.byteswap()))
    )
    return bool(swapped > 2 * as_read)


def _find_row_step(message: Any) -> int:
    """Return the bytes from one row to the next. Drivers often state another number."""
    packed, size = message.width * message.point_step, len(message.data)
    if message.height <= 1 or size == message.height * packed:
        return int(packed)
    if message.row_step == size and size % message.height == 0:
        return int(max(size // message.height, packed))
    return int(max(message.row_step, packed))


def _read_columns(message: Any, name: str) -> dict[str, np.ndarray]:
    height, width, step = message.height, message.width, message.point_step
    row_step = _find_row_step(message)
    if width and len(message.data) < (height - 1) * row_step + width * step:
        raise DataError(f"{name} claims {height} x {width} points, more than its data holds")
    columns: dict[str, np.ndarray] = {}
    for field in message.fields:
        if field.name in ("", "_"):  # PCL's padding.
            continue
        if field.datatype not in _TYPES:
            raise DataError(f"{name}: field '{field.name}' has the unknown type {field.datatype}")
        native, count = np.dtype(_TYPES[field.datatype]), max(field.count, 1)
        if field.offset + count * native.itemsize > step:
            raise DataError(f"{name}: field '{field.name}' lies outside a point's {step} bytes")
        values = np.empty((height, width, count), native)
        if values.size:
            stored = native.newbyteorder(">" if message.is_bigendian else "<")
            strides = (row_step, step, native.itemsize)
            values[:] = np.ndarray(values.shape, stored, message.data, field.offset, strides)
        columns[make_unique_name(field.name, columns)] = values.reshape(-1, *[count] * (count > 1))
    return columns


def encode_cloud(cloud: PointCloud, header: Any, height: int = 1) -> Any:
    """A ROS 2 message. Coordinates near the origin are float32, and 64-bit integers float64."""
    given = dict(cloud.fields)
    if "rgb" in given and given["rgb"].shape == cloud.xyz.shape:
        given["rgb"] = colour.pack_rgba(list(given["rgb"].T)).view(np.float32)
    columns = {
        name: values if values.dtype in _CODES else values.astype(np.float64)
        for name, values in select_numeric_columns(given, "PointCloud2").items()
    }
    far = not cloud.single_precision and (np.abs(cloud.xyz) > _FLOAT32_REACH).any()
    table = build_table(cloud.xyz if far else cloud.xyz.astype(np.float32), columns)
    fields = [
        build_message("sensor_msgs/msg/PointField", name, offset, _CODES[dtype], 1)
        for name, (dtype, offset, *_) in (table.dtype.fields or {}).items()
    ]
    width, step = len(cloud) // height, table.itemsize
    data, dense = table.view(np.uint8), bool(np.isfinite(cloud.xyz).all())
    return build_message(
        CLOUD, header, height, width, fields, False, step, width * step, data, dense
    )


def is_livox(type_name: str) -> bool:
    return type_name.startswith("livox") and type_name.endswith("/CustomMsg")


def decode_livox(data: bytes, encoding: str, name: str) -> Sweep:
    stamp, frame, at = peek_header(data, encoding)
    order, aligned = get_byte_order(data, encoding), encoding == "cdr"
    at += -(at - 4) % 8 * aligned
    timebase, count = struct.unpack_from(f"{order}Q8xI", data, at)
    bytes_ = [(field, "u1") for field in ("intensity", "tag", "line")]
    point = np.dtype([("offset_time", f"{order}u4"), ("xyz", f"{order}f4", 3), *bytes_])
    points = np.ndarray(count, point, data, at + 20, (point.itemsize + aligned,))
    fields = {field: points[field].copy() for field, _ in bytes_}
    fields["offset_time"] = points["offset_time"].astype(np.uint32)
    # The offsets count from the timebase. One that is far from the header is on another clock.
    start = timebase * 1e-9
    fields["time"] = (start if abs(start - stamp) < 1 else stamp) + fields["offset_time"] * 1e-9
    return Sweep(PointCloud(points["xyz"], fields, name=name), frame, stamp)
