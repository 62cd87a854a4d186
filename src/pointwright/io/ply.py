"""PLY in its three encodings. The vertices are the cloud; the CRS travels in comments."""

import json
import logging
import re
import warnings
from dataclasses import dataclass
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote, unquote

import numpy as np
from plyfile import PlyData, PlyElement

from pointwright.cloud import PointCloud
from pointwright.errors import FileError
from pointwright.fields import unused_name
from pointwright.io.atomic import replacing
from pointwright.io.columns import (
    AXES,
    as_table,
    cloud_from_columns,
    fits,
    numeric_columns,
    report_left_out,
    stored_xyz,
)

log = logging.getLogger("pointwright")

LONGEST_HEADER = 1 << 20
CRS_COMMENT = re.compile(r'comment crs (".*")')
# CloudCompare's parser refuses lines of over 1,024 bytes, and an escape takes six.
CRS_CHARACTERS_A_COMMENT = 160
LARGEST_ROUNDING = 1e-3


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


def read(path: Path) -> PointCloud:
    with path.open("rb") as stream:
        header = _read_header(stream)
        if "vertex" not in header.counts:
            raise FileError(f"{path} has no element 'vertex', so no points")
        vertices = _read_vertices(stream, header, path.stat().st_size - stream.tell())
    names = vertices.dtype.names or ()
    lists = [name for name in names if vertices.dtype[name].hasobject]
    if unread := lists + ["the faces"] * (header.counts.get("face", 0) > 0):
        log.warning("Not read, because a cloud has no place for them: %s.", ", ".join(unread))
    columns = {unquote(name): vertices[name] for name in names if name not in lists}
    return cloud_from_columns(columns, path, header.crs)


def _read_header(stream: BinaryIO) -> Header:
    start = stream.read(LONGEST_HEADER)
    end = re.search(rb"[\r\n][ \t]*end_header[ \t]*(\r?\n|\r|\Z)", start)
    if end is None:
        raise ValueError("it has no whole header")
    stream.seek(end.end())
    text = start[: end.end()].decode("utf-8-sig", errors="replace")
    lines = [line.strip() for line in re.split(r"[\r\n]+", text) if line.strip()]
    crs = "".join(json.loads(found[1]) for found in map(CRS_COMMENT.fullmatch, lines) if found)
    declarations = (line for line in lines if not line.startswith(("comment", "obj_info")))
    rows = [[quote(word) for word in line.split()] for line in declarations]
    counts = {words[1]: int(words[2]) for words in rows if words[0] == "element"}
    if min(counts.values(), default=0) < 0:
        raise ValueError("its header has a negative count")
    return Header([" ".join(words) for words in rows], counts, crs or None)


def _read_vertices(stream: BinaryIO, header: Header, body_bytes: int) -> np.ndarray:
    types = header.parse()
    dtype = types["vertex"].dtype(types.byte_order)
    count = header.counts["vertex"]
    # plyfile reads text and faces a row at a time; NumPy is far faster on a leading plain table.
    plain = types.elements[0].name == "vertex" and not dtype.hasobject
    if plain and not types.text:
        least_bytes = count * dtype.itemsize
    else:
        least_bytes = sum(header.counts[kind.name] * len(kind.properties) for kind in types)
    if least_bytes > body_bytes:
        raise ValueError(f"its header claims more than the file holds: {count} points")
    if not plain:
        return np.asarray(header.parse(stream.read())["vertex"].data)
    if not types.text:
        return np.fromfile(stream, dtype, count)
    return _read_text(stream, dtype, count, ends_file=sum(header.counts.values()) == count)


def _read_text(stream: BinaryIO, dtype: np.dtype, count: int, ends_file: bool) -> np.ndarray:
    names = dtype.names or ()
    # The warnings are about blank lines, and about no rows.
    with TextIOWrapper(stream, "utf-8") as text, warnings.catch_warnings(action="ignore"):
        rows = np.loadtxt(
            text, [(name, "f8") for name in names], ndmin=1, max_rows=None if ends_file else count
        )
    if len(rows) != count:
        raise ValueError(f"its header says {count} points, and it holds {len(rows)}")
    declared = {name: dtype[name] for name in names}
    # Text keeps its digits where the declared type would change a value, as `float` does to
    # map coordinates and `uchar` to an id of 300.
    exact = [name for name in names if _type_would_change(rows[name], declared[name], name)]
    return rows.astype([(name, "f8" if name in exact else declared[name]) for name in names])


def _type_would_change(values: np.ndarray, dtype: np.dtype, name: str) -> bool:
    if dtype.kind != "f":
        return not fits(values, dtype)
    if name.lower() not in AXES:
        return False
    finite = values[np.isfinite(values)]
    return bool((np.abs(finite.astype(dtype) - finite) > LARGEST_ROUNDING).any())


def write(cloud: PointCloud, path: Path) -> None:
    columns: dict[str, np.ndarray] = {}
    lost = []
    for name, values in numeric_columns(cloud.fields, "PLY").items():
        dtype = _property_type(values)
        if dtype is None:
            lost.append(name)
            continue
        word = unused_name(re.sub(r"[^!-~]", "_", name), {*columns, *AXES})
        if word != name:
            log.warning("In PLY, the field '%s' is called '%s'.", name, word)
        columns[word] = values.astype(dtype, copy=False)
    report_left_out("PLY", lost)
    crs, step = cloud.crs or "", CRS_CHARACTERS_A_COMMENT
    comments = [f"crs {json.dumps(crs[at : at + step])}" for at in range(0, len(crs), step)]
    vertices = PlyElement.describe(as_table(stored_xyz(cloud), columns), "vertex")
    with replacing(path) as temporary, temporary.open("wb") as stream:
        PlyData([vertices], byte_order="<", comments=comments).write(stream)


def _property_type(values: np.ndarray) -> np.dtype | None:
    """A type that holds the values. PLY has no 64-bit integers."""
    if values.dtype.itemsize <= 4 or values.dtype == np.float64:
        return values.dtype
    return next((np.dtype(code) for code in ("i4", "u4", "f8") if fits(values, code)), None)
