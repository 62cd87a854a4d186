"""Point records whose type and number a header states, stored as bytes or as lines of text."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from io import TextIOWrapper
from itertools import chain
from typing import IO, BinaryIO

import numpy as np

from pointwright.io.columns import AXES, fits_dtype
from pointwright.io.lines import BLOCK_BYTES, read_whole_lines
from pointwright.io.reading import ReadRequest
from pointwright.runtime.threads import is_forked

LONGEST_HEADER = 1 << 20
LARGEST_ROUNDING = 1e-3
"""The most that float32 may move a coordinate: 1 mm, if the unit is the metre."""
_MANY_ROWS = 100_000
_LONGEST_PADDING = 1 << 16  # PCL fills a file up to a page of memory.


def check_file_size(stream: BinaryIO, count: int, least_bytes: int) -> None:
    """Raise `ValueError` if fewer than `least_bytes` are left for the header's `count` points.

    Readers call this before they allocate memory for a count that may be damaged.
    """
    start = stream.tell()
    left = stream.seek(0, 2) - start
    stream.seek(start)
    if least_bytes > left:
        raise ValueError(f"its header claims more than the file holds: {count} points")


def make_count_error(stated: int, held: int) -> ValueError:
    """Return the error for a header that gives the wrong number of points."""
    return ValueError(f"its header says {stated} points, and it holds {held}")


def check_no_extra_rows(
    stream: BinaryIO, count: int, row_size: int, end: int | None = None
) -> None:
    """Raise `ValueError` if more than `count` rows lie before `end`, by default the file's end.

    The stream must be at the first row, and stays there. Zeros and white space count as padding.
    """
    start = stream.tell()
    held = ((stream.seek(0, 2) if end is None else end) - start) // max(row_size, 1)
    surplus = (held - count) * row_size
    if surplus > 0:
        stream.seek(start + count * row_size)
        if surplus > _LONGEST_PADDING or stream.read(surplus).strip(b"\0 \t\r\n"):
            raise make_count_error(count, held)
    stream.seek(start)


def read_binary_rows(
    stream: BinaryIO, dtype: np.dtype, count: int, request: ReadRequest
) -> Iterator[np.ndarray]:
    """Yield `count` binary records as structured arrays, one for each chunk."""
    check_file_size(stream, count, count * dtype.itemsize)
    return (np.fromfile(stream, dtype, size) for size in request.chunk_sizes(count))


def read_text_rows(
    stream: BinaryIO, dtype: np.dtype, count: int, request: ReadRequest, *, later_rows: int = 0
) -> Iterator[dict[str, np.ndarray]]:
    """Yield the columns of `count` lines of text, one chunk at a time.

    A column has its declared type, or float64 where that type would change a value, as float32
    changes map coordinates and uint8 changes an id of 300. `later_rows` is the number of lines that
    follow the points, such as the faces of a mesh.
    """
    declared = {name: dtype[name] for name in dtype.names or ()}
    check_file_size(stream, count, count * sum(math.prod(t.shape) for t in declared.values()))
    # polars reads several times as fast as NumPy, but takes longer to load than a small file does.
    # Its threads do not survive a fork.
    if count >= _MANY_ROWS and not later_rows and not is_forked():
        chunks = _read_with_polars(stream, declared)
    else:
        chunks = _read_with_numpy(stream, declared, count, request, later_rows)
    held = 0
    for columns in chunks:
        held += len(next(iter(columns.values())))
        yield {name: _cast_to_declared(columns[name], t.base, name) for name, t in declared.items()}
    if held != count:
        raise make_count_error(count, held)


def _read_with_numpy(
    stream: BinaryIO,
    declared: dict[str, np.dtype],
    count: int,
    request: ReadRequest,
    later_rows: int,
) -> Iterator[dict[str, np.ndarray]]:
    wide = [(n, t.base if t.base.itemsize == 8 else "f8", t.shape) for n, t in declared.items()]
    with TextIOWrapper(stream, "utf-8") as text:
        for size in request.chunk_sizes(count):
            with warnings.catch_warnings(action="ignore"):  # It warns of blank lines.
                rows = np.loadtxt(text, wide, ndmin=1, max_rows=size)
            yield {name: rows[name] for name in declared}
        surplus = sum(1 for line in text if line.partition("#")[0].strip()) - later_rows
        if surplus > 0:
            raise make_count_error(count, count + surplus)


def _read_with_polars(
    stream: BinaryIO, declared: dict[str, np.dtype]
) -> Iterator[dict[str, np.ndarray]]:
    # The text package imports this module.
    from pointwright.io.text.layout import TextLayout
    from pointwright.io.text.parsing import BadLineError, parse_block

    cells = {n: [f"{n}[{i}]" for i in range(math.prod(t.shape))] for n, t in declared.items()}
    integers = (
        cell
        for name, cell_names in cells.items()
        for cell in cell_names
        if declared[name].base.kind != "f"
    )
    layout = TextLayout(
        separator=None, names=tuple(chain(*cells.values())), integer_fields=frozenset(integers)
    )
    while block := read_whole_lines(stream, BLOCK_BYTES):
        try:
            found, _ = parse_block(block, layout)
        except BadLineError as error:
            raise ValueError(f"in one line, {error.args[1]}") from error
        yield {
            name: np.column_stack([found[cell] for cell in cell_names])
            if cell_names[1:]
            else found[cell_names[0]]
            for name, cell_names in cells.items()
        }


def write_tables(
    stream: IO[bytes], tables: Iterable[np.ndarray], header: Callable[[np.ndarray], bytes]
) -> None:
    """Write the header that `header` composes from the first table, then the rows of all tables."""
    for number, table in enumerate(tables):
        if number == 0:
            stream.write(header(table))
        write_rows(stream, table)


def write_rows(stream: IO[bytes], table: np.ndarray) -> None:
    """Write the bytes of an array's rows."""
    stream.write(np.ascontiguousarray(table).reshape(-1).view(np.uint8).data)


def _cast_to_declared(column: np.ndarray, dtype: np.dtype, name: str) -> np.ndarray:
    """Return the column in its declared type, unless that changes an integer or moves a point."""
    values = np.ascontiguousarray(column)
    if dtype.kind != "f":
        return values.astype(dtype) if fits_dtype(values, dtype) else values
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = values.astype(dtype)
        moved = name.lower() in AXES and (np.abs(narrow - values) > LARGEST_ROUNDING).any()
    return values if moved else narrow
