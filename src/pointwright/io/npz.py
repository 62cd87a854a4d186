"""NumPy's .npz: an array of coordinates, an array a field, and the CRS as text."""

import logging
import math
from pathlib import Path
from zipfile import ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy_format

from pointwright.cloud import PointCloud
from pointwright.errors import FileError
from pointwright.fields import matching, unused_name
from pointwright.io.atomic import replacing
from pointwright.io.columns import (
    AXES,
    COORDINATE_NAMES,
    cloud_from_columns,
    report_left_out,
    stored_xyz,
)
from pointwright.io.npy import named_columns

log = logging.getLogger("pointwright")


def read(path: Path) -> PointCloud:
    with ZipFile(path) as archive:
        arrays = {
            member.filename.removesuffix(".npy"): _read_member(archive, member)
            for member in archive.infolist()
        }
    crs = str(arrays.pop("crs")) if "crs" in arrays and arrays["crs"].ndim == 0 else None
    if len(arrays) == 1:
        return cloud_from_columns(named_columns(*arrays.values()), path, crs)
    coordinates = matching(arrays, [*COORDINATE_NAMES, *AXES])
    if not coordinates:
        raise FileError(f"{path} has no array 'xyz' or 'points'; it has: {', '.join(arrays)}")
    rows = arrays[coordinates[0]].shape[:1]
    if others := [name for name, array in arrays.items() if array.shape[:1] != rows]:
        log.warning("Not read, because they lack a row a point: %s.", ", ".join(others))
    columns = {
        name: array[:, 0] if array.shape[1:] == (1,) else array
        for name, array in arrays.items()
        if name not in others
    }
    return cloud_from_columns(columns, path, crs)


def _read_member(archive: ZipFile, member: ZipInfo) -> np.ndarray:
    with archive.open(member) as stream:
        if npy_format.read_magic(stream) == (1, 0):
            shape, _, dtype = npy_format.read_array_header_1_0(stream)
        else:
            shape, _, dtype = npy_format.read_array_header_2_0(stream)
        if dtype.hasobject:
            raise ValueError(f"{member.filename} holds Python objects, which are never unpickled")
        if math.prod(shape) * dtype.itemsize > member.file_size:
            raise ValueError(f"{member.filename} claims more than it holds")
        stream.seek(0)
        return npy_format.read_array(stream, allow_pickle=False)


def write(cloud: PointCloud, path: Path) -> None:
    arrays = {"xyz": stored_xyz(cloud)}
    if cloud.crs:
        arrays["crs"] = np.array(cloud.crs)
    report_left_out(".npz", [name for name, v in cloud.fields.items() if v.dtype.hasobject])
    for name, values in cloud.fields.items():
        if not values.dtype.hasobject:
            arrays[unused_name(name, {*arrays, *AXES})] = values
    # Not np.savez, whose own arguments would clash with a field called "file".
    with replacing(path) as temporary, ZipFile(temporary, "w") as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                npy_format.write_array(stream, values, allow_pickle=False)
