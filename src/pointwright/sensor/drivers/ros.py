"""ROS messages: serialising the standard types, and converting clouds to and from sweeps.

Of the rosbags library, only the type system is used, because all its releases share that.
An `encoding` is "ros1", or "cdr" for ROS 2.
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
"""Enough for a header whose frame has a name of 256 bytes."""


@cache
def load_typestore(encoding: str) -> Any:
    """Return rosbags' store of the standard types, with those of tf and Velodyne added."""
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
    """Return the message that these bytes hold, as an object with its fields."""
    store, type_name = load_typestore(encoding), TF if type_name == OLD_TF else type_name
    decode = store.deserialize_ros1 if encoding == "ros1" else store.deserialize_cdr
    return decode(memoryview(data), type_name)


def serialise(message: Any) -> bytes:
    """Return the bytes of a ROS 2 message."""
    return bytes(load_typestore("cdr").serialize_cdr(message, message.__msgtype__))


def build_message(type_name: str, *values: Any) -> Any:
    """Return a ROS 2 message, from the values of its fields in order."""
    return load_typestore("cdr").types[type_name](*values)


def build_header(stamp: float, frame: str) -> Any:
    """Return a `Header` with a stamp in seconds."""
    whole = int(stamp // 1)
    carry, nanoseconds = divmod(round((stamp - whole) * 1e9), 10**9)
    time = build_message("builtin_interfaces/msg/Time", whole + carry, nanoseconds)
    return build_message("std_msgs/msg/Header", time, frame)


def build_transform(stamp: float, parent: str, child: str, pose: Iterable[float]) -> Any:
    """Return a `TFMessage` of one link, whose pose is x, y, z, qx, qy, qz, qw."""
    x, y, z, *quaternion = pose
    translation = build_message("geometry_msgs/msg/Vector3", x, y, z)
    transform = build_message(
        "geometry_msgs/msg/Transform",
        translation,
        build_message("geometry_msgs/msg/Quaternion", *quaternion),
    )
    link = build_message(
        "geometry_msgs/msg/TransformStamped", build_header(stamp, parent), child, transform
    )
    return build_message(TF, [link])


def build_imu(row: Iterable[float], frame: str) -> Any:
    """Return an `Imu` without an orientation, from the seven numbers of `flatten_imu`."""
    stamp, *readings = row
    force, turning = (
        build_message("geometry_msgs/msg/Vector3", *part) for part in (readings[:3], readings[3:])
    )
    orientation = build_message("geometry_msgs/msg/Quaternion", 0.0, 0.0, 0.0, 1.0)
    absent, unknown = np.append(-1.0, np.zeros(8)), np.zeros(9)
    header = build_header(stamp, frame)
    return build_message(IMU, header, orientation, absent, turning, unknown, force, unknown)


def flatten_imu(message: Any) -> tuple[float, ...]:
    """Return the stamp, the acceleration and the angular velocity of an `Imu`, as seven numbers."""
    force, turning = message.linear_acceleration, message.angular_velocity
    stamp = to_seconds(message.header.stamp)
    return stamp, force.x, force.y, force.z, turning.x, turning.y, turning.z


def get_byte_order(data: bytes, encoding: str) -> str:
    """Return "<" or ">" for the numbers of a serialised message."""
    return "<" if encoding == "ros1" or data[1] else ">"


def peek_header(data: bytes, encoding: str) -> tuple[float, str, int]:
    """Return the stamp, the frame and the offset of the header's end, from a message's start."""
    whole, nanoseconds, letters = struct.unpack_from(
        f"{get_byte_order(data, encoding)}iII", data, 4
    )
    frame = data[16 : 16 + letters].rstrip(b"\0").decode(errors="replace")
    return whole + nanoseconds * 1e-9, normalise_frame(frame), 16 + letters


def to_seconds(time: Any) -> float:
    """Return a `Time` message in seconds."""
    return time.sec + time.nanosec * 1e-9


def normalise_frame(frame: str) -> str:
    """Return a frame's name without a leading slash, which means nothing in tf."""
    return frame.lstrip("/")


def flatten_pose(position: Any, rotation: Any) -> tuple[float, ...]:
    """Return x, y, z, qx, qy, qz, qw from the messages of a position and a quaternion."""
    return position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w


def add_transforms(tree: FrameTree, message: Any, static: bool) -> None:
    """Put the links of a `TFMessage` into the tree, except those that tf2 rejects."""
    for link in message.transforms:
        parent, child = normalise_frame(link.header.frame_id), normalise_frame(link.child_frame_id)
        pose = flatten_pose(link.transform.translation, link.transform.rotation)
        valid = math.isfinite(sum(pose)) and abs(math.hypot(*pose[3:]) - 1) < QUATERNION_SLACK
        if valid and parent and child and parent != child:
            tree.add_pose(parent, child, None if static else to_seconds(link.header.stamp), pose)


# sensor_msgs/PointCloud2.

_FIELD_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "?"), 1))
# Only the first eight are known to every ROS release.
_FIELD_CODES = {np.dtype(name): code for code, name in _FIELD_TYPES.items() if code <= 8}
_FLOAT32_REACH = 2000.0
"""The metres from the origin within which coordinates are sent in single precision."""
_PLAUSIBLE_METRES = 1e-6, 1e8
_BYTE_ORDER_PROBES = 200


