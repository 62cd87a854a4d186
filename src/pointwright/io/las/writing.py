"""Writing a cloud as LAS or LAZ, with the source's header, records and grid where they fit."""

import logging
from copy import copy
from pathlib import Path

import laspy
import numpy as np
from laspy.header import GpsTimeType, Version
from laspy.point.dims import DimensionInfo
from laspy.vlrs.vlrlist import VLRList
from lazrs import LazrsError

from pointwright.cloud import PointCloud
from pointwright.errors import DataError, FileError
from pointwright.extras import require_extra
from pointwright.io.atomic import atomic_write
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.columns import is_off_millimetre_grid, iter_cache_slices
from pointwright.io.comments import ADJUSTED_STANDARD_TIME, GPS_TIME_TYPE_KEY
from pointwright.io.las import extra_bytes, projection
from pointwright.io.las.header import WAVEFORM_RECORD, point_to_waveforms, restore_user_ids
from pointwright.io.las.layout import PointLayout, plan_layout
from pointwright.io.las.reading import USER_IDS_KEY
from pointwright.runtime.threads import is_forked
from pointwright.valid import has_position

log = logging.getLogger("pointwright")

_POINTS_PER_WRITE = 500_000
LARGEST_STEP_COUNT = 2**31 - 1
USUAL_SCALE = 1e-3
FINEST_SCALE = 1e-9
UNNOTICED_SCALE = 2e-5  # In metres or feet, far below any scanner's noise.
ROUNDING_ULPS = 4  # How far arithmetic may move a coordinate that still counts as on its grid.
LONGEST_WEEK_TIME = 2 * 604_800  # Some flights count on past the end of their week.
# These records hold byte positions in the source file, which are wrong for a new file.
STALE_RECORD_USERS = ("laszip encoded", "copc")


def write(scan: ChunkedCloud, path: Path) -> None:
    """Write the scan as LAS, or as LAZ if the path's suffix says so.

    Raises:
        DataError: if LAS cannot store the coordinates, or this many extra fields.
    """
    if not np.isfinite(scan.summary.xyz).all():
        raise DataError(
            f"cannot write {path}: LAS cannot hold rows that are not finite, and "
            f"{scan.summary.name} has some; write .ply or .npz"
        )
    scan = drop_unreachable_origin(scan)
    summary = scan.summary
    layout = plan_layout(summary)
    described = sum(extra.descriptor is not None and not extra.record for extra in layout.extras)
    if described > extra_bytes.MOST_FIELDS:
        raise DataError(
            f"cannot write {path}: LAS holds {extra_bytes.MOST_FIELDS} extra fields, and "
            f"{summary.name} needs {described:,}; write .ply or .npz"
        )
    header = _build_header(summary, layout, path)
    backend = _choose_compressor(layout) if path.suffix.lower() == ".laz" else None
    try:
        with atomic_write(path) as temporary, temporary.open("w+b") as stream:
            # With errors ignored, laspy passes header text that is not ASCII through unchanged.
            with laspy.LasWriter(
                stream, header, laz_backend=backend, closefd=False, encoding_errors="ignore"
            ) as writer:
                _write_points(writer, scan, layout, header)
            if header.global_encoding.waveform_data_packets_internal:
                point_to_waveforms(stream)
            if USER_IDS_KEY in summary.metadata:
                restore_user_ids(stream, summary.metadata[USER_IDS_KEY])
    except (LazrsError, laspy.LaspyException) as error:  # lazrs wraps a full disk in its own.
        raise FileError(f"cannot write {path}: {error}") from error


def drop_unreachable_origin(scan: ChunkedCloud) -> ChunkedCloud:
    """Return the scan without its no-return rows, (0, 0, 0), if they are too far for LAS's grid."""
    xyz, widest = scan.summary.xyz, 2 * USUAL_SCALE * LARGEST_STEP_COUNT
    if scan.summary.is_las or max(xyz.max(initial=0), -xyz.min(initial=0)) <= widest:
        return scan
    if has_position(xyz).all():
        return scan
    located = scan.filter_rows(has_position)
    log.warning(
        "Left out: %d row(s) without a return, since LAS cannot reach (0, 0, 0) from the points.",
        len(scan) - len(located),
    )
    return located


