"""Describing a scan of any size in one pass over its chunks."""

import logging
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pointwright.cloud import PointCloud, concatenate_clouds
from pointwright.errors import DataError
from pointwright.fields import to_label_ids
from pointwright.io.chunked import find_extreme_rows, find_label_fields
from pointwright.io.formats import detect_format, find_format, report_label_choice
from pointwright.io.kitti import get_variant
from pointwright.io.options import ReadOptions
from pointwright.valid import is_finite

log = logging.getLogger("pointwright")


@dataclass(frozen=True)
class ScanInfo:
    """What `info` finds in a scan.

    Attributes:
        path: the scan's file or folder.
        format: the format in words, such as "LAZ 1.4, point format 6".
        points: the number of rows.
        finite_points: the number of rows whose coordinates are all finite.
        bounds: the "min" and "max" corners of those rows, in the file's units, if there are any.
        fields: the type of each field, such as "uint8" or "float32[3]".
        crs: the coordinate reference system as the file states it, if it does.
        crs_name: its name and units.
        label_field: the field that the labels are taken from, if there is one.
        labelled: whether that field holds ids, and is not the blank classification of a LAS file.
        labels: the number of points with each id.
    """

    path: Path
    format: str
    points: int
    finite_points: int
    bounds: dict[str, list[float]] | None
    fields: dict[str, str]
    crs: str | None = field(repr=False)
    crs_name: str | None
    label_field: str | None
    labelled: bool
    labels: dict[int, int] = field(repr=False)


def describe_scan(path: Path, options: ReadOptions) -> ScanInfo:
    """Return the scan's description. Only one chunk is in memory at a time."""
    points = finite_points = 0
    corners: list[list[float]] = []
    extremes: list[PointCloud] = []
    histograms: dict[str, Counter[int]] = defaultdict(Counter)
    for chunk in options.iter_chunks(path):
        finite = is_finite(chunk.xyz)
        points, finite_points = points + len(chunk), finite_points + int(finite.sum())
        if finite.any():
            corners += _compute_bounds(chunk.xyz if finite.all() else chunk.xyz[finite]).values()
        # Which of these fields holds the labels is known only at the end.
        names = find_label_fields(chunk)
        extremes.append(chunk.take(find_extreme_rows(chunk, names)))
        for name in names:
            histograms[name].update(_count_ids(chunk.fields[name]))
    summary = concatenate_clouds(extremes)
    report_label_choice(summary)
    labels = dict(sorted(histograms[str(summary.label_name)].items())) if _has_ids(summary) else {}
    return ScanInfo(
        path=path,
        format=_describe_format(path, summary, has_columns=options.columns is not None),
        points=points,
        finite_points=finite_points,
        bounds=_compute_bounds(np.array(corners)) if corners else None,
        fields={name: _describe_type(values) for name, values in summary.fields.items()},
        crs=summary.crs,
        crs_name=_describe_crs(summary.crs) if summary.crs else None,
        label_field=summary.label_name,
        labelled=summary.is_labelled and bool(labels),
        labels=labels,
    )


def _compute_bounds(xyz: np.ndarray) -> dict[str, list[float]]:
    return {"min": [float(c.min()) for c in xyz.T], "max": [float(c.max()) for c in xyz.T]}


def _count_ids(values: np.ndarray) -> dict[int, int]:
    with np.errstate(invalid="ignore"):  # `_has_ids` reports a field that holds no ids.
        ids, counts = np.unique(to_label_ids(values), return_counts=True)
    return dict(zip(ids.tolist(), counts.tolist(), strict=True))


def _has_ids(cloud: PointCloud) -> bool:
    try:
        return cloud.labels is not None
    except DataError as error:  # The rest of the description helps to find the right field.
        log.warning("%s", error)
        return False


def _describe_format(path: Path, cloud: PointCloud, has_columns: bool) -> str:
    file_format, kind = detect_format(path, has_columns), path.suffix[1:].upper()
    if cloud.is_las:
        return f"{kind} {cloud.las_header.version}, point format {cloud.las_header.point_format.id}"
    if file_format.module == "kitti":
        return "float32 rows" if has_columns else get_variant(path)[0]
    if file_format == find_format(path):
        return kind
    return {"s3dis": "S3DIS room", "scenes": "scene folder", "text": "text"}[file_format.module]


def _describe_type(values: np.ndarray) -> str:
    return values.dtype.name + "".join(f"[{size}]" for size in values.shape[1:])


def _describe_crs(text: str) -> str:
    from pointwright.io.crs import parse_crs  # pyproj is slow to load.

    crs = parse_crs(text)
    if crs is None:
        return "not understood"
    units = dict.fromkeys(axis.unit_name for axis in crs.axis_info)
    return f"{crs.name} [{', '.join(units)}]"
