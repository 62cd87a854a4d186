"""KITTI's .bin, float32 x y z intensity, and SemanticKITTI's .label, uint32 instance and class.

nuScenes' .pcd.bin is the same with a fifth float, the ring.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError, FileError
from pointwright.fields import LABEL, matching
from pointwright.io.atomic import replacing
from pointwright.io.columns import fits, report_left_out
from pointwright.io.reading import Reading
from pointwright.io.records import LARGEST_ROUNDING, write_rows
from pointwright.io.scan import Scan

log = logging.getLogger("pointwright")

NUSCENES_SUFFIX = ".pcd.bin"
LABEL_RECORD = np.dtype([(LABEL, "<u2"), ("instance", "<u2")])
LARGEST_COORDINATE = 1e8


def label_paths(scan: Path) -> list[Path]:
    """Where a scan's labels may be. They are written to the first."""
    beside = scan.with_suffix(".label")
    folder = Path(os.path.abspath(scan.parent))  # Not resolved: `velodyne` is often a link.
    if folder.name.lower() == "velodyne":
        return [folder.parent / "labels" / beside.name, beside]
    return [beside]


def variant(path: Path) -> tuple[str, tuple[str, ...]]:
    """Whose form the file has, and its fields after x, y and z."""
    if path.name.lower().endswith(NUSCENES_SUFFIX):
        return "nuScenes", ("intensity", "ring")
    return "KITTI", ("intensity",)


def read(path: Path, reading: Reading) -> Iterator[PointCloud]:
    maker, names = variant(path)
    width = 3 + len(names)
    count, over = divmod(path.stat().st_size, 4 * width)
    if over:
        raise ValueError(f"{maker} has {4 * width} bytes a point, and this has {over} left over")
    labels = next(filter(Path.exists, label_paths(path)), None)
    start = 0
    for size in reading.sizes(count):
        points = np.fromfile(path, "<f4", size * width, offset=4 * width * start).reshape(-1, width)
        if not start and not _looks_like_points(points[:1000]):
            raise ValueError(f"it does not hold {maker}'s float32 x y z {' '.join(names)}")
        fields = {name: points[:, place].copy() for place, name in enumerate(names, 3)}
        if labels:
            if labels.stat().st_size != count * LABEL_RECORD.itemsize:
                raise FileError(
                    f"{labels} holds {labels.stat().st_size // LABEL_RECORD.itemsize} labels, "
                    f"but {path} holds {count} points"
                )
            records = np.fromfile(labels, LABEL_RECORD, size, offset=start * LABEL_RECORD.itemsize)
            fields |= {name: records[name].copy() for name in (LABEL, "instance")}
        yield PointCloud(points[:, :3], fields, name=str(path))
        start += size


def _looks_like_points(points: np.ndarray) -> bool:
    """The format has no header, but text and other bytes make absurd floats."""
    content = points.tobytes()
    is_text = content.isascii() and "".join(content.decode().split()).isprintable()
    xyz = points[:, :3]
    absurd = np.isfinite(xyz) & (np.abs(xyz) > LARGEST_COORDINATE)
    return not is_text and bool(absurd.mean() < 0.02)


def write(scan: Scan, path: Path) -> None:
    outline, (maker, names) = scan.outline, variant(path)
    if len(scan) == 0:
        raise DataError(f"cannot write {path}: {maker}'s .bin cannot hold a cloud of no points")
    rings = [name for name in matching(outline.fields, ["ring"]) if outline.fields[name].ndim == 1]
    sources = [outline.intensity_name, next(iter(rings), None)][: len(names)]
    _, stored = _label_records(outline, path)
    if not stored and (stale := next(filter(Path.exists, label_paths(path)), None)):
        raise FileError(f"cannot write {path} without labels: {stale} would pass for its labels")
    with ExitStack() as renames, ExitStack() as files:  # Both are whole before either is renamed.
        targets = [path, *label_paths(path)[: bool(stored)]]
        streams = [
            files.enter_context(renames.enter_context(replacing(t)).open("wb")) for t in targets
        ]
        for cloud, count in scan.parts("Writing"):
            write_rows(streams[0], _points(cloud, sources, path)[:count])
            if (records := _label_records(cloud, path)[0]) is not None:
                write_rows(streams[1], records[:count])
    lost = [name for name in outline.fields if name not in (*sources, *stored)]
    report_left_out(f"{maker}'s .bin", [*lost, "the CRS"] if outline.crs else lost)


def _points(cloud: PointCloud, sources: list[str | None], path: Path) -> np.ndarray:
    maker = variant(path)[0]
    points = np.zeros((len(cloud), 3 + len(sources)), "<f4")
    points[:, :3] = cloud.xyz
    finite = np.isfinite(cloud.xyz)
    rounding = np.abs(points[:, :3][finite] - cloud.xyz[finite]).max(initial=0)
    if rounding > LARGEST_ROUNDING:
        raise DataError(
            f"cannot write {path}: {maker}'s float32 would move points by up to {rounding:.2g}; "
            "write .laz, .ply or .npz"
        )
    if rounding > 0:
        log.warning("%s's .bin rounds the coordinates to float32.", maker)
    for place, name in enumerate(sources, 3):
        if name is not None:
            points[:, place] = cloud.fields[name]
            if not fits(cloud.fields[name], np.float32):
                log.warning("%s's .bin rounds the %s to float32.", maker, name)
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
