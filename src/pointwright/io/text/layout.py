"""How a text file is laid out, from its first lines: separator, decimal mark, header and count."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pointwright.errors import DataError, FileError
from pointwright.fields import INTENSITY_NAMES, LABEL_NAMES, matching, unused_name
from pointwright.io.colour import RGB
from pointwright.io.columns import AXES, SKIPPED, check_columns
from pointwright.io.reading import check_width
from pointwright.io.text import cells
from pointwright.io.text.names import Axes, find_axes, starts_with_ids, usual_names

_HEAD_LINES = 200
_SAMPLE_ROWS = 24
_REMEDY = "name them with --columns, such as --columns id,y,x,z"


class AmbiguousColumnsError(DataError):
    """The file is a table of numbers, but does not say which are x, y and z."""


@dataclass(frozen=True)
class Layout:
    separator: str | None
    names: tuple[str, ...]
    """Each cell's field. `SKIPPED` is not read, and one without a name must be empty."""
    decimal_mark: str = "."
    """Empty if the first rows have none, as where a sensor saw nothing."""
    texts: frozenset[str] = frozenset()
    """The fields that are not numbers."""
    wholes: frozenset[str] = frozenset()
    """The fields that have been whole numbers so far."""
    header: str | None = None
    first_row: int = 0
    """The index of its line."""
    count: int | None = None
    """The number of points that the file claims."""
    crs: str | None = None
    guessed: bool = False
    """Whether the names come from the values."""


