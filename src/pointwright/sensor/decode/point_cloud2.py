"""`sensor_msgs/PointCloud2`, to and from a cloud."""

from typing import Any

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError
from pointwright.fields import matching, unused_name
from pointwright.io import colour
from pointwright.io.columns import AXES, as_table, numeric_columns
from pointwright.sensor.decode.ros_types import CLOUD, build, frame_name, seconds
from pointwright.sensor.sweep import Sweep

_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "?"), 1))
# Only the first eight are known to every ROS release.
_CODES = {np.dtype(name): code for code, name in _TYPES.items() if code <= 8}
_FLOAT32_REACH = 2000.0
_PLAUSIBLE_METRES = 1e-6, 1e8
_BYTE_ORDER_PROBES = 200


def decode(message: Any, name: str) -> Sweep:
    """A row for each of the message's points, no-returns included."""
    columns = _columns(message, name)
    axes = [matching(columns, [axis]) for axis in AXES]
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
    for packed in matching(columns, ["rgb", "rgba"])[:1]:
        if columns[packed].itemsize == 4 and columns[packed].ndim == 1:
            columns["rgb"] = colour.unpacked(columns.pop(packed))[:, :3]
    cloud = PointCloud(xyz, columns, name=name)
    cloud.single_precision = single
    return Sweep(cloud, frame_name(message.header.frame_id), seconds(message.header.stamp))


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


def _columns(message: Any, name: str) -> dict[str, np.ndarray]:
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
        columns[unused_name(field.name, columns)] = values.reshape(-1, *[count] * (count > 1))
    return columns


def encode(cloud: PointCloud, header: Any, height: int = 1) -> Any:
    """A ROS 2 message. Coordinates near the origin are float32, and 64-bit integers float64."""
    given = dict(cloud.fields)
    if "rgb" in given and given["rgb"].shape == cloud.xyz.shape:
        given["rgb"] = colour.packed(list(given["rgb"].T)).view(np.float32)
    columns = {
        name: values if values.dtype in _CODES else values.astype(np.float64)
        for name, values in numeric_columns(given, "PointCloud2").items()
    }
    far = not cloud.single_precision and (np.abs(cloud.xyz) > _FLOAT32_REACH).any()
    table = as_table(cloud.xyz if far else cloud.xyz.astype(np.float32), columns)
    fields = [
        build("sensor_msgs/msg/PointField", name, offset, _CODES[dtype], 1)
        for name, (dtype, offset, *_) in (table.dtype.fields or {}).items()
    ]
    width, step = len(cloud) // height, table.itemsize
    data, dense = table.view(np.uint8), bool(np.isfinite(cloud.xyz).all())
    return build(CLOUD, header, height, width, fields, False, step, width * step, data, dense)
