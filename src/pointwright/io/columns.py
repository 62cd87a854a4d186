"""Conversion between a cloud's fields and the columns of a table, without changing any value.

The readers build clouds with `cloud_from_columns`. The writers choose the columns and types that
their format can store, and join them with `build_table`.
"""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike

from pointwright.cloud import PointCloud
from pointwright.errors import DataError, FileError, UsageError
from pointwright.fields import choose_integer_type, find_names, make_unique_name

log = logging.getLogger("pointwright")

AXES = ("x", "y", "z")
COORDINATE_NAMES = ("xyz", "points", "coord", "coords", "coordinates", "pos", "positions")
SKIPPED = "_"
"""The name that a user gives to a column that is not to be read."""
_CACHED_ROWS = 16_384
_MOST_DIGITS = 15  # A double holds every whole number of this many digits.


def cloud_from_columns(
    columns: Mapping[str, np.ndarray], path: Path, crs: str | None = None
) -> PointCloud:
    """Return a cloud from named arrays. The coordinates are three (N,) arrays or one matrix.

    Raises:
        FileError: if there are no coordinates.
    """
    fields = {name: _to_native_order(values) for name, values in columns.items()}
    axes = [find_names(fields, [axis]) for axis in AXES]
    if all(axes):
        xyz = stack_columns([fields.pop(names[0]) for names in axes])
    elif matrices := find_names(fields, COORDINATE_NAMES):
        xyz, other_columns = _split_matrix(fields.pop(matrices[0]), path)
        for name, values in other_columns.items():
            fields[make_unique_name(name, fields)] = values
    else:
        raise FileError(f"{path} has no x, y and z; it has: {', '.join(fields) or 'nothing'}")
    return PointCloud(xyz, fields, crs=crs, name=str(path))


