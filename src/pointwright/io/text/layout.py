"""Detection of a text file's separator, decimal mark, header and columns from its first lines."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from pointwright.errors import FileError
from pointwright.fields import (
    COLOUR_CHANNEL_NAMES,
    CONFIDENCE,
    INTENSITY_NAMES,
    LABEL,
    LABEL_NAMES,
    ORIGINAL_LABEL,
    RETURN_COUNT_NAMES,
    RETURN_NUMBER_NAMES,
    find_names,
)
from pointwright.io.columns import AXES, SKIPPED
from pointwright.io.reading import check_width
from pointwright.io.text import cells
from pointwright.io.text.headings import (
    COLUMNS_REMEDY,
    AmbiguousColumnsError,
    AxisColumns,
    assign_names,
    crs_from_headings,
    derive_names,
    find_axes,
    find_unit_headings,
    guess_usual_names,
    starts_with_ids,
)
from pointwright.io.units import DEGREES_CRS

LAYOUT_KEY = "text_layout"
"""The key in `PointCloud.metadata` of the `TextLayout` of the file that was read."""

Item = TypeVar("Item")

_HEAD_LINES = 200
_SAMPLE_ROWS = 24
_FRACTION = re.compile(r"[.,]|e[-+]|inf", re.IGNORECASE)
_NAMES_OF_NUMBERS = (
    *LABEL_NAMES,
    *INTENSITY_NAMES,
    *RETURN_NUMBER_NAMES,
    *RETURN_COUNT_NAMES,
    *(name for channel in COLOUR_CHANNEL_NAMES for name in channel),
    CONFIDENCE,
    ORIGINAL_LABEL,
    "instance",
    "ring",
)


@dataclass(frozen=True, kw_only=True)
class TextLayout:
    """How a text file writes its rows, and what its columns hold."""

    separator: str | None
    """The character between cells. None stands for any run of blanks."""
    names: tuple[str, ...]
    """The field of each column. `SKIPPED` is not read, and a column named "" must be empty."""
    decimal_mark: str = "."
    """A point or a comma. It is "" if the first rows have neither, and each block then decides."""
    text_fields: frozenset[str] = frozenset()
    """The fields that are not numbers."""
    integer_fields: frozenset[str] = frozenset()
    """The fields that are whole numbers in the first rows."""
    undecided_fields: frozenset[str] = frozenset()
    """The fields that are empty or whole in the first rows. A word or a code makes them text."""
    numeric_fields: frozenset[str] = frozenset()
    """The fields, such as labels, whose cells are numbers even if they are written like 07."""
    is_padded: bool = True
    """Whether blanks around the cells only align them, and are not part of a text."""
    missing_cell: str = ""
    """How the file writes a missing number."""
    headings: Mapping[str, str] = field(default_factory=dict)
    """The file's headings of the axes, and of the fields that have a unit."""
    header: str | None = None
    """The line of headings."""
    first_row: int = 0
    """The index of the line of the first point."""
    count: int | None = None
    """The number of points that the file states."""
    crs: str | None = None
    """A CRS with the units that the headings state."""
    is_guessed: bool = False
    """Whether the names were guessed from the values."""
    path: Path | None = None
    """The file. The writer reads its cells again, to keep their digits."""


