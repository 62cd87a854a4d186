"""NumPy's .npy: a matrix with one row for each point, or a structured array.

The .npz format and scene folders read and write their arrays with this module's functions.
"""

import logging
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Protocol, cast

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

log = logging.getLogger("pointwright")


class RowReader(Protocol):
    """A stored array that is read from its first row to its last."""

    shape: tuple[int, ...]

    def read_rows(self, count: int) -> np.ndarray:
        """Return the next `count` rows."""


class NpyReader:
    """The `RowReader` of a .npy file. A structured array is read as one-dimensional."""

    def __init__(self, path: Path) -> None:
        # Mapping refuses pickles, and a header that claims more than the file holds.
        mapped = npy_format.open_memmap(path, mode="r")
        is_flat = mapped.dtype.names is not None or mapped.ndim == 0
        self._array = cast("np.memmap", mapped.reshape(-1)) if is_flat else mapped
        self._next_row = 0
        self.shape: tuple[int, ...] = self._array.shape

    def read_rows(self, count: int) -> np.ndarray:
        """Return a copy of the next `count` rows."""
        array, start = self._array, self._next_row
        self._next_row += count
        if not array.flags.c_contiguous or array.filename is None:
            return np.array(array[start : start + count])
        # Pages that were read through the map would stay in memory.
        shape, offset = array.shape[1:], array.offset + start * array.strides[0]
        rows = np.fromfile(array.filename, array.dtype, count * math.prod(shape), offset=offset)
        return rows.reshape(count, *shape)


def read(path: Path, request: ReadRequest) -> Iterator[PointCloud]:
    """Yield the file's points in chunks."""
    yield from read_table(NpyReader(path), path, request)


def read_table(
    table: RowReader, path: Path, request: ReadRequest, crs: str | None = None
) -> Iterator[PointCloud]:
    """Yield the chunks of a scan that is stored as one matrix or structured array."""
    for size in request.chunk_sizes(math.prod(table.shape[:1])):
        yield cloud_from_columns(_name_columns(table.read_rows(size), request, path), path, crs)


def read_fields(
    arrays: Mapping[str, RowReader],
    coordinates: str,
    path: Path,
    request: ReadRequest,
    crs: str | None = None,
) -> Iterator[PointCloud]:
    """Yield the chunks of a scan that is stored as one array for each field.

    An array is left out, with a notice, unless it is as long as the one named `coordinates`.
    """
    length = arrays[coordinates].shape[:1]
    fields = {name: array for name, array in arrays.items() if array.shape[:1] == length}
    if others := [name for name in arrays if name not in fields]:
        log.warning(
            "Not read, because they do not have one row for each point: %s.", ", ".join(others)
        )
    for size in request.chunk_sizes(math.prod(length)):
        rows = {name: array.read_rows(size) for name, array in fields.items()}
        columns = {name: v[:, 0] if v.shape[1:] == (1,) else v for name, v in rows.items()}
        yield cloud_from_columns(columns, path, crs)


def _name_columns(array: np.ndarray, request: ReadRequest, path: Path) -> dict[str, np.ndarray]:
    """Return the columns of a structured array, or those of a matrix under the user's names."""
    if array.dtype.names is not None:
        request.report_unused_columns(path)
        return {name: array.reshape(-1)[name] for name in array.dtype.names}
    if request.columns is None or array.ndim != 2:
        return {"xyz": array}
    check_column_count(request.columns, array.shape[1], path)
    return {n: column for n, column in zip(request.columns, array.T, strict=True) if n != SKIPPED}


def write(scan: ChunkedCloud, path: Path) -> None:
    """Write the scan as a matrix if that reads back the same, and else as a structured array."""
    with atomic_write(path) as temporary, temporary.open("wb") as stream:
        write_array(stream, scan.iter_records(_build_table), len(scan))


def write_array(stream: IO[bytes], chunks: Iterator[np.ndarray], count: int) -> None:
    """Write consecutive chunks as one .npy array of `count` rows."""
    write_tables(stream, chunks, lambda first: _compose_header(first, count))


def _compose_header(first: np.ndarray, count: int) -> bytes:
    """Return a version 2.0 header for `count` rows of the first chunk's type and width."""
    described = {
        "descr": npy_format.dtype_to_descr(first.dtype),
        "fortran_order": False,
        "shape": (count, *first.shape[1:]),
    }
    # NumPy's functions that write only a header refuse field names outside Latin-1.
    text = ascii(described).encode()
    text += b" " * (-(len(text) + 13) % npy_format.ARRAY_ALIGN) + b"\n"
    return npy_format.magic(2, 0) + len(text).to_bytes(4, "little") + text


def _build_table(cloud: PointCloud) -> np.ndarray:
    xyz = narrow_xyz(cloud)
    fields = {name: values for name, values in cloud.fields.items() if not values.dtype.hasobject}
    lost = [name for name in cloud.fields if name not in fields]
    report_left_out(".npy", lost, crs=cloud.crs)
    layout = [(name, values.dtype, values.ndim) for name, values in fields.items()]
    if layout in ([], [("intensity", xyz.dtype, 1)]):  # A matrix reads back as the same cloud.
        return np.column_stack([xyz, *fields.values()])
    return build_table(xyz, fields)
