"""Writing a cloud as text, with all the digits that its values need to be read back exactly.

polars formats the rows. Its threads do not survive a fork, so a forked process formats them in
plain Python.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.io import colour
from pointwright.io.atomic import atomic_write
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.columns import (
    AXES,
    build_table,
    drop_huge_integers,
    is_whole_within,
    iter_cache_slices,
    report_left_out,
    sanitize_names,
    select_numeric_columns,
)
from pointwright.io.text import cells
from pointwright.io.text.headings import find_unit, headings_from_crs
from pointwright.io.text.layout import LAYOUT_KEY, TextLayout
from pointwright.io.text.parsing import LARGEST_EXACT
from pointwright.io.text.reading import pair_with_cells
from pointwright.runtime.threads import is_forked

if TYPE_CHECKING:
    import polars as pl

# A spreadsheet runs a cell as a formula if it starts with one of these characters.
_FORMULA = re.compile(r"^(?=[=+\-@\t\r])")
_NOT_IN_A_WORD = r'[\s,;|"]|^(?=[-+=@(\[.\d])'
_NEEDS_QUOTES = {
    " ": re.compile(r'[\s,;|"]|^$'),
    **{separator: re.compile(rf'[{separator}"\r\n]') for separator in ",;|\t"},
}
_LAS_DECIMALS = 6
_TEXT_ROWS = 200_000
_NOT_FROM_TEXT = TextLayout(separator=None, names=(), missing_cell="NaN")


class _Dialect(NamedTuple):
    """How the written file separates cells and writes numbers."""

    separator: str
    decimal_mark: str
    missing_cell: str


class _OutputColumn(NamedTuple):
    """One column of the rows that are being written. Text is an object array of finished cells."""

    values: np.ndarray
    is_axis: bool
    is_count: bool
    """Whether floats are written as whole numbers."""
    cells: pl.Series | list[str] | None
    """The source file's cells in these rows. They are written if they still have the values."""


def write(scan: ChunkedCloud, path: Path) -> None:
    """Write the scan as the kind of text that the path's suffix names."""
    suffix, summary = path.suffix.lower(), scan.summary
    is_csv = suffix == ".csv"
    source: TextLayout = summary.metadata.get(LAYOUT_KEY, _NOT_FROM_TEXT)
    # From CSV to CSV, the result differs from its source only where the cloud does.
    keeps_form = is_csv and source.path is not None and source.path.suffix.lower() == suffix
    dialect = _choose_dialect(source, suffix, keeps_form)
    axes = _choose_axis_headings(summary, source, suffix, keeps_form)
    # Plain PTS cannot store labels or units. CloudCompare's form of it, with a header, can.
    needs_header = summary.is_labelled or summary.predicted or axes is not None
    is_plain_pts = suffix == ".pts" and len(scan) > 0 and not needs_header
    if axes is None:
        report_left_out("text", [], crs=summary.crs)
    build = (
        _build_pts_table if is_plain_pts else partial(_build_table, source=source, is_csv=is_csv)
    )
    write_rows = _write_with_python if is_forked() else _write_with_polars
    with (
        atomic_write(path) as temporary,
        temporary.open("wb") as stream,
        closing(pair_with_cells(scan.iter_records(build), source)) as pieces,
    ):
        for number, (table, source_cells) in enumerate(pieces):
            names = list(table.dtype.names or ())
            if keeps_form:
                names = [n for n in dict.fromkeys([*source.names, *names]) if n in names]
            if number == 0:
                lines = []
                if not is_plain_pts:
                    titles = dict(zip(AXES, axes or AXES, strict=True))
                    lines = _compose_header(names, titles, source, suffix, dialect, len(scan))
                if suffix == ".pts":
                    lines.append(str(len(scan)))
                stream.write(cells.encode_text("".join(f"{line}\n" for line in lines)))
                stream.flush()
            columns = []
            for name in names:
                values = table[name]
                if values.dtype.kind == "U":
                    verbatim = name in source.names or not is_csv
                    quote = partial(_quote, separator=dialect.separator, verbatim=verbatim)
                    values = _map_texts(values, quote)
                # Cells are compared as doubles, which may miss a change in a 64-bit integer.
                is_comparable = values.dtype.kind == "f" or values.dtype.itemsize < 8
                column = _OutputColumn(
                    values,
                    is_axis=name in AXES,
                    is_count=_is_count(name, summary, source),
                    cells=source_cells.get(name) if is_comparable else None,
                )
                columns.append(column)
            write_rows(stream, columns, dialect)