def _write_points(
    writer: laspy.LasWriter, scan: ChunkedCloud, layout: PointLayout, header: laspy.LasHeader
) -> None:
    """Write the records of each chunk, and then the extended records of the header."""
    for cloud, count in scan.iter_padded_chunks():
        chunk_layout = layout if cloud is scan.summary else plan_layout(cloud)
        if chunk_layout.schema != layout.schema:
            raise DataError(f"{cloud.name}: its chunks do not agree on their fields' types")
        for start in range(0, count, _POINTS_PER_WRITE):
            rows = slice(start, min(start + _POINTS_PER_WRITE, count))
            writer.write_points(_encode_records(cloud.xyz, chunk_layout, rows, header))
    if header.evlrs:
        writer.write_evlrs(header.evlrs)


def _choose_compressor(layout: PointLayout) -> laspy.LazBackend:
    channels = layout.standard.get("scanner_channel", np.zeros(0))
    # lazrs 0.8 garbles the waveform fields where the scanner channel changes between points.
    if "wavepacket_index" in layout.standard and (channels != channels[:1]).any():
        require_extra("laszip")
        return laspy.LazBackend.Laszip
    # A forked child has no threads in lazrs's pool, and would wait for them for ever.
    return laspy.LazBackend.Lazrs if is_forked() else laspy.LazBackend.LazrsParallel


def _build_header(cloud: PointCloud, layout: PointLayout, path: Path) -> laspy.LasHeader:
    """Return a copy of the source's header, or a LAS 1.4 header, that describes the new file."""
    source = cloud.las_header or laspy.LasHeader(version="1.4", point_format=layout.point_format)
    header = copy(source)
    header.global_encoding = copy(source.global_encoding)
    upgraded = layout.point_format != source.point_format.id
    # laspy reads LAS 1.0, but does not write it.
    version = max(source.version, Version(1, 4) if upgraded else Version(1, 1))
    header.vlrs = []
    header.set_version_and_point_format(version, laspy.PointFormat(layout.point_format))
    header.vlrs[:] = [r for r in source.vlrs if r.user_id not in STALE_RECORD_USERS]
    header.evlrs = VLRList(
        _make_title_ascii(r) for r in source.evlrs or [] if r.user_id not in STALE_RECORD_USERS
    )

    crs_changed = cloud.crs != projection.read_crs(source)
    if crs_changed:
        projection.remove_crs(header)
    if crs_changed or upgraded or not cloud.is_las:
        projection.set_wkt(header, cloud.crs)
        header.version = max(header.version, Version(1, 4))
    if not cloud.is_las:
        header.global_encoding.gps_time_type = _choose_gps_time_type(cloud, layout)
    extra_bytes.set_descriptors(header, layout.extras)
    if size := sum(extra.dtype.itemsize for extra in layout.extras):
        raw = DimensionInfo("extra", laspy.DimensionKind.UnsignedInteger, 8 * size, size, False)
        header.point_format.dimensions.append(raw)
    has_waveforms = any((r.user_id, r.record_id) == WAVEFORM_RECORD for r in header.evlrs)
    if header.global_encoding.waveform_data_packets_internal and not has_waveforms:
        log.warning("The waveforms inside %s cannot be read from the copy.", cloud.name)
        header.global_encoding.waveform_data_packets_internal = False
    if header.global_encoding.waveform_data_packets_external:
        log.warning("The waveforms of %s stay in its .wdp file; copy that too.", cloud.name)
    header.start_of_waveform_data_packet_record = 0
    if len(cloud):
        header.scales, header.offsets = _choose_grid(cloud, path)
    return header


def _choose_gps_time_type(cloud: PointCloud, layout: PointLayout) -> GpsTimeType:
    """Return the type of GPS time that the source stated, or else the one that the values fit."""
    if GPS_TIME_TYPE_KEY in cloud.metadata:
        standard = cloud.metadata[GPS_TIME_TYPE_KEY] == ADJUSTED_STANDARD_TIME
    else:
        standard = (np.abs(layout.standard.get("gps_time", 0)) > LONGEST_WEEK_TIME).any()
    return GpsTimeType.STANDARD if standard else GpsTimeType.WEEK_TIME


