"""Writing a cloud as E57, in metres. Fields that E57 does not name go into an extension."""

import logging
import os
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
from pye57 import libe57

from pointwright.cloud import PointCloud
from pointwright.errors import DataError, FileError
from pointwright.fields import find_names, is_numeric_column
from pointwright.io import colour
from pointwright.io.atomic import atomic_write
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.columns import (
    build_table,
    drop_huge_integers,
    float32_errors,
    is_whole_within,
    narrow_xyz,
    sanitize_names,
    select_numeric_columns,
    stack_columns,
)
from pointwright.io.e57.nodes import (
    CARTESIAN,
    COLOUR,
    OWN_PREFIX,
    Node,
    append_child,
    choose_buffer_type,
    make_buffers,
    set_children,
    to_python,
)
from pointwright.io.e57.reading import RETURN_NAMES
from pointwright.io.e57.stations import SOURCE_KEY, E57Source, E57Station
from pointwright.io.units import convert_crs_to_metres, get_unit_lengths

log = logging.getLogger("pointwright")

_STATE = "cartesianInvalidState"
_PTX_STATION = "scan_index"
_NO_POSITION = 2
_STANDARD = (
    *COLOUR, _STATE, "intensity", "rowIndex", "columnIndex", "returnCount", "returnIndex",
    "timeStamp", "isIntensityInvalid", "isColorInvalid", "isTimeStampInvalid",
)  # fmt: skip
_NOT_IN_A_NAME = r"[^A-Za-z0-9_.-]|^(?=[0-9.-])"
_BUFFER_POINTS = 65_536
_POSE_NOISE = 1e-8  # In metres: the most that applying and undoing a pose moves a point.


class _RowQueue:
    """Gives the rows of consecutive tables in order, any number at a time."""

    def __init__(self, tables: Iterator[np.ndarray]) -> None:
        self._tables, self._rest = tables, np.empty(0)

    def take(self, count: int) -> Iterator[np.ndarray]:
        """Yield the next `count` rows, in pieces that fit libE57's buffers."""
        while count:
            if not len(self._rest):
                self._rest = next(self._tables)
            rows, self._rest = np.split(self._rest, [min(count, _BUFFER_POINTS)])
            count -= len(rows)
            yield rows


def write(scan: ChunkedCloud, path: Path) -> None:
    """Write the scan as E57, with one E57 scan for each station of an E57 or PTX source.

    Raises:
        DataError: if the coordinates are in degrees.
    """
    lengths = get_unit_lengths(scan.summary)
    if lengths is None:
        raise DataError(
            f"cannot write {path}: E57 is in metres, and {scan.summary.name} is in degrees; "
            "reproject it, or write .laz or .ply"
        )
    if (lengths != 1).any():
        log.warning("E57 is in metres, so the coordinates are converted to metres.")
    with atomic_write(path) as temporary:
        try:
            file = libe57.ImageFile(os.fsencode(temporary), "w")
            try:
                _write_file(file, scan, lengths)
                file.close()
            finally:
                file.cancel()  # Does nothing once the file is closed.
        except libe57.E57Exception as error:
            raise FileError(f"cannot write {path}: {str(error).splitlines()[0]}") from error


def _write_file(file: Node, scan: ChunkedCloud, lengths: np.ndarray) -> None:
    """Write the header, images and scans. `lengths` is the (3,) metres per unit of each axis."""
    file.extensionsAdd("", libe57.E57_V1_0_URI)
    file.extensionsAdd(OWN_PREFIX, f"urn:{OWN_PREFIX}:fields")
    scans, images = libe57.VectorNode(file, True), libe57.VectorNode(file, True)
    header = {
        "formatName": "ASTM E57 3D Imaging Data File",
        "guid": _make_guid(),
        "versionMajor": libe57.E57_FORMAT_MAJOR,
        "versionMinor": libe57.E57_FORMAT_MINOR,
        "coordinateMetadata": convert_crs_to_metres(scan.summary) or "",
        "data3D": scans,
        "images2D": images,
    }
    set_children(file, file.root(), header)
    summary = _build_table(scan.summary, lengths)
    in_memory = len(summary) == len(scan)
    rows = _RowQueue(
        iter([summary])
        if in_memory
        else scan.iter_records(lambda chunk: _build_table(chunk, lengths))
    )
    source = _find_source(scan)
    if source is None:
        name = Path(scan.summary.name).stem.encode(errors="replace").decode()
        single = summary.dtype["x"] == np.float32
        stations = [
            E57Station({"name": name}, single, count) for count in _count_station_points(scan)
        ]
    else:
        stations = [_scale_station(station, lengths) for station in source.stations]
        if in_memory:
            _update_precision(stations, scan.summary.xyz)
        if source.images:
            _copy_images(file, images, source, lengths)
    for station in stations:
        _write_station(file, scans, station, summary, rows.take(station.points))


