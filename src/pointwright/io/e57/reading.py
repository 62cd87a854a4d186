"""Reading the scans of an E57 file as one cloud, in the file's common frame."""

import logging
import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
from pye57 import libe57

from pointwright.cloud import PointCloud
from pointwright.errors import FileError
from pointwright.fields import choose_integer_type, make_unique_name
from pointwright.io.e57.nodes import (
    CARTESIAN,
    COLOUR,
    OWN_PREFIX,
    Node,
    choose_buffer_type,
    make_buffers,
    to_python,
)
from pointwright.io.e57.stations import SOURCE_KEY, E57Source, E57Station
from pointwright.io.reading import ReadRequest, check_width

log = logging.getLogger("pointwright")

SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
RETURN_NAMES = {"returnIndex": "return_number", "returnCount": "number_of_returns"}
_INVALID_FLAGS = {"intensity": "isIntensityInvalid", "timeStamp": "isTimeStampInvalid"}
# These describe the stored numbers, so the writer states them anew or leaves them out.
_NOT_KEPT = ("cartesianBounds", "intensityLimits", "colorLimits", "pointGroupingSchemes")
# Many writers give a scan's least and greatest intensity as its limits. Limits that have this
# share of their range in common are therefore taken to be one scale.
_SAME_SCALE_OVERLAP = 0.8

IntensityRange = tuple[float, float]


def read(path: Path, request: ReadRequest) -> Iterator[PointCloud]:
    """Yield the points of each scan in chunks, moved by its pose, with the fields of all scans."""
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
        # In files that pointwright wrote, rows without a position are kept.
        is_own_file = OWN_PREFIX in map(file.extensionsPrefix, range(file.extensionsCount()))
        types = _merge_field_types(scans)
        limits = _find_differing_limits(scans)
        if any(limits):
            log.info("The scans of %s differ in their intensity limits; each becomes 0 to 1.", path)
            types["intensity"] = np.promote_types(types["intensity"], np.float32)
        source = _describe_source(root, scans, path)
        invalid = 0
        for scan, station, count, scan_limits in zip(
            scans, source.stations, counts, limits, strict=True
        ):
            for columns in _read_columns(file, scan, request):
                xyz, valid = _compute_positions(columns)
                station.single_precision = xyz.dtype == np.float32
                xyz = station.to_file_frame(xyz, count)
                _calibrate(columns, scan_limits)
                fields = _convert_fields(columns, types, scan, len(xyz))
                cloud = PointCloud(
                    xyz, fields, crs=crs, name=str(path), metadata={SOURCE_KEY: source}
                )
                if not (is_own_file or valid.all()):
                    invalid += int(np.count_nonzero(~valid))
                    cloud = cloud.take(np.flatnonzero(valid))
                station.add_points(cloud.xyz)
                yield cloud
    if invalid:
        log.info("Not read: %s rows that %s marks as having no position.", f"{invalid:,}", path)


def _describe_source(root: Node, scans: list[Node], path: Path) -> E57Source:
    guid = to_python(root["guid"]) if root.isDefined("guid") else None
    images = len(root["images2D"]) if root.isDefined("images2D") else 0
    stations = [E57Station(to_python(scan, _NOT_KEPT)) for scan in scans]
    return E57Source(path.absolute(), guid, images, stations)


def _find_numeric_nodes(scan: Node) -> dict[str, Node]:
    """Return the nodes that describe a scan's numeric fields, and log its other fields."""
    prototype = libe57.StructureNode(scan["points"].prototype())
    check_width(len(prototype))
    kinds = libe57.FloatNode, libe57.IntegerNode, libe57.ScaledIntegerNode
    if others := [node.elementName() for node in prototype if not isinstance(node, kinds)]:
        log.warning("Not read, because they are not numbers: %s.", ", ".join(others))
    return {node.elementName(): node for node in prototype if isinstance(node, kinds)}


def _get_dtype(node: Node) -> np.dtype:
    if isinstance(node, libe57.IntegerNode):
        return choose_integer_type(node.minimum(), node.maximum())
    single = isinstance(node, libe57.FloatNode) and node.precision() == libe57.E57_SINGLE
    return np.dtype(np.float32 if single else np.float64)


def _merge_field_types(scans: list[Node]) -> dict[str, np.dtype]:
    """Return every field that any scan has, with a type that holds its values in all scans."""
    types: dict[str, np.dtype] = {}
    for scan in scans:
        nodes = _find_numeric_nodes(scan)
        axes = CARTESIAN if CARTESIAN[0] in nodes else SPHERICAL
        if not all(name in nodes for name in axes):
            raise ValueError("one of its scans has no coordinates")
        for name, node in nodes.items():
            own = _get_dtype(node)
            if name in COLOUR:
                own = np.dtype(np.uint8 if _find_full_scale(scan, name) == 255 else np.uint16)
            elif name == "returnIndex" and isinstance(node, libe57.IntegerNode):
                own = choose_integer_type(node.minimum(), min(node.maximum() + 1, 2**63 - 1))
            if name not in axes:
                types[name] = np.promote_types(types.get(name, own), own)
    return types