def _choose_dialect(source: TextLayout, suffix: str, keeps_form: bool) -> _Dialect:
    """Return blanks for all but CSV, which keeps the dialect of a CSV source."""
    if suffix != ".csv":
        return _Dialect(" ", ".", "NaN")
    if keeps_form and source.separator not in (None, ","):
        return _Dialect(str(source.separator), source.decimal_mark or ".", source.missing_cell)
    return _Dialect(",", ".", source.missing_cell.replace(",", "."))


def _choose_axis_headings(
    cloud: PointCloud, source: TextLayout, suffix: str, keeps_form: bool
) -> list[str] | None:
    """Return the headings of x, y and z, or None if the plain names are enough."""
    original = [source.headings.get(axis, axis) for axis in AXES]
    has_units = any(map(find_unit, original))
    if suffix == ".csv" and cloud.crs == source.crs and (keeps_form or has_units):
        return original
    return headings_from_crs(cloud.crs) if cloud.crs else None


def _compose_header(
    names: list[str],
    axes: dict[str, str],
    source: TextLayout,
    suffix: str,
    dialect: _Dialect,
    count: int,
) -> list[str]:
    """Return the header as a list of one line, or no line for plain rows of x, y and z."""
    if suffix == ".csv":
        headings = (axes.get(name) or source.headings.get(name, name) for name in names)
        texts = [re.sub(r"[\r\n]", " ", heading) for heading in headings]
        separator = dialect.separator
        return [separator.join(_quote(text, separator, text in source.names) for text in texts)]
    words = [axes.get(name, name) for name in names]
    if tuple(words) == AXES and count:
        return []
    # NumPy skips a header after #, and CloudCompare reads the names in a header after //.
    return [("//" if suffix in (".asc", ".pts") else "# ") + " ".join(words)]


def _quote(text: str, separator: str, verbatim: bool) -> str:
    """Return a text as a cell, in quotes if it needs them.

    Unless `verbatim` is true, a text that a spreadsheet would run as a formula gets a leading `'`.
    """
    cell = text if verbatim else _FORMULA.sub("'", text)
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES[separator].search(cell) else cell


def _map_texts(column: np.ndarray, change: Callable[[str], str]) -> np.ndarray:
    """Return an object array of the changed texts. Each distinct text is changed once."""
    texts = column.tolist()
    changed = {text: change(text) for text in set(texts)}
    return np.array([changed[text] for text in texts], object)


def _is_count(name: str, summary: PointCloud, source: TextLayout) -> bool:
    """Return whether a field was read as whole numbers, and is float only because of NaN."""
    values = summary.fields.get(name) if name in source.integer_fields else None
    if values is None or values.dtype.kind != "f":
        return False
    return is_whole_within(values[~np.isnan(values)], -LARGEST_EXACT, LARGEST_EXACT)


def _write_with_polars(stream: BinaryIO, columns: list[_OutputColumn], dialect: _Dialect) -> None:
    import polars as pl  # It is slow to load.

    frame = pl.DataFrame({str(i): _to_series(column, dialect) for i, column in enumerate(columns)})
    write_csv = partial(
        pl.DataFrame.write_csv,
        include_header=False,
        separator=dialect.separator,
        null_value=dialect.missing_cell,
        quote_style="never",
    )
    if not any(column.values.dtype.hasobject for column in columns):
        write_csv(frame, stream)
        return
    for rows in frame.iter_slices(_TEXT_ROWS):
        stream.write(str(write_csv(rows)).encode("latin-1"))


def _to_series(column: _OutputColumn, dialect: _Dialect) -> pl.Series:
    """Return a column as the polars series that writes its cells."""
    import polars as pl

    if column.values.dtype.hasobject:
        # polars takes only UTF-8. Each byte passes through it as a Latin-1 letter.
        texts = _map_texts(column.values, lambda text: cells.encode_text(text).decode("latin-1"))
        return pl.Series(texts.tolist(), dtype=pl.String)
    series = None if column.cells is None else _reuse_source_cells(column, dialect)
    if series is None:
        series = pl.Series(column.values.copy(), nan_to_null=not column.is_axis)
        series = series.cast(pl.Int64) if column.is_count else series
    if dialect.decimal_mark == ",":
        return series.cast(pl.String).str.replace(".", ",", literal=True)
    return series


