"""The fast path of `parsing`: polars reads a block in which every row has every cell.

This module is imported only when it is needed, because polars is slow to load.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from pointwright.io.columns import AXES, SKIPPED
from pointwright.io.text import cells
from pointwright.io.text.layout import TextLayout
from pointwright.io.text.parsing import convert_cells, may_hold_leading_zeros

_EARLY_BYTES = 4096
_BLANKS_TO_SPACES = bytes.maketrans(b"\t\r", b"  ")


def parse_regular(block: bytes, layout: TextLayout) -> dict[str, np.ndarray] | None:
    """Return the block's columns, or None if it must be parsed line by line."""
    frame = split_regular(block, layout)
    if frame is None:
        return None
    columns = zip(layout.names, frame.iter_columns(), strict=False)
    return {n: _to_array(c, n, layout) for n, c in columns if n not in ("", SKIPPED)}


def split_regular(block: bytes, layout: TextLayout) -> pl.DataFrame | None:
    """Return the block as a data frame with one column for each cell of a row.

    The result is None unless every line that is not empty has every cell, each of its column's
    type.
    """
    if not block.isascii():  # polars takes only UTF-8. Each byte passes as a Latin-1 letter.
        block = block.decode("latin-1").encode()
    start = block[:_EARLY_BYTES].replace(b"\r", b"")
    padded = any(blanks in b"\n" + start for blanks in (b"  ", b"\t", b"\n ", b" \n"))
    spaced = layout.separator is None
    if spaced and padded:
        if b'"' in block:
            return None
        block = _insert_tabs(block)
        # Blanks at the end of a line make one more cell.
        spare = ("",) if block[: block.find(b"\n")].rstrip(b" ").endswith(b"\t") else ()
        layout = replace(layout, separator="\t", names=layout.names + spare)
    frame = _read_typed_frame(block, layout)
    # Where all cells are text, a repeated header would be read as a row.
    if frame is not None and "x" in layout.text_fields and not _has_only_points(frame, layout):
        return None
    # A stray quote, as in 6" pipe, can make one row of several lines.
    if frame is None or (b'"' in block and len(frame) < block.rstrip().count(b"\n") + 1):
        return None
    columns = dict(zip(frame.columns, layout.names, strict=True))
    unnamed = [key for key, name in columns.items() if not name]
    if any((frame[key].str.strip_chars() != "").any() for key in unnamed):
        return None
    if any(frame[key].null_count() for key, name in columns.items() if name):
        frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
        # Polars gives null for a cell that is empty and for one that is not there.
        separators = len(frame) * (len(columns) - 1)
        complete = not spaced and block.count(str(layout.separator).encode()) == separators
        needed = [key for key, name in columns.items() if name and (name in AXES or not complete)]
        if any(frame[key].null_count() for key in needed):
            return None
    return frame


def _has_only_points(frame: pl.DataFrame, layout: TextLayout) -> bool:
    """Return whether no row of a frame of text has the heading of x in place of a number."""
    place = layout.names.index("x")
    heading = cells.split_line(layout.header or "", layout.separator)[place : place + 1]
    return not any((frame[str(place)] == text).any() for text in heading)


def _read_typed_frame(block: bytes, layout: TextLayout) -> pl.DataFrame | None:
    """Parse the block with the expected integer columns, or with wider types if that fails."""
    cautious = replace(layout, text_fields=layout.text_fields | layout.undecided_fields)
    first = cautious if layout.undecided_fields and may_hold_leading_zeros(block) else layout
    frame = _read_frame(block, first)
    if frame is None and layout.integer_fields:
        frame = _read_frame(block, replace(cautious, integer_fields=frozenset()))
    return frame


def _read_frame(block: bytes, layout: TextLayout) -> pl.DataFrame | None:
    """Parse the block with the layout's types, or return None if it does not have them."""
    texts = {"", SKIPPED, *layout.text_fields}
    kinds = [
        pl.String if n in texts else pl.Int64 if n in layout.integer_fields else pl.Float64
        for n in layout.names
    ]
    comma = layout.decimal_mark == ","
    # To look for one byte is many times quicker than for two.
    has_comments = layout.names[0] in texts and (
        b"#" in block or (b"/" in block and b"//" in block)
    )
    has_decimal_points = comma and "x" not in texts and b"." in block
    if has_comments or has_decimal_points:  # polars would accept both.
        return None
    try:
        return pl.read_csv(
            block,
            has_header=False,
            schema={str(index): kind for index, kind in enumerate(kinds)},
            separator=layout.separator or " ",
            decimal_comma=comma,
            quote_char='"' if b'"' in block else None,
        )
    except pl.exceptions.PolarsError:
        return None


def _insert_tabs(block: bytes) -> bytes:
    """Return the block with a tab after each cell. polars skips the other blanks before a cell."""
    if b"\t" in block or b"\r" in block:
        block = block.translate(_BLANKS_TO_SPACES)
    codes = np.frombuffer(block, np.uint8)
    after_cell = codes == ord(" ")
    after_cell[1:] &= codes[:-1] > ord(" ")
    after_cell[:1] = False
    change = after_cell.view(np.uint8)
    change *= ord(" ") - ord("\t")
    return np.subtract(codes, change, out=change).tobytes()


def _to_array(column: pl.Series, name: str, layout: TextLayout) -> np.ndarray:
    """Return a column as an array. One that was read as text becomes numbers if it can."""
    if column.dtype != pl.String:
        return column.to_numpy(writable=name not in AXES)
    if name not in layout.text_fields and not column.str.contains(cells.CODE).any():
        for dtype in (pl.Int64, pl.Float64):
            numbers = column.cast(dtype, strict=False)
            if numbers.null_count() == column.null_count():
                return numbers.to_numpy(writable=True)
    texts = column.fill_null("").to_list()
    if not "".join(texts).isascii():
        texts = [cells.decode_text(text.encode("latin-1")) for text in texts]
    return convert_cells(texts, name, layout)
