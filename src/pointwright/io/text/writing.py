"""From a cloud to text, with all the digits that its values need to come back the same."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.io import colour
from pointwright.io.atomic import replacing
from pointwright.io.columns import (
    AXES,
    as_table,
    cached_slices,
    numeric_columns,
    report_left_out,
    signed_only,
    single_words,
    whole_within,
)
from pointwright.io.scan import Scan
from pointwright.io.text import cells
from pointwright.io.text.layout import LAYOUT_KEY, Layout
from pointwright.io.text.units import find_unit, headings_from_crs
from pointwright.io.text.values import LARGEST_EXACT
from pointwright.threads import is_forked

# A spreadsheet would run a cell that starts so.
_FORMULA = re.compile(r"^(?=[=+\-@\t\r])")
_NOT_IN_A_WORD = r'[\s,;|"]|^(?=[-+=@(\[.\d])'
_NEEDS_QUOTES = {",": re.compile(r'[,"\r\n]'), " ": re.compile(r'[\s,;|"]|^$')}
_LAS_DECIMALS = 6
_TEXT_ROWS = 200_000
_NOT_FROM_TEXT = Layout(None, (), missing_cell="NaN")


def write(scan: Scan, path: Path) -> None:
    suffix, outline = path.suffix.lower(), scan.outline
    source: Layout = outline.metadata.get(LAYOUT_KEY, _NOT_FROM_TEXT)
    separator = "," if suffix == ".csv" else " "
    axes = _axis_headings(outline, source, separator)
    # Plain PTS has no place for labels or units; CloudCompare's form of it, with a header, has.
    needs_header = outline.is_labelled or outline.predicted or axes is not None
    plain = suffix == ".pts" and len(scan) > 0 and not needs_header
    report_left_out("text", ["the CRS"] * bool(outline.crs and axes is None))
    make = _plain_pts if plain else partial(_table, source=source, is_csv=suffix == ".csv")
    missing = (source.missing_cell if suffix == ".csv" else "NaN").replace(",", ".")
    write_rows = _write_with_python if is_forked() else _write_with_polars
    with replacing(path) as temporary, temporary.open("wb") as stream:
        for number, table in enumerate(scan.tables(make)):
            names = list(table.dtype.names or ())
            if number == 0:
                headings = [*(axes or AXES), *names[len(AXES) :]]
                header = [] if plain else _header(headings, source, suffix, len(scan))
                lines = [*header, *[str(len(scan))] * (suffix == ".pts")]
                stream.write(cells.encode("".join(f"{line}\n" for line in lines)))
                stream.flush()
            columns = [table[name] for name in names]
            for place, name in enumerate(names):
                if columns[place].dtype.kind == "U":
                    verbatim = name in source.names or suffix != ".csv"
                    quote = partial(_quote, separator=separator, verbatim=verbatim)
                    columns[place] = _map_texts(columns[place], quote)
            counts = [_is_count(name, outline, source) for name in names]
            write_rows(stream, columns, counts, separator, missing)


def _axis_headings(cloud: PointCloud, source: Layout, separator: str) -> list[str] | None:
    """Return the headings that state the units of x, y and z, if there are units to state."""
    original = [source.headings.get(axis, axis) for axis in AXES]
    if separator == "," and cloud.crs == source.crs and any(map(find_unit, original)):
        return original
    return headings_from_crs(cloud.crs) if cloud.crs else None


def _header(names: list[str], source: Layout, suffix: str, count: int) -> list[str]:
    if suffix == ".csv":
        fields = [source.headings.get(name, name) for name in names[len(AXES) :]]
        texts = [re.sub(r"[\r\n]", " ", name) for name in (*names[: len(AXES)], *fields)]
        return [",".join(_quote(text, ",", text in source.names) for text in texts)]
    if tuple(names) == AXES and count:
        return []
    # NumPy skips the one form, and CloudCompare takes names from the other.
    return [("//" if suffix in (".asc", ".pts") else "# ") + " ".join(names)]


def _quote(text: str, separator: str, verbatim: bool) -> str:
    """Return a text as a cell. One that was a cell before is `verbatim`, even if a formula."""
    cell = text if verbatim else _FORMULA.sub("'", text)
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES[separator].search(cell) else cell


def _map_texts(column: np.ndarray, change: Callable[[str], str]) -> np.ndarray:
    """Return an object array of the changed texts. Each distinct text is changed once."""
    texts = column.tolist()
    changed = {text: change(text) for text in set(texts)}
    return np.array([changed[text] for text in texts], object)


def _is_count(name: str, outline: PointCloud, source: Layout) -> bool:
    """Return whether a field was read as whole numbers, and is of floats only for its gaps."""
    values = outline.fields.get(name) if name in source.wholes else None
    if values is None or values.dtype.kind != "f":
        return False
    return whole_within(values[~np.isnan(values)], -LARGEST_EXACT, LARGEST_EXACT)


def _write_with_polars(
    stream: BinaryIO, columns: list[np.ndarray], counts: list[bool], separator: str, missing: str
) -> None:
    import polars as pl  # It is slow to load.

    def to_series(place: int, values: np.ndarray) -> pl.Series:
        if values.dtype.hasobject:
            # polars takes only UTF-8. Each byte passes through it as a Latin-1 letter.
            texts = _map_texts(values, lambda text: cells.encode(text).decode("latin-1"))
            return pl.Series(str(place), texts.tolist(), pl.String)
        series = pl.Series(str(place), values.copy(), nan_to_null=place >= len(AXES))
        return series.cast(pl.Int64) if counts[place] else series

    frame = pl.DataFrame([to_series(*pair) for pair in enumerate(columns)])
    write_csv = partial(
        pl.DataFrame.write_csv,
        include_header=False,
        separator=separator,
        null_value=missing,
        quote_style="never",
    )
    if not any(values.dtype.hasobject for values in columns):
        write_csv(frame, stream)
        return
    for rows in frame.iter_slices(_TEXT_ROWS):
        stream.write(str(write_csv(rows)).encode("latin-1"))


def _write_with_python(
    stream: BinaryIO, columns: list[np.ndarray], counts: list[bool], separator: str, missing: str
) -> None:
    """Write the same values as polars would, whose threads do not survive a fork."""

    def to_cells(place: int, values: np.ndarray) -> list[str]:
        texts = list(map("{:.0f}".format if counts[place] else str, values.tolist()))
        for row in np.flatnonzero(np.isnan(values)) if values.dtype.kind == "f" else ():
            texts[row] = missing if place >= len(AXES) else "NaN"
        return texts

    for rows in cached_slices(len(columns[0])):
        by_column = (to_cells(place, values[rows]) for place, values in enumerate(columns))
        lines = map(separator.join, zip(*by_column, strict=True))
        stream.write(cells.encode("\n".join(lines) + "\n"))


def _table(cloud: PointCloud, source: Layout, is_csv: bool) -> np.ndarray:
    fields = colour.with_channels(cloud).fields
    # Programs expect only numbers between blanks, so words go there only if they came from text.
    texts = {
        name: values
        for name, values in fields.items()
        if values.dtype.kind == "U" and values.ndim == 1 and (is_csv or name in source.names)
    }
    numbers = numeric_columns({n: v for n, v in fields.items() if n not in texts}, "this text")
    # A float's shortest digits would read back as another double.
    columns = {
        name: values.astype(np.float64) if values.dtype.kind == "f" else values
        for name, values in signed_only(numbers, "text").items()
    }
    named = list(columns.items())
    for place, name in enumerate(fields):
        if name in texts:
            named.insert(place, (name, texts[name]))
    columns = dict(named) if is_csv else single_words(dict(named), "this text", _NOT_IN_A_WORD)
    return as_table(_coordinates(cloud), columns)


def _plain_pts(cloud: PointCloud) -> np.ndarray:
    cloud = colour.in_8_bits(cloud)
    names = [*filter(None, [cloud.intensity_name]), *(colour.RGB if colour.bits(cloud) else ())]
    report_left_out("PTS", [name for name in cloud.fields if name not in names])
    kept = cloud.with_arrays(cloud.xyz, {name: cloud.fields[name] for name in names})
    return _table(kept, _NOT_FROM_TEXT, is_csv=False)


def _coordinates(cloud: PointCloud) -> np.ndarray:
    """Scaling LAS's integers leaves noise in the last digit, as in 849345.0500000001."""
    if not cloud.is_las:
        return cloud.xyz
    rounded = cloud.xyz.round(_LAS_DECIMALS)
    return np.where(np.abs(rounded - cloud.xyz) <= 2e-9, rounded, cloud.xyz)
