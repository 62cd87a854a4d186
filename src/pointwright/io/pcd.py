"""PCL's PCD in ASCII, binary and compressed form. Comments store the CRS.

pypcd4 checks and composes the header. The rows are read here, because it cannot read in chunks.
"""

import logging
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import lzf
import numpy as np
from pydantic import ValidationError
from pypcd4 import Encoding, MetaData

from pointwright.cloud import PointCloud
from pointwright.fields import find_names, make_unique_name
from pointwright.io import colour
from pointwright.io.atomic import atomic_write
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.colour import restore_exact_fields
from pointwright.io.columns import (
    build_table,
    cloud_from_columns,
    fits_dtype,
    float32_errors,
    sanitize_names,
    select_numeric_columns,
)
from pointwright.io.comments import compose_comments, find_marked_lines, parse_comments
from pointwright.io.reading import ReadRequest, check_width
from pointwright.io.records import (
    LARGEST_ROUNDING,
    LONGEST_HEADER,
    check_file_size,
    check_no_extra_rows,
    make_count_error,
    read_binary_rows,
    read_text_rows,
    write_tables,
)
from pointwright.io.units import get_unit_lengths

log = logging.getLogger("pointwright")

_TITLE = ".PCD v0.7 - Point Cloud Data file format"
_PADDING = "_"
_PACKED = ("rgb", "rgba")
_COMPRESSED_SIZES = struct.Struct("<II")
# LZF's best case turns 3 bytes into 264.
_MOST_EXPANSION = 88
_OPAQUE = 0xFF000000
_METRES_PER_DEGREE = 111_700
# Without a CRS, a scan that is this many times as high as it is wide may be in degrees.
_HEIGHT_TO_WIDTH_OF_DEGREES = 10


def read(path: Path, request: ReadRequest) -> Iterator[PointCloud]:
    """Yield the file's points in chunks, with packed colour as an (N, 3) or (N, 4) field."""
    return restore_exact_fields(lambda: _read_chunks(path, request))


def _read_chunks(path: Path, request: ReadRequest) -> Iterator[PointCloud]:
    with path.open("rb") as stream:
        header, comments = _read_header(stream)
        crs, metadata = parse_comments(comments)
        dtype = _make_row_dtype(header)
        for columns in _read_columns(stream, header, dtype, request):
            packed = _find_packed_fields(dtype)
            for name in packed:
                channels = colour.unpack_rgba(columns[name])
                columns[name] = channels if name.lower() == "rgba" else channels[:, :3]
            cloud = cloud_from_columns(
                colour.restore_16_bits(columns, packed or colour.RGB), path, crs
            )
            cloud.pcd_header = header
            cloud.metadata |= metadata
            yield cloud


def _read_header(stream: BinaryIO) -> tuple[MetaData, list[str]]:
    """Return the header, and its comments without the defaults title."""
    lines: list[str] = []
    entries: dict[str, list[str]] = {}
    while "data" not in entries:
        line = stream.readline(LONGEST_HEADER)
        if not line or stream.tell() > LONGEST_HEADER:
            raise ValueError("it has no whole header")
        lines.append(line.decode("utf-8-sig", errors="surrogateescape").strip())
        if words := lines[-1].split():
            entries[words[0].lower()] = words[1:]
    # Older versions of the format leave out the entries that have their default values.
    names = entries.get("fields") or entries.get("columns", [])
    defaults = {"size": ["4"] * len(names), "type": ["F"] * len(names), "count": ["1"] * len(names)}
    lists = {key: [word.upper() for word in entries.get(key, defaults[key])] for key in defaults}
    if any(len(values) != len(names) for values in lists.values()):
        raise ValueError("its header does not give a SIZE, TYPE and COUNT for each field")
    sizes = {key: int(*entries[key]) for key in ("width", "height", "points") if key in entries}
    sizes.setdefault("points", sizes.get("width", -1) * sizes.get("height", 1))
    sizes.setdefault("width", sizes["points"])
    pose = {"viewpoint": entries["viewpoint"]} if "viewpoint" in entries else {}
    try:
        header = MetaData(
            fields=[
                name.encode(errors="surrogateescape").decode(errors="replace") for name in names
            ],
            data="".join(entries["data"]).lower(),
            **lists,
            **sizes,
            **pose,
        )
    except ValidationError as error:
        raise ValueError(f"its {str(error.errors()[0]['loc'][0]).upper()} is wrong") from error
    check_width(sum(header.count))
    return header, [text for text in find_marked_lines("#", lines) if not text.startswith(".PCD v")]


