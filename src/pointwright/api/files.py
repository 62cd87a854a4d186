"""Changing a scan's format.

TODO merged: Describing a scan or a model.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pointwright.batch.outputs import refuse_recording
from pointwright.cloud import PointCloud, concatenate_clouds
from pointwright.errors import DataError, UsageError
from pointwright.fields import to_label_ids
from pointwright.io import check_writable, refuse_overwrite, write
from pointwright.io.atomic import refuse_existing, remove_leftovers
from pointwright.io.chunked import find_extreme_rows, find_label_fields
from pointwright.io.formats import (
    Columns,
    StrPath,
    choose_module,
    find_existing_parent,
    find_format,
    open_scan,
    read_parts,
    report_label_choice,
)
from pointwright.io.kitti import get_variant
from pointwright.io.paths import list_scan_files
from pointwright.io.units import NO_CRS
from pointwright.learn.model_file import is_model_path, locate_model
from pointwright.sensor.paths import is_recording
from pointwright.valid import is_finite

if TYPE_CHECKING:
    from pointwright.sensor.info import RecordingInfo

log = logging.getLogger("pointwright")

_SUFFIXES_WITH_LABELS = (".las", ".laz", ".bin", ".pts")
"""The formats that treat the labels otherwise than any other field."""


@dataclass(frozen=True)
class Conversion:
    input: Path
    output: Path
    points: int


def convert(
    source: StrPath,
    target: StrPath,
    label_field: str | None = None,
    *,
    columns: Columns = None,
    scratch: StrPath | None = None,
    crs: str | None = None,
    overwrite: bool = False,
) -> Conversion:
    """Write `source` in the format of `target`'s suffix. What that cannot hold is logged.

    Args:
        scratch: the folder for a large scan's working data; by default that of `target`.
        crs: the CRS that the result states, or "none". No point is moved.
        overwrite: whether to replace a `target` that exists. An input is never replaced.
    """
    target = Path(target)
    check_writable(target)
    refuse_recording(source)
    refuse_overwrite([target], [source])
    written = list_scan_files(target)[:2]
    refuse_existing(written, overwrite)
    wkt = None if crs in (None, NO_CRS) else _to_wkt(str(crs))
    with open_scan(source, label_field, columns, scratch or find_existing_parent(target)) as scan:
        if crs is not None:
            scan.outline.crs = wkt
        if label_field is not None and target.suffix.lower() not in _SUFFIXES_WITH_LABELS:
            log.warning("--label-field changes nothing in %s: fields keep their names.", target)
        write(scan, target)
        remove_leftovers(written)
        return Conversion(Path(source), target, len(scan))


def _to_wkt(text: str) -> str:
    from pointwright.io.crs import parse_crs, to_wkt  # pyproj is slow to load.

    crs = parse_crs(text)
    if crs is None:
        raise UsageError(
            f"--crs must name a CRS, such as EPSG:32633, or be '{NO_CRS}', not '{text}'"
        )
    return text if "[" in text else to_wkt(crs)


@dataclass(frozen=True)
class ScanInfo:
    path: Path
    format: str
    points: int
    finite_points: int
    bounds: dict[str, list[float]] | None  # "min" and "max" of the finite points.
    fields: dict[str, str]  # Each field's type.
    crs: str | None
    crs_name: str | None
    label_field: str | None
    labelled: bool
    labels: dict[int, int]  # The number of points with each id.


@dataclass(frozen=True)
class ModelInfo:
    path: Path
    task: str
    network: dict[str, Any]
    weights: int
    classes: dict[str, tuple[int, ...]]  # Of a model that labels, as is the voxel.
    inputs: list[dict[str, Any]]
    voxel: float | None
    training: dict[str, Any]
    format: str = "safetensors"
    precision: str = "fp32"


def info(
    path: StrPath, label_field: str | None = None, *, columns: Columns = None
) -> "ScanInfo | ModelInfo | RecordingInfo":
    """A scan's count, bounds, fields, CRS and label histogram; or what a model or recording is."""
    if not is_recording(path) and not is_model_path(path):
        return _scan_info(Path(path), read_parts(path, label_field, columns), columns is not None)
    if label_field is not None or columns is not None:
        option = "--columns" if label_field is None else "--label-field"
        raise UsageError(f"{option} is for scans, and {path} is a model or a recording")
    if is_recording(path):
        from pointwright.sensor.info import describe_recording

        return describe_recording(path)
    return _model_info(locate_model(path))


