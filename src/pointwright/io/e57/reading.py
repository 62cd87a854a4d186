"""From the scans of an E57 file to one cloud, in the file's common frame."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from pye57 import libe57

from pointwright.cloud import PointCloud
from pointwright.errors import FileError
from pointwright.fields import integer_type, unused_name
from pointwright.io.reading import Reading, check_width

log = logging.getLogger("pointwright")

CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
COLOUR = ("colorRed", "colorGreen", "colorBlue")
OWN_PREFIX = "pointwright"

Node = Any


def read(path: Path, reading: Reading) -> Iterator[PointCloud]:
    with closing(libe57.ImageFile(os.fsencode(path), "r")) as file:
        root = file.root()
        scans = list(root["data3D"]) if root.isDefined("data3D") else []
        if not scans:
            raise FileError(f"{path} holds no scans")
        counts = [scan["points"].childCount() for scan in scans]
        if not 0 <= min(counts) <= sum(counts) <= 8 * path.stat().st_size:
            raise ValueError(f"its header claims more than the file holds: {sum(counts)} points")
        crs = root["coordinateMetadata"].value() if root.isDefined("coordinateMetadata") else ""
        # Some writers put a word such as "local" there. E57's own unit is the metre.
        crs = crs.strip() if any(sign in crs for sign in "[:=") else None
        # In our own files, rows without a position keep their place.
        ours = OWN_PREFIX in map(file.extensionsPrefix, range(file.extensionsCount()))
        types = _field_types(scans)
        invalid = 0
        for scan in scans:
            for columns in _columns(file, scan, reading):
                xyz, valid = _positions(columns, scan)
                fields = _fields(columns, types, scan, len(xyz))
                cloud = PointCloud(xyz, fields, crs=crs, name=str(path))
                if not (ours or valid.all()):
                    invalid += int(np.count_nonzero(~valid))
                    cloud = cloud.take(np.flatnonzero(valid))
                yield cloud
    if invalid:
        log.info("Not read: %s rows that %s marks as having no position.", f"{invalid:,}", path)


def buffers_of(file: Node, arrays: Mapping[str, np.ndarray]) -> Node:
    """What libE57 reads into, or writes from. The arrays must outlive it."""
    buffers = libe57.VectorSourceDestBuffer()
    for name, array in arrays.items():
        buffers.append(libe57.SourceDestBuffer(file, name, array, len(array), True, True))
    return buffers


def buffer_type(dtype: np.dtype) -> np.dtype:
    """The binding takes types without a byte order, and wide integers only as `long long`."""
    return np.dtype("q" if dtype.kind in "iu" and dtype.itemsize > 2 else dtype.char)


def _numbers(scan: Node) -> dict[str, Node]:
    """The nodes that describe a scan's numeric fields."""
    prototype = libe57.StructureNode(scan["points"].prototype())
    check_width(len(prototype))
    kinds = libe57.FloatNode, libe57.IntegerNode, libe57.ScaledIntegerNode
    if others := [node.elementName() for node in prototype if not isinstance(node, kinds)]:
        log.warning("Not read, because they are not numbers: %s.", ", ".join(others))
    return {node.elementName(): node for node in prototype if isinstance(node, kinds)}


def _type_of(node: Node) -> np.dtype:
    if isinstance(node, libe57.IntegerNode):
        return integer_type(node.minimum(), node.maximum())
    single = isinstance(node, libe57.FloatNode) and node.precision() == libe57.E57_SINGLE
    return np.dtype(np.float32 if single else np.float64)


def _field_types(scans: list[Node]) -> dict[str, np.dtype]:
    """Every field that any scan has, with a type that holds it for all."""
    types: dict[str, np.dtype] = {}
    for scan in scans:
        nodes = _numbers(scan)
        axes = CARTESIAN if CARTESIAN[0] in nodes else SPHERICAL
        if not all(name in nodes for name in axes):
            raise ValueError("one of its scans has no coordinates")
        for name, node in nodes.items():
            own = _type_of(node)
            if name in COLOUR:
                own = np.dtype(np.uint8 if _brightest(scan, name) == 255 else np.uint16)
            if name not in axes:
                types[name] = np.promote_types(types.get(name, own), own)
    return types