def find_layout(
    lines: list[str],
    path: Path,
    columns: Sequence[str] | None = None,
    label_field: str | None = None,
) -> TextLayout:
    """Return the layout of a file that starts with these lines.

    The columns are named by `columns` if that is given, else by the header, else by their values.

    Raises:
        FileError: if the lines are not a table of points.
        AmbiguousColumnsError: if it is not clear which columns are x, y and z.
    """
    lines = lines[:_HEAD_LINES]
    if lines and lines[0].lower().startswith("ncols"):
        raise FileError(f"{path} is a grid of heights, not a scan")
    separator = _detect_separator(lines)
    table = [[] if cells.is_comment(line) else cells.split_line(line, separator) for line in lines]
    check_width(max(map(len, table), default=0))
    header_line, headings, axes = _find_header(lines, table, separator)
    after_header = 0 if header_line is None else header_line + 1
    starts_with_name = columns[0] not in AXES if columns else axes and 0 not in axes.places
    if starts_with_name:  # Then a row that starts like #12 is a point, and not a comment.
        for index in range(after_header, len(lines)):
            if is_numbered_row(lines[index], separator, len(columns or headings)):
                table[index] = cells.split_line(lines[index], separator)

    start = _find_first_row(table, header_line, separator)
    rows = [row for row in table[start:] if any(row) and cells.parse_point_count(row) is None]
    if columns is None and axes is None:
        _refuse_numbered_rows(lines, rows, separator, path)
    if not rows and axes is None:
        raise FileError(f"{path} holds no rows of x, y and z, so it is not a scan")
    sample = _subsample(rows)
    width = Counter(map(len, sample)).most_common(1)[0][0] if sample else len(headings)
    by_column = [[row[i] for row in rows if i < len(row)] for i in range(width)]
    decimal_mark = _detect_decimal_mark(sample)

    if columns is not None:
        names = assign_names(columns, by_column, headings, path)
    elif axes is not None:
        names = derive_names(headings, axes, by_column, path)
    else:
        _refuse_unknown_header(table[:start], width, separator, path)
        names = assign_names(_guess_names(by_column, decimal_mark, path), by_column, [], path)
    above = [row for row in table[after_header:start] if any(row)]
    titles = find_unit_headings(names, headings, above)
    axis_titles = [titles.get(axis, "") for axis in AXES]
    counts = [n for row in table[:start] if (n := cells.parse_point_count(row)) is not None]
    layout = TextLayout(
        separator=separator,
        names=tuple(names),
        decimal_mark=decimal_mark,
        is_padded=_is_padded(lines[start : start + _SAMPLE_ROWS], separator, names),
        headings=titles,
        header=None if header_line is None else lines[header_line].strip(),
        first_row=start,
        count=counts[-1] if counts else None,
        crs=DEGREES_CRS if axes and axes.is_geographic else crs_from_headings(axis_titles),
        is_guessed=columns is None and axes is None,
        path=path.absolute(),
    )
    return _detect_field_types(layout, by_column, [*_NAMES_OF_NUMBERS, label_field or LABEL])


def is_numbered_row(line: str, separator: str | None, width: int) -> bool:
    """Return whether a line is a whole row, with a position and a name such as #12."""
    row = cells.split_line(line, separator) if cells.is_numbered(line) else []
    return len(row) == width and _count_numbers(row, separator) >= 3


def _is_padded(lines: list[str], separator: str | None, names: list[str]) -> bool:
    """Return whether blanks separate the cells, or stand around the coordinates."""
    rows = (cells.split_line(line, separator, strip=False) for line in lines)
    coordinates = (c for row in rows for n, c in zip(names, row, strict=False) if n in AXES)
    return separator is None or any(cell != cell.strip() for cell in coordinates)


