"""PCL's PCD in ASCII, binary and compressed. The CRS travels in comments.

pypcd4 checks and composes the header. The rows are read here, since it cannot read in parts.
"""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import lzf
import numpy as np
from pydantic import ValidationError
from pypcd4 import Encoding, MetaData

from pointwright.cloud import PointCloud
from pointwright.fields import matching, unused_name
from pointwright.io import colour
from pointwright.io.atomic import replacing
from pointwright.io.columns import (
    as_table,
    cloud_from_columns,
    fits,
    numeric_columns,
    single_words,
    stored_xyz,
)
from pointwright.io.comments import crs_comments, crs_in
from pointwright.io.reading import Reading, check_width
from pointwright.io.records import LONGEST_HEADER, binary_rows, check_room, text_rows, write_tables
from pointwright.io.scan import Scan

_PADDING = "_"
_PACKED = ("rgb", "rgba")
_COMPRESSED_SIZES = struct.Struct("<II")
# LZF's best case turns 3 bytes into 264.
_MOST_EXPANSION = 88
_OPAQUE = 0xFF000000


def read(path: Path, reading: Reading) -> Iterator[PointCloud]:
    with path.open("rb") as stream:
        header, crs = _read_header(stream)
        dtype = _row_type(header)
        for columns in _columns(stream, header, dtype, reading):
            packed = _packed_names(dtype)
            for name in packed:
                channels = colour.unpacked(columns[name])
                columns[name] = channels if name.lower() == "rgba" else channels[:, :3]
            cloud = cloud_from_columns(colour.restored(columns, packed or colour.RGB), path, crs)
            cloud.pcd_header = header
            yield cloud


def _read_header(stream: BinaryIO) -> tuple[MetaData, str | None]:
    lines: list[str] = []
    entries: dict[str, list[str]] = {}
    while "data" not in entries:
        line = stream.readline(LONGEST_HEADER)
        if not line or stream.tell() > LONGEST_HEADER:
            raise ValueError("it has no whole header")
        lines.append(line.decode("utf-8-sig", errors="replace").strip())
        if words := lines[-1].split():
            entries[words[0].lower()] = words[1:]
    # Older versions leave out what has a usual value.
    names = entries.get("fields") or entries.get("columns", [])
    usual = {"size": ["4"] * len(names), "type": ["F"] * len(names), "count": ["1"] * len(names)}
    lists = {key: [word.upper() for word in entries.get(key, usual[key])] for key in usual}
    if any(len(values) != len(names) for values in lists.values()):
        raise ValueError("its header does not give a SIZE, TYPE and COUNT for each field")
    sizes = {key: int(*entries[key]) for key in ("width", "height", "points") if key in entries}
    sizes.setdefault("points", sizes.get("width", -1) * sizes.get("height", 1))
    sizes.setdefault("width", sizes["points"])
    pose = {"viewpoint": entries["viewpoint"]} if "viewpoint" in entries else {}
    try:
        header = MetaData(
            fields=names, data="".join(entries["data"]).lower(), **lists, **sizes, **pose
        )
    except ValidationError as error:
        raise ValueError(f"its {str(error.errors()[0]['loc'][0]).upper()} is wrong") from error
    check_width(sum(header.count))
    return header, crs_in(lines, "#")


def _row_type(header: MetaData) -> np.dtype:
    types: dict[str, tuple[str, tuple[int, ...]]] = {}
    for name, kind, size, count in zip(
        header.fields, header.type, header.size, header.count, strict=True
    ):
        types[unused_name(name, types)] = f"<{kind.lower()}{size}", (count,) * (count > 1)
    return np.dtype([(name, *described) for name, described in types.items()])


def _packed_names(dtype: np.dtype) -> tuple[str, ...]:
    found = matching(dtype.names or (), _PACKED)
    return tuple(name for name in found if dtype[name].itemsize == 4 and not dtype[name].shape)


