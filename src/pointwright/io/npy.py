"""NumPy's .npy: a matrix with a row a point, or a structured array."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

import numpy as np
from numpy.lib import format as npy_format

from pointwright.cloud import PointCloud
from pointwright.io.atomic import replacing
from pointwright.io.columns import (
    SKIPPED,
    as_table,
    check_columns,
    cloud_from_columns,
    report_left_out,
    stored_xyz,
)
from pointwright.io.reading import Reading
from pointwright.io.records import write_tables
from pointwright.io.scan import Scan


def read(path: Path, reading: Reading) -> Iterator[PointCloud]:
    array, start = open_array(path), 0
    for size in reading.sizes(len(array)):
        yield cloud_from_columns(named_columns(read_rows(array, start, size), reading, path), path)
        start += size


def open_array(path: Path) -> np.memmap:
    """Map the file's array into memory. A structured array is made flat."""
    # Mapping refuses pickles, and a header that claims more than the file holds.
    mapped: np.memmap = npy_format.open_memmap(path, mode="r")
    flat = mapped.dtype.names is not None or mapped.ndim == 0
    return cast("np.memmap", mapped.reshape(-1)) if flat else mapped


def read_rows(array: np.memmap, start: int, count: int) -> np.ndarray:
    """Return a copy of `count` rows of a mapped array, from row `start` on."""
    if not array.flags.c_contiguous or array.filename is None:
        return np.array(array[start : start + count])
    # Pages that were read through the map would stay in memory.
    shape, offset = array.shape[1:], array.offset + start * array.strides[0]
    rows = np.fromfile(array.filename, array.dtype, count * math.prod(shape), offset=offset)
    return rows.reshape(count, *shape)


def named_columns(array: np.ndarray, reading: Reading, path: Path) -> dict[str, np.ndarray]:
    """Return the columns of a structured array, or those of a matrix under the user's names."""
    if array.dtype.names is not None:
        reading.report_unused_columns(path)
        return {name: array.reshape(-1)[name] for name in array.dtype.names}
    if reading.columns is None or array.ndim != 2:
        return {"xyz": array}
    check_columns(reading.columns, array.shape[1], path)
    return {n: column for n, column in zip(reading.columns, array.T, strict=True) if n != SKIPPED}


def write(scan: Scan, path: Path) -> None:
    with replacing(path) as temporary, temporary.open("wb") as stream:
        write_array(stream, scan.tables(_table), len(scan))


def write_array(stream: IO[bytes], parts: Iterator[np.ndarray], count: int) -> None:
    """Write one array of `count` rows from its parts."""
    write_tables(stream, parts, lambda first: _header(first, count))


def _header(first: np.ndarray, count: int) -> bytes:
    described = {
        "descr": npy_format.dtype_to_descr(first.dtype),
        "fortran_order": False,
        "shape": (count, *first.shape[1:]),
    }
    # NumPy's own functions write ahead of rows only in Latin-1.
    text = ascii(described).encode()
    text += b" " * (-(len(text) + 13) % npy_format.ARRAY_ALIGN) + b"\n"
    return npy_format.magic(2, 0) + len(text).to_bytes(4, "little") + text


def _table(cloud: PointCloud) -> np.ndarray:
    xyz = stored_xyz(cloud)
    fields = {name: values for name, values in cloud.fields.items() if not values.dtype.hasobject}
    lost = [name for name in cloud.fields if name not in fields]
    report_left_out(".npy", [*lost, "the CRS"] if cloud.crs else lost)
    layout = [(name, values.dtype, values.ndim) for name, values in fields.items()]
    if layout in ([], [("intensity", xyz.dtype, 1)]):  # A matrix reads back as the same cloud.
        return np.column_stack([xyz, *fields.values()])
    return as_table(xyz, fields)