def _reuse_source_cells(column: _OutputColumn, dialect: _Dialect) -> pl.Series | None:
    """Return the source's cells with decimal points, or None if any value has changed."""
    import polars as pl

    texts = pl.Series(column.cells, dtype=pl.String)
    numbers = texts.cast(pl.Float64, strict=False)
    if numbers.null_count() > texts.null_count():
        texts = texts.str.strip_chars().str.replace(",", ".", literal=True)
        numbers = texts.cast(pl.Float64, strict=False)
    differs = numbers.to_numpy() != column.values
    if not (np.isnan(numbers.to_numpy()[differs]) & np.isnan(column.values[differs])).all():
        return None
    if not numbers.null_count():
        return texts
    gaps = {
        text: _format_missing(text, dialect) for text in texts.filter(numbers.is_null()).unique()
    }
    return texts.fill_null(gaps.pop(None, "")).replace(gaps)


def _format_missing(cell: str | None, dialect: _Dialect) -> str:
    """Return the cell for a missing number: the source's own if the dialect allows that."""
    is_kept = dialect.separator != " " and cells.is_missing(cell or "")
    return cell or "" if is_kept else dialect.missing_cell


def _write_with_python(stream: BinaryIO, columns: list[_OutputColumn], dialect: _Dialect) -> None:
    """Write the same values as `_write_with_polars`, in a forked process."""
    for rows in iter_cache_slices(len(columns[0].values)):
        by_column = (_to_cells(column, rows, dialect) for column in columns)
        lines = map(dialect.separator.join, zip(*by_column, strict=True))
        stream.write(cells.encode_text("\n".join(lines) + "\n"))


def _to_cells(column: _OutputColumn, rows: slice, dialect: _Dialect) -> list[str]:
    """Return some rows of a column as cells."""
    values = column.values[rows]
    if values.dtype.hasobject:
        return list(values)
    originals = (
        [] if column.cells is None else [cell.replace(",", ".") for cell in column.cells[rows]]
    )
    numbers = np.array([_parse_number(cell) for cell in originals])
    is_unchanged = np.array_equal(numbers, values, equal_nan=True)
    format_number = "{:.0f}".format if column.is_count else str
    texts = originals if is_unchanged else list(map(format_number, values.tolist()))
    for row in np.flatnonzero(np.isnan(values)):
        gap = "NaN" if column.is_axis else dialect.missing_cell
        texts[row] = _format_missing(texts[row], dialect) if is_unchanged else gap
    return [text.replace(".", ",") for text in texts] if dialect.decimal_mark == "," else texts


def _parse_number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan


def _build_table(cloud: PointCloud, source: TextLayout, is_csv: bool) -> np.ndarray:
    """Return a structured array of the coordinates and of the fields that this text can store."""
    had_colour = set(cloud.colour_names) <= set(source.names)
    fields = (cloud if is_csv and had_colour else colour.split_channels(cloud)).fields
    # Programs expect only numbers between blanks, so words go there only if they came from text.
    texts = {
        name: values
        for name, values in fields.items()
        if values.dtype.kind == "U" and values.ndim == 1 and (is_csv or name in source.names)
    }
    numbers = select_numeric_columns(
        {n: v for n, v in fields.items() if n not in texts}, "this text"
    )
    # A float's shortest digits would read back as another double.
    columns = {
        name: values.astype(np.float64) if values.dtype.kind == "f" else values
        for name, values in drop_huge_integers(numbers, "text").items()
    }
    named = list(columns.items())
    for place, name in enumerate(fields):
        if name in texts:
            named.insert(place, (name, texts[name]))
    columns = dict(named) if is_csv else sanitize_names(dict(named), "this text", _NOT_IN_A_WORD)
    return build_table(_round_las_noise(cloud), columns)


def _build_pts_table(cloud: PointCloud) -> np.ndarray:
    """Return the columns of plain PTS: the coordinates, intensity and 8-bit colour."""
    cloud = colour.convert_to_8_bits(cloud)
    names = [
        *filter(None, [cloud.intensity_name]),
        *(colour.RGB if colour.guess_bit_depth(cloud) else ()),
    ]
    report_left_out("PTS", [name for name in cloud.fields if name not in names])
    kept = cloud.with_arrays(cloud.xyz, {name: cloud.fields[name] for name in names})
    return _build_table(kept, _NOT_FROM_TEXT, is_csv=False)


def _round_las_noise(cloud: PointCloud) -> np.ndarray:
    """Return the coordinates without the noise of scaling LAS integers, as in 849345.0500000001."""
    if not cloud.is_las:
        return cloud.xyz
    rounded = cloud.xyz.round(_LAS_DECIMALS)
    return np.where(np.abs(rounded - cloud.xyz) <= 2e-9, rounded, cloud.xyz)
