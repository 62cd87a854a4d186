"""Parsing a block of whole lines into arrays of numbers or text.

A regular block, in which every row has every cell, is parsed at once by polars, or by NumPy in a
forked process. Any other block is parsed line by line, which is far slower but names the line of a
fault.
"""

import io
import logging
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.errors import FileError
from pointwright.fields import choose_integer_type
from pointwright.io.columns import AXES, SKIPPED, is_whole_within
from pointwright.io.text import cells
from pointwright.io.text.layout import TextLayout, is_numbered_row
from pointwright.runtime.threads import is_forked

log = logging.getLogger("pointwright")

NamedArrays = dict[str, np.ndarray]

LARGEST_EXACT = 2**53
"""A double holds every whole number up to this."""

_EARLY_ROWS = 4096
_CACHED_BYTES = 1 << 16
_LONGEST_TEXT = 256
_MOST_LINES_IN_A_CELL = 32


class _BadCellError(Exception):
    """A cell cannot be read. The arguments are its row in its column, and the fault."""


class BadLineError(Exception):
    """A line cannot be read. The arguments are its index in its block, and the fault."""

    def to_file_error(self, path: Path, lines_before: int) -> FileError:
        """Return the error for the user, given the number of lines before the block."""
        index, problem = self.args
        return FileError(f"{path}, line {lines_before + index + 1}: {problem}")


def parse_block(block: bytes, layout: TextLayout) -> tuple[NamedArrays, int]:
    """Return the block's columns, and the sum of the point counts that stand between its rows.

    Raises:
        BadLineError: if a line is not a row of the layout.
    """
    if not layout.decimal_mark:
        commas = layout.separator != "," and b"," in block and b"." not in block
        layout = replace(layout, decimal_mark="," if commas else ".")
    if is_forked():  # The threads of polars do not survive a fork, and it would wait for them.
        columns = _parse_with_numpy(block, layout)
    else:
        from pointwright.io.text.polars_parsing import parse_regular  # polars is slow to load.

        columns = parse_regular(block, layout)
    columns, stated_points = (columns, 0) if columns else _parse_line_by_line(block, layout)
    return {name: _narrow_integers(values, name) for name, values in columns.items()}, stated_points


def report_commented_points(lines: list[str], layout: TextLayout) -> None:
    """Log the comments among the lines that could also be points with a name such as #A."""
    if layout.names[0] in AXES:
        return
    places = [layout.names.index(axis) for axis in AXES if axis in layout.names]
    rows = (cells.split_line(line, layout.separator) for line in lines if cells.is_comment(line))
    full = (row for row in rows if len(row) == len(layout.names))
    if points := [row for row in full if all(cells.is_number(row[place]) for place in places)]:
        log.warning(
            "Not read, because they start like a comment: %d row(s), from %r on.",
            len(points),
            points[0][0],
        )


def _parse_with_numpy(block: bytes, layout: TextLayout) -> NamedArrays | None:
    """Return the columns of a block that holds only plain numbers, and None for any other."""
    only_numbers = not layout.text_fields and {"", SKIPPED}.isdisjoint(layout.names)
    if not only_numbers or layout.decimal_mark == ",":
        return None
    if layout.undecided_fields and may_hold_leading_zeros(block):
        return None
    dtype = np.dtype(
        [(name, "i8" if name in layout.integer_fields else "f8") for name in layout.names]
    )
    try:
        # Older NumPy only warns when it reads 1.5 as an integer.
        with warnings.catch_warnings(action="error"):
            rows = np.loadtxt(io.BytesIO(block), dtype, None, layout.separator, ndmin=1)
    except (ValueError, Warning):
        return None
    return {name: rows[name].copy() for name in layout.names}


class SplitRows(NamedTuple):
    """The lines of a block, sorted into rows, comments and point counts."""

    rows: list[list[str]]
    indices: list[int]
    """The index of each row's line."""
    comments: list[str]
    stated_points: int
    """The sum of the counts of points between the rows."""


def split_rows(block: bytes, layout: TextLayout) -> SplitRows:
    """Return the cells of the lines that are points, all with the layout's number of cells."""
    rows, indices, comments, stated_points = [], [], [], 0
    width = len(layout.names)
    least = max(index for index, name in enumerate(layout.names) if name) + 1
    for index, line in _iter_records(block, layout.separator):
        row = cells.split_line(line, layout.separator, strip=layout.is_padded)
        if _is_comment(line, layout):
            comments.append(line)
            continue
        if not "".join(row).strip() or line.strip() == layout.header:
            continue
        if (
            layout.count is not None
            and not "".join(row[1:]).strip()
            and (count := cells.parse_point_count([row[0].strip()])) is not None
        ):
            stated_points += count  # PTS starts each of several scans with its count.
            continue
        if len(row) < least or "".join(row[width:]).strip():
            raise BadLineError(index, f"expected {width} cells, and found {len(row)}")
        rows.append(row if len(row) == width else (row + [""] * width)[:width])
        indices.append(index)
    return SplitRows(rows, indices, comments, stated_points)


