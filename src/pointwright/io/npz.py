"""NumPy's .npz: an array of coordinates, an array for each field, and the CRS as text."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy_format

from pointwright.cloud import PointCloud
from pointwright.errors import FileError
from pointwright.fields import find_names, make_unique_name
from pointwright.io.atomic import atomic_write
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.columns import (
    AXES,
    COORDINATE_NAMES,
    narrow_xyz,
    report_left_out,
)
from pointwright.io.npy import read_fields, read_table, write_array
from pointwright.io.reading import ReadRequest


class _ArchiveMember:
    """The `RowReader` of one array in the archive."""

    def __init__(self, stream: IO[bytes], name: str, size: int) -> None:
        if npy_format.read_magic(stream) == (1, 0):
            self.shape, self._is_column_major, self._dtype = npy_format.read_array_header_1_0(
                stream
            )
        else:
            self.shape, self._is_column_major, self._dtype = npy_format.read_array_header_2_0(
                stream
            )
        if self._dtype.hasobject:
            raise ValueError(f"{name} holds Python objects, which are never unpickled")
        if math.prod(self.shape) * self._dtype.itemsize > size:
            raise ValueError(f"{name} claims more than it holds")
        self._stream = stream
        self._rest: np.ndarray | None = None

    def read_all(self) -> np.ndarray:
        """Return the whole array."""
        self._stream.seek(0)
        return npy_format.read_array(self._stream, allow_pickle=False)

    def read_rows(self, count: int) -> np.ndarray:
        """Return the next `count` rows. An array in column order is first read whole."""
        if self._is_column_major or self.shape[:1] in ((), (count,)):
            rest = self.read_all() if self._rest is None else self._rest
            rows, self._rest = np.split(np.atleast_1d(rest), [count])
            return rows
        rows = np.empty((count, *self.shape[1:]), self._dtype)
        rows.reshape(-1).view(np.uint8)[:] = np.frombuffer(self._stream.read(rows.nbytes), np.uint8)
        return rows


def read(path: Path, request: ReadRequest) -> Iterator[PointCloud]:
    """Yield the file's points in chunks. An archive of one array is read like a .npy file."""
    with ZipFile(path) as archive, ExitStack() as streams:
        members = {
            entry.filename.removesuffix(".npy"): _ArchiveMember(
                streams.enter_context(archive.open(entry)), entry.filename, entry.file_size
            )
            for entry in archive.infolist()
        }
        has_crs = "crs" in members and members["crs"].shape == ()
        crs = str(members.pop("crs").read_all()) if has_crs else None
        if len(members) == 1:
            yield from read_table(next(iter(members.values())), path, request, crs)
            return
        coordinates = find_names(members, [*COORDINATE_NAMES, *AXES])
        if not coordinates:
            raise FileError(f"{path} has no array 'xyz' or 'points'; it has: {', '.join(members)}")
        request.report_unused_columns(path)
        yield from read_fields(members, coordinates[0], path, request, crs)


def write(scan: ChunkedCloud, path: Path) -> None:
    """Write the scan as an uncompressed archive, one array after another."""
    cloud = scan.summary
    report_left_out(".npz", [name for name, v in cloud.fields.items() if v.dtype.hasobject])
    taken = {"xyz", *AXES, "crs"} if cloud.crs else {"xyz", *AXES}
    # np.savez needs whole arrays, and its arguments clash with a field called "file".
    with atomic_write(path) as temporary, ZipFile(temporary, "w") as archive:
        _write_member(archive, "xyz", scan.iter_records(narrow_xyz), len(scan))
        if cloud.crs:
            with archive.open("crs.npy", "w") as stream:
                npy_format.write_array(stream, np.array(cloud.crs))
        for name, values in cloud.fields.items():
            if not values.dtype.hasobject:
                taken.add(member := make_unique_name(name, taken))
                _write_member(archive, member, scan.iter_field(name), len(scan))


def _write_member(archive: ZipFile, name: str, chunks: Iterator[np.ndarray], count: int) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
        write_array(stream, chunks, count)
