"""PLY in its three encodings. The vertices are the cloud; the CRS travels in comments."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote, unquote

import numpy as np
from plyfile import PlyData, PlyElement

from pointwright.cloud import PointCloud
from pointwright.errors import FileError
from pointwright.io import colour
from pointwright.io.atomic import replacing
from pointwright.io.columns import (
    as_table,
    cloud_from_columns,
    fits,
    numeric_columns,
    report_left_out,
    single_words,
    stored_xyz,
)
from pointwright.io.comments import crs_comments, crs_in
from pointwright.io.reading import Reading, check_width
from pointwright.io.records import LONGEST_HEADER, binary_rows, check_room, text_rows, write_tables
from pointwright.io.scan import Scan

log = logging.getLogger("pointwright")


@dataclass(frozen=True)
class Header:
    lines: list[str]  # Without comments, and percent-encoded: plyfile reads only ASCII.
    counts: dict[str, int]
    crs: str | None

    def parse(self, body: bytes | None = None) -> PlyData:
        """The file that has this header and body. Without a body, it has types but no rows."""
        text = "\n".join([*self.lines, ""])
        if body is None:
            text = re.sub(r"(?m)^(element \S+) \d+$", r"\1 0", text)
        return PlyData.read(BytesIO(text.encode() + (body or b"")), mmap=False)


def read(path: Path, reading: Reading) -> Iterator[PointCloud]:
    with path.open("rb") as stream:
        header = _read_header(stream)
        if "vertex" not in header.counts:
            raise FileError(f"{path} has no element 'vertex', so no points")
        types = header.parse()
        dtype = types["vertex"].dtype(types.byte_order)
        names = dtype.names or ()
        check_width(len(names))
        lists = [name for name in names if dtype[name].hasobject]
        for vertices in _vertices(stream, header, types, reading):
            columns = {unquote(name): vertices[name] for name in names if name not in lists}
            yield cloud_from_columns(colour.restored(columns), path, header.crs)
    if unread := lists + ["the faces"] * (header.counts.get("face", 0) > 0):
        log.warning("Not read, because a cloud has no place for them: %s.", ", ".join(unread))


def _read_header(stream: BinaryIO) -> Header:
    start = stream.read(LONGEST_HEADER)
    end = re.search(rb"[\r\n][ \t]*end_header[ \t]*(\r?\n|\r|\Z)", start)
    if end is None:
        raise ValueError("it has no whole header")
    stream.seek(end.end())
    text = start[: end.end()].decode("utf-8-sig", errors="replace")
    lines = [line.strip() for line in re.split(r"[\r\n]+", text) if line.strip()]
    declarations = (line for line in lines if not line.startswith(("comment", "obj_info")))
    rows = [[quote(word) for word in line.split()] for line in declarations]
    elements = (words for words in rows if words[0] == "element")
    counts = {name: int(count) for _, name, count in elements}
    if min(counts.values(), default=0) < 0:
        raise ValueError("its header has a negative count")
    return Header([" ".join(words) for words in rows], counts, crs_in(lines, "comment"))


def _vertices(
    stream: BinaryIO, header: Header, types: PlyData, reading: Reading
) -> Iterator[np.ndarray] | Iterator[dict[str, np.ndarray]]:
    dtype, count = types["vertex"].dtype(types.byte_order), header.counts["vertex"]
    # plyfile reads text and faces a row at a time; NumPy is far faster on a leading plain table.
    if types.elements[0].name != "vertex" or dtype.hasobject:
        check_room(stream, count, sum(header.counts[t.name] * len(t.properties) for t in types))
        return iter([np.asarray(header.parse(stream.read())["vertex"].data)])
    if types.text:
        ends_file = sum(header.counts.values()) == count
        return text_rows(stream, dtype, count, reading, ends_file=ends_file)
    return binary_rows(stream, dtype, count, reading)


def write(scan: Scan, path: Path) -> None:
    with replacing(path) as temporary, temporary.open("wb") as stream:
        write_tables(stream, scan.tables(_table), lambda first: _header(scan, first.dtype).encode())


def _header(scan: Scan, dtype: np.dtype) -> str:
    # plyfile counts the rows of an array, so here is one that takes no memory.
    vertices = PlyElement.describe(np.broadcast_to(np.zeros(1, dtype), len(scan)), "vertex")
    empty = PlyData([vertices], byte_order="<", comments=crs_comments(scan.outline.crs))
    return f"{empty.header}\n"


def _table(cloud: PointCloud) -> np.ndarray:
    columns = numeric_columns(colour.in_8_bits(cloud).fields, "PLY")
    types = {name: _property_type(values) for name, values in columns.items()}
    report_left_out("PLY", [name for name, dtype in types.items() if dtype is None])
    kept = {
        n: columns[n].astype(dtype, copy=False) for n, dtype in types.items() if dtype is not None
    }
    return as_table(stored_xyz(cloud), single_words(kept, "PLY"))


def _property_type(values: np.ndarray) -> np.dtype | None:
    """A type that holds the values. PLY has no 64-bit integers."""
    if values.dtype.itemsize <= 4 or values.dtype == np.float64:
        return values.dtype
    return next((np.dtype(code) for code in ("i4", "u4", "f8") if fits(values, code)), None)
