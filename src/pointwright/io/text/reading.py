"""Reading a text file one block of lines at a time: as clouds, or as its original cells.

A cloud holds a number as a double, which loses the 0 of 1.50 and the last digits of a long time
stamp. Keeping the cells in memory would slow every reading, so the writer gets them from
`pair_with_cells`, which reads the file again.
"""

from __future__ import annotations

import logging
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import FileError
from pointwright.io.columns import AXES, SKIPPED, cloud_from_columns
from pointwright.io.lines import BLOCK_BYTES, open_text, read_first_lines, read_whole_lines
from pointwright.io.reading import ReadRequest
from pointwright.io.records import check_file_size
from pointwright.io.text import cells
from pointwright.io.text.headings import find_unit
from pointwright.io.text.layout import LAYOUT_KEY, TextLayout, find_layout
from pointwright.io.text.parsing import (
    LARGEST_EXACT,
    BadLineError,
    parse_block,
    report_commented_points,
    split_rows,
)
from pointwright.io.units import STATED_METRES
from pointwright.progress import show_progress
from pointwright.runtime.threads import is_forked

if TYPE_CHECKING:
    import polars as pl

    Cells = dict[str, pl.Series | list[str]]

log = logging.getLogger("pointwright")

_SHORTEST_ROW = len("0 0 0")
_TOTAL_WORDS = ("total", "totals", "grand total", "sum")


def read(path: Path, request: ReadRequest) -> Iterator[PointCloud]:
    """Yield a cloud for each block of lines.

    A field may be numbers in the first clouds and text in the later ones. Reading again with
    its name in `request.text_fields` makes it text in all.
    """
    with open_text(path) as stream, show_progress("Reading", path.stat().st_size) as report:
        origin, lines = stream.tell(), read_first_lines(stream)
        layout = find_layout(
            cells.decode_lines(lines), path, request.columns, request.options.label_field
        )
        if not request.text_fields:
            _report_guess(layout, path)
            report_commented_points(cells.decode_lines(lines[: layout.first_row]), layout)
        parser = _BlockParser(replace(layout, text_fields=layout.text_fields | request.text_fields))
        stream.seek(origin + sum(map(len, lines[: layout.first_row])))
        claimed, held = layout.count or 0, 0
        check_file_size(stream, claimed, claimed * _SHORTEST_ROW)
        while True:
            start, block = stream.tell(), read_whole_lines(stream, BLOCK_BYTES)
            if not block and held:
                break
            try:
                columns, stated = parser.parse(block)
            except BadLineError as error:
                raise error.to_file_error(path, _count_lines(stream, origin, start)) from error
            _refuse_totals_row(columns, path)
            claimed, held = claimed + stated, held + len(columns["x"])
            cloud = cloud_from_columns(columns, path, layout.crs)
            cloud.metadata[LAYOUT_KEY] = layout
            if find_unit(layout.headings.get("x", "")) == "m":
                cloud.metadata[STATED_METRES] = True
            yield cloud
            if not block:
                break
            report(stream.tell())
    if held < claimed:
        raise FileError(
            f"{path} says that it has {claimed} points, and holds {held}; is it cut off?"
        )


class _BlockParser:
    """Parses a file's blocks in order, and remembers which fields have turned out to be text."""

    def __init__(self, layout: TextLayout) -> None:
        self._layout = layout
        self._huge_fields: set[str] = set()
        self._float_fields: set[str] = set()

    def parse(self, block: bytes) -> tuple[dict[str, np.ndarray], int]:
        """Return what `parse_block` does, with text for each field that was text before."""
        columns, stated = parse_block(block, self._layout)
        texts = {name for name, values in columns.items() if values.dtype.kind == "U"}
        for name in self._layout.undecided_fields - texts:
            values = columns[name]
            if values.dtype.kind == "f" and len(values):
                self._float_fields.add(name)
            if values.dtype.itemsize == 8 and (np.abs(values) >= LARGEST_EXACT).any():
                self._huge_fields.add(name)
        # Among doubles, a long serial number would lose its last digits.
        serials = (self._huge_fields & self._float_fields) - texts
        for name in sorted((texts | serials) - self._layout.text_fields):
            log.info("The column '%s' holds words or codes, so it is kept as text.", name)
        self._layout = replace(self._layout, text_fields=frozenset(texts | serials))
        return parse_block(block, self._layout) if serials else (columns, stated)


def _refuse_totals_row(columns: dict[str, np.ndarray], path: Path) -> None:
    """Raise `FileError` if the last row is a spreadsheet's totals, which would pass for a point."""
    for values in columns.values():
        is_text = values.dtype.kind == "U" and len(values) > 1
        if is_text and values[-1].strip(" :").lower() in _TOTAL_WORDS and values[-1] != values[-2]:
            raise FileError(
                f"{path} has a row named '{values[-1]}', which looks like totals and not like a "
                "point; delete that row, or rename it"
            )


def _count_lines(stream: BinaryIO, start: int, end: int) -> int:
    """Return the number of lines between two positions in the stream."""
    stream.seek(start)
    lines = 0
    while (left := end - stream.tell()) > 0:
        lines += len(read_whole_lines(stream, BLOCK_BYTES)[:left].splitlines())
    return lines


def _report_guess(layout: TextLayout, path: Path) -> None:
    """Log the names that were guessed for columns other than x, y and z, except in standard PTS."""
    names = [name for name in layout.names if name]
    standard = path.suffix.lower() == ".pts" and "column_3" not in names
    if layout.is_guessed and len(names) > len(AXES) and not standard:
        log.warning(
            "Columns without a header are taken as %s; `columns=` names them.", ",".join(names)
        )


def pair_with_cells(
    tables: Iterable[np.ndarray], source: TextLayout
) -> Generator[tuple[np.ndarray, Cells], None, None]:
    """Yield the tables in pieces, each with the cells that the source file has in the same rows.

    There are no cells if the source is gone or has another number of rows. The caller must check
    that a cell still has the value in the table.
    """
    with closing(_read_cells(source)) as blocks:
        for table in tables:
            start = 0
            while start < len(table):
                count, cells = next(blocks, (len(table) - start, {}))
                yield table[start : start + count], cells if start + count <= len(table) else {}
                start += count
            if not len(table):
                yield table, {}


def _read_cells(source: TextLayout) -> Generator[tuple[int, Cells], None, None]:
    """Yield the number of rows and the cells of each block of lines that has rows."""
    if source.path is None:
        return
    with suppress(OSError, ValueError, BadLineError), open_text(source.path) as stream:
        stream.seek(stream.tell() + sum(map(len, read_first_lines(stream)[: source.first_row])))
        while block := read_whole_lines(stream, BLOCK_BYTES):
            cells = dict(_split_cells(block, source))
            if count := len(cells.get("x", ())):
                yield count, cells


def _split_cells(block: bytes, source: TextLayout) -> Iterator[tuple[str, pl.Series | list[str]]]:
    """Yield the name and the cells, as text, of each column of a block."""
    if not is_forked():
        from pointwright.io.text.polars_parsing import split_regular  # polars is slow to load.

        frame = split_regular(block, replace(source, text_fields=frozenset(source.names)))
        if frame is not None:
            yield from zip(source.names, frame.iter_columns(), strict=False)
            return
    columns = zip(*split_rows(block, source).rows, strict=True)
    for name, column in zip(source.names, columns, strict=False):
        if name not in ("", SKIPPED):
            yield name, [cell.strip() if cell.isascii() else "?" for cell in column]
