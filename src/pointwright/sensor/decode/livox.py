"""Livox `CustomMsg`, as one array: a message library would make an object of each point."""

import struct

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.sensor.decode.ros_types import byte_order, peek_header
from pointwright.sensor.sweep import Sweep


def is_livox(type_name: str) -> bool:
    return type_name.startswith("livox") and type_name.endswith("/CustomMsg")


def decode(data: bytes, encoding: str, name: str) -> Sweep:
    stamp, frame, at = peek_header(data, encoding)
    order, aligned = byte_order(data, encoding), encoding == "cdr"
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
