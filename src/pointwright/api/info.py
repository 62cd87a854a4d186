"""Describing a scan or a model."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError
from pointwright.io import read
from pointwright.io.formats import StrPath
from pointwright.learn.model_file import locate, names_model

log = logging.getLogger("pointwright")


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
    classes: dict[str, tuple[int, ...]]
    inputs: list[dict[str, Any]]
    voxel: float
    training: dict[str, Any]


def info(path: StrPath, label_field: str | None = None) -> ScanInfo | ModelInfo:
    """A scan's count, bounds, fields, CRS and label histogram; or what a model is."""
    return _model_info(locate(path)) if names_model(path) else _scan_info(Path(path), label_field)


def _model_info(path: Path) -> ModelInfo:
    from pointwright.segment.spec import read_spec  # It loads Numba, which scans do not need.

    spec, weights = read_spec(path)
    return ModelInfo(
        path=path,
        task=spec.task,
        network=spec.network.model_dump(),
        weights=sum(array.size for array in weights.values()),
        classes=dict(zip(spec.classes.names, spec.classes.ids, strict=True)),
        inputs=[item.model_dump() for item in spec.inputs],
        voxel=spec.voxel,
        training=spec.training,
    )


def _scan_info(path: Path, label_field: str | None) -> ScanInfo:
    cloud = read(path, label_field)
    finite = np.isfinite(cloud.xyz).all(axis=1)
    histogram = _histogram(cloud)
    return ScanInfo(
        path=path,
        format=_format(path, cloud),
        points=len(cloud),
        finite_points=int(finite.sum()),
        bounds=_bounds(cloud.xyz if finite.all() else cloud.xyz[finite]),
        fields={name: _type_name(values) for name, values in cloud.fields.items()},
        crs=cloud.crs,
        crs_name=_crs_name(cloud.crs) if cloud.crs else None,
        label_field=cloud.label_name,
        labelled=cloud.is_labelled and bool(histogram),
        labels=histogram,
    )


def _format(path: Path, cloud: PointCloud) -> str:
    kind = path.suffix[1:].upper()
    if cloud.is_las:
        return f"{kind} {cloud.las_header.version}, point format {cloud.las_header.point_format.id}"
    return "KITTI" if kind == "BIN" else kind


def _bounds(xyz: np.ndarray) -> dict[str, list[float]] | None:
    if len(xyz) == 0:
        return None
    return {"min": [float(c.min()) for c in xyz.T], "max": [float(c.max()) for c in xyz.T]}


def _type_name(values: np.ndarray) -> str:
    return values.dtype.name + "".join(f"[{size}]" for size in values.shape[1:])


def _crs_name(text: str) -> str:
    from pointwright.io.crs import parse_crs  # pyproj is slow to load.

    crs = parse_crs(text)
    if crs is None:
        return "not understood"
    units = dict.fromkeys(axis.unit_name for axis in crs.axis_info)
    return f"{crs.name} [{', '.join(units)}]"


def _histogram(cloud: PointCloud) -> dict[int, int]:
    try:
        labels = cloud.labels
    except DataError as error:  # The rest of the description helps to find the right field.
        log.warning("%s", error)
        return {}
    if labels is None:
        return {}
    ids, counts = np.unique(labels, return_counts=True)
    return dict(zip(ids.tolist(), counts.tolist(), strict=True))
