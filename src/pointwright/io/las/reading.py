"""Reading the points of a LAS or LAZ file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import laspy
import numpy as np

from pointwright.cloud import PointCloud
from pointwright.io.colour import restore_exact_fields
from pointwright.io.columns import iter_cache_slices
from pointwright.io.comments import ADJUSTED_STANDARD_TIME, GPS_TIME_TYPE_KEY, WEEK_TIME
from pointwright.io.las.compression import LazDecompressor
from pointwright.io.las.extra_bytes import list_extra_fields
from pointwright.io.las.header import read_header
from pointwright.io.las.projection import read_crs
from pointwright.io.reading import ReadRequest
from pointwright.io.records import check_no_extra_rows, make_count_error

USER_IDS_KEY = "las_user_ids"
"""The key in `PointCloud.metadata` of the records' user ids that are not ASCII."""


def read(path: Path, request: ReadRequest) -> Iterator[PointCloud]:
    """Yield the file's points in chunks, with a field for each dimension and extra field."""
    return restore_exact_fields(lambda: _read_chunks(path, request))


def _read_chunks(path: Path, request: ReadRequest) -> Iterator[PointCloud]:
    with path.open("rb") as stream:
        header, user_ids = read_header(stream)
        if not (np.isfinite([header.scales, header.offsets]).all() and header.scales.all()):
            raise ValueError("its header has no usable scale and offset")
        decompressor = LazDecompressor(stream, header) if header.are_points_compressed else None
        if decompressor is None:
            _check_point_count(stream, header)
        crs = read_crs(header)
        metadata: dict[str, Any] = {USER_IDS_KEY: user_ids} if user_ids else {}
        if "gps_time" in header.point_format.dimension_names:
            standard = header.global_encoding.gps_time_type == laspy.header.GpsTimeType.STANDARD
            metadata[GPS_TIME_TYPE_KEY] = ADJUSTED_STANDARD_TIME if standard else WEEK_TIME
        for count in request.chunk_sizes(header.point_count):
            if decompressor is None:  # Quicker than laspy, which first writes zeros.
                content = np.fromfile(stream, np.uint8, count * header.point_format.size)
            else:
                content = decompressor.read(count)
            xyz, fields = _decode_records(content, header)
            yield PointCloud(
                xyz, fields, crs=crs, name=str(path), las_header=header, metadata=metadata
            )


def _check_point_count(stream: BinaryIO, header: laspy.LasHeader) -> None:
    """Refuse a count that differs from what the file holds, and go to the first point."""
    start, count, size = header.offset_to_point_data, header.point_count, header.point_format.size
    end = header.start_of_first_evlr if header.number_of_evlrs else stream.seek(0, 2)
    if start + count * size <= header.start_of_waveform_data_packet_record < end:
        end = header.start_of_waveform_data_packet_record
    held = (end - start) // size
    # A writer that is stopped early leaves its points behind a count of 0.
    if held < count or count == 0 < held:
        raise make_count_error(count, held)
    stream.seek(start)
    check_no_extra_rows(stream, count, size, end)


def _decode_records(
    content: np.ndarray, header: laspy.LasHeader
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the (N, 3) float64 coordinates and the fields of point records, given as bytes."""
    standard = laspy.PointFormat(header.point_format.id)
    extras = list_extra_fields(header)
    records = content.view(
        [("standard", standard.dtype()), *((str(i), e.dtype) for i, e in enumerate(extras))]
    )
    points = laspy.PackedPointRecord(records["standard"], standard)
    xyz = np.empty((len(records), 3))
    for rows in iter_cache_slices(len(xyz)):
        for axis, name in enumerate("XYZ"):
            xyz[rows, axis] = points.array[name][rows] * header.scales[axis] + header.offsets[axis]
    # Whole-byte fields stay views of the records, which halves the memory.
    fields = {name: np.asarray(points[name]) for name in list(standard.dimension_names)[3:]}
    fields |= {extra.name: extra.decode(records[str(i)]) for i, extra in enumerate(extras)}
    return xyz, fields
