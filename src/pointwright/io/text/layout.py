"""How a text file is laid out, from its first lines: separator, decimal mark, header and count."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from pointwright import fields as usual
from pointwright.errors import DataError, FileError
from pointwright.io.columns import AXES, SKIPPED, check_column_count
from pointwright.io.reading import check_width
from pointwright.io.text import cells
from pointwright.io.text.headings import (
    AxisColumns,
    crs_from_headings,
    find_axes,
    find_unit,
    guess_usual_names,
    starts_with_ids,
)
from pointwright.io.units import DEGREES_CRS

LAYOUT_KEY = "text_layout"
"""Where a cloud that was read from text has its file's `TextLayout`, in its metadata."""

Item = TypeVar("Item")

_HEAD_LINES = 200
_SAMPLE_ROWS = 24
_REMEDY = "name them with --columns, such as --columns id,y,x,z"
_FRACTION = re.compile(r"[.,]|e[-+]|inf", re.IGNORECASE)
_NAMES_OF_NUMBERS = (
    *usual.LABEL_NAMES,
    *usual.INTENSITY_NAMES,
    *usual.RETURN_NUMBER_NAMES,
    *usual.RETURN_COUNT_NAMES,
    *(name for channel in usual.COLOUR_CHANNEL_NAMES for name in channel),
    usual.CONFIDENCE,
    usual.ORIGINAL_LABEL,
    "instance",
    "ring",
)


class AmbiguousColumnsError(DataError):
    """The file is a table of numbers, but does not say which are x, y and z."""


@dataclass(frozen=True)
class TextLayout:
    separator: str | None
    names: tuple[str, ...]
    """Each cell's field. `SKIPPED` is not read, and one without a name must be empty."""
    decimal_mark: str = "."
    """Empty if the first rows have none, as where a sensor saw nothing."""
    texts: frozenset[str] = frozenset()
    """The fields that are not numbers."""
    wholes: frozenset[str] = frozenset()
    """The fields that have been whole numbers so far."""
    undecided: frozenset[str] = frozenset()
    """The fields that have been empty or whole, and that a word or a code would make text."""
    measures: frozenset[str] = frozenset()
    """The fields, such as labels, whose cells are numbers even if they are written like 07."""
    padded: bool = True
    """Whether blanks around the cells are part of the layout, and not of the text."""
    missing_cell: str = ""
    """How the file writes a missing number."""
    headings: Mapping[str, str] = field(default_factory=dict)
    """Each heading that is not its field's name: those of the axes, and those with a unit."""
    header: str | None = None
    first_row: int = 0
    """The index of its line."""
    count: int | None = None
    """The number of points that the file claims."""
    crs: str | None = None
    guessed: bool = False
    """Whether the names come from the values."""
    path: Path | None = None
    """The file, whose cells a writer reads again."""


def find_layout(
    lines: list[str],
    path: Path,
    columns: Sequence[str] | None = None,
    label_field: str | None = None,
) -> TextLayout:
    """Return the layout of a file that starts with these lines."""
    lines = lines[:_HEAD_LINES]
    if lines and lines[0].lower().startswith("ncols"):
        raise FileError(f"{path} is a grid of heights, not a scan")
    separator = _detect_separator(lines)
    table = [[] if cells.is_comment(line) else cells.split_line(line, separator) for line in lines]
    check_width(max(map(len, table), default=0))
    at, headings, axes = _find_header(lines, table, separator)
    starts_with_name = columns[0] not in AXES if columns else axes and 0 not in axes.places
    for index in range(0 if at is None else at + 1, len(lines)) if starts_with_name else ():
        if is_numbered_row(lines[index], separator, len(columns or headings)):
            table[index] = cells.split_line(lines[index], separator)
    start = _find_first_row(table, at, separator)
    rows = [row for row in table[start:] if any(row) and cells.parse_point_count(row) is None]
    if columns is None and axes is None:
        _refuse_numbered_rows(lines, rows, separator, path)
    if not rows and axes is None:
        raise FileError(f"{path} holds no rows of x, y and z, so it is not a scan")
    all_rows, rows = rows, _subsample(rows)
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else len(headings)
    by_column = [[row[i] for row in all_rows if i < len(row)] for i in range(width)]
    marks = Counter(cells.find_decimal_mark(c) for row in rows for c in row if cells.is_number(c))
    counts = [count for row in table[:start] if (count := cells.parse_point_count(row)) is not None]
    layout = TextLayout(
        separator,
        (),
        max(".,", key=marks.__getitem__) if marks["."] + marks[","] else "",
        header=None if at is None else lines[at].strip(),
        first_row=start,
        path=path.absolute(),
        count=counts[-1] if counts else None,
    )
    if columns is not None:
        names = _assign_names(columns, by_column, headings, path)
    elif axes is not None:
        names = _names_from_headings(headings, axes, by_column, path)
    else:
        _refuse_unknown_header(table[:start], width, separator, path)
        names = _assign_names(
            _guess_names(by_column, layout.decimal_mark, path), by_column, [], path
        )
        layout = replace(layout, guessed=True)
    labels = [row for row in table[0 if at is None else at + 1 : start] if any(row)]
    titles = _find_unit_headings(names, headings, labels)
    axis_titles = [titles.get(axis, "") for axis in AXES]
    layout = replace(
        layout,
        names=tuple(names),
        headings=titles,
        crs=DEGREES_CRS if axes and axes.geographic else crs_from_headings(axis_titles),
        padded=_is_padded(lines[start : start + _SAMPLE_ROWS], separator, names),
    )
    return _detect_field_types(layout, by_column, [*_NAMES_OF_NUMBERS, label_field or usual.LABEL])