def decode_cloud(message: Any, name: str) -> Sweep:
    """Return a `PointCloud2` as a sweep with all its rows, including those without a return.

    Raises:
        DataError: it has no coordinates, or its layout or byte order does not fit its data.
    """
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
    """Return whether is_far more of the coordinates are plausible in the opposite byte order."""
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
    """Return each field of a `PointCloud2`, as (N,) or (N, count) in native byte order."""
    height, width, step = message.height, message.width, message.point_step
    row_step = _find_row_step(message)
    if width and len(message.data) < (height - 1) * row_step + width * step:
        raise DataError(f"{name} claims {height} x {width} points, more than its data holds")
    columns: dict[str, np.ndarray] = {}
    for field in message.fields:
        if field.name in ("", "_"):  # PCL's padding.
            continue
        if field.datatype not in _FIELD_TYPES:
            raise DataError(f"{name}: field '{field.name}' has the unknown type {field.datatype}")
        native, count = np.dtype(_FIELD_TYPES[field.datatype]), max(field.count, 1)
        if field.offset + count * native.itemsize > step:
            raise DataError(f"{name}: field '{field.name}' lies outside a point's {step} bytes")
        values = np.empty((height, width, count), native)
        if values.size:
            stored = native.newbyteorder(">" if message.is_bigendian else "<")
            strides = (row_step, step, native.itemsize)
            values[:] = np.ndarray(values.shape, stored, message.data, field.offset, strides)
        shape = (-1, count) if count > 1 else (-1,)
        columns[make_unique_name(field.name, columns)] = values.reshape(shape)
    return columns


def encode_cloud(cloud: PointCloud, header: Any, height: int = 1) -> Any:
    """Return the cloud as a ROS 2 `PointCloud2` of `height` rows.

    Coordinates near the origin become float32. Fields of a type that ROS lacks, such as 64-bit
    integers, become float64.
    """
    fields_to_send = dict(cloud.fields)
    if "rgb" in fields_to_send and fields_to_send["rgb"].shape == cloud.xyz.shape:
        fields_to_send["rgb"] = colour.pack_rgba(list(fields_to_send["rgb"].T)).view(np.float32)
    columns = {
        name: values if values.dtype in _FIELD_CODES else values.astype(np.float64)
        for name, values in select_numeric_columns(fields_to_send, "PointCloud2").items()
    }
    is_far = not cloud.single_precision and (np.abs(cloud.xyz) > _FLOAT32_REACH).any()
    table = build_table(cloud.xyz if is_far else cloud.xyz.astype(np.float32), columns)
    fields = [
        build_message("sensor_msgs/msg/PointField", name, offset, _FIELD_CODES[dtype], 1)
        for name, (dtype, offset, *_) in (table.dtype.fields or {}).items()
    ]
    width, step = len(cloud) // height, table.itemsize
    data, dense = table.view(np.uint8), bool(np.isfinite(cloud.xyz).all())
    return build_message(
        CLOUD, header, height, width, fields, False, step, width * step, data, dense
    )


# Livox's CustomMsg.


def is_livox(type_name: str) -> bool:
    """Return whether the type is the `CustomMsg` of one of Livox's drivers."""
    return type_name.startswith("livox") and type_name.endswith("/CustomMsg")


def decode_livox(data: bytes, encoding: str, name: str) -> Sweep:
    """Return a serialised `CustomMsg` as a sweep.

    The points are read as one array, where a message library would make an object of each.
    """
    stamp, frame, at = peek_header(data, encoding)
    order, padding = get_byte_order(data, encoding), 0
    if encoding == "cdr":  # It aligns the timebase to 8 bytes, and each point to 4.
        at += -(at - 4) % 8
        padding = 1
    timebase, count = struct.unpack_from(f"{order}Q8xI", data, at)
    byte_fields = [(field, "u1") for field in ("intensity", "tag", "line")]
    point = np.dtype([("offset_time", f"{order}u4"), ("xyz", f"{order}f4", 3), *byte_fields])
    points = np.ndarray(count, point, data, at + 20, (point.itemsize + padding,))
    fields = {field: points[field].copy() for field, _ in byte_fields}
    fields["offset_time"] = points["offset_time"].astype(np.uint32)
    # The offsets count from the timebase. One that is is_far from the header is on another clock.
    start = timebase * 1e-9
    fields["time"] = (start if abs(start - stamp) < 1 else stamp) + fields["offset_time"] * 1e-9
    return Sweep(PointCloud(points["xyz"], fields, name=name), frame, stamp)