def _make_row_dtype(header: MetaData) -> np.dtype:
    types: dict[str, tuple[str, tuple[int, ...]]] = {}
    for name, kind, size, count in zip(
        header.fields, header.type, header.size, header.count, strict=True
    ):
        types[make_unique_name(name, types)] = (
            f"<{kind.lower()}{size}",
            (count,) if count > 1 else (),
        )
    return np.dtype([(name, *described) for name, described in types.items()])


def _find_packed_fields(dtype: np.dtype) -> tuple[str, ...]:
    """Return the names of the fields that hold a colour packed into four bytes."""
    found = find_names(dtype.names or (), _PACKED)
    return tuple(name for name in found if dtype[name].itemsize == 4 and not dtype[name].shape)


def _read_columns(
    stream: BinaryIO, header: MetaData, dtype: np.dtype, request: ReadRequest
) -> Iterator[dict[str, np.ndarray]]:
    """Yield the columns of each chunk, without the padding fields of a binary file."""
    names = dtype.names or ()
    if header.data == Encoding.ASCII:
        packed = _find_packed_fields(dtype)
        wide = np.dtype([(name, "f8" if name in packed else dtype[name]) for name in names])
        for columns in read_text_rows(stream, wide, header.points, request):
            yield columns | {
                name: _parse_packed_colours(columns[name], dtype[name]) for name in packed
            }
        return
    kept = [name for name, own in zip(names, header.fields, strict=True) if own != _PADDING]
    if header.data == Encoding.BINARY or not (header.points or any(_peek_sizes(stream))):
        check_no_extra_rows(stream, header.points, dtype.itemsize)
        for rows in read_binary_rows(stream, dtype, header.points, request):
            yield {name: rows[name] for name in kept}
        return
    whole, start = _decompress_columns(stream, dtype, header.points, kept), 0
    for size in request.chunk_sizes(header.points):
        yield {name: values[start : start + size].copy() for name, values in whole.items()}
        start += size


def _parse_packed_colours(numbers: np.ndarray, declared: np.dtype) -> np.ndarray:
    """Return packed colours as uint32, from the float64 numbers of an ASCII file.

    Some releases of PCL declare the field as a float, but print the integer.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        integers = numbers.astype(np.int64).astype(np.uint32)
        if declared.kind != "f":
            return integers
        opaque = (numbers >= _OPAQUE) & (numbers < 2**32)
        return np.where(opaque, integers, numbers.astype(np.float32).view(np.uint32))


def _peek_sizes(stream: BinaryIO) -> bytes:
    """Return the bytes that state a compressed block's sizes, without moving the stream."""
    sizes = stream.read(_COMPRESSED_SIZES.size)
    stream.seek(-len(sizes), 1)
    return sizes.strip()


