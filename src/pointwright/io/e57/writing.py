"""From a cloud to an E57 file of one scan. Fields that E57 does not name go in an extension."""

import os
import uuid
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from pye57 import libe57

from pointwright.cloud import PointCloud
from pointwright.errors import FileError
from pointwright.fields import matching
from pointwright.io import colour
from pointwright.io.atomic import replacing
from pointwright.io.columns import as_table, numeric_columns, signed_only, single_words, stored_xyz
from pointwright.io.e57.reading import (
    CARTESIAN,
    COLOUR,
    OWN_PREFIX,
    Node,
    buffer_type,
    buffers_of,
)
from pointwright.io.scan import Scan

_STATE = "cartesianInvalidState"
_NO_POSITION = 2
_STANDARD = (
    *COLOUR, _STATE, "intensity", "rowIndex", "columnIndex", "returnCount", "returnIndex",
    "timeStamp", "isIntensityInvalid", "isColorInvalid", "isTimeStampInvalid",
)  # fmt: skip
_NOT_IN_A_NAME = r"[^A-Za-z0-9_.-]|^(?=[0-9.-])"
_BUFFER_POINTS = 65_536


def write(scan: Scan, path: Path) -> None:
    with replacing(path) as temporary:
        try:
            file = libe57.ImageFile(os.fsencode(temporary), "w")
            try:
                _write_scan(file, scan)
                file.close()
            finally:
                file.cancel()  # Does nothing once the file is closed.
        except libe57.E57Exception as error:
            raise FileError(f"cannot write {path}: {str(error).splitlines()[0]}") from error


def _write_scan(file: Node, scan: Scan) -> None:
    file.extensionsAdd("", libe57.E57_V1_0_URI)
    file.extensionsAdd(OWN_PREFIX, f"urn:{OWN_PREFIX}:fields")
    scans = libe57.VectorNode(file, True)
    header = {
        "formatName": "ASTM E57 3D Imaging Data File",
        "guid": f"{{{uuid.uuid4()}}}",
        "versionMajor": libe57.E57_FORMAT_MAJOR,
        "versionMinor": libe57.E57_FORMAT_MINOR,
        "coordinateMetadata": scan.outline.crs or "",
        "data3D": scans,
        "images2D": libe57.VectorNode(file, True),
    }
    _fill(file, file.root(), header)
    outline = _table(scan.outline)
    own_names = outline.dtype.names or ()
    names = [*CARTESIAN, *(n if n in _STANDARD else f"{OWN_PREFIX}:{n}" for n in own_names[3:])]
    columns = {name: outline[own] for name, own in zip(names, own_names, strict=True)}
    prototype = {name: _described(file, name, values) for name, values in columns.items()}
    points = libe57.CompressedVectorNode(
        file, _fill(file, libe57.StructureNode(file), prototype), libe57.VectorNode(file, True)
    )
    entries = {
        "guid": f"{{{uuid.uuid4()}}}",
        "name": Path(scan.outline.name).stem.encode(errors="replace").decode(),
        "points": points,
    }
    scans.append(_fill(file, libe57.StructureNode(file), entries | _limits(columns)))

    arrays = {name: np.empty(_BUFFER_POINTS, buffer_type(v.dtype)) for name, v in columns.items()}
    with closing(points.writer(buffers_of(file, arrays))) as writer:
        for table in [outline] if len(outline) == len(scan) else scan.tables(_table):
            for start in range(0, max(len(table), 1), _BUFFER_POINTS):
                rows = table[start : start + _BUFFER_POINTS]
                for array, own in zip(arrays.values(), own_names, strict=True):
                    array[: len(rows)] = rows[own]
                writer.write(len(rows))


def _table(cloud: PointCloud) -> np.ndarray:
    cloud = colour.with_channels(cloud)
    fields = dict(cloud.fields)
    if depth := colour.bits(cloud):
        for name, own in zip(COLOUR, colour.RGB, strict=True):
            fields[name] = fields.pop(own).astype(f"uint{depth}")
    for name in matching(fields, ["intensity"])[:1]:
        fields["intensity"] = fields.pop(name)
    finite = np.isfinite(cloud.xyz).all(axis=1)
    if not finite.all():
        fields[_STATE] = np.where(finite, 0, _NO_POSITION).astype(np.uint8)
    columns = signed_only(numeric_columns(fields, "E57"), "E57")
    return as_table(stored_xyz(cloud), single_words(columns, "E57", _NOT_IN_A_NAME))


def _described(file: Node, name: str, values: np.ndarray) -> Node:
    if values.dtype.kind == "f":
        if values.dtype.itemsize == 4:
            top = libe57.E57_FLOAT_MAX
            return libe57.FloatNode(file, 0, libe57.E57_SINGLE, -top, top)
        return libe57.FloatNode(file)
    low, high = int(values.min(initial=0)), int(values.max(initial=1))
    return libe57.IntegerNode(file, 0, low, np.iinfo(values.dtype).max if name in COLOUR else high)


def _limits(columns: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """What other programs scale their view, the intensity and the colour by."""

    def ends(title: str, values: np.ndarray) -> dict[str, float]:
        finite = values[np.isfinite(values)]
        low, high = (finite.min(), finite.max()) if len(finite) else (0, 0)
        return {f"{title}Minimum": float(low), f"{title}Maximum": float(high)}

    x, y, z = (ends(axis, columns[name]) for axis, name in zip("xyz", CARTESIAN, strict=True))
    limits: dict[str, Any] = {"cartesianBounds": x | y | z}
    if "intensity" in columns:
        limits["intensityLimits"] = ends("intensity", columns["intensity"])
    if all(name in columns and columns[name].dtype.kind == "u" for name in COLOUR):
        top = np.iinfo(columns[COLOUR[0]].dtype).max
        sides = {"Minimum": 0, "Maximum": top}
        limits["colorLimits"] = {name + side: v for name in COLOUR for side, v in sides.items()}
    return limits


def _fill(file: Node, node: Node, entries: Mapping[str, Any]) -> Node:
    """Set a structure's children from nodes, plain values and dictionaries of them."""
    plain = {str: libe57.StringNode, int: libe57.IntegerNode, float: libe57.FloatNode}
    for name, value in entries.items():
        if isinstance(value, dict):
            node.set(name, _fill(file, libe57.StructureNode(file), value))
        else:
            node.set(name, plain[type(value)](file, value) if type(value) in plain else value)
    return node
