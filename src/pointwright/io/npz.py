"""NumPy's .npz: an array of coordinates, an array a field, and the CRS as text."""

import logging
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
    cloud_from_columns,
    narrow_xyz,
    report_left_out,
)
from pointwright.io.npy import name_columns, write_array
from pointwright.io.reading import ReadRequest

log = logging.getLogger("pointwright")


class _ArchiveMember:
    """One array of the archive, which is read some rows at a time."""

    def __init__(self, stream: IO[bytes], name: str, size: int) -> None:
        if npy_format.read_magic(stream) == (1, 0):
            self.shape, self._by_column, self._dtype = npy_format.read_array_header_1_0(stream)
        else:
            self.shape, self._by_column, self._dtype = npy_format.read_array_header_2_0(stream)
        if self._dtype.hasobject:
            raise ValueError(f"{name} holds Python objects, which are never unpickled")
        if math.prod(self.shape) * self._dtype.itemsize > size:
            raise ValueError(f"{name} claims more than it holds")
        self._stream = stream
        self._rest: np.ndarray | None = None

    def whole(self) -> np.ndarray:
        self._stream.seek(0)
        return npy_format.read_array(self._stream, allow_pickle=False)

    def next_rows(self, count: int) -> np.ndarray:
        if self._by_column or self.shape[:1] in ((), (count,)):
            rest = self.whole() if self._rest is None else self._rest
            rows, self._rest = np.split(np.atleast_1d(rest), [count])
            return rows
        rows = np.empty((count, *self.shape[1:]), self._dtype)
        rows.reshape(-1).view(np.uint8)[:] = np.frombuffer(self._stream.read(rows.nbytes), np.uint8)
        return rows


def read(path: Path, reading: ReadRequest) -> Iterator[PointCloud]:
    with ZipFile(path) as archive, ExitStack() as streams:
        members = {
            entry.filename.removesuffix(".npy"): _ArchiveMember(
                streams.enter_context(archive.open(entry)), entry.filename, entry.file_size
            )
            for entry in archive.infolist()
        }
        stated = "crs" in members and members["crs"].shape == ()
        crs = str(members.pop("crs").whole()) if stated else None
        lone = len(members) == 1
        coordinates = list(members) if lone else find_names(members, [*COORDINATE_NAMES, *AXES])
        if not coordinates:
            raise FileError(f"{path} has no array 'xyz' or 'points'; it has: {', '.join(members)}")
        if not lone:
            reading.report_unused_columns(path)
        rows = members[coordinates[0]].shape[:1]
        if others := [name for name, member in members.items() if member.shape[:1] != rows]:
            log.warning("Not read, because they lack a row a point: %s.", ", ".join(others))
        for size in reading.sizes(math.prod(rows)):
            arrays = {n: member.next_rows(size) for n, member in members.items() if n not in others}
            columns = {name: a[:, 0] if a.shape[1:] == (1,) else a for name, a in arrays.items()}
            if lone:
                columns = name_columns(arrays[coordinates[0]], reading, path)
            yield cloud_from_columns(columns, path, crs)


def write(scan: ChunkedCloud, path: Path) -> None:
    cloud = scan.outline
    report_left_out(".npz", [name for name, v in cloud.fields.items() if v.dtype.hasobject])
    taken = {"xyz", *AXES, *["crs"] * bool(cloud.crs)}
    # Not np.savez, which takes whole arrays, and whose arguments clash with a field called "file".
    with atomic_write(path) as temporary, ZipFile(temporary, "w") as archive:
        _write_member(archive, "xyz", scan.tables(narrow_xyz), len(scan))
        if cloud.crs:
            with archive.open("crs.npy", "w") as stream:
                npy_format.write_array(stream, np.array(cloud.crs))
        for name, values in cloud.fields.items():
            if not values.dtype.hasobject:
                taken.add(own := make_unique_name(name, taken))
                _write_member(archive, own, scan.field(name), len(scan))


def _write_member(archive: ZipFile, name: str, parts: Iterator[np.ndarray], count: int) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
        write_array(stream, parts, count)