def is_numbered_row(line: str, separator: str | None, width: int) -> bool:
    """Return whether a line is a whole row, with a position and a name such as #12."""
    row = cells.split_line(line, separator) if cells.is_numbered(line) else []
    return len(row) == width and _count_numbers(row, separator) >= 3


def _find_unit_headings(
    names: list[str], headings: list[str], above: list[list[str]]
) -> dict[str, str]:
    """Return the headings of the axes, and of each field that has a unit in a row of units.

    `above` holds the rows between the header, or else the file's start, and the first point.
    """
    places = [names.index(axis) for axis in AXES]
    above = [row for row in above if len(row) > max(places)]
    stated = headings or next((row for row in above if any(find_unit(row[i]) for i in places)), [])
    titles = {axis: stated[i] for axis, i in zip(AXES, places, strict=True) if i < len(stated)}
    found = find_axes(list(titles.values()))
    if found is None or found.places != [0, 1, 2]:  # --columns says otherwise than the headings.
        titles = {a: f"{a} ({unit})" for a, title in titles.items() if (unit := find_unit(title))}
    for row in above:
        units = [f"({cell.strip('()[]')})" if cell else "" for cell in row]
        if all(find_unit(units[place]) for place in places[:2]):
            return titles | {
                name: f"{titles.get(name, name)} {unit}"
                for name, unit in zip(names, units, strict=False)
                if unit and name not in ("", SKIPPED) and not find_unit(titles.get(name, name))
            }
    return titles


def _is_padded(lines: list[str], separator: str | None, names: list[str]) -> bool:
    rows = (cells.split_line(line, separator, strip=False) for line in lines)
    coordinates = (c for row in rows for n, c in zip(names, row, strict=False) if n in AXES)
    return separator is None or any(cell != cell.strip() for cell in coordinates)