def _subsample(items: list[Item]) -> list[Item]:
    """Return at most `_SAMPLE_ROWS` evenly spaced items."""
    return items[:: len(items) // _SAMPLE_ROWS + 1]


def _detect_separator(lines: list[str]) -> str | None:
    """Return the separator that splits the lines into at least three numbers.

    It is the first one that does so for over half as many lines as the best one does. If there are
    no such lines, it is the first one that splits a header.
    """
    filled = [line for line in lines if line.strip() and not cells.is_comment(line)]
    filled = filled or list(filter(cells.is_numbered, lines))
    scores = [
        sum(
            _count_numbers(cells.split_line(line, mark), mark) >= 3
            for line in filled[-_SAMPLE_ROWS:]
        )
        for mark in cells.SEPARATORS
    ]
    if any(scores):
        return next(m for m, n in zip(cells.SEPARATORS, scores, strict=True) if 2 * n > max(scores))
    headed = (m for line in lines for m in cells.SEPARATORS if find_axes(_split_headings(line, m)))
    return next(headed, None)


def _detect_decimal_mark(rows: list[list[str]]) -> str:
    """Return the decimal mark that most numbers have, or "" if none has one."""
    marks = Counter(cells.find_decimal_mark(c) for row in rows for c in row if cells.is_number(c))
    return max(".,", key=marks.__getitem__) if marks["."] or marks[","] else ""


def _count_numbers(row: list[str], separator: str | None) -> int:
    return sum(cells.is_number(cell, separator) for cell in row)


def _split_headings(line: str, separator: str | None) -> list[str]:
    """Return the cells of a line that may be a header, without a leading comment marker."""
    line = re.sub(r'^[ ]*("?)(//|#+(?![,;|])|%)[ ]*', r"\1", line)
    if separator is None:  # Keeps a unit with its name.
        line = re.sub(r"\s+(?=[(\[])", "_", line)
    return cells.split_line(line, separator)


def _find_header(
    lines: list[str], table: list[list[str]], separator: str | None
) -> tuple[int | None, list[str], AxisColumns | None]:
    """Return the header's line index, headings and axes, or (None, [], None).

    The header is the last line before the rows that names the coordinates.
    """
    found: tuple[int | None, list[str], AxisColumns | None] = None, [], None
    numeric_rows = 0
    for index, (line, row) in enumerate(zip(lines, table, strict=True)):
        # A line or two of numbers may be metadata, such as the scanner's position.
        if _count_numbers(row, separator) >= 3:
            numeric_rows += 1
            if found[0] is not None or (
                numeric_rows > 1 and all(map(cells.is_number, filter(None, row)))
            ):
                break
            continue
        for mark in (separator, *cells.SEPARATORS):
            headings = _split_headings(line, mark)
            if not _count_numbers(headings, mark) and (axes := find_axes(headings)):
                found = index, headings, axes
                break
    return found


def _find_first_row(table: list[list[str]], header_line: int | None, separator: str | None) -> int:
    """Return the index of the first point's line.

    A faulty row counts too, so that it is reported and not skipped as a title.
    """
    for index in range(0 if header_line is None else header_line + 1, len(table)):
        filled = [cell for cell in table[index] if cell]
        numbers = _count_numbers(filled, separator)
        if header_line is not None and numbers and cells.parse_point_count(filled) is None:
            return index
        if numbers >= 3 or (numbers == 2 and cells.is_number(filled[0], separator)):
            return index
    return len(table)


def _refuse_unknown_header(
    above: list[list[str]], width: int, separator: str | None, path: Path
) -> None:
    """Raise `AmbiguousColumnsError` if a line above the rows looks like unknown headings."""
    for row in above:
        # Three words above three columns may be a title, and the columns must be x, y and z.
        is_title = width == 3 and separator is None
        if len(row) == width and sum(map(bool, row)) >= 3 and not is_title:
            raise AmbiguousColumnsError(
                f"{path}: it is not clear which of its columns ({', '.join(row)[:200]}) are x, y "
                f"and z; {COLUMNS_REMEDY}"
            )


def _refuse_numbered_rows(
    lines: list[str], rows: list[list[str]], separator: str | None, path: Path
) -> None:
    """Refuse rows that start like #12, unless the other rows show that they start with x."""
    numbered = [cells.split_line(line, separator) for line in lines if cells.is_numbered(line)]
    points = [
        row for row in numbered if row[0][1:].isdigit() and _count_numbers(row, separator) >= 3
    ]
    if points and not any(_FRACTION.search(row[0]) for row in rows):
        raise AmbiguousColumnsError(
            f"{path} has no header, and rows that start like {points[0][0]}; {COLUMNS_REMEDY}"
        )


def _guess_names(by_column: list[list[str]], mark: str, path: Path) -> list[str]:
    """Return the names of the columns that are not empty, in a file without a header."""
    filled = [column for column in by_column if any(column)]
    if len(filled) < 3:
        raise FileError(f"{path} holds no rows of x, y and z, so it is not a scan")
    numbers = [
        [float(cells.normalize_number(cell, mark) or "nan") for cell in _subsample(c)]
        for c in filled
    ]
    rows = list(zip(*numbers, strict=False))
    if any(map(_is_text, filled[:3])) or starts_with_ids(rows):
        raise AmbiguousColumnsError(
            f"{path} has no header, and its first columns do not look like x, y and z; "
            f"{COLUMNS_REMEDY}"
        )
    return guess_usual_names(rows, path.suffix.lower() == ".pts")


def _is_text(column: list[str]) -> bool:
    """Return whether most of the cells that are not missing are not numbers."""
    present = [cell for cell in column if not cells.is_missing(cell)]
    return 2 * sum(map(cells.is_number, present)) < len(present)


def _detect_field_types(
    layout: TextLayout, by_column: list[list[str]], numeric: Collection[str]
) -> TextLayout:
    """Return the layout with what its first rows tell about each field's type.

    A field whose name is in `numeric` is made of numbers even if they are written like 07.
    """
    columns = zip(layout.names, by_column, strict=True)
    fields = {name: column for name, column in columns if name not in ("", SKIPPED, *AXES)}
    numbers = find_names(fields, numeric)
    texts, integers, undecided, gaps = set(), set(), set(), Counter[str]()
    for name, column in fields.items():
        # Most cells are plain digits, which need none of the slower checks below.
        present = {cell for cell in column if not cell.isdigit() or cell.startswith("0")}
        missing = set(filter(cells.is_missing, present))
        present -= missing
        if _is_text(_subsample([cell for cell in column if cell not in missing])):
            texts.add(name)
            continue
        gaps.update(cell for cell in column if cell in missing)
        if not any(_FRACTION.search(cell) and cells.is_number(cell) for cell in present):
            integers.add(name)
        has_zeros = any(re.fullmatch(r"0\d+", cell) for cell in present)
        if not any(column) or (name not in numbers and (name in integers or has_zeros)):
            undecided.add(name)
    return replace(
        layout,
        text_fields=frozenset(texts),
        integer_fields=frozenset(integers | undecided),
        undecided_fields=frozenset(undecided),
        numeric_fields=frozenset(numbers),
        missing_cell=max(gaps, key=gaps.__getitem__, default="" if layout.separator else "NaN"),
    )