def _decompress_columns(
    stream: BinaryIO, dtype: np.dtype, count: int, kept: list[str]
) -> dict[str, np.ndarray]:
    """Return the `kept` columns of a compressed file: one LZF block, field after field."""
    stored, size = _COMPRESSED_SIZES.unpack(stream.read(_COMPRESSED_SIZES.size))
    check_file_size(stream, count, max(stored, size // _MOST_EXPANSION))
    names = list(dtype.names or ()) if size == count * dtype.itemsize else kept
    if size != count * sum(dtype[name].itemsize for name in names):
        raise make_count_error(count, size // dtype.itemsize)
    content = lzf.decompress(stream.read(stored), size) or b""
    columns, start = {}, 0
    for name in names:
        columns[name] = np.frombuffer(content, dtype[name], count, start)
        start += count * dtype[name].itemsize
    return {name: columns[name] for name in kept}


def write(scan: ChunkedCloud, path: Path) -> None:
    """Write the scan as binary PCD."""
    coordinate_type = _choose_coordinate_type(scan.summary)
    tables = scan.iter_records(lambda cloud: _build_table(cloud, coordinate_type))
    with atomic_write(path) as temporary, temporary.open("wb") as stream:
        write_tables(stream, tables, lambda first: _compose_header(scan, first.dtype))


def _choose_coordinate_type(cloud: PointCloud) -> type[np.floating]:
    """Return float32, the only type that PCL reads, unless it would move a point by 1 mm."""
    error = float32_errors(cloud.xyz).max(initial=0)
    if not error or error * _estimate_unit_length(cloud) < LARGEST_ROUNDING:
        return np.float32
    log.warning(
        "The coordinates are written as 8-byte floats, because float32 would move points by 1 mm "
        "or more. PCL reads them as zeros; for PCL, first move the scan near the origin, in metres."
    )
    return np.float64


def _estimate_unit_length(cloud: PointCloud) -> float:
    """Return the most metres that one unit of the cloud's coordinates may stand for."""
    lengths = get_unit_lengths(cloud)
    if lengths is None:
        return _METRES_PER_DEGREE
    if cloud.crs or (lengths != 1).any():
        return float(lengths.max())
    low, high = np.array([(np.fmin.reduce(axis), np.fmax.reduce(axis)) for axis in cloud.xyz.T]).T
    with np.errstate(invalid="ignore"):
        *widths, height = high - low
    on_globe = (np.abs([low[:2], high[:2]]) <= 360).all()
    narrow = 0 < max(widths) < min(1, height / _HEIGHT_TO_WIDTH_OF_DEGREES)
    return _METRES_PER_DEGREE if on_globe and narrow else 1


def _build_table(cloud: PointCloud, coordinate_type: type[np.floating]) -> np.ndarray:
    cloud = colour.convert_to_8_bits(cloud)
    fields = dict(cloud.fields)
    if colour.guess_bit_depth(cloud) == 8 and not find_names(fields, _PACKED):
        channels = [fields.pop(name) for name in colour.RGB]
        if "alpha" in fields and fields["alpha"].ndim == 1 and fields["alpha"].dtype == np.uint8:
            fields["rgba"] = colour.pack_rgba([*channels, fields.pop("alpha")])
        else:
            fields["rgb"] = colour.pack_rgba(channels).view(np.float32)
    # The point types of PCL need uint32 labels and float32 intensity.
    labels = fields.get("label")
    if labels is not None and labels.dtype.kind in "iu" and fits_dtype(labels, "u4"):
        fields["label"] = labels.astype(np.uint32)
    columns = select_numeric_columns(fields, "PCD", keep_vectors=True)
    if (
        cloud.pcd_header is None
        and "intensity" in columns
        and fits_dtype(columns["intensity"], "f4")
    ):
        columns["intensity"] = columns["intensity"].astype(np.float32, copy=False)
    xyz = cloud.xyz.astype(coordinate_type, copy=False)
    return build_table(xyz, sanitize_names(columns, "PCD", reserved=[_PADDING]))


def _compose_header(scan: ChunkedCloud, dtype: np.dtype) -> bytes:
    """Return the header, with a PCD source's viewpoint, and its shape if that still fits."""
    types = [dtype[name] for name in dtype.names or ()]
    source, count = scan.summary.pcd_header, len(scan)
    shape = {"width": count}
    if source is not None and source.width * source.height == count:
        shape = {"width": source.width, "height": source.height}
    if source is not None:
        shape["viewpoint"] = source.viewpoint
    header = MetaData(
        fields=dtype.names,
        size=[kind.base.itemsize for kind in types],
        type=[kind.base.kind.upper() for kind in types],
        count=[kind.itemsize // kind.base.itemsize for kind in types],
        points=count,
        data=Encoding.BINARY,
        **shape,
    )
    comments = "".join(f"# {text}\n" for text in [_TITLE, *compose_comments(scan.summary)])
    return f"{comments}{header.compose_header()}".encode(errors="surrogateescape")
