"""KITTI's .bin, float32 x y z intensity, and SemanticKITTI's .label, uint32 instance and class."""

import logging
import os
from pathlib import Path

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError, FileError
from pointwright.fields import LABEL, matching
from pointwright.io.atomic import replacing
from pointwright.io.columns import fits, report_left_out

log = logging.getLogger("pointwright")

POINT_BYTES = 16
LABEL_RECORD = np.dtype([(LABEL, "<u2"), ("instance", "<u2")])
LARGEST_COORDINATE = 1e8
LARGEST_ROUNDING = 1e-3


def label_paths(scan: Path) -> list[Path]:
    """Where a scan's labels may be. They are written to the first."""
    beside = scan.with_suffix(".label")
    folder = Path(os.path.abspath(scan.parent))  # Not resolved: `velodyne` is often a link.
    if folder.name.lower() == "velodyne":
        return [folder.parent / "labels" / beside.name, beside]
    return [beside]


def read(path: Path) -> PointCloud:
    if (size := path.stat().st_size) % POINT_BYTES:
        raise ValueError(f"KITTI has {POINT_BYTES} bytes a point, and this has {size} in all")
    points = np.fromfile(path, "<f4").reshape(-1, 4)
    if not _looks_like_points(points[:1000]):
        raise ValueError("it does not hold KITTI's float32 x y z intensity")
    fields = {"intensity": points[:, 3].copy()}
    if labels := next(filter(Path.exists, label_paths(path)), None):
        if labels.stat().st_size != len(points) * LABEL_RECORD.itemsize:
            raise FileError(
                f"{labels} holds {labels.stat().st_size // LABEL_RECORD.itemsize} labels, "
                f"but {path} holds {len(points)} points"
            )
        records = np.fromfile(labels, LABEL_RECORD)
        fields |= {name: records[name].copy() for name in (LABEL, "instance")}
    return PointCloud(points[:, :3], fields, name=str(path))


def _looks_like_points(points: np.ndarray) -> bool:
    """The format has no header, but text and other bytes make absurd floats."""
    content = points.tobytes()
    is_text = content.isascii() and "".join(content.decode().split()).isprintable()
    xyz = points[:, :3]
    absurd = np.isfinite(xyz) & (np.abs(xyz) > LARGEST_COORDINATE)
    return not is_text and bool(absurd.mean() < 0.02)


def write(cloud: PointCloud, path: Path) -> None:
    points = _points(cloud, path)
    records, stored = _label_records(cloud, path)
    lost = [name for name in cloud.fields if name not in (cloud.intensity_name, *stored)]
    report_left_out("KITTI's .bin", [*lost, "the CRS"] if cloud.crs else lost)
    if records is None and (stale := next(filter(Path.exists, label_paths(path)), None)):
        raise FileError(f"cannot write {path} without labels: {stale} would pass for its labels")
    with replacing(path) as temporary:
        temporary.write_bytes(points.data)
        if records is not None:
            with replacing(label_paths(path)[0]) as temporary_labels:
                temporary_labels.write_bytes(records.tobytes())


def _points(cloud: PointCloud, path: Path) -> np.ndarray:
    if len(cloud) == 0:
        raise DataError(f"cannot write {path}: KITTI's .bin cannot hold a cloud of no points")
    points = np.zeros((len(cloud), 4), "<f4")
    points[:, :3] = cloud.xyz
    finite = np.isfinite(cloud.xyz)
    rounding = np.abs(points[:, :3][finite] - cloud.xyz[finite]).max(initial=0)
    if rounding > LARGEST_ROUNDING:
        raise DataError(
            f"cannot write {path}: KITTI's float32 would move points by up to {rounding:.2g}; "
            "write .laz, .ply or .npz"
        )
    if rounding > 0:
        log.warning("KITTI's .bin rounds the coordinates to float32.")
    if (intensity := cloud.intensity) is not None:
        points[:, 3] = intensity
        if not fits(intensity, np.float32):
            log.warning("KITTI's .bin rounds the intensity to float32.")
    return points


def _label_records(cloud: PointCloud, path: Path) -> tuple[np.ndarray | None, list[str]]:
    """The content of the .label file, and the names of the fields that are in it."""
    name = cloud.label_name
    if name is None:
        return None, []
    if not fits(cloud.fields[name], np.uint16):
        raise DataError(f"cannot write {path}: KITTI's labels are whole numbers from 0 to 65535")
    records = np.zeros(len(cloud), LABEL_RECORD)
    records[LABEL] = cloud.fields[name]
    for instance in matching(cloud.fields, ["instance"]):
        if cloud.fields[instance].ndim == 1 and fits(cloud.fields[instance], np.uint16):
            records["instance"] = cloud.fields[instance]
            return records, [name, instance]
    return records, [name]