def _make_title_ascii(record: laspy.VLR) -> laspy.VLR:
    """Return an extended record with an ASCII description, as laspy writes no other."""
    if isinstance(record.description, str):
        return record
    title = record.description.decode("ascii", errors="ignore")
    return laspy.VLR(record.user_id, record.record_id, title, record.record_data_bytes())


def _choose_grid(cloud: PointCloud, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return scales and offsets: the source's on each axis that still fits them, else new ones."""
    scales, offsets, axes = np.ones(3), np.zeros(3), [0, 1, 2]
    if cloud.is_las:
        scales, offsets = np.array(cloud.las_header.scales), np.array(cloud.las_header.offsets)
        axes = _find_axes_off_grid(cloud.xyz, scales, offsets)
    if axes:
        scales[axes], offsets[axes] = _make_grid([cloud.xyz[:, axis] for axis in axes], path)
    return scales, offsets


def _find_axes_off_grid(xyz: np.ndarray, scales: np.ndarray, offsets: np.ndarray) -> list[int]:
    """Return the axes on which the grid would move a coordinate, or does not reach one."""
    axes = set()
    for rows in iter_cache_slices(len(xyz)):
        for axis, (scale, offset) in enumerate(zip(scales, offsets, strict=True)):
            values = np.ascontiguousarray(xyz[rows, axis])
            steps = np.rint((values - offset) / scale)
            steps.clip(-LARGEST_STEP_COUNT - 1, LARGEST_STEP_COUNT, out=steps)
            moved = np.abs(steps * scale + offset - values).max()
            if moved and moved > ROUNDING_ULPS * np.spacing(np.abs(values).max() + abs(offset)):
                axes.add(axis)
    return sorted(axes)


def _make_grid(columns: list[np.ndarray], path: Path) -> tuple[float, np.ndarray]:
    """Return a scale and offsets: millimetres if that is exact, and else the finest that fits."""
    bounds = np.array([(column.min(), column.max()) for column in columns]).T
    offsets = np.rint(bounds.mean(axis=0))
    reach = np.abs(bounds - offsets).max()
    if reach > USUAL_SCALE * LARGEST_STEP_COUNT:
        raise DataError(
            f"cannot write {path}: the points span {2 * reach:.3g}, too far for LAS to keep "
            "three decimals; write .ply or .npz"
        )
    scale = USUAL_SCALE
    if any(is_off_millimetre_grid(column).any() for column in columns):
        scale = 10 ** np.ceil(np.log10(max(reach / LARGEST_STEP_COUNT, FINEST_SCALE)))
        if scale > UNNOTICED_SCALE:
            log.info("LAS rounds the coordinates to steps of %g.", scale)
    # With offsets that are whole steps, a no-return row is read back as exactly (0, 0, 0).
    spans_zero = (bounds[0] <= 0) & (bounds[1] >= 0)
    return scale, np.where(spans_zero, np.rint(offsets / scale) * scale, offsets)


def _encode_records(
    xyz: np.ndarray, layout: PointLayout, rows: slice, header: laspy.LasHeader
) -> laspy.PackedPointRecord:
    """Return the point records of some `rows` of the coordinates and the layout."""
    xyz = xyz[rows]
    points = laspy.PackedPointRecord.zeros(len(xyz), header.point_format)
    ones = dict.fromkeys(["return_number", "number_of_returns"], np.ones(len(xyz), np.uint8))
    columns = ones | {  # LAS counts returns from 1.
        name: values[rows].astype(header.point_format.dimension_by_name(name).dtype or np.uint8)
        for name, values in layout.standard.items()
        if values[rows].any() or name in ones or values.dtype.kind == "f"
    }
    for part in iter_cache_slices(len(xyz)):
        records = laspy.PackedPointRecord(points.array[part], header.point_format)
        for axis, name in enumerate("XYZ"):
            steps = (xyz[part, axis] - header.offsets[axis]) / header.scales[axis]
            records.array[name] = np.rint(steps)
        for name, values in columns.items():
            records[name] = values[part]
    extras = points.array.view(
        [
            ("standard", f"V{header.point_format.num_standard_bytes}"),
            *((str(number), extra.dtype) for number, extra in enumerate(layout.extras)),
        ]
    )
    for number, extra in enumerate(layout.extras):
        extras[str(number)] = extra.encode(layout.extra_values[extra.name][rows])
    return points
