"""PLY in ASCII and in both byte orders. Only the vertices are read. Comments store the CRS."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote, unquote

import numpy as np
from plyfile import PlyData, PlyElement, PlyListProperty

from pointwright.cloud import PointCloud
from pointwright.errors import FileError
from pointwright.io import colour
from pointwright.io.atomic import atomic_write
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.colour import restore_exact_fields
from pointwright.io.columns import (
    build_table,
    cloud_from_columns,
    fits_dtype,
    narrow_xyz,
    report_left_out,
    sanitize_names,
    select_numeric_columns,
)
from pointwright.io.comments import compose_comments, find_marked_lines, parse_comments
from pointwright.io.reading import ReadRequest, check_width
from pointwright.io.records import (
    LONGEST_HEADER,
    check_file_size,
    check_no_extra_rows,
    read_binary_rows,
    read_text_rows,
    write_tables,
)

log = logging.getLogger("pointwright")

OBJ_INFO_KEY = "ply_obj_info"
"""The key in `PointCloud.metadata` of a header's `obj_info` lines."""
_IMAGE_SIZE = re.compile(r"num_(?:cols|rows)\s+(\d+)")
_TRIANGLE_CORNERS = 3


@dataclass(frozen=True)
class _PlyHeader:
    lines: list[str]
    """The lines other than comments. They are percent-encoded, as plyfile reads only ASCII."""
    counts: dict[str, int]
    """The number of rows of each element."""
    crs: str | None
    metadata: dict[str, Any]

    def parse(self, body: bytes | None = None) -> PlyData:
        """Return what plyfile reads from this header and a body; without a body, only the types."""
        text = "\n".join([*self.lines, ""])
        if body is None:
            text = re.sub(r"(?m)^(element \S+) \d+$", r"\1 0", text)
        stream = BytesIO(text.encode() + (body or b""))
        data = PlyData.read(stream, mmap=False)
        if not data.text and stream.read().strip(b"\0 \t\r\n"):
            raise ValueError(f"its header says {self.counts['vertex']} points, and it holds more")
        return data


def read(path: Path, request: ReadRequest) -> Iterator[PointCloud]:
    """Yield the file's vertices in chunks."""
    return restore_exact_fields(lambda: _read_chunks(path, request))


def _read_chunks(path: Path, request: ReadRequest) -> Iterator[PointCloud]:
    with path.open("rb") as stream:
        header = _read_header(stream)
        if "vertex" not in header.counts:
            raise FileError(f"{path} has no element 'vertex', so no points")
        types = header.parse()
        dtype = types["vertex"].dtype(types.byte_order)
        names = dtype.names or ()
        check_width(len(names))
        lists = [name for name in names if dtype[name].hasobject]
        for vertices in _read_vertices(stream, header, types, request):
            columns = {unquote(name): vertices[name] for name in names if name not in lists}
            cloud = cloud_from_columns(colour.restore_16_bits(columns), path, header.crs)
            cloud.metadata |= header.metadata
            yield cloud
    # PCL adds a camera to every file, whether or not there was one.
    others = [name for name, n in header.counts.items() if n and name not in ("vertex", "camera")]
    if unread := lists + ["the faces" if name == "face" else f"'{name}'" for name in others]:
        log.warning("Not read, because a cloud has no place for them: %s.", ", ".join(unread))


def _read_header(stream: BinaryIO) -> _PlyHeader:
    """Parse the header, and leave the stream at the first row."""
    start = stream.read(LONGEST_HEADER)
    end = re.search(rb"[\r\n][ \t]*end_header[ \t]*(\r?\n|\r|\Z)", start)
    if end is None:
        raise ValueError("it has no whole header")
    stream.seek(end.end())
    text = start[: end.end()].decode("utf-8-sig", errors="surrogateescape")
    lines = [line.strip() for line in re.split(r"[\r\n]+", text) if line.strip()]
    declarations = (line for line in lines if not line.startswith(("comment", "obj_info")))
    rows = [
        [quote(word, errors="surrogateescape") for word in line.split()] for line in declarations
    ]
    elements = (words for words in rows if words[0] == "element")
    counts = {name: int(count) for _, name, count in elements}
    if min(counts.values(), default=0) < 0:
        raise ValueError("its header has a negative count")
    crs, metadata = parse_comments(find_marked_lines("comment", lines))
    if obj_info := find_marked_lines("obj_info", lines):
        metadata[OBJ_INFO_KEY] = tuple(obj_info)
    return _PlyHeader([" ".join(words) for words in rows], counts, crs, metadata)