def _model_info(path: Path) -> ModelInfo:
    from pointwright.tasks import read_any_model  # It loads Numba, which scans do not need.

    spec, stored = read_any_model(path)
    if spec.task == "segment":
        classes = dict(zip(spec.classes.names, spec.classes.ids, strict=True))
        inputs, voxel = [item.model_dump() for item in spec.inputs], spec.voxel
    else:
        classes, voxel = {}, None
        inputs = [{"name": name, "optional": True} for name in spec.inputs]
    if isinstance(stored, dict):
        count, kind = sum(array.size for array in stored.values()), ("safetensors", "fp32")
    else:
        count, kind = stored.info.weights, ("ONNX", stored.info.precision)
    network = spec.network.model_dump()
    return ModelInfo(path, spec.task, network, count, classes, inputs, voxel, spec.training, *kind)


def _scan_info(path: Path, parts: Iterable[PointCloud], has_columns: bool) -> ScanInfo:
    points = finite_points = 0
    corners, extremes = [], []
    histograms: dict[str, Counter[int]] = defaultdict(Counter)
    for part in parts:
        finite = is_finite(part.xyz)
        points, finite_points = points + len(part), finite_points + int(finite.sum())
        if finite.any():
            corners += _corners(part.xyz if finite.all() else part.xyz[finite])
        extremes.append(part.take(find_extreme_rows(part, find_label_fields(part))))
        for name in find_label_fields(part):
            histograms[name].update(_histogram(part.fields[name]))
    outline = concatenate_clouds(extremes)
    report_label_choice(outline)
    labels = dict(sorted(histograms[str(outline.label_name)].items())) if _has_ids(outline) else {}
    return ScanInfo(
        path=path,
        format=_format(path, outline, has_columns),
        points=points,
        finite_points=finite_points,
        bounds=dict(zip(("min", "max"), _corners(np.array(corners)), strict=True))
        if corners
        else None,
        fields={name: _type_name(values) for name, values in outline.fields.items()},
        crs=outline.crs,
        crs_name=_crs_name(outline.crs) if outline.crs else None,
        label_field=outline.label_name,
        labelled=outline.is_labelled and bool(labels),
        labels=labels,
    )


def _format(path: Path, cloud: PointCloud, has_columns: bool) -> str:
    module, kind = choose_module(path, has_columns), path.suffix[1:].upper()
    if cloud.is_las:
        return f"{kind} {cloud.las_header.version}, point format {cloud.las_header.point_format.id}"
    if module == "kitti":
        return "float32 rows" if has_columns else get_variant(path)[0]
    if module == "text" and getattr(find_format(path), "module", None) != module:
        return "text"
    return {"s3dis": "S3DIS room", "scenes": "scene folder"}.get(module, kind)


def _corners(xyz: np.ndarray) -> list[list[float]]:
    return [[float(c.min()) for c in xyz.T], [float(c.max()) for c in xyz.T]]


def _type_name(values: np.ndarray) -> str:
    return values.dtype.name + "".join(f"[{size}]" for size in values.shape[1:])


def _crs_name(text: str) -> str:
    from pointwright.io.crs import parse_crs  # pyproj is slow to load.

    crs = parse_crs(text)
    if crs is None:
        return "not understood"
    units = dict.fromkeys(axis.unit_name for axis in crs.axis_info)
    return f"{crs.name} [{', '.join(units)}]"


def _histogram(values: np.ndarray) -> dict[int, int]:
    with np.errstate(invalid="ignore"):  # A field that holds no ids is found out later.
        ids, counts = np.unique(to_label_ids(values), return_counts=True)
    return dict(zip(ids.tolist(), counts.tolist(), strict=True))


def _has_ids(cloud: PointCloud) -> bool:
    try:
        return cloud.labels is not None
    except DataError as error:  # The rest of the description helps to find the right field.
        log.warning("%s", error)
        return False
