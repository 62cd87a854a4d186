"""The rows that follow a header which gives their type and number, as bytes or as text."""

import warnings
from collections.abc import Iterator
from io import TextIOWrapper
from typing import IO, BinaryIO

import numpy as np

from pointwright.io.columns import AXES, fits
from pointwright.io.reading import Reading

LONGEST_HEADER = 1 << 20
LARGEST_ROUNDING = 1e-3


def check_room(stream: BinaryIO, count: int, least_bytes: int) -> None:
    """Refuse a count that the rest of the file cannot hold, before allocating for it."""
    start = stream.tell()
    left = stream.seek(0, 2) - start
    stream.seek(start)
    if least_bytes > left:
        raise ValueError(f"its header claims more than the file holds: {count} points")


def binary_rows(
    stream: BinaryIO, dtype: np.dtype, count: int, reading: Reading
) -> Iterator[np.ndarray]:
    check_room(stream, count, count * dtype.itemsize)
    return (np.fromfile(stream, dtype, size) for size in reading.sizes(count))


def text_rows(
    stream: BinaryIO, dtype: np.dtype, count: int, reading: Reading, *, ends_file: bool = True
) -> Iterator[dict[str, np.ndarray]]:
    """Columns of the declared types, or of doubles where those would change a value.

    `float` does that to map coordinates, and `uchar` to an id of 300.
    """
    declared = {name: dtype[name] for name in dtype.names or ()}
    check_room(stream, count, count * sum(int(np.prod(t.shape)) for t in declared.values()))
    wide = [(n, t.base if t.base.itemsize == 8 else "f8", t.shape) for n, t in declared.items()]
    with TextIOWrapper(stream, "utf-8") as text:
        held = 0
        for size in reading.sizes(count):
            with warnings.catch_warnings(action="ignore"):  # About blank lines, and no rows.
                rows = np.loadtxt(text, wide, ndmin=1, max_rows=size)
            held += len(rows)
            if len(rows) < size:
                break
            yield {name: _as_declared(rows[name], t.base, name) for name, t in declared.items()}
        if ends_file:
            held += sum(line.strip()[:1] not in ("", "#") for line in text)
    if held != count:
        raise ValueError(f"its header says {count} points, and it holds {held}")


def write_rows(stream: IO[bytes], table: np.ndarray) -> None:
    stream.write(np.ascontiguousarray(table).reshape(-1).view(np.uint8).data)


def _as_declared(column: np.ndarray, dtype: np.dtype, name: str) -> np.ndarray:
    values = np.ascontiguousarray(column)
    if dtype.kind != "f":
        return values.astype(dtype) if fits(values, dtype) else values
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = values.astype(dtype)
        moved = name.lower() in AXES and (np.abs(narrow - values) > LARGEST_ROUNDING).any()
    return values if moved else narrow