def _read_vertices(
    stream: BinaryIO, header: _PlyHeader, types: PlyData, request: ReadRequest
) -> Iterator[np.ndarray] | Iterator[dict[str, np.ndarray]]:
    """Return an iterator over the columns of each chunk of vertices."""
    dtype, count = types["vertex"].dtype(types.byte_order), header.counts["vertex"]
    # plyfile reads one row at a time, so it gets only the files that NumPy cannot read.
    if types.elements[0].name != "vertex" or dtype.hasobject:
        check_file_size(
            stream, count, sum(header.counts[t.name] * len(t.properties) for t in types)
        )
        return iter([np.asarray(header.parse(stream.read())["vertex"].data)])
    if types.text:
        later_rows = sum(header.counts.values()) - count
        return read_text_rows(stream, dtype, count, request, later_rows=later_rows)
    rows = read_binary_rows(stream, dtype, count, request)
    _check_vertex_count(stream, header, types)
    return rows


def _check_vertex_count(stream: BinaryIO, header: _PlyHeader, types: PlyData) -> None:
    """Raise `ValueError` if a binary file holds more vertices than its header says."""
    order, count, start = types.byte_order, header.counts["vertex"], stream.tell()
    row_size = types["vertex"].dtype(order).itemsize
    later = [element for element in types.elements[1:] if header.counts[element.name]]
    later_bytes, has_lists = 0, False
    for element in later:
        for item in element.properties:
            if isinstance(item, PlyListProperty):
                length, value = (np.dtype(code).itemsize for code in item.list_dtype(order))
                size, has_lists = length + _TRIANGLE_CORNERS * value, True
            else:
                size = np.dtype(item.dtype(order)).itemsize
            later_bytes += size * header.counts[element.name]
    end = stream.seek(0, 2) - later_bytes
    # Faces need not be triangles, so extra bytes prove nothing if a face follows the vertices.
    stream.seek(start + count * row_size)
    uncertain = has_lists and not _lacks_first_face(stream, later[0], order, count)
    stream.seek(start)
    if not uncertain:
        check_no_extra_rows(stream, count, row_size, end)


def _lacks_first_face(stream: BinaryIO, element: PlyElement, order: str, vertices: int) -> bool:
    """Return whether a face should start at the stream's position, and the bytes are no face."""
    first = element.properties[0] if element.name == "face" and element.properties else None
    if not isinstance(first, PlyListProperty) or not first.name.startswith("vertex_ind"):
        return False
    length_type, index_type = first.list_dtype(order)
    length = np.fromfile(stream, length_type, 1)
    corners = np.fromfile(stream, index_type, _TRIANGLE_CORNERS)
    return bool((length < _TRIANGLE_CORNERS).any() or ((corners < 0) | (corners >= vertices)).any())


def write(scan: ChunkedCloud, path: Path) -> None:
    """Write the scan as binary little-endian PLY."""
    with atomic_write(path) as temporary, temporary.open("wb") as stream:
        write_tables(
            stream,
            scan.iter_records(_build_table),
            lambda first: _compose_header(scan, first.dtype),
        )


def _compose_header(scan: ChunkedCloud, dtype: np.dtype) -> bytes:
    # plyfile takes the count from an array. A broadcast array has the length and needs no memory.
    vertices = PlyElement.describe(np.broadcast_to(np.zeros(1, dtype), len(scan)), "vertex")
    magic, encoding, declarations = PlyData([vertices], byte_order="<").header.split("\n", 2)
    comments = [f"comment {text}" for text in compose_comments(scan.summary)]
    obj_info = [f"obj_info {text}" for text in _select_obj_info(scan)]
    lines = [magic, encoding, *comments, *obj_info, declarations, ""]
    return "\n".join(lines).encode(errors="surrogateescape")


def _select_obj_info(scan: ChunkedCloud) -> list[str]:
    """Return the source's `obj_info` lines, without an image size that no longer fits."""
    texts = list(scan.summary.metadata.get(OBJ_INFO_KEY, ()))
    sizes = [int(found[1]) for text in texts if (found := _IMAGE_SIZE.fullmatch(text))]
    if len(sizes) == 2 and sizes[0] * sizes[1] != len(scan):
        return [text for text in texts if not _IMAGE_SIZE.fullmatch(text)]
    return texts


def _build_table(cloud: PointCloud) -> np.ndarray:
    columns = select_numeric_columns(colour.convert_to_8_bits(cloud).fields, "PLY")
    types = {name: _choose_property_type(values) for name, values in columns.items()}
    report_left_out("PLY", [name for name, dtype in types.items() if dtype is None])
    kept = {
        n: columns[n].astype(dtype, copy=False) for n, dtype in types.items() if dtype is not None
    }
    return build_table(narrow_xyz(cloud), sanitize_names(kept, "PLY"))


def _choose_property_type(values: np.ndarray) -> np.dtype | None:
    """Return a PLY type that holds the values exactly, or None. PLY has no 64-bit integers."""
    if values.dtype.itemsize <= 4 or values.dtype == np.float64:
        return values.dtype
    return next((np.dtype(code) for code in ("i4", "u4", "f8") if fits_dtype(values, code)), None)