def _subsample(items: list[Item]) -> list[Item]:
    return items[:: len(items) // _SAMPLE_ROWS + 1]


def _detect_separator(lines: list[str]) -> str | None:
    """The first that makes three numbers of most lines that any does; else that of a header."""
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


def _count_numbers(row: list[str], separator: str | None) -> int:
    return sum(cells.is_number(cell, separator) for cell in row)


def _split_headings(line: str, separator: str | None) -> list[str]:
    line = re.sub(r'^[ ]*("?)(//|#+(?![,;|])|%)[ ]*', r"\1", line)
    if separator is None:  # Keeps a unit with its name.
        line = re.sub(r"\s+(?=[(\[])", "_", line)
    return cells.split_line(line, separator)


def _find_header(
    lines: list[str], table: list[list[str]], separator: str | None
) -> tuple[int | None, list[str], AxisColumns | None]:
    """The last line to name the coordinates before the rows begin, its headings and its axes."""
    found: tuple[int | None, list[str], AxisColumns | None] = None, [], None
    run = 0
    for at, (line, row) in enumerate(zip(lines, table, strict=True)):
        # A line or two of numbers may be metadata, such as the scanner's position.
        if _count_numbers(row, separator) >= 3:
            run += 1
            if found[0] is not None or (run > 1 and all(map(cells.is_number, filter(None, row)))):
                break
            continue
        for mark in (separator, *cells.SEPARATORS):
            headings = _split_headings(line, mark)
            if not _count_numbers(headings, mark) and (axes := find_axes(headings)):
                found = at, headings, axes
                break
    return found


def _find_first_row(table: list[list[str]], header: int | None, separator: str | None) -> int:
    """A faulty row counts too, so that it is reported rather than taken for a title."""
    for at in range(0 if header is None else header + 1, len(table)):
        filled = [cell for cell in table[at] if cell]
        numbers = _count_numbers(filled, separator)
        if header is not None and numbers and cells.parse_point_count(filled) is None:
            return at
        if numbers >= 3 or (numbers == 2 and cells.is_number(filled[0], separator)):
            return at
    return len(table)


def _refuse_unknown_header(
    above: list[list[str]], width: int, separator: str | None, path: Path
) -> None:
    """Headings that are not understood may well put the coordinates anywhere."""
    for row in above:
        # Three words above three columns are as likely a title, and leave no column in doubt.
        title = width == 3 and separator is None
        if len(row) == width and sum(map(bool, row)) >= 3 and not title:
            raise AmbiguousColumnsError(
                f"{path}: it is not clear which of its columns ({', '.join(row)[:200]}) are x, y "
                f"and z; {_REMEDY}"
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
            f"{path} has no header, and rows that start like {points[0][0]}; {_REMEDY}"
        )


def _guess_names(by_column: list[list[str]], mark: str, path: Path) -> list[str]:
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
            f"{path} has no header, and its first columns do not look like x, y and z; {_REMEDY}"
        )
    return guess_usual_names(rows, path.suffix.lower() == ".pts")


def _assign_names(
    given: Sequence[str], by_column: list[list[str]], headings: list[str], path: Path
) -> list[str]:
    """The given names, on all the columns or on those that are not empty."""
    if len(given) == len(by_column):
        return list(given)
    filled = [any(column) or any(headings[i : i + 1]) for i, column in enumerate(by_column)]
    check_column_count(given, sum(filled), path)
    names = iter(given)
    return [next(names) if used else "" for used in filled]


def _names_from_headings(
    headings: list[str], axes: AxisColumns, by_column: list[list[str]], path: Path
) -> list[str]:
    last = max(index for index, heading in enumerate(headings) if heading)
    if last >= len(by_column) or any(map(any, by_column[len(headings) :])):
        raise AmbiguousColumnsError(
            f"{path}: its header names {last + 1} columns and its rows have {len(by_column)}; "
            f"if the rows are right, {_REMEDY}"
        )
    names: list[str] = []
    for index, column in enumerate(by_column):
        heading = headings[index] if index < len(headings) else ""
        if index in axes.places:
            names.append(AXES[axes.places.index(index)])
        elif heading or any(column):
            names.append(
                usual.make_unique_name(heading or f"column_{index}", {*names, *AXES, SKIPPED})
            )
        else:
            names.append("")
    return names


def _is_text(column: list[str]) -> bool:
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
    measures = usual.find_names(fields, numeric)
    texts, wholes, undecided, gaps = set(), set(), set(), Counter[str]()
    for name, column in fields.items():
        # Plain digits, which most cells are, tell nothing more.
        present = {cell for cell in column if not cell.isdigit() or cell.startswith("0")}
        missing = set(filter(cells.is_missing, present))
        present -= missing
        if _is_text(_subsample([cell for cell in column if cell not in missing])):
            texts.add(name)
            continue
        gaps.update(cell for cell in column if cell in missing)
        if not any(_FRACTION.search(cell) and cells.is_number(cell) for cell in present):
            wholes.add(name)
        has_zeros = any(re.fullmatch(r"0\d+", cell) for cell in present)
        if not any(column) or (name not in measures and (name in wholes or has_zeros)):
            undecided.add(name)
    return replace(
        layout,
        texts=frozenset(texts),
        wholes=frozenset(wholes | undecided),
        undecided=frozenset(undecided),
        measures=frozenset(measures),
        missing_cell=max(gaps, key=gaps.__getitem__, default="" if layout.separator else "NaN"),
    )
