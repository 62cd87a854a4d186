"""From a LAS or LAZ file to a cloud."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import laspy
import numpy as np

from pointwright.cloud import PointCloud
from pointwright.extras import require
from pointwright.io.columns import cached_slices
from pointwright.io.las.extra_bytes import extras_of
from pointwright.io.las.projection import read_crs
from pointwright.io.reading import Reading

CHUNK_POINTS = 500_000
VLR_HEADER_BYTES = 54
EVLR_HEADER = struct.Struct("<20xQ32x")
LASZIP_1_COMPRESSOR = b"\x01\x00"


def read(path: Path, reading: Reading) -> Iterator[PointCloud]:
    size = path.stat().st_size
    with path.open("rb") as stream:
        _check_records(stream, size)
        stream.seek(0)
        reader = laspy.LasReader(stream, closefd=False)
        header = reader.header
        if not (np.isfinite([header.scales, header.offsets]).all() and header.scales.all()):
            raise ValueError("its header has no usable scale and offset")
        if header.are_points_compressed:
            reader.laz_backend = _decompressor(header)
            _check_chunks(stream, header, size)
        else:
            _check_point_count(header, size)
            stream.seek(header.offset_to_point_data)
        crs = read_crs(header)
        for count in reading.sizes(header.point_count):
            xyz, fields = _arrays(_content(stream, reader, count), header)
            yield PointCloud(xyz, fields, crs=crs, name=str(path), las_header=header)


def _content(stream: BinaryIO, reader: laspy.LasReader, count: int) -> np.ndarray:
    """The bytes of the next points."""
    if not reader.header.are_points_compressed:  # Quicker than laspy, which first writes zeros.
        return np.fromfile(stream, np.uint8, count * reader.header.point_format.size)
    # Only decompressing shows whether the count is true, but pages not yet filled take no memory.
    records = np.empty(count, f"V{reader.header.point_format.size}")
    for start in range(0, count, CHUNK_POINTS):
        rows = records[start : start + CHUNK_POINTS]
        rows[:] = reader.read_points(len(rows)).array.view(rows.dtype)
    return records.view(np.uint8)


def _check_records(stream: BinaryIO, size: int) -> None:
    """laspy would loop over, and allocate for, whatever number and size of records is claimed."""
    start = stream.read(247)
    if not start.startswith(b"LASF") or len(start) < 227:
        raise ValueError("it does not start with a LAS header")
    points_at, records = struct.unpack_from("<II", start, 96)
    if not records * VLR_HEADER_BYTES <= points_at <= size:
        raise ValueError("its header claims more than the file holds")
    minor_version = start[25]
    position, extended = struct.unpack_from("<QI", start, 235) if minor_version >= 4 else (0, 0)
    for _ in range(extended):
        stream.seek(min(position, size))
        (length,) = EVLR_HEADER.unpack(stream.read(EVLR_HEADER.size).ljust(EVLR_HEADER.size))
        position += EVLR_HEADER.size + length
        if position > size:
            raise ValueError("the records after its points are missing")


def _check_point_count(header: laspy.LasHeader, size: int) -> None:
    end = header.start_of_first_evlr if header.number_of_evlrs else size
    held = (end - header.offset_to_point_data) // header.point_format.size
    # A writer that is stopped early leaves its points behind a count of 0.
    if held < header.point_count or header.point_count == 0 < held:
        raise ValueError(f"its header says {header.point_count} points, and it holds {held}")


def _check_chunks(stream: BinaryIO, header: laspy.LasHeader, size: int) -> None:
    """LAZ ends with a table of its chunks, whose number bounds that of the points."""
    place, records = stream.tell(), header.vlrs.get("LasZipVlr")
    if not header.point_count or not records or records[0].record_data[:2] == LASZIP_1_COMPRESSOR:
        return
    (chunk_points,) = struct.unpack_from("<I", records[0].record_data, 12)
    stream.seek(header.offset_to_point_data)
    (table_at,) = struct.unpack("<q", stream.read(8))
    if table_at + 8 > size:
        raise ValueError("the end of its points is missing")
    if table_at > header.offset_to_point_data:  # A writer that could not seek leaves it unknown.
        stream.seek(table_at)
        (chunks,) = struct.unpack("<4xI", stream.read(8))
        if chunks > size or chunks * chunk_points < header.point_count:
            raise ValueError(
                f"its header claims more than the file holds: {header.point_count} points"
            )
    stream.seek(place)


def _decompressor(header: laspy.LasHeader) -> list[laspy.LazBackend]:
    if any(r.record_data.startswith(LASZIP_1_COMPRESSOR) for r in header.vlrs.get("LasZipVlr")):
        require("laszip")
        return [laspy.LazBackend.Laszip]
    return [laspy.LazBackend.LazrsParallel, laspy.LazBackend.Lazrs]


def _arrays(
    content: np.ndarray, header: laspy.LasHeader
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    standard = laspy.PointFormat(header.point_format.id)
    extras = extras_of(header)
    records = content.view(
        [("standard", standard.dtype()), *((str(i), e.dtype) for i, e in enumerate(extras))]
    )
    points = laspy.PackedPointRecord(records["standard"], standard)
    xyz = np.empty((len(records), 3))
    for rows in cached_slices(len(xyz)):
        for axis, name in enumerate("XYZ"):
            xyz[rows, axis] = points.array[name][rows] * header.scales[axis] + header.offsets[axis]
    # Whole-byte fields stay views of the records, which halves the memory.
    fields = {name: np.asarray(points[name]) for name in list(standard.dimension_names)[3:]}
    fields |= {extra.name: extra.decode(records[str(i)]) for i, extra in enumerate(extras)}
    return xyz, fields
