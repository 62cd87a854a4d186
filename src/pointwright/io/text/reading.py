"""Reading a text file as clouds, one block of lines at a time."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import FileError
from pointwright.io.columns import AXES, cloud_from_columns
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
)
from pointwright.io.units import STATED_METRES
from pointwright.progress import show_progress

log = logging.getLogger("pointwright")

_SHORTEST_ROW = len("0 0 0")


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
