"""From a block of whole lines to columns: by polars where it is regular, else line by line."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from pointwright.errors import FileError
from pointwright.fields import integer_type
from pointwright.io.columns import AXES, SKIPPED, whole_within
from pointwright.io.text import cells
from pointwright.io.text.layout import Layout

_GLANCE = 4096
_LONGEST_TEXT = 256
_BLANKS_TO_SPACES = bytes.maketrans(b"\t\r", b"  ")


class BadLineError(Exception):
    """Its arguments are a line's index in its block, and what is wrong with the line."""

    def in_file(self, path: Path, lines_before: int) -> FileError:
        index, problem = self.args
        return FileError(f"{path}, line {lines_before + index + 1}: {problem}")


def parse(block: bytes, layout: Layout) -> tuple[dict[str, np.ndarray], int]:
    """The block's columns, and the sum of the counts of points that stand between its rows."""
    if not layout.decimal_mark:
        commas = layout.separator != "," and b"," in block and b"." not in block
        layout = replace(layout, decimal_mark="," if commas else ".")
    frame, counted = _regular(block, layout), 0
    if frame is None:
        frame, counted = _line_by_line(block, layout)
    columns = zip(layout.names, frame.iter_columns(), strict=False)
    return {name: _array(c, name) for name, c in columns if name not in ("", SKIPPED)}, counted


def _regular(block: bytes, layout: Layout) -> pl.DataFrame | None:
    """None unless every line that is not empty has every cell, each of its column's kind."""
    start = block[:_GLANCE].replace(b"\r", b"")
    padded = any(blanks in b"\n" + start for blanks in (b"  ", b"\t", b"\n ", b" \n"))
    spaced = layout.separator is None
    if spaced and padded:
        if b'"' in block:
            return None
        block = _tabbed(block)
        # Blanks at the end of a line make one more cell.
        spare = ("",) * block[: block.find(b"\n")].rstrip(b" ").endswith(b"\t")
        layout = replace(layout, separator="\t", names=layout.names + spare)
    frame = _table(block, layout, layout.wholes)
    if frame is None and layout.wholes:
        frame = _table(block, layout, frozenset())
    if frame is None:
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


def _table(block: bytes, layout: Layout, wholes: frozenset[str]) -> pl.DataFrame | None:
    texts = {"", SKIPPED, *layout.texts}
    kinds = [
        pl.String if n in texts else pl.Int64 if n in wholes else pl.Float64 for n in layout.names
    ]
    comma = layout.decimal_mark == ","
    comments = layout.names[0] in texts and (b"#" in block or b"//" in block)
    if comments or (comma and b"." in block):  # Polars would take them for text and numbers.
        return None
    try:
        return pl.read_csv(
            block,
            has_header=False,
            schema={str(index): kind for index, kind in enumerate(kinds)},
            separator=layout.separator or " ",
            decimal_comma=comma,
            quote_char='"' if b'"' in block else None,
            encoding="utf8-lossy" if texts.intersection(layout.names) else "utf8",
        )
    except pl.exceptions.PolarsError:
        return None


def _tabbed(block: bytes) -> bytes:
    """The block with a tab after each cell. Polars passes over the other blanks, before a cell."""
    if b"\t" in block or b"\r" in block:
        block = block.translate(_BLANKS_TO_SPACES)
    codes = np.frombuffer(block, np.uint8)
    after_cell = codes == ord(" ")
    after_cell[1:] &= codes[:-1] > ord(" ")
    after_cell[:1] = False
    change = after_cell.view(np.uint8)
    change *= ord(" ") - ord("\t")
    return np.subtract(codes, change, out=change).tobytes()


def _line_by_line(block: bytes, layout: Layout) -> tuple[pl.DataFrame, int]:
    rows, indices, counted = [], [], 0
    width = len(layout.names)
    least = max(index for index, name in enumerate(layout.names) if name) + 1
    # Old programs end a file with Ctrl-Z.
    for index, content in enumerate(block.rstrip(b"\x1a").splitlines()):
        line = content.decode(errors="replace").lstrip("\ufeff")
        row = cells.split(line, layout.separator)
        if not any(row) or cells.is_comment(line) or line.strip() == layout.header:
            continue
        if (
            layout.count is not None
            and not any(row[1:])
            and (count := cells.count_in(row)) is not None
        ):
            counted += count  # PTS starts each of several scans with its count.
            continue
        if len(row) < least or any(row[width:]):
            raise BadLineError(index, f"expected {width} cells, and found {len(row)}")
        rows.append(row if len(row) == width else (row + [""] * width)[:width])
        indices.append(index)
    by_column = zip(*rows, strict=True) if rows else [()] * width
    columns = [
        _converted(pl.Series(str(place), column, pl.String), name, layout, indices)
        for place, (name, column) in enumerate(zip(layout.names, by_column, strict=True))
    ]
    return pl.DataFrame(columns), counted


def _converted(texts: pl.Series, name: str, layout: Layout, indices: list[int]) -> pl.Series:
    if not name and (filled := texts != "").any():
        raise BadLineError(indices[filled.arg_true()[0]], "it has more cells than the rows before")
    if name in ("", SKIPPED, *layout.texts):
        return texts
    if name in layout.wholes and not (wholes := texts.cast(pl.Int64, strict=False)).null_count():
        return wholes
    pointed = texts
    if layout.decimal_mark == ",":
        pointed = texts.str.replace_many([".", ","], ["?", "."])
    numbers = pointed.cast(pl.Float64, strict=False)
    odd = numbers.is_null().arg_true()
    values = []
    for row, cell in zip(odd, texts.gather(odd), strict=True):
        if (text := cells.plain(cell, layout.decimal_mark)) is None:
            fault = (
                "has another decimal mark than most" if cells.is_number(cell) else "is not a number"
            )
            raise BadLineError(indices[row], f"{cell[:40]!r} in the column {name!r} {fault}")
        values.append(float(text))
    return numbers.scatter(odd, values) if values else numbers


def _array(column: pl.Series, name: str) -> np.ndarray:
    """Text, doubles, or whole numbers in the smallest type that holds them."""
    if column.dtype == pl.String:
        texts = column.fill_null("").str.strip_chars()
        if (texts.str.len_chars() > _LONGEST_TEXT).any():
            raise ValueError(f"a text in '{name}' is over the limit of {_LONGEST_TEXT} characters")
        return np.array(texts.to_list(), str)
    if name in AXES or not len(column):
        return column.to_numpy()
    if column.dtype == pl.Int64 and not column.null_count():
        dtype = integer_type(*(int(end) for end in (column.min(), column.max())))  # type: ignore[arg-type]
        return column.cast(pl.Series(np.empty(0, dtype)).dtype).to_numpy(writable=True)
    values = column.to_numpy(writable=True)
    if whole_within(values[:_GLANCE], -(2**53), 2**53) and whole_within(values, -(2**53), 2**53):
        return values.astype(integer_type(int(values.min()), int(values.max())))
    return values