def _find_full_scale(scan: Node, channel: str) -> float:
    """Return the value of a colour channel at full brightness, from its limits or else its type."""
    limit = f"colorLimits/{channel}Maximum"
    if scan.isDefined("colorLimits") and scan.isDefined(limit) and to_python(scan[limit]) > 0:
        return float(to_python(scan[limit]))
    node = libe57.StructureNode(scan["points"].prototype())[channel]
    scaled = isinstance(node, libe57.ScaledIntegerNode)
    top = float(node.scaledMaximum() if scaled else node.maximum())
    if isinstance(node, libe57.IntegerNode):
        return top if 255 < top <= 65535 else 255
    return top if 1 < top <= 65535 else 1


def _find_differing_limits(scans: list[Node]) -> list[IntensityRange | None]:
    """Return each scan's intensity limits if the scans are on different scales, and else Nones."""
    limits = [_read_intensity_limits(scan) for scan in scans]
    if known := list(filter(None, limits)):
        lows, highs = np.transpose(known)
        if highs.min() - lows.max() < _SAME_SCALE_OVERLAP * (highs.max() - lows.min()):
            return limits
    return [None] * len(scans)


def _read_intensity_limits(scan: Node) -> IntensityRange | None:
    """Return the limits that a scan states, or else those of its field if that holds integers."""
    prototype = libe57.StructureNode(scan["points"].prototype())
    if not (prototype.isDefined("intensity") and scan["points"].childCount()):
        return None
    node, low, high = prototype["intensity"], 0, 0
    if scan.isDefined("intensityLimits"):
        stated = to_python(scan["intensityLimits"])
        low, high = stated.get("intensityMinimum", 0), stated.get("intensityMaximum", 0)
    elif isinstance(node, libe57.ScaledIntegerNode):
        low, high = node.scaledMinimum(), node.scaledMaximum()
    elif isinstance(node, libe57.IntegerNode):
        low, high = node.minimum(), node.maximum()
    # A wider range is that of the number's type, and says nothing about the sensor.
    return (low, high) if 0 < high - low < 2**31 else None


def _calibrate(columns: dict[str, np.ndarray], limits: IntensityRange | None) -> None:
    """Scale intensity by the limits to 0 to 1, and turn values flagged as invalid into NaN."""
    if limits is not None:
        columns["intensity"] = (columns["intensity"] - float(limits[0])) / (limits[1] - limits[0])
    for name, flag in _INVALID_FLAGS.items():
        if name in columns and flag in columns and columns[flag].any():
            nan = np.promote_types(columns[name].dtype, np.float32).type(np.nan)
            columns[name] = np.where(columns[flag], nan, columns[name])


def _read_columns(file: Node, scan: Node, request: ReadRequest) -> Iterator[dict[str, np.ndarray]]:
    """Yield the stored numeric fields of a scan in chunks, under their E57 names."""
    types = {
        name: choose_buffer_type(_get_dtype(node))
        for name, node in _find_numeric_nodes(scan).items()
    }
    count = scan["points"].childCount()
    if not count:
        yield {name: np.empty(0, dtype) for name, dtype in types.items()}
        return
    reader = None
    try:
        for size in request.chunk_sizes(count):
            if reader is None:
                arrays = {name: np.empty(size, dtype) for name, dtype in types.items()}
                reader = scan["points"].reader(make_buffers(file, arrays))
            if reader.read() != size:
                raise ValueError(f"its header says {count} points, and it holds fewer")
            yield arrays if size == count else {n: a[:size].copy() for n, a in arrays.items()}
    finally:
        if reader is not None:
            reader.close()


def _compute_positions(columns: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return (N, 3) positions in the scan's own frame, and (N,) whether each is a measurement."""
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
    return xyz, np.ones(len(xyz), bool) if state is None else state == 0


def _convert_fields(
    columns: dict[str, np.ndarray], types: dict[str, np.dtype], scan: Node, count: int
) -> dict[str, np.ndarray]:
    """Return the cloud's fields, with the given types and without the prefixes of extensions.

    A field that this scan lacks is NaN, or 0 for integers. Colour is scaled to its type's range.
    The return fields get their LAS names, and count from 1 as they do there.
    """
    fields: dict[str, np.ndarray] = {}
    for name, dtype in types.items():
        values = columns.get(name)
        if values is None:
            missing = {"returnIndex": 0, "returnCount": 1}.get(
                name, np.nan if dtype.kind == "f" else 0
            )
            values = np.full(count, missing, dtype)
        elif name in COLOUR and (gain := np.iinfo(dtype).max / _find_full_scale(scan, name)) != 1:
            values = np.rint(np.nan_to_num(values * gain)).clip(0, np.iinfo(dtype).max)
        flagged = name in _INVALID_FLAGS and values.dtype.kind == "f"
        values = values.astype(
            np.promote_types(dtype, np.float32) if flagged else dtype, copy=False
        )
        own_name = RETURN_NAMES.get(name, name.rpartition(":")[2])
        fields[make_unique_name(own_name, fields)] = values + 1 if name == "returnIndex" else values
    return fields
