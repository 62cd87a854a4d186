"""From a block of whole lines to columns: all at once where it is regular, else line by line."""

import io
import logging
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.errors import FileError
from pointwright.io.columns import AXES, SKIPPED
from pointwright.io.text import cells
from pointwright.io.text.layout import Layout, is_numbered_row
from pointwright.io.text.values import (
    BadCellError,
    convert_cells,
    may_hold_leading_zeros,
    narrow_integers,
)
from pointwright.runtime.threads import is_forked

log = logging.getLogger("pointwright")

Columns = dict[str, np.ndarray]

_MOST_LINES_IN_A_CELL = 32


class BadLineError(Exception):
    """Its arguments are a line's index in its block, and what is wrong with the line."""

    def in_file(self, path: Path, lines_before: int) -> FileError:
        index, problem = self.args
        return FileError(f"{path}, line {lines_before + index + 1}: {problem}")


def parse(block: bytes, layout: Layout) -> tuple[Columns, int]:
    """Return the block's columns, and the sum of the counts of points between its rows."""
    if not layout.decimal_mark:
        commas = layout.separator != "," and b"," in block and b"." not in block
        layout = replace(layout, decimal_mark="," if commas else ".")
    if is_forked():  # The threads of polars do not survive a fork, and it would wait for them.
        columns = _parse_with_numpy(block, layout)
    else:
        from pointwright.io.text.polars_rows import parse_regular  # polars is slow to load.

        columns = parse_regular(block, layout)
    columns, counted = (columns, 0) if columns else _parse_line_by_line(block, layout)
    return {name: narrow_integers(values, name) for name, values in columns.items()}, counted


def report_commented_points(lines: list[str], layout: Layout) -> None:
    """Log the comments among the lines that could as well be points, with a name such as #A."""
    if layout.names[0] in AXES:
        return
    places = [layout.names.index(axis) for axis in AXES if axis in layout.names]
    rows = (cells.split(line, layout.separator) for line in lines if cells.is_comment(line))
    full = (row for row in rows if len(row) == len(layout.names))
    if points := [row for row in full if all(cells.is_number(row[place]) for place in places)]:
        log.warning(
            "Not read, because they start like a comment: %d row(s), from %r on.",
            len(points),
            points[0][0],
        )


def _parse_with_numpy(block: bytes, layout: Layout) -> Columns | None:
    """Return the columns of a block that holds only plain numbers, and None for any other."""
    only_numbers = not layout.texts and {"", SKIPPED}.isdisjoint(layout.names)
    if not only_numbers or layout.decimal_mark == ",":
        return None
    if layout.undecided and may_hold_leading_zeros(block):
        return None
    dtype = np.dtype([(name, "i8" if name in layout.wholes else "f8") for name in layout.names])
    try:
        with warnings.catch_warnings(
            action="error"
        ):  # Older NumPy only warns of 1.5 as an integer.
            rows = np.loadtxt(io.BytesIO(block), dtype, None, layout.separator, ndmin=1)
    except (ValueError, Warning):
        return None
    return {name: rows[name].copy() for name in layout.names}


class SplitRows(NamedTuple):
    """The lines of a block, by their kind."""

    rows: list[list[str]]
    indices: list[int]
    """The index of each row's line."""
    comments: list[str]
    counted: int
    """The sum of the counts of points between the rows."""


def split_rows(block: bytes, layout: Layout) -> SplitRows:
    """Return the cells of the lines that are points, all with the layout's number of cells."""
    rows, indices, comments, counted = [], [], [], 0
    width = len(layout.names)
    least = max(index for index, name in enumerate(layout.names) if name) + 1
    for index, line in _records(block, layout.separator):
        row = cells.split(line, layout.separator, strip=layout.padded)
        if _is_comment(line, layout):
            comments.append(line)
            continue
        if not "".join(row).strip() or line.strip() == layout.header:
            continue
        if (
            layout.count is not None
            and not "".join(row[1:]).strip()
            and (count := cells.count_in([row[0].strip()])) is not None
        ):
            counted += count  # PTS starts each of several scans with its count.
            continue
        if len(row) < least or "".join(row[width:]).strip():
            raise BadLineError(index, f"expected {width} cells, and found {len(row)}")
        rows.append(row if len(row) == width else (row + [""] * width)[:width])
        indices.append(index)
    return SplitRows(rows, indices, comments, counted)


def _is_comment(line: str, layout: Layout) -> bool:
    if not cells.is_comment(line):
        return False
    starts_with_name = layout.names[0] not in AXES and layout.path is not None
    return not (starts_with_name and is_numbered_row(line, layout.separator, len(layout.names)))


def _parse_line_by_line(block: bytes, layout: Layout) -> tuple[Columns, int]:
    rows, indices, comments, counted = split_rows(block, layout)
    report_commented_points(comments, layout)
    by_column = zip(*rows, strict=True) if rows else [()] * len(layout.names)
    columns = {}
    try:
        for name, column in zip(layout.names, by_column, strict=True):
            if not name and (filled := [row for row, cell in enumerate(column) if cell.strip()]):
                raise BadCellError(filled[0], "it has more cells than the rows before")
            if name not in ("", SKIPPED):
                columns[name] = convert_cells(column, name, layout)
    except BadCellError as error:
        raise BadLineError(indices[error.args[0]], error.args[1]) from error
    return columns, counted


def _records(block: bytes, separator: str | None) -> Iterator[tuple[int, str]]:
    """Yield each line with its index. Lines that a quoted cell runs over are joined."""
    # Old programs end a file with Ctrl-Z.
    lines = enumerate(map(cells.decode, block.rstrip(b"\x1a").splitlines()))
    for index, first in lines:
        line = first.lstrip("\ufeff")
        if '"' in line and not cells.is_comment(line) and cells.ends_in_quotes(line, separator):
            line = _join_quoted(line, index, lines, separator)
        yield index, line


def _join_quoted(
    line: str, index: int, following: Iterator[tuple[int, str]], separator: str | None
) -> str:
    for _, more in islice(following, _MOST_LINES_IN_A_CELL):
        line = f"{line}\n{more}"
        if not cells.ends_in_quotes(line, separator):
            return line
    raise BadLineError(index, "a cell starts with a quote that is not closed")