def _brightest(scan: Node, channel: str) -> float:
    """The value that stands for a full channel."""
    limit = f"colorLimits/{channel}Maximum"
    if scan.isDefined("colorLimits") and scan.isDefined(limit) and _value(scan[limit]) > 0:
        return _value(scan[limit])
    node = libe57.StructureNode(scan["points"].prototype())[channel]
    scaled = isinstance(node, libe57.ScaledIntegerNode)
    top = float(node.scaledMaximum() if scaled else node.maximum())
    if isinstance(node, libe57.IntegerNode):
        return top if 255 < top <= 65535 else 255
    return top if 1 < top <= 65535 else 1


def _value(node: Node) -> float:
    return float(node.scaledValue() if isinstance(node, libe57.ScaledIntegerNode) else node.value())


def _columns(file: Node, scan: Node, reading: Reading) -> Iterator[dict[str, np.ndarray]]:
    types = {name: buffer_type(_type_of(node)) for name, node in _numbers(scan).items()}
    count = scan["points"].childCount()
    if not count:
        yield {name: np.empty(0, dtype) for name, dtype in types.items()}
        return
    reader = None
    try:
        for size in reading.sizes(count):
            if reader is None:
                arrays = {name: np.empty(size, dtype) for name, dtype in types.items()}
                reader = scan["points"].reader(buffers_of(file, arrays))
            if reader.read() != size:
                raise ValueError(f"its header says {count} points, and it holds fewer")
            yield arrays if size == count else {n: a[:size].copy() for n, a in arrays.items()}
    finally:
        if reader is not None:
            reader.close()


def _positions(columns: dict[str, np.ndarray], scan: Node) -> tuple[np.ndarray, np.ndarray]:
    """(N, 3) positions after the scan's pose, and (N,) whether each is a measurement."""
    if CARTESIAN[0] in columns:
        state = columns.get("cartesianInvalidState")
        xyz = np.column_stack([columns[name] for name in CARTESIAN])
    else:
        state = columns.get("sphericalInvalidState")
        distance, azimuth, elevation = (columns[name].astype(np.float64) for name in SPHERICAL)
        flat = distance * np.cos(elevation)
        xyz = np.column_stack(
            [flat * np.cos(azimuth), flat * np.sin(azimuth), distance * np.sin(elevation)]
        )
    rotation, translation = _pose(scan)
    if translation.any() or not np.array_equal(rotation, np.eye(3)):
        xyz = xyz @ rotation.T
        xyz += translation
    return xyz, np.ones(len(xyz), bool) if state is None else state == 0


def _pose(scan: Node) -> tuple[np.ndarray, np.ndarray]:
    def part(name: str, keys: str) -> np.ndarray:
        stated = scan.isDefined("pose") and scan["pose"].isDefined(name)
        return np.array([_value(scan["pose"][name][key]) if stated else 0.0 for key in keys])

    quaternion = part("rotation", "wxyz")
    w, *vector = quaternion / (np.linalg.norm(quaternion) or 1)
    cross = np.cross(np.eye(3), vector)
    return np.eye(3) + 2 * w * cross + 2 * cross @ cross, part("translation", "xyz")


def _fields(
    columns: dict[str, np.ndarray], types: dict[str, np.dtype], scan: Node, count: int
) -> dict[str, np.ndarray]:
    """The fields without their extensions' prefixes. One that this scan lacks is NaN, or 0."""
    fields: dict[str, np.ndarray] = {}
    for name, dtype in types.items():
        values = columns.get(name)
        if values is None:
            values = np.full(count, np.nan if dtype.kind == "f" else 0, dtype)
        elif name in COLOUR and (gain := np.iinfo(dtype).max / _brightest(scan, name)) != 1:
            values = np.rint(np.nan_to_num(values * gain)).clip(0, np.iinfo(dtype).max)
        fields[unused_name(name.rpartition(":")[2], fields)] = values.astype(dtype, copy=False)
    return fields
