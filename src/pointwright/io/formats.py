"""Chooses a format's module by the file's suffix."""

import logging
import os
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import FileError, PointwrightError, UsageError
from pointwright.fields import LABEL

log = logging.getLogger("pointwright")

StrPath = str | os.PathLike[str]

# Imported on first use: laspy and pyproj take longer to load than a small scan takes to label.
MODULE_OF_SUFFIX = {
    ".las": "las",
    ".laz": "las",
    ".ply": "ply",
    ".npy": "npy",
    ".npz": "npz",
    ".bin": "kitti",
}
SUFFIXES = ", ".join(MODULE_OF_SUFFIX)
NUSCENES_SUFFIX = ".pcd.bin"


class Format(Protocol):
    """What a format's module offers."""

    def read(self, path: Path) -> PointCloud: ...

    def write(self, cloud: PointCloud, path: Path) -> None: ...


def read(path: StrPath, label_field: str | None = None) -> PointCloud:
    """Read a scan. `label_field` names the field of its labels, if it has an unusual name."""
    path = Path(path)
    try:
        size = path.stat().st_size
        if path.is_dir():
            raise FileError(f"{path} is a folder; name a scan in it")
        if problem := _suffix_problem(path):
            raise FileError(f"cannot read {path}: {problem}")
        if size == 0:
            raise FileError(f"{path} is empty")
        cloud = _format_of(path).read(path)
    except PointwrightError:
        raise
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror or error}") from error
    except Exception as error:  # Parsers meet damaged files with errors of every type.
        kind, reason = path.suffix[1:].upper(), " ".join(str(error).split())[:200]
        raise FileError(f"{path} is cut off, damaged or not a {kind} file ({reason})") from error
    cloud.label_field = label_field
    _announce_choice_of_labels(cloud)
    return cloud


def write(cloud: PointCloud, path: StrPath) -> None:
    """Write a scan in the format of the path's suffix. What it cannot hold is logged."""
    path = Path(path)
    check_writable(path)
    if cloud.predicted and MODULE_OF_SUFFIX[path.suffix.lower()] != "las":
        cloud = cloud.with_label_name(LABEL)
    _format_of(path).write(cloud, path)


def check_writable(path: StrPath) -> None:
    """Refuse, before any work starts, a path that `write` would refuse."""
    path = Path(path)
    if problem := _suffix_problem(path):
        raise UsageError(f"cannot write {path}: {problem}")
    check_place(path)


def check_place(path: Path) -> None:
    """Refuse a path at which no file of any kind can be written."""
    if os.path.isdir(path):
        raise FileError(f"cannot write {path}: it is a folder")
    folder = next(parent for parent in path.absolute().parents if os.path.exists(parent))
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise FileError(f"cannot write {path}: {folder} is not a folder that you can write to")


def _suffix_problem(path: Path) -> str | None:
    if path.name.lower().endswith(NUSCENES_SUFFIX):
        return f"{NUSCENES_SUFFIX} is nuScenes' format, which is not supported; .bin is KITTI's"
    if path.suffix.lower() not in MODULE_OF_SUFFIX:
        return f"a scan's name must end in one of {SUFFIXES}"
    return None


def _format_of(path: Path) -> Format:
    return cast("Format", import_module(f"pointwright.io.{MODULE_OF_SUFFIX[path.suffix.lower()]}"))


def _announce_choice_of_labels(cloud: PointCloud) -> None:
    names = cloud.label_candidates
    rivals = [n for n in names[1:] if not np.array_equal(cloud.fields[n], cloud.fields[names[0]])]
    if rivals:
        log.warning(
            "Labels are taken from '%s', not from '%s'; --label-field chooses.",
            names[0],
            "' or '".join(rivals),
        )
