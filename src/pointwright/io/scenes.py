"""A scene as Pointcept stores it: a folder with `coord.npy` and one more `.npy` for each field."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import FileError
from pointwright.fields import COLOUR_NAMES, INTENSITY_NAMES, LABEL_NAMES, find_names
from pointwright.io.columns import cloud_from_columns
from pointwright.io.npy import open_array, read_rows
from pointwright.io.reading import ReadRequest

log = logging.getLogger("pointwright")

_COORDINATES = "coord"


def list_array_files(scene: Path) -> list[Path]:
    """Return a scene's files with the coordinates first, or none if the folder is no scene."""
    first = scene / f"{_COORDINATES}.npy"
    if not os.path.isfile(first):
        return []
    return [first, *sorted(file for file in scene.glob("[!.]*.npy") if file != first)]


def read(scene: Path, reading: ReadRequest) -> Iterator[PointCloud]:
    """Yield the scene's points, with a field for each array that has a row a point."""
    files = {file.stem: file for file in list_array_files(scene)}
    arrays = {name: _open_field(file) for name, file in files.items()}
    count = len(arrays[_COORDINATES])
    others = [name for name, array in arrays.items() if len(array) != count]
    for name in find_names(others, [*LABEL_NAMES, *INTENSITY_NAMES, *COLOUR_NAMES]):
        raise FileError(
            f"{files[name]} has {len(arrays[name])} rows, but the scene has {count} points"
        )
    if others:
        log.warning("Not read, because they lack a row a point: %s.", ", ".join(others))
    start = 0
    for size in reading.sizes(count):
        rows = {n: read_rows(a, start, size) for n, a in arrays.items() if n not in others}
        columns = {name: a[:, 0] if a.shape[1:] == (1,) else a for name, a in rows.items()}
        yield cloud_from_columns(columns, scene)
        start += size


def _open_field(file: Path) -> np.memmap:
    try:
        return open_array(file)
    except (ValueError, EOFError) as error:
        raise FileError(f"{file} is cut off, damaged or not a NPY file ({error})") from error