def find_layout(lines: list[str], path: Path, columns: Sequence[str] | None = None) -> Layout:
    """The layout of a file that starts with these lines."""
    lines = lines[:_HEAD_LINES]
    if lines and lines[0].lower().startswith("ncols"):
        raise FileError(f"{path} is a grid of heights, not a scan")
    separator = _separator(lines)
    table = [[] if cells.is_comment(line) else cells.split(line, separator) for line in lines]
    check_width(max(map(len, table), default=0))
    at, headings, axes = _header(lines, table, separator)
    start = _first_row(table, at, separator)
    rows = [row for row in table[start:] if any(row) and cells.count_in(row) is None]
    if not rows and axes is None:
        raise FileError(f"{path} holds no rows of x, y and z, so it is not a scan")
    rows = rows[:: len(rows) // _SAMPLE_ROWS + 1]
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else len(headings)
    by_column = [[row[i] for row in rows if i < len(row)] for i in range(width)]
    marks = Counter(cells.decimal_mark(c) for row in rows for c in row if cells.is_number(c))
    counts = [count for row in table[:start] if (count := cells.count_in(row)) is not None]
    layout = Layout(
        separator,
        (),
        max(".,", key=marks.__getitem__) if marks["."] + marks[","] else "",
        header=None if at is None else lines[at].strip(),
        first_row=start,
        count=counts[-1] if counts else None,
        crs=axes and axes.crs,
    )
    if columns is not None:
        names = _spread(columns, by_column, headings, path)
    elif axes is not None:
        names = _headed(headings, axes, by_column, path)
    else:
        _refuse_unknown_header(table[:start], width, separator, path)
        names = _spread(_guessed(by_column, layout.decimal_mark, path), by_column, [], path)
        layout = replace(layout, guessed=True)
    return _with_kinds(layout, names, by_column)


def _separator(lines: list[str]) -> str | None:
    """The first that makes three numbers of most lines that any does; else that of a header."""
    filled = [line for line in lines if line.strip() and not cells.is_comment(line)]
    scores = [
        sum(_numbers(cells.split(line, mark), mark) >= 3 for line in filled[-_SAMPLE_ROWS:])
        for mark in cells.SEPARATORS
    ]
    if any(scores):
        return next(m for m, n in zip(cells.SEPARATORS, scores, strict=True) if 2 * n > max(scores))
    headed = (m for line in lines for m in cells.SEPARATORS if find_axes(_headings(line, m)))
    return next(headed, None)


def _numbers(row: list[str], separator: str | None) -> int:
    return sum(cells.is_number(cell, separator) for cell in row)


def _headings(line: str, separator: str | None) -> list[str]:
    line = re.sub(r'^[ ]*("?)(//|#+|%)[ ]*', r"\1", line)
    if separator is None:  # Keeps a unit with its name.
        line = re.sub(r"\s+(?=[(\[])", "_", line)
    return cells.split(line, separator)


def _header(
    lines: list[str], table: list[list[str]], separator: str | None
) -> tuple[int | None, list[str], Axes | None]:
    """The last line to name the coordinates before the rows begin, its headings and its axes."""
    found: tuple[int | None, list[str], Axes | None] = None, [], None
    run = 0
    for at, (line, row) in enumerate(zip(lines, table, strict=True)):
        # A line or two of numbers may be metadata, such as the scanner's position.
        if _numbers(row, separator) >= 3:
            run += 1
            if found[0] is not None or (run > 1 and all(map(cells.is_number, filter(None, row)))):
                break
            continue
        for mark in (separator, *cells.SEPARATORS):
            headings = _headings(line, mark)
            if not _numbers(headings, mark) and (axes := find_axes(headings)):
                found = at, headings, axes
                break
    return found


def _first_row(table: list[list[str]], header: int | None, separator: str | None) -> int:
    """A faulty row counts too, so that it is reported rather than taken for a title."""
    for at in range(0 if header is None else header + 1, len(table)):
        filled = [cell for cell in table[at] if cell]
        numbers = _numbers(filled, separator)
        if header is not None and numbers and cells.count_in(filled) is None:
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


def _guessed(by_column: list[list[str]], mark: str, path: Path) -> list[str]:
    filled = [column for column in by_column if any(column)]
    if len(filled) < 3:
        raise FileError(f"{path} holds no rows of x, y and z, so it is not a scan")
    numbers = [[float(cells.plain(cell, mark) or "nan") for cell in c] for c in filled]
    rows = list(zip(*numbers, strict=False))
    if any(map(_is_text, filled[:3])) or starts_with_ids(rows):
        raise AmbiguousColumnsError(
            f"{path} has no header, and its first columns do not look like x, y and z; {_REMEDY}"
        )
    return usual_names(rows, path.suffix.lower() == ".pts")


def _spread(
    given: Sequence[str], by_column: list[list[str]], headings: list[str], path: Path
) -> list[str]:
    """The given names, on all the columns or on those that are not empty."""
    if len(given) == len(by_column):
        return list(given)
    filled = [any(column) or any(headings[i : i + 1]) for i, column in enumerate(by_column)]
    check_columns(given, sum(filled), path)
    names = iter(given)
    return [next(names) if used else "" for used in filled]


def _headed(headings: list[str], axes: Axes, by_column: list[list[str]], path: Path) -> list[str]:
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
            names.append(unused_name(heading or f"column_{index}", {*names, *AXES, SKIPPED}))
        else:
            names.append("")
    return names


def _is_text(column: list[str]) -> bool:
    present = [cell for cell in column if not cells.is_missing(cell)]
    return 2 * sum(map(cells.is_number, present)) < len(present)


def _with_kinds(layout: Layout, names: list[str], by_column: list[list[str]]) -> Layout:
    fields = {n: c for n, c in zip(names, by_column, strict=True) if n not in ("", SKIPPED, *AXES)}
    # A column with nothing in it yet is most likely for remarks, unless its name says otherwise.
    empty = {name for name, column in fields.items() if column and not any(column)}
    remarks = empty.difference(matching(empty, [*LABEL_NAMES, *INTENSITY_NAMES, *RGB]))
    return replace(
        layout,
        names=tuple(names),
        texts=frozenset(n for n, c in fields.items() if _is_text(c) or n in remarks),
        wholes=frozenset(
            n for n, c in fields.items() if all(re.fullmatch(r"[-+]?\d+", cell) for cell in c)
        ),
    )