def _is_comment(line: str, layout: TextLayout) -> bool:
    """Return whether a line is a comment, and not a point with a name such as #12."""
    if not cells.is_comment(line):
        return False
    starts_with_name = layout.names[0] not in AXES and layout.path is not None
    return not (starts_with_name and is_numbered_row(line, layout.separator, len(layout.names)))


def _parse_line_by_line(block: bytes, layout: TextLayout) -> tuple[NamedArrays, int]:
    rows, indices, comments, stated_points = split_rows(block, layout)
    report_commented_points(comments, layout)
    by_column = zip(*rows, strict=True) if rows else [()] * len(layout.names)
    columns = {}
    try:
        for name, column in zip(layout.names, by_column, strict=True):
            if not name and (filled := [row for row, cell in enumerate(column) if cell.strip()]):
                raise _BadCellError(filled[0], "it has more cells than the rows before")
            if name not in ("", SKIPPED):
                columns[name] = convert_cells(column, name, layout)
    except _BadCellError as error:
        raise BadLineError(indices[error.args[0]], error.args[1]) from error
    return columns, stated_points


def _iter_records(block: bytes, separator: str | None) -> Iterator[tuple[int, str]]:
    """Yield each line with its index. Lines that a quoted cell runs over are joined."""
    # Old programs end a file with Ctrl-Z.
    lines = enumerate(map(cells.decode_text, block.rstrip(b"\x1a").splitlines()))
    for index, first in lines:
        line = first.lstrip("\ufeff")
        if '"' in line and not cells.is_comment(line) and cells.ends_in_quotes(line, separator):
            line = _join_quoted(line, index, lines, separator)
        yield index, line


def _join_quoted(
    line: str, index: int, following: Iterator[tuple[int, str]], separator: str | None
) -> str:
    """Return a line joined with the following lines, up to the one that closes its quote."""
    for _, more in islice(following, _MOST_LINES_IN_A_CELL):
        line = f"{line}\n{more}"
        if not cells.ends_in_quotes(line, separator):
            return line
    raise BadLineError(index, "a cell starts with a quote that is not closed")


def convert_cells(column: Sequence[str], name: str, layout: TextLayout) -> np.ndarray:
    """Return the cells as text, int64 or float64, according to what the column holds."""
    if name in layout.text_fields:
        return _to_text_array(column, name, layout)
    joined = "\n".join(column)
    may_be_text = name in layout.undecided_fields
    if may_be_text and name not in layout.numeric_fields and re.search(cells.CODE, joined):
        return _to_text_array(column, name, layout)
    # Python also takes 1_000 for a number.
    if "_" not in joined and not (layout.decimal_mark == "," and "." in joined):
        pointed = [c.replace(",", ".") for c in column] if layout.decimal_mark == "," else column
        for dtype in (np.int64, np.float64) if name in layout.integer_fields else (np.float64,):
            try:
                return np.array(pointed, dtype)
            except (ValueError, OverflowError):
                continue
    numbers = {
        cell: cells.normalize_number(cell.strip(), layout.decimal_mark) for cell in set(column)
    }
    if None not in numbers.values():
        return np.array([numbers[cell] for cell in column], np.float64)
    if may_be_text:
        return _to_text_array(column, name, layout)
    row, cell = next((i, c.strip()) for i, c in enumerate(column) if numbers[c] is None)
    fault = "has another decimal mark than most" if cells.is_number(cell) else "is not a number"
    raise _BadCellError(row, f"{cell[:40]!r} in the column {name!r} {fault}")


def _narrow_integers(values: np.ndarray, name: str) -> np.ndarray:
    """Return a field of whole numbers in the smallest integer type, and any other unchanged."""
    if name in AXES or not len(values) or values.dtype.kind == "U":
        return values
    is_whole = values.dtype.kind == "i" or all(
        is_whole_within(part, -LARGEST_EXACT + 1, LARGEST_EXACT - 1)
        for part in (values[:_EARLY_ROWS], values)
    )
    return (
        values.astype(choose_integer_type(int(values.min()), int(values.max())))
        if is_whole
        else values
    )


def may_hold_leading_zeros(block: bytes) -> bool:
    """Return whether a number in these lines starts with 0 and another digit, as 007 does."""
    content = np.frombuffer(block, np.uint8)
    for start in range(0, len(content), _CACHED_BYTES):
        codes = content[start : start + _CACHED_BYTES + 2]
        starts = codes[1:-1] == ord("0")
        # The bytes from "." to "9" are the point, the slash and the digits.
        before, after = codes[:-2], codes[2:]
        starts &= before - np.uint8(ord(".")) > ord("9") - ord(".")
        starts &= after - np.uint8(ord("0")) <= 9
        if starts.any():
            return True
    return block[:1] == b"0" and block[1:2].isdigit()


def _to_text_array(column: Sequence[str], name: str, layout: TextLayout) -> np.ndarray:
    texts = [cell.strip() for cell in column] if layout.is_padded else column
    if max(map(len, texts), default=0) > _LONGEST_TEXT:
        raise ValueError(f"a text in '{name}' is over the limit of {_LONGEST_TEXT} characters")
    return np.array(texts, str)
