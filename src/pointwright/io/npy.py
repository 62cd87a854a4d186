"""NumPy's .npy: a matrix with a row a point, or a structured array."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

import numpy as np
from numpy.lib import format as npy_format

from pointwright.cloud import PointCloud
from pointwright.io.atomic import atomic_write
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.columns import (
    SKIPPED,
    build_table,
    check_column_count,
    cloud_from_columns,
    narrow_xyz,
    report_left_out,
)
from pointwright.io.reading import ReadRequest
from pointwright.io.records import write_tables


def read(path: Path, reading: ReadRequest) -> Iterator[PointCloud]:
    array, start = open_array(path), 0
    for size in reading.sizes(len(array)):
        yield cloud_from_columns(name_columns(read_rows(array, start, size), reading, path), path)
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


def name_columns(array: np.ndarray, reading: ReadRequest, path: Path) -> dict[str, np.ndarray]:
    """Return the columns of a structured array, or those of a matrix under the user's names."""
    if array.dtype.names is not None:
        reading.report_unused_columns(path)
        return {name: array.reshape(-1)[name] for name in array.dtype.names}
    if reading.columns is None or array.ndim != 2:
        return {"xyz": array}
    check_column_count(reading.columns, array.shape[1], path)
    return {n: column for n, column in zip(reading.columns, array.T, strict=True) if n != SKIPPED}


def write(scan: ChunkedCloud, path: Path) -> None:
    with atomic_write(path) as temporary, temporary.open("wb") as stream:
        write_array(stream, scan.tables(_build_table), len(scan))


def write_array(stream: IO[bytes], parts: Iterator[np.ndarray], count: int) -> None:
    """Write one array of `count` rows from its parts."""
    write_tables(stream, parts, lambda first: _compose_header(first, count))


def _compose_header(first: np.ndarray, count: int) -> bytes:
    described = {
        "descr": npy_format.dtype_to_descr(first.dtype),
        "fortran_order": False,
        "shape": (count, *first.shape[1:]),
    }
    # NumPy's own functions write ahead of rows only in Latin-1.
    text = ascii(described).encode()
    text += b" " * (-(len(text) + 13) % npy_format.ARRAY_ALIGN) + b"\n"
    return npy_format.magic(2, 0) + len(text).to_bytes(4, "little") + text


def _build_table(cloud: PointCloud) -> np.ndarray:
    xyz = narrow_xyz(cloud)
    fields = {name: values for name, values in cloud.fields.items() if not values.dtype.hasobject}
    lost = [name for name in cloud.fields if name not in fields]
    report_left_out(".npy", [*lost, "the CRS"] if cloud.crs else lost)
    layout = [(name, values.dtype, values.ndim) for name, values in fields.items()]
    if layout in ([], [("intensity", xyz.dtype, 1)]):  # A matrix reads back as the same cloud.
        return np.column_stack([xyz, *fields.values()])
    return build_table(xyz, fields)
