"""The rows that follow a header which gives their type and number, as bytes or as text."""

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
_MANY_ROWS = 100_000
_LONGEST_PADDING = 1 << 16  # PCL fills a file up to a page of memory.


def check_file_size(stream: BinaryIO, count: int, least_bytes: int) -> None:
    """Refuse a count that the rest of the file cannot hold, before allocating for it."""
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
    """Refuse a count that leaves whole rows unread before `end`, by default the file's end.

    The stream is at the first row, and stays there. Zeros and white space are padding.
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
    stream: BinaryIO, dtype: np.dtype, count: int, reading: ReadRequest
) -> Iterator[np.ndarray]:
    check_file_size(stream, count, count * dtype.itemsize)
    return (np.fromfile(stream, dtype, size) for size in reading.sizes(count))


def read_text_rows(
    stream: BinaryIO, dtype: np.dtype, count: int, reading: ReadRequest, *, later_rows: int = 0
) -> Iterator[dict[str, np.ndarray]]:
    """Columns of the declared types, or of doubles where those would change a value.

    `float` does that to map coordinates, and `uchar` to an id of 300. `later_rows` is the
    number of lines that follow the points, such as the faces of a mesh.
    """
    declared = {name: dtype[name] for name in dtype.names or ()}
    check_file_size(stream, count, count * sum(math.prod(t.shape) for t in declared.values()))
    # polars reads several times as fast as NumPy, but takes longer to load than a small file does.
    # Its threads do not survive a fork.
    if count >= _MANY_ROWS and not later_rows and not is_forked():
        parts = _read_with_polars(stream, declared)
    else:
        parts = _read_with_numpy(stream, declared, count, reading, later_rows)
    held = 0
    for columns in parts:
        held += len(next(iter(columns.values())))
        yield {name: _cast_to_declared(columns[name], t.base, name) for name, t in declared.items()}
    if held != count:
        raise make_count_error(count, held)


def _read_with_numpy(
    stream: BinaryIO,
    declared: dict[str, np.dtype],
    count: int,
    reading: ReadRequest,
    later_rows: int,
) -> Iterator[dict[str, np.ndarray]]:
    wide = [(n, t.base if t.base.itemsize == 8 else "f8", t.shape) for n, t in declared.items()]
    with TextIOWrapper(stream, "utf-8") as text:
        for size in reading.sizes(count):
            with warnings.catch_warnings(action="ignore"):  # About blank lines, and no rows.
                rows = np.loadtxt(text, wide, ndmin=1, max_rows=size)
            yield {name: rows[name] for name in declared}
        surplus = sum(1 for line in text if line.partition("#")[0].strip()) - later_rows
        if surplus > 0:
            raise make_count_error(count, count + surplus)


def _read_with_polars(
    stream: BinaryIO, declared: dict[str, np.dtype]
) -> Iterator[dict[str, np.ndarray]]:
    from pointwright.io.text.layout import TextLayout
    from pointwright.io.text.parsing import BadLineError, parse_block

    cells = {n: [f"{n}[{i}]" for i in range(math.prod(t.shape))] for n, t in declared.items()}
    wholes = (
        cell for name, own in cells.items() for cell in own if declared[name].base.kind != "f"
    )
    layout = TextLayout(None, tuple(chain(*cells.values())), wholes=frozenset(wholes))
    while block := read_whole_lines(stream, BLOCK_BYTES):
        try:
            found, _ = parse_block(block, layout)
        except BadLineError as error:
            raise ValueError(f"in one line, {error.args[1]}") from error
        yield {
            name: np.column_stack([found[cell] for cell in own]) if own[1:] else found[own[0]]
            for name, own in cells.items()
        }


def write_tables(
    stream: IO[bytes], tables: Iterable[np.ndarray], header: Callable[[np.ndarray], bytes]
) -> None:
    """Write the header that the first of the tables gives, and then the rows of all."""
    for number, table in enumerate(tables):
        if number == 0:
            stream.write(header(table))
        write_rows(stream, table)


def write_rows(stream: IO[bytes], table: np.ndarray) -> None:
    stream.write(np.ascontiguousarray(table).reshape(-1).view(np.uint8).data)


def _cast_to_declared(column: np.ndarray, dtype: np.dtype, name: str) -> np.ndarray:
    values = np.ascontiguousarray(column)
    if dtype.kind != "f":
        return values.astype(dtype) if fits_dtype(values, dtype) else values
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = values.astype(dtype)
        moved = name.lower() in AXES and (np.abs(narrow - values) > LARGEST_ROUNDING).any()
    return values if moved else narrow
