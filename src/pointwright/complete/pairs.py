"""Folders of partial clouds and their complete shapes."""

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
    complete_of: dict[Path, Path]
    """For each partial cloud."""
    lone: dict[Path, str]
    """Files whose other half is missing, with a line that says so."""


def holds_pairs(folder: Path) -> bool:
    return (folder / "partial").is_dir() or (folder / "complete").is_dir()


def find_split(folder: Path, name: str) -> Path:
    """The PCN benchmark's `train`, `val` or `test` in the folder, or else the folder itself."""
    return folder / name if holds_pairs(folder / name) and not holds_pairs(folder) else folder


def find_examples(folder: Path, left_out: dict[Path, str] | None = None) -> ExampleFiles:
    """The folder's pairs, or else its meshes, each of which is its own complete shape."""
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
    """What a sensor at the origin saw."""
    return to_partial_cloud(read(path), np.zeros(3), coordinates)


def read_truth(path: Path, coordinates: Coordinates | None = None) -> np.ndarray:
    """(N, 3) points of a complete shape, in metres."""
    xyz = read_partial(path, coordinates).xyz
    if not np.ptp(xyz, axis=0).any():
        raise DataError(f"{path} is a single point, not a complete shape")
    return xyz


def read_pair(
    partial: Path, complete: Path, coordinates: Coordinates | None = None
) -> tuple[PartialCloud, np.ndarray]:
    """Both halves, if the one lies on the other."""
    seen, truth = read_partial(partial, coordinates), read_truth(complete, coordinates)
    apart = np.linalg.norm(np.median(seen.xyz, axis=0) - truth.mean(axis=0))
    if apart > np.linalg.norm(np.ptp(truth, axis=0)):
        raise DataError(f"{partial} does not lie on {complete}: a pair shares its frame and units")
    return seen, truth