def stack_columns(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Return `np.column_stack(columns)`, three times as fast for adjacent fields of records."""
    first = columns[0]
    are_adjacent = all(
        (column.dtype, column.shape, column.strides) == (first.dtype, (len(first),), first.strides)
        and column.ctypes.data == first.ctypes.data + place * first.itemsize
        for place, column in enumerate(columns)
    )
    if not are_adjacent or first.dtype.kind != "f" or len(first) < 2:
        return np.column_stack(columns)
    rows = as_strided(first, (len(first), len(columns)), (*first.strides, first.itemsize))
    return rows.view(f"V{len(columns) * first.itemsize}").copy().view(first.dtype)


def _split_matrix(matrix: np.ndarray, path: Path) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the (N, 3) coordinates of a matrix, and its other columns as fields.

    The fourth column of an (N, 4) matrix is the intensity. Any other column is named by its index.
    """
    if matrix.ndim != 2 or matrix.shape[1] < 3:
        raise FileError(
            f"{path} holds an array of shape {matrix.shape}, not one row for each point: N x 3"
        )
    rows, width = matrix.shape
    if rows in (3, 4) and width > 16:
        raise FileError(
            f"{path} has one column for each point, {rows} x {width}; save its transpose"
        )
    if width == 4:
        return matrix[:, :3], {"intensity": matrix[:, 3]}
    return matrix[:, :3], {f"column_{index}": matrix[:, index] for index in range(3, width)}


def parse_column_names(columns: str | Sequence[str] | None) -> tuple[str, ...] | None:
    """Return the column names that a user gave, with x, y and z in lower case.

    Raises:
        UsageError: if an axis is missing, or a name is repeated.
    """
    if columns is None:
        return None
    words = re.split(r"\s*[,;]\s*|\s+", columns.strip()) if isinstance(columns, str) else columns
    names = tuple(word.lower() if word.lower() in AXES else word or SKIPPED for word in words)
    used = [name for name in names if name != SKIPPED]
    if not set(AXES) <= set(used) or len(set(used)) < len(used):
        raise UsageError(
            "`columns=` must name x, y and z, and no column twice, as in x,y,z,_,intensity"
        )
    return names


def check_column_count(names: Sequence[str], width: int, path: Path) -> None:
    """Raise `DataError` unless there is one name for each of a file's `width` columns."""
    if len(names) != width:
        raise DataError(f"{path} has {width} columns, and `columns=` names {len(names)}")


def is_off_millimetre_grid(values: np.ndarray) -> np.ndarray:
    """Return whether each value has more than three decimals."""
    return np.asarray(np.abs(values - values.round(3)) > 1e-9)


def float32_errors(xyz: np.ndarray) -> np.ndarray:
    """Return the (N,) distance by which float32 would move each point; 0 for NaN and infinity."""
    errors = np.empty(len(xyz))
    with np.errstate(over="ignore", invalid="ignore"):
        for rows in iter_cache_slices(len(xyz)):
            moves = xyz[rows].astype(np.float32) - xyz[rows]
            moves[np.isnan(moves)] = 0
            errors[rows] = np.sqrt(np.einsum("ij,ij->i", moves, moves))
    return errors


def narrow_xyz(cloud: PointCloud) -> np.ndarray:
    """Return the coordinates as float32 if they were read as float32 and still fit it exactly."""
    if cloud.single_precision and fits_dtype(cloud.xyz, np.float32):
        return cloud.xyz.astype(np.float32)
    return cloud.xyz


def build_table(xyz: np.ndarray, fields: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return a little-endian structured array of x, y, z and the fields."""
    columns = dict(zip(AXES, xyz.T, strict=True))
    for name, values in fields.items():
        columns[make_unique_name(name, columns)] = values
    table = np.empty(
        len(xyz), [(n, v.dtype.newbyteorder("<"), v.shape[1:]) for n, v in columns.items()]
    )
    for rows in iter_cache_slices(len(table)):
        for name, values in columns.items():
            table[name][rows] = values[rows]
    return table


def iter_cache_slices(count: int) -> Iterator[slice]:
    """Yield slices of `count` records that are short enough to stay in the processor's cache."""
    return (slice(start, start + _CACHED_ROWS) for start in range(0, count, _CACHED_ROWS))


def select_numeric_columns(
    fields: Mapping[str, np.ndarray], format_name: str, *, keep_vectors: bool = False
) -> dict[str, np.ndarray]:
    """Return the fields that a format of numbers can store, and log the others.

    A vector becomes the columns `name_0`, `name_1` and so on, unless `keep_vectors` is true.
    Booleans become uint8, and float16 becomes float32. Text is left out, except that codes of
    digits such as 007 become their numbers.
    """
    columns: dict[str, np.ndarray] = {}
    fields = {name: _convert_codes(name, values, format_name) for name, values in fields.items()}
    report_left_out(format_name, [name for name, v in fields.items() if v.dtype.kind not in "biuf"])
    for name, field in fields.items():
        if field.dtype.kind not in "biuf":
            continue
        widened = {"?": np.uint8, "e": np.float32}.get(field.dtype.char, field.dtype)
        values = field.astype(widened, copy=False)
        if values.ndim <= (2 if keep_vectors else 1):
            columns[name] = values
            continue
        for number, index in enumerate(np.ndindex(values.shape[1:])):
            columns[make_unique_name(f"{name}_{number}", {*fields, *columns})] = values[:, *index]
    return columns


def parse_codes(texts: np.ndarray) -> np.ndarray:
    """Return each text of digits as a double, NaN for an empty text, and -1 for any other."""
    letters = np.ascontiguousarray(np.char.strip(texts), texts.dtype.newbyteorder("="))
    numbers, lengths = np.zeros(len(texts)), np.char.str_len(letters)
    is_code = lengths <= _MOST_DIGITS
    code_points = letters.view(np.uint32).reshape(len(texts), texts.dtype.itemsize // 4)
    for place, column in enumerate(code_points.T[:_MOST_DIGITS]):
        digits, within = column - np.uint32(ord("0")), place < lengths
        is_code &= (digits <= 9) | ~within
        numbers = np.where(within, 10 * numbers + digits, numbers)
    return np.where(lengths == 0, np.nan, np.where(is_code, numbers, -1))


def _convert_codes(name: str, values: np.ndarray, format_name: str) -> np.ndarray:
    """Return a text field as numbers if it holds only codes of digits, and else unchanged."""
    if values.dtype.kind != "U" or values.ndim != 1:
        return values
    numbers = parse_codes(values)
    is_empty = np.isnan(numbers)
    if is_empty.all() or (numbers < 0).any():
        return values
    log.warning("In %s, the codes of '%s' are numbers, without leading zeros.", format_name, name)
    return numbers if is_empty.any() else numbers.astype(choose_integer_type(0, int(numbers.max())))


def drop_huge_integers(
    columns: Mapping[str, np.ndarray], format_name: str
) -> dict[str, np.ndarray]:
    """Return the columns without those whose values exceed int64, and log those."""
    lost = [
        name for name, v in columns.items() if v.dtype == np.uint64 and not fits_dtype(v, np.int64)
    ]
    report_left_out(format_name, lost)
    return {name: values for name, values in columns.items() if name not in lost}


def sanitize_names(
    columns: Mapping[str, np.ndarray],
    format_name: str,
    forbidden: str = "[^!-~]",
    reserved: Iterable[str] = (),
) -> dict[str, np.ndarray]:
    """Return the columns with `_` in their names wherever the pattern `forbidden` matches.

    The names stay unique, and differ from x, y, z and `reserved`. Each change is logged.
    """
    renamed: dict[str, np.ndarray] = {}
    for name, values in columns.items():
        word = make_unique_name(re.sub(forbidden, "_", name) or "_", {*renamed, *AXES, *reserved})
        if word != name:
            log.warning("In %s, the field '%s' is called '%s'.", format_name, name, word)
        renamed[word] = values
    return renamed


def fits_dtype(values: np.ndarray, dtype: DTypeLike) -> bool:
    """Return whether the type holds each value exactly."""
    target = np.dtype(dtype)
    if values.dtype == target:
        return True
    if target.kind in "iu":
        limits = np.iinfo(target.name)
        return is_whole_within(values, limits.min, limits.max)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.array_equal(values.astype(target).astype(values.dtype), values, equal_nan=True)


def is_whole_within(values: np.ndarray, low: float, high: float) -> bool:
    """Return whether each value is a whole number from `low` to `high`."""
    if values.dtype.kind == "f" and not np.array_equal(values, np.rint(values)):
        return False
    return values.size == 0 or bool(low <= values.min().item() and values.max().item() <= high)


def report_left_out(format_name: str, names: Iterable[str], *, crs: str | None = None) -> None:
    """Log the fields that a format cannot store. Pass `crs` if it cannot store that either."""
    if listed := ", ".join([*names, "the CRS"] if crs else names):
        log.warning("Left out, because %s cannot hold them: %s.", format_name, listed)


def _to_native_order(values: np.ndarray) -> np.ndarray:
    return values.astype(values.dtype.newbyteorder("="), copy=False)
