"""The original cells of a text file, with which the writer keeps the digits of each number.

A cloud holds a number as a double, which loses the 0 of 1.50 and the last digits of a long time
stamp. Keeping the cells in memory would slow every reading, so the writer reads them again.
"""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pointwright.io.columns import SKIPPED
from pointwright.io.lines import BLOCK_BYTES, open_text, read_first_lines, read_whole_lines
from pointwright.io.text.layout import TextLayout
from pointwright.io.text.parsing import BadLineError, split_rows
from pointwright.runtime.threads import is_forked

if TYPE_CHECKING:
    import polars as pl

    Cells = dict[str, pl.Series | list[str]]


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
            cells = dict(_split_block(block, source))
            if count := len(cells.get("x", ())):
                yield count, cells


def _split_block(block: bytes, source: TextLayout) -> Iterator[tuple[str, pl.Series | list[str]]]:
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
