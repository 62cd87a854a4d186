"""Leica's PTX: text with one or more stations, each a header and a row for each cell of its grid.

A header has ten lines: the grid's columns and rows, the scanner's position and three axes, and a
4 x 4 matrix that takes row vectors into the project's frame. A row is x y z in the scanner's frame,
an intensity and perhaps red, green and blue. A cell with no return is at (0, 0, 0).
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import FileError
from pointwright.io.colour import RGB
from pointwright.io.columns import AXES
from pointwright.io.lines import open_text
from pointwright.io.reading import CHUNK_POINTS, ReadRequest
from pointwright.io.text.layout import TextLayout
from pointwright.io.text.parsing import BadLineError, parse_block
from pointwright.progress import show_progress

log = logging.getLogger("pointwright")

_HEADER_WIDTHS = [1, 1, 3, 3, 3, 3, 4, 4, 4, 4]
_NAMES_OF_WIDTH = {
    3: AXES,
    4: (*AXES, "intensity"),
    7: (*AXES, "intensity", *RGB),
    10: (*AXES, "intensity", *RGB, "nx", "ny", "nz"),
}


@dataclass(frozen=True)
class _PtxStation:
    cells: int
    project_from_scanner: np.ndarray
    """(4, 4), for row vectors: its last row is the translation."""
    names: tuple[str, ...]
    offset: int
    """Where its rows start in the file, in bytes."""
    lines_before: int


def read(path: Path, request: ReadRequest) -> Iterator[PointCloud]:
    """Yield the returns of all stations in the project's frame, without the empty cells."""
    with open_text(path) as stream, show_progress("Reading", path.stat().st_size) as report:
        stations = list(_find_stations(stream, path))
        names = max((station.names for station in stations), key=len)[len(AXES) :]
        returns = 0
        for number, station in enumerate(stations):
            for columns in _read_cells(stream, station, path):
                cloud = _transform_returns(columns, station, names, path)
                if len(stations) > 1:
                    cloud.fields["scan_index"] = np.full(len(cloud), number, np.uint16)
                returns += len(cloud)
                yield cloud
                report(stream.tell())
    if empty := sum(station.cells for station in stations) - returns:
        log.info("%s: %s cells without a return are not points.", path, f"{empty:,}")


def _find_stations(stream: BinaryIO, path: Path) -> Iterator[_PtxStation]:
    """Yield each station's header and its position in the file, and check its number of rows.

    All headers are read before any point, because a later station may have more fields.
    """
    lines = 0
    for first in stream:
        if not first.strip(b" \t\r\n\x1a"):
            lines += 1
            continue
        header = [line.split() for line in [first, *islice(stream, len(_HEADER_WIDTHS) - 1)]]
        if list(map(len, header)) != _HEADER_WIDTHS or not (header[0][0] + header[1][0]).isdigit():
            raise FileError(f"{path}, line {lines + 1}: expected the ten lines of a PTX header")
        count, offset = int(header[0][0]) * int(header[1][0]), stream.tell()
        lines += len(header)
        pose = np.array([[float(cell.replace(b",", b".")) for cell in row] for row in header[6:]])
        if not np.allclose(pose[:, 3], [0, 0, 0, 1]) or not np.isfinite(pose).all():
            raise FileError(f"{path}, line {lines - 3}: the matrix must end in the column 0 0 0 1")
        row = stream.readline() if count else b""
        held = 1 + sum(1 for _ in islice(stream, count - 1)) if row else 0
        if held < count:
            raise FileError(
                f"{path} says that a station has {count} cells, and holds {held}; is it cut off?"
            )
        names = _NAMES_OF_WIDTH.get(len(row.split())) if count else AXES
        if names is None:
            raise FileError(f"{path}, line {lines + 1}: expected x y z, intensity and maybe colour")
        yield _PtxStation(count, pose, names, offset, lines)
        lines += count


def _read_cells(
    stream: BinaryIO, station: _PtxStation, path: Path
) -> Iterator[dict[str, np.ndarray]]:
    """Yield the columns of a station's grid cells in chunks, in the scanner's frame."""
    stream.seek(station.offset)
    for start in range(0, max(station.cells, 1), CHUNK_POINTS):
        block = b"".join(islice(stream, min(CHUNK_POINTS, station.cells - start)))
        try:
            yield parse_block(
                block, TextLayout(separator=None, names=station.names, decimal_mark="")
            )[0]
        except BadLineError as error:
            raise error.to_file_error(path, station.lines_before + start) from error


def _transform_returns(
    columns: dict[str, np.ndarray], station: _PtxStation, names: tuple[str, ...], path: Path
) -> PointCloud:
    """Return the cells that have a return, in the project's frame. A missing field is 0."""
    xyz = np.column_stack([columns[axis] for axis in AXES])
    is_return, pose = xyz.any(axis=1), station.project_from_scanner
    fields = {name: columns.get(name, np.zeros(len(xyz), np.uint8))[is_return] for name in names}
    return PointCloud(xyz[is_return] @ pose[:3, :3] + pose[3, :3], fields, name=str(path))
