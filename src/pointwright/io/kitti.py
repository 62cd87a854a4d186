"""KITTI's .bin and SemanticKITTI's .label, neither of which has a header.

A point is float32 x, y, z and intensity; nuScenes' .pcd.bin adds a fifth float, the ring. A label
is a uint32 with the class in its low 16 bits and the instance in its high 16 bits.
"""

import logging
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError, FileError
from pointwright.fields import LABEL, find_names
from pointwright.io.atomic import atomic_write_all
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.columns import AXES, SKIPPED, fits_dtype, report_left_out
from pointwright.io.reading import ReadRequest
from pointwright.io.records import LARGEST_ROUNDING, write_rows

log = logging.getLogger("pointwright")

NUSCENES_SUFFIX = ".pcd.bin"
LABEL_RECORD = np.dtype([(LABEL, "<u2"), ("instance", "<u2")])
LARGEST_COORDINATE = 1e8
COLUMNS_KEY = "bin_columns"
"""The key in `PointCloud.metadata` of the names that the user gave to a file's floats."""

_REMEDY = 'if it has other columns, name them, as in `columns="x,y,z,intensity,ring"`'
_WIDTHS = (3, 4, 5, 6, 7, 8)
_RUN = math.lcm(*_WIDTHS)
"""A run of this many floats is a whole number of rows at each width."""
_SAMPLE_RUNS = 8
_CHECKED_ROWS = 1000
_LARGEST_ABSURD_SHARE = 0.02
_MARGIN = 0.1
"""The share of the variance by which another width must do better than the usual one."""
_CHANCE = 30
"""In a sample of N values, chance explains a share of the variance below this divided by N."""


def list_label_paths(scan: Path) -> list[Path]:
    """Return the paths at which a scan's labels may be. They are written to the first."""
    beside = scan.with_suffix(".label")
    folder = Path(os.path.abspath(scan.parent))  # `velodyne` may be a link; do not resolve it.
    if folder.name.lower() == "velodyne":
        return [folder.parent / "labels" / beside.name, beside]
    return [beside]


def get_variant(path: Path) -> tuple[str, tuple[str, ...]]:
    """Return "KITTI" or "nuScenes" by the file's name, and its fields after x, y and z."""
    if path.name.lower().endswith(NUSCENES_SUFFIX):
        return "nuScenes", ("intensity", "ring")
    return "KITTI", ("intensity",)


def read(path: Path, request: ReadRequest) -> Iterator[PointCloud]:
    """Yield the file's points in chunks, with the labels of its .label file if there is one."""
    variant, usual_fields = get_variant(path)
    names = request.columns or (*AXES, *usual_fields)
    width = len(names)
    count, rest = divmod(path.stat().st_size, 4 * width)
    if rest and request.columns:
        raise DataError(f"{path} does not divide into rows of {width} floats, as `columns=` says")
    if rest:
        raise ValueError(
            f"{variant} has {4 * width} bytes a point, and this has {rest} left over; {_REMEDY}"
        )
    label_file = _find_label_file(path)
    axes = [names.index(axis) for axis in AXES]
    start = 0
    for size in request.chunk_sizes(count):
        points = np.fromfile(path, "<f4", size * width, offset=4 * width * start).reshape(-1, width)
        if not start and not _looks_like_points(points[:_CHECKED_ROWS], axes):
            raise ValueError(f"it does not hold float32 {' '.join(names)}")
        if not start and not request.columns and (other := _find_other_width(points, count)):
            raise DataError(
                f"{path} seems to have {other} floats a point, and {variant} has {width}; {_REMEDY}"
            )
        columns = zip(names, points.T, strict=True)
        fields = {name: values.copy() for name, values in columns if name not in (*AXES, SKIPPED)}
        if label_file:
            _check_label_count(label_file, path, count)
            offset = start * LABEL_RECORD.itemsize
            records = np.fromfile(label_file, LABEL_RECORD, size, offset=offset)
            fields |= {name: records[name].copy() for name in (LABEL, "instance")}
        xyz = points[:, axes] if request.columns else points[:, :3]
        metadata = {COLUMNS_KEY: names} if request.columns else None
        yield PointCloud(xyz, fields, name=str(path), metadata=metadata)
        start += size


def _find_label_file(scan: Path) -> Path | None:
    return next(filter(Path.exists, list_label_paths(scan)), None)


def _check_label_count(label_file: Path, scan: Path, count: int) -> None:
    size = label_file.stat().st_size
    if size != count * LABEL_RECORD.itemsize:
        labels = size // LABEL_RECORD.itemsize
        raise FileError(f"{label_file} holds {labels} labels, but {scan} holds {count} points")


def _looks_like_points(points: np.ndarray, axes: list[int]) -> bool:
    """Return False if the bytes are text, or give many absurdly large coordinates."""
    content = points.tobytes()
    is_text = content.isascii() and "".join(content.decode().split()).isprintable()
    xyz = points[:, axes]
    absurd = np.isfinite(xyz) & (np.abs(xyz) > LARGEST_COORDINATE)
    return not is_text and bool(absurd.mean() < _LARGEST_ABSURD_SHARE)


