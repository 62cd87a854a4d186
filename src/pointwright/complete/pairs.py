"""Finding and reading data with known shapes: meshes, or pairs of partial and complete clouds."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.complete.meshes import find_meshes
from pointwright.complete.partial import PartialCloud, to_partial_cloud
from pointwright.errors import DataError
from pointwright.extras import require_extra
from pointwright.io import find_scans, read
from pointwright.io.units import Coordinates

log = logging.getLogger("pointwright")


class ExampleFiles(NamedTuple):
    """The pairs or meshes of a folder."""

    complete_of: dict[Path, Path]
    """The complete shape of each partial cloud. A mesh is its own complete shape."""
    lone: dict[Path, str]
    """The files whose other half is missing, each with its error message."""


def holds_pairs(folder: Path) -> bool:
    """Return whether the folder has a subfolder `partial` or `complete`."""
    return (folder / "partial").is_dir() or (folder / "complete").is_dir()


def find_split(folder: Path, name: str) -> Path:
    """Return the PCN benchmark's `train`, `val` or `test` in the folder, or else the folder."""
    return folder / name if holds_pairs(folder / name) and not holds_pairs(folder) else folder


def find_examples(folder: Path, left_out: dict[Path, str] | None = None) -> ExampleFiles:
    """Return the folder's pairs, or else its meshes. Files that are no scans go in `left_out`."""
    if holds_pairs(folder):
        return _find_pairs(folder, left_out)
    meshes = find_meshes(folder)
    require_extra("meshes")
    return ExampleFiles({path: path for path in meshes}, {})


def _find_pairs(folder: Path, left_out: dict[Path, str] | None) -> ExampleFiles:
    """Match `partial/NAME.*`, or the views `partial/NAME/*`, with `complete/NAME.*`."""
    partial, complete = folder / "partial", folder / "complete"
    for half in (partial, complete):
        if not half.is_dir():
            raise DataError(f"{half} is missing: pairs need the folders partial and complete")
    shapes: dict[Path, Path] = {}
    for file in find_scans(complete, None, left_out):
        if (twin := shapes.setdefault(file.relative_to(complete).with_suffix(""), file)) != file:
            raise DataError(f"{twin} and {file} have one name, so either could be the true shape")
    pairs = ExampleFiles({}, {})
    for file in find_scans(partial, None, left_out):
        name = file.relative_to(partial).with_suffix("")
        if shape := shapes.get(name) or shapes.get(name.parent):
            pairs.complete_of[file] = shape
        else:
            pairs.lone[file] = f"{file} has no complete shape: {complete / name}.* is missing"
    for file in sorted(set(shapes.values()) - set(pairs.complete_of.values())):
        name = partial / file.relative_to(complete).with_suffix("")
        pairs.lone[file] = f"{file} has no partial cloud: {name}.* is missing"
    if not pairs.complete_of:
        raise DataError(f"{folder} holds no pair: {next(iter(pairs.lone.values()))}")
    for line in pairs.lone.values():
        log.error("Error: %s", line)
    return pairs


def read_partial(path: Path, coordinates: Coordinates | None = None) -> PartialCloud:
    """Return a file's points in metres, as seen by a sensor at the origin."""
    return to_partial_cloud(read(path), np.zeros(3), coordinates)


def read_truth(path: Path, coordinates: Coordinates | None = None) -> np.ndarray:
    """Return the (N, 3) points of a complete shape, in metres."""
    xyz = read_partial(path, coordinates).xyz
    if not np.ptp(xyz, axis=0).any():
        raise DataError(f"{path} is a single point, not a complete shape")
    return xyz


def read_pair(
    partial: Path, complete: Path, coordinates: Coordinates | None = None
) -> tuple[PartialCloud, np.ndarray]:
    """Return a partial cloud and the (N, 3) points of its complete shape, in metres.

    Raises:
        DataError: if the partial cloud does not lie on the complete shape.
    """
    cloud, truth = read_partial(partial, coordinates), read_truth(complete, coordinates)
    distance = np.linalg.norm(np.median(cloud.xyz, axis=0) - truth.mean(axis=0))
    if distance > np.linalg.norm(np.ptp(truth, axis=0)):
        raise DataError(f"{partial} does not lie on {complete}: a pair shares its frame and units")
    return cloud, truth
