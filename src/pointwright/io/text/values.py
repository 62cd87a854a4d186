"""From the cells of one column to an array of numbers or of text."""

import re
from collections.abc import Sequence

import numpy as np

from pointwright.fields import integer_type
from pointwright.io.columns import AXES, whole_within
from pointwright.io.text import cells
from pointwright.io.text.layout import Layout

LARGEST_EXACT = 2**53
"""A double holds every whole number up to this."""

_GLANCE = 4096
_CACHED_BYTES = 1 << 16
_LONGEST_TEXT = 256


class BadCellError(Exception):
    """Its arguments are a cell's row in its column, and what is wrong with the cell."""


def convert_cells(column: Sequence[str], name: str, layout: Layout) -> np.ndarray:
    """Return the cells as text, int64 or float64, according to what the column holds."""
    if name in layout.texts:
        return _text_array(column, name, layout)
    joined = "\n".join(column)
    may_be_text = name in layout.undecided
    if may_be_text and name not in layout.measures and re.search(cells.CODE, joined):
        return _text_array(column, name, layout)
    # Python also takes 1_000 for a number.
    if "_" not in joined and not (layout.decimal_mark == "," and "." in joined):
        pointed = [c.replace(",", ".") for c in column] if layout.decimal_mark == "," else column
        for dtype in (np.int64, np.float64) if name in layout.wholes else (np.float64,):
            try:
                return np.array(pointed, dtype)
            except (ValueError, OverflowError):
                continue
    numbers = {cell: cells.plain(cell.strip(), layout.decimal_mark) for cell in set(column)}
    if None not in numbers.values():
        return np.array([numbers[cell] for cell in column], np.float64)
    if may_be_text:
        return _text_array(column, name, layout)
    row, cell = next((i, c.strip()) for i, c in enumerate(column) if numbers[c] is None)
    fault = "has another decimal mark than most" if cells.is_number(cell) else "is not a number"
    raise BadCellError(row, f"{cell[:40]!r} in the column {name!r} {fault}")


def narrow_integers(values: np.ndarray, name: str) -> np.ndarray:
    """Return a field of whole numbers in the smallest type that holds them, and others as is."""
    if name in AXES or not len(values) or values.dtype.kind == "U":
        return values
    is_whole = values.dtype.kind == "i" or all(
        whole_within(part, -LARGEST_EXACT + 1, LARGEST_EXACT - 1)
        for part in (values[:_GLANCE], values)
    )
    return values.astype(integer_type(int(values.min()), int(values.max()))) if is_whole else values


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


def _text_array(column: Sequence[str], name: str, layout: Layout) -> np.ndarray:
    texts = [cell.strip() for cell in column] if layout.padded else column
    if max(map(len, texts), default=0) > _LONGEST_TEXT:
        raise ValueError(f"a text in '{name}' is over the limit of {_LONGEST_TEXT} characters")
    return np.array(texts, str)