def _columns(
    stream: BinaryIO, header: MetaData, dtype: np.dtype, reading: Reading
) -> Iterator[dict[str, np.ndarray]]:
    names = dtype.names or ()
    if header.data == Encoding.ASCII:
        packed = _packed_names(dtype)
        wide = np.dtype([(name, "f8" if name in packed else dtype[name]) for name in names])
        for columns in text_rows(stream, wide, header.points, reading):
            yield columns | {name: _words(columns[name], dtype[name]) for name in packed}
        return
    kept = [name for name, own in zip(names, header.fields, strict=True) if own != _PADDING]
    if header.data == Encoding.BINARY or not header.points:
        for rows in binary_rows(stream, dtype, header.points, reading):
            yield {name: rows[name] for name in kept}
        return
    whole, start = _decompressed(stream, dtype, header.points, kept), 0
    for size in reading.sizes(header.points):
        yield {name: values[start : start + size].copy() for name, values in whole.items()}
        start += size


def _words(numbers: np.ndarray, declared: np.dtype) -> np.ndarray:
    """Packed colours from text. Some releases of PCL declare a float and print the integer."""
    with np.errstate(invalid="ignore", over="ignore"):
        integers = numbers.astype(np.int64).astype(np.uint32)
        if declared.kind != "f":
            return integers
        opaque = (numbers >= _OPAQUE) & (numbers < 2**32)
        return np.where(opaque, integers, numbers.astype(np.float32).view(np.uint32))


def _decompressed(
    stream: BinaryIO, dtype: np.dtype, count: int, kept: list[str]
) -> dict[str, np.ndarray]:
    """The file is one compressed block, in which each field follows the one before."""
    stored, size = _COMPRESSED_SIZES.unpack(stream.read(_COMPRESSED_SIZES.size))
    check_room(stream, count, max(stored, size // _MOST_EXPANSION))
    names = list(dtype.names or ()) if size == count * dtype.itemsize else kept
    if size != count * sum(dtype[name].itemsize for name in names):
        raise ValueError(f"its header says {count} points, and it holds {size // dtype.itemsize}")
    content = lzf.decompress(stream.read(stored), size) or b""
    columns, start = {}, 0
    for name in names:
        columns[name] = np.frombuffer(content, dtype[name], count, start)
        start += count * dtype[name].itemsize
    return {name: columns[name] for name in kept}


def write(scan: Scan, path: Path) -> None:
    with replacing(path) as temporary, temporary.open("wb") as stream:
        write_tables(stream, scan.tables(_table), lambda first: _header(scan, first.dtype).encode())


def _table(cloud: PointCloud) -> np.ndarray:
    cloud = colour.in_8_bits(cloud)
    fields = dict(cloud.fields)
    if colour.bits(cloud) == 8 and not matching(fields, _PACKED):
        channels = [fields.pop(name) for name in colour.RGB]
        if "alpha" in fields and fields["alpha"].ndim == 1 and fields["alpha"].dtype == np.uint8:
            fields["rgba"] = colour.packed([*channels, fields.pop("alpha")])
        else:
            fields["rgb"] = colour.packed(channels).view(np.float32)
    if "label" in fields and fields["label"].dtype.kind in "iu" and fits(fields["label"], "u4"):
        fields["label"] = fields["label"].astype(np.uint32)  # The type of PCL's own.
    columns = numeric_columns(fields, "PCD", keep_vectors=True)
    return as_table(stored_xyz(cloud), single_words(columns, "PCD", reserved=[_PADDING]))


def _header(scan: Scan, dtype: np.dtype) -> str:
    types = [dtype[name] for name in dtype.names or ()]
    source, count = scan.outline.pcd_header, len(scan)
    shape = {"width": count}
    if source is not None and source.width * source.height == count:
        shape = {"width": source.width, "height": source.height, "viewpoint": source.viewpoint}
    header = MetaData(
        fields=dtype.names,
        size=[kind.base.itemsize for kind in types],
        type=[kind.base.kind.upper() for kind in types],
        count=[kind.itemsize // kind.base.itemsize for kind in types],
        points=count,
        data=Encoding.BINARY,
        **shape,
    )
    comments = [".PCD v0.7 - Point Cloud Data file format", *crs_comments(scan.outline.crs)]
    return "".join(f"# {comment}\n" for comment in comments) + str(header.compose_header())