def _count_station_points(scan: ChunkedCloud) -> list[int]:
    """Return the number of points in each station of a PTX file. Any other cloud is one station."""
    if not (scan.summary.name.lower().endswith(".ptx") and _PTX_STATION in scan.summary.fields):
        return [len(scan)]
    sizes: Counter[int] = Counter()
    last = -np.inf
    for numbers in filter(len, scan.iter_field(_PTX_STATION)):
        if numbers[0] < last or (numbers[1:] < numbers[:-1]).any():  # The rows were reordered.
            return [len(scan)]
        sizes.update(dict(zip(*np.unique(numbers, return_counts=True), strict=True)))
        last = numbers[-1]
    return [int(size) for size in sizes.values()] or [0]


def _make_guid() -> str:
    return f"{{{uuid.uuid4()}}}"


def _find_source(scan: ChunkedCloud) -> E57Source | None:
    """Return the scan's E57 file, if the rows are still that file's scans, one after another."""
    source: E57Source | None = scan.summary.metadata.get(SOURCE_KEY)
    if source is None:
        return None
    filled = [station for station in source.stations if station.points]
    stops = np.cumsum([0, *(station.points for station in filled)])
    same = stops[-1] == len(scan)
    if same and len(scan.summary) == len(scan):  # A streamed scan's points are never changed.
        same = all(
            np.array_equal(scan.summary.xyz[[start, stop - 1]], station.ends, equal_nan=True)
            for station, start, stop in zip(filled, stops, stops[1:], strict=False)
        )
    if not same and (filled[1:] or source.images or any("pose" in s.header for s in filled)):
        log.warning(
            "The points of %s were selected or moved, so they are written as one scan, "
            "without poses or images.",
            source.path.name,
        )
    return source if same else None


def _scale_station(station: E57Station, lengths: np.ndarray) -> E57Station:
    """Return a copy of the station with its pose in metres."""
    single = station.single_precision and bool((lengths == 1).all())
    return E57Station(_scale_pose(station.header, lengths), single, station.points)


def _scale_pose(header: dict[str, Any], lengths: np.ndarray) -> dict[str, Any]:
    """Return the header of a scan or an image with its translation in metres."""
    translation = header.get("pose", {}).get("translation")
    if not translation:
        return header
    scaled = {axis: translation[axis] * float(n) for axis, n in zip("xyz", lengths, strict=True)}
    return header | {"pose": header["pose"] | {"translation": scaled}}


def _update_precision(stations: list[E57Station], xyz: np.ndarray) -> None:
    """Switch a station to float64 if its points were edited and no longer fit float32."""
    stops = np.cumsum([station.points for station in stations])
    for station, own in zip(stations, np.split(xyz, stops[:-1]), strict=True):
        if station.single_precision:
            errors = float32_errors(station.to_scan_frame(own))
            station.single_precision = bool(errors.max(initial=0) <= _POSE_NOISE)


def _copy_images(file: Node, images: Node, source: E57Source, lengths: np.ndarray) -> None:
    """Copy the source file's images one by one. They are too large to keep with the cloud."""
    copied = 0
    with (
        suppress(libe57.E57Exception),
        closing(libe57.ImageFile(os.fsencode(source.path), "r")) as original,
    ):
        if to_python(original.root()["guid"]) == source.guid:
            for image in original.root()["images2D"]:
                append_child(file, images, _scale_pose(to_python(image), lengths))
                copied += 1
    if copied < source.images:
        log.warning("Left out: images of %s, which has changed or is damaged.", source.path)