def _find_other_width(points: np.ndarray, count: int) -> int | None:
    """Return the number of floats in a row, if it is clearly not the width of `points`.

    Columns differ in the size and sign of their values. An analysis of variance finds the width at
    which the columns explain most of that difference. `count` is the number of rows in the whole
    file.
    """
    width, values = points.shape[1], points.ravel()
    runs = values[: len(values) // _RUN * _RUN].reshape(-1, _RUN)
    sample = np.nan_to_num(runs[:: len(runs) // _SAMPLE_RUNS + 1].ravel() if len(runs) else values)
    features = np.stack([np.log(np.abs(sample).clip(1e-3, 1e6)), np.sign(sample)], dtype=np.float64)
    features -= features.mean(axis=1, keepdims=True)
    variances = features.var(axis=1) + 1e-9

    def explain_variance(columns: int) -> float:
        means = features.reshape(2, -1, columns).mean(axis=1)
        return float((means.var(axis=1) / variances).max())

    # Beams that fire in turn make every second row alike, which looks like twice the width.
    scores = {
        other: explain_variance(other) - _MARGIN * (3 if other % width == 0 else 1)
        for other in _WIDTHS
        if count * width % other == 0 and len(sample) % other == 0
    }
    best = max(scores, key=lambda other: round(scores[other], 2))
    return best if scores[best] > explain_variance(width) + _CHANCE / len(sample) else None


def write(scan: ChunkedCloud, path: Path) -> None:
    """Write the scan as a .bin file, and its labels, if it has any, as a .label file."""
    summary, (variant, names) = scan.summary, get_variant(path)
    if len(scan) == 0:
        raise DataError(f"cannot write {path}: {variant}'s .bin cannot hold a cloud of no points")
    rings = [
        name for name in find_names(summary.fields, ["ring"]) if summary.fields[name].ndim == 1
    ]
    sources = [*AXES, *[summary.intensity_name, next(iter(rings), None)][: len(names)]]
    # A scan that was labelled keeps its own columns. A converted scan gets the usual columns.
    if summary.predicted and COLUMNS_KEY in summary.metadata:
        given = summary.metadata[COLUMNS_KEY]
        sources = [name if name in (*AXES, *summary.fields) else None for name in given]
    _, stored = _encode_labels(summary, path)
    if not stored and (stale := _find_label_file(path)):
        raise FileError(
            f"cannot write {path} without labels: the old file {stale} would be read as its "
            "labels; delete it"
        )
    targets = [path, list_label_paths(path)[0]] if stored else [path]
    with atomic_write_all(targets) as temporaries, ExitStack() as files:
        streams = [files.enter_context(temporary.open("wb")) for temporary in temporaries]
        for cloud, count in scan.iter_padded_chunks():
            write_rows(streams[0], _encode_points(cloud, sources, path)[:count])
            if (records := _encode_labels(cloud, path)[0]) is not None:
                write_rows(streams[1], records[:count])
    lost = [name for name in summary.fields if name not in (*sources, *stored)]
    report_left_out(f"{variant}'s .bin", lost, crs=summary.crs)


def _encode_points(cloud: PointCloud, sources: list[str | None], path: Path) -> np.ndarray:
    """Return (N, len(sources)) float32 rows of the named axes and fields; None gives zeros."""
    variant = get_variant(path)[0]
    points = np.zeros((len(cloud), len(sources)), "<f4")
    xyz, finite = cloud.xyz.astype(np.float32), np.isfinite(cloud.xyz)
    rounding = np.abs(xyz[finite] - cloud.xyz[finite]).max(initial=0)
    if rounding > LARGEST_ROUNDING:
        raise DataError(
            f"cannot write {path}: {variant}'s float32 would move points by up to {rounding:.2g}; "
            "write .laz, .ply or .npz"
        )
    if rounding > 0:
        log.warning("%s's .bin rounds the coordinates to float32.", variant)
    for place, name in enumerate(sources):
        if name in AXES:
            points[:, place] = xyz[:, AXES.index(name)]
        elif name is not None:
            points[:, place] = cloud.fields[name]
            if not fits_dtype(cloud.fields[name], np.float32):
                log.warning("%s's .bin rounds the %s to float32.", variant, name)
    return points


def _encode_labels(cloud: PointCloud, path: Path) -> tuple[np.ndarray | None, list[str]]:
    """Return the records of the .label file, or None, and the names of the fields in them."""
    name = cloud.label_name
    if name is None:
        return None, []
    if not fits_dtype(cloud.fields[name], np.uint16):
        raise DataError(f"cannot write {path}: KITTI's labels are whole numbers from 0 to 65535")
    records = np.zeros(len(cloud), LABEL_RECORD)
    records[LABEL] = cloud.fields[name]
    for instance in find_names(cloud.fields, ["instance"]):
        if cloud.fields[instance].ndim == 1 and fits_dtype(cloud.fields[instance], np.uint16):
            records["instance"] = cloud.fields[instance]
            return records, [name, instance]
    return records, [name]
