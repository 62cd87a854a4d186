"""A scene as Pointcept stores it: a folder with `coord.npy` and one more `.npy` for each field."""

import os
from collections.abc import Iterator
from pathlib import Path

from pointwright.cloud import PointCloud
from pointwright.errors import FileError
from pointwright.fields import COLOUR_NAMES, INTENSITY_NAMES, LABEL_NAMES, find_names
from pointwright.io.npy import NpyReader, read_fields
from pointwright.io.reading import ReadRequest

_COORDINATES = "coord"


def list_array_files(scene: Path) -> list[Path]:
    """Return a scene's files, the coordinates first, or an empty list for any other folder."""
    first = scene / f"{_COORDINATES}.npy"
    if not os.path.isfile(first):
        return []
    return [first, *sorted(file for file in scene.glob("[!.]*.npy") if file != first)]


def read(scene: Path, request: ReadRequest) -> Iterator[PointCloud]:
    """Yield the scene's points in chunks, with a field for each array of the same length."""
    files = {file.stem: file for file in list_array_files(scene)}
    arrays = {name: _open_field(file) for name, file in files.items()}
    count = arrays[_COORDINATES].shape[0]
    others = [name for name, array in arrays.items() if array.shape[0] != count]
    for name in find_names(others, [*LABEL_NAMES, *INTENSITY_NAMES, *COLOUR_NAMES]):
        raise FileError(
            f"{files[name]} has {arrays[name].shape[0]} rows, but the scene has {count} points"
        )
    yield from read_fields(arrays, _COORDINATES, scene, request)


def _open_field(file: Path) -> NpyReader:
    try:
        return NpyReader(file)
    except (ValueError, EOFError) as error:
        raise FileError(f"{file} is cut off, damaged or not a NPY file ({error})") from error