def _write_station(
    file: Node, scans: Node, station: E57Station, summary: np.ndarray, pieces: Iterator[np.ndarray]
) -> None:
    """Add one scan to the file. `summary` is a table with the extreme rows of all its scans."""
    own_names = (summary.dtype.names or ())[3:]
    names = {own: own if own in _STANDARD else f"{OWN_PREFIX}:{own}" for own in own_names}
    coordinate_type = np.float32 if station.single_precision else np.float64
    columns = dict.fromkeys(CARTESIAN, np.empty(0, coordinate_type))
    columns |= {name: summary[own] for own, name in names.items()}
    prototype = libe57.StructureNode(file)
    set_children(
        file, prototype, {name: _make_field_node(file, name, v) for name, v in columns.items()}
    )
    points = libe57.CompressedVectorNode(file, prototype, libe57.VectorNode(file, True))
    node = append_child(file, scans, {"guid": _make_guid(), **station.header, "points": points})

    arrays = {
        name: np.empty(_BUFFER_POINTS, choose_buffer_type(v.dtype)) for name, v in columns.items()
    }
    ends: dict[str, list[float]] = {name: [] for name in CARTESIAN}
    with closing(points.writer(make_buffers(file, arrays))) as writer:
        for rows in pieces:
            xyz = station.to_scan_frame(stack_columns([rows[axis] for axis in "xyz"]))
            for name, values in zip(CARTESIAN, xyz.T, strict=True):
                arrays[name][: len(rows)] = values
                ends[name] += _find_finite_range(arrays[name][: len(rows)])
            for own, name in names.items():
                arrays[name][: len(rows)] = rows[own]
            writer.write(len(rows))
        if not station.points:
            writer.write(0)
    set_children(
        file, node, _compute_limits(columns | {name: np.array(ends[name]) for name in CARTESIAN})
    )


def _build_table(cloud: PointCloud, lengths: np.ndarray) -> np.ndarray:
    """Return a structured array of the coordinates in metres, and the fields under E57's names."""
    cloud = colour.split_channels(cloud)
    fields = dict(cloud.fields)
    if depth := colour.guess_bit_depth(cloud):
        for name, own in zip(COLOUR, colour.RGB, strict=True):
            fields[name] = fields.pop(own).astype(f"uint{depth}")
    for name in find_names(fields, ["intensity"])[:1]:
        fields["intensity"] = fields.pop(name)
    _rename_returns(fields)
    finite = np.isfinite(cloud.xyz).all(axis=1)
    if not finite.all():
        fields[_STATE] = np.where(finite, 0, _NO_POSITION).astype(np.uint8)
    columns = drop_huge_integers(select_numeric_columns(fields, "E57"), "E57")
    xyz = narrow_xyz(cloud) if (lengths == 1).all() else cloud.xyz * lengths
    return build_table(xyz, sanitize_names(columns, "E57", _NOT_IN_A_NAME))


def _rename_returns(fields: dict[str, np.ndarray]) -> None:
    """Give returns E57's names and count them from 0, unless some are not valid."""
    found = [find_names(fields, [name]) for name in RETURN_NAMES.values()]
    if not all(found) or any(name in fields for name in RETURN_NAMES):
        return
    number, count = (fields[names[0]] for names in found)
    if all(is_numeric_column(v) and is_whole_within(v, 1, 255) for v in (number, count)):
        del fields[found[0][0]], fields[found[1][0]]
        fields["returnIndex"] = number.astype(np.uint8) - 1
        fields["returnCount"] = count.astype(np.uint8)


def _make_field_node(file: Node, name: str, values: np.ndarray) -> Node:
    """Return the node that declares a field's type, and its range if it holds integers."""
    if values.dtype.kind == "f":
        if values.dtype.itemsize == 4:
            top = libe57.E57_FLOAT_MAX
            return libe57.FloatNode(file, 0, libe57.E57_SINGLE, -top, top)
        return libe57.FloatNode(file)
    low, high = int(values.min(initial=0)), int(values.max(initial=1))
    return libe57.IntegerNode(file, 0, low, np.iinfo(values.dtype).max if name in COLOUR else high)


def _compute_limits(columns: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Return the bounds and limits by which other programs scale the view, intensity and colour."""

    def describe_range(title: str, values: np.ndarray) -> dict[str, float]:
        low, high = _find_finite_range(values) or (0.0, 0.0)
        return {f"{title}Minimum": low, f"{title}Maximum": high}

    x, y, z = (
        describe_range(axis, columns[name]) for axis, name in zip("xyz", CARTESIAN, strict=True)
    )
    limits: dict[str, Any] = {"cartesianBounds": x | y | z}
    if "intensity" in columns:
        limits["intensityLimits"] = describe_range("intensity", columns["intensity"])
    if all(name in columns and columns[name].dtype.kind == "u" for name in COLOUR):
        top = np.iinfo(columns[COLOUR[0]].dtype).max
        sides = {"Minimum": 0, "Maximum": top}
        limits["colorLimits"] = {name + side: v for name in COLOUR for side, v in sides.items()}
    return limits


def _find_finite_range(values: np.ndarray) -> list[float]:
    """Return the least and the greatest finite value, or nothing if there is none."""
    finite = values[np.isfinite(values)]
    return [float(finite.min()), float(finite.max())] if len(finite) else []
