"""Moving fields between a cloud and the columns of a table, without changing a value."""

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
_CACHED_ROWS = 16_384
_MOST_DIGITS = 15  # A double holds every whole number of this many digits.


def cloud_from_columns(
    columns: Mapping[str, np.ndarray], path: Path, crs: str | None = None
) -> PointCloud:
    """A cloud from named arrays, with x, y and z among them, apart or as one array."""
    fields = {name: _to_native_order(values) for name, values in columns.items()}
    axes = [find_names(fields, [axis]) for axis in AXES]
    if all(axes):
        xyz = stack_columns([fields.pop(names[0]) for names in axes])
    elif together := find_names(fields, COORDINATE_NAMES):
        xyz, more = _split_matrix(fields.pop(together[0]), path)
        for name, values in more.items():
            fields[make_unique_name(name, fields)] = values
    else:
        raise FileError(f"{path} has no x, y and z; it has: {', '.join(fields) or 'nothing'}")
    return PointCloud(xyz, fields, crs=crs, name=str(path))


def stack_columns(columns: Sequence[np.ndarray]) -> np.ndarray:
    """`np.column_stack`, but three times as fast for fields that are neighbours in records."""
    first = columns[0]
    neighbours = all(
        (column.dtype, column.shape, column.strides) == (first.dtype, (len(first),), first.strides)
        and column.ctypes.data == first.ctypes.data + place * first.itemsize
        for place, column in enumerate(columns)
    )
    if not neighbours or first.dtype.kind != "f" or len(first) < 2:
        return np.column_stack(columns)
    rows = as_strided(first, (len(first), len(columns)), (*first.strides, first.itemsize))
    return rows.view(f"V{len(columns) * first.itemsize}").copy().view(first.dtype)


def _split_matrix(matrix: np.ndarray, path: Path) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Coordinates and fields of unnamed columns. Only a lone fourth has a usual meaning."""
    if matrix.ndim != 2 or matrix.shape[1] < 3:
        raise FileError(f"{path} holds an array of shape {matrix.shape}, not a row a point: N x 3")
    rows, width = matrix.shape
    if rows in (3, 4) and width > 16:
        raise FileError(f"{path} has a column a point, {rows} x {width}; save its transpose")
    if width == 4:
        return matrix[:, :3], {"intensity": matrix[:, 3]}
    return matrix[:, :3], {f"column_{index}": matrix[:, index] for index in range(3, width)}


def parse_column_names(columns: str | Sequence[str] | None) -> tuple[str, ...] | None:
    """The names that a user gave, with the axes in lower case."""
    if columns is None:
        return None
    words = re.split(r"\s*[,;]\s*|\s+", columns.strip()) if isinstance(columns, str) else columns
    names = tuple(word.lower() if word.lower() in AXES else word or SKIPPED for word in words)
    used = [name for name in names if name != SKIPPED]
    if not set(AXES) <= set(used) or len(set(used)) < len(used):
        raise UsageError(
            "--columns must name x, y and z, and no column twice, as in x,y,z,_,intensity"
        )
    return names


def check_column_count(names: Sequence[str], width: int, path: Path) -> None:
    if len(names) != width:
        raise DataError(f"{path} has {width} columns, and --columns names {len(names)}")


def is_off_millimetre_grid(values: np.ndarray) -> np.ndarray:
    """Whether each value has more than three decimals."""
    return np.asarray(np.abs(values - values.round(3)) > 1e-9)


def float32_errors(xyz: np.ndarray) -> np.ndarray:
    """Return the (N,) distance by which float32 would move each point. NaN and infinity stay."""
    errors = np.empty(len(xyz))
    with np.errstate(over="ignore", invalid="ignore"):
        for rows in iter_cache_slices(len(xyz)):
            moves = xyz[rows].astype(np.float32) - xyz[rows]
            moves[np.isnan(moves)] = 0
            errors[rows] = np.sqrt(np.einsum("ij,ij->i", moves, moves))
    return errors


def narrow_xyz(cloud: PointCloud) -> np.ndarray:
    """The coordinates, as float32 if they came as such and still fit."""
    if cloud.single_precision and fits_dtype(cloud.xyz, np.float32):
        return cloud.xyz.astype(np.float32)
    return cloud.xyz


def build_table(xyz: np.ndarray, fields: Mapping[str, np.ndarray]) -> np.ndarray:
    """A structured array of x, y, z and the fields."""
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
    """Runs of records that stay in the processor's cache while each field is taken in turn."""
    return (slice(start, start + _CACHED_ROWS) for start in range(0, count, _CACHED_ROWS))


def select_numeric_columns(
    fields: Mapping[str, np.ndarray], kind: str, *, keep_vectors: bool = False
) -> dict[str, np.ndarray]:
    """The fields as single numbers: a vector becomes `name_0`, `name_1`, ...

    Text is left out, unless it is codes of digits such as 007, which become their numbers.
    """
    columns: dict[str, np.ndarray] = {}
    fields = {name: _convert_codes(name, values, kind) for name, values in fields.items()}
    report_left_out(kind, [name for name, v in fields.items() if v.dtype.kind not in "biuf"])
    for name, field in fields.items():
        if field.dtype.kind not in "biuf":
            continue
        widened = {"?": np.uint8, "e": np.float32}.get(field.dtype.char, field.dtype)
        values = field.astype(widened, copy=False)
        if values.ndim <= 1 + keep_vectors:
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
    points = letters.view(np.uint32).reshape(len(texts), texts.dtype.itemsize // 4)
    for place, column in enumerate(points.T[:_MOST_DIGITS]):
        digits, within = column - np.uint32(ord("0")), place < lengths
        is_code &= (digits <= 9) | ~within
        numbers = np.where(within, 10 * numbers + digits, numbers)
    return np.where(lengths == 0, np.nan, np.where(is_code, numbers, -1))


def _convert_codes(name: str, values: np.ndarray, kind: str) -> np.ndarray:
    if values.dtype.kind != "U" or values.ndim != 1:
        return values
    numbers = parse_codes(values)
    is_empty = np.isnan(numbers)
    if is_empty.all() or (numbers < 0).any():
        return values
    log.warning("In %s, the codes of '%s' are numbers, without leading zeros.", kind, name)
    return numbers if is_empty.any() else numbers.astype(choose_integer_type(0, int(numbers.max())))


def drop_huge_integers(columns: Mapping[str, np.ndarray], kind: str) -> dict[str, np.ndarray]:
    """The columns, without those of integers that are too large for 64 bits with a sign."""
    lost = [
        name for name, v in columns.items() if v.dtype == np.uint64 and not fits_dtype(v, np.int64)
    ]
    report_left_out(kind, lost)
    return {name: values for name, values in columns.items() if name not in lost}


def sanitize_names(
    columns: Mapping[str, np.ndarray],
    kind: str,
    forbidden: str = "[^!-~]",
    reserved: Iterable[str] = (),
) -> dict[str, np.ndarray]:
    """The columns, with `_` in their names wherever the pattern `forbidden` matches."""
    renamed: dict[str, np.ndarray] = {}
    for name, values in columns.items():
        word = make_unique_name(re.sub(forbidden, "_", name) or "_", {*renamed, *AXES, *reserved})
        if word != name:
            log.warning("In %s, the field '%s' is called '%s'.", kind, name, word)
        renamed[word] = values
    return renamed


def fits_dtype(values: np.ndarray, dtype: DTypeLike) -> bool:
    """Whether the type holds each value exactly."""
    target = np.dtype(dtype)
    if values.dtype == target:
        return True
    if target.kind in "iu":
        limits = np.iinfo(target.name)
        return is_whole_within(values, limits.min, limits.max)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.array_equal(values.astype(target).astype(values.dtype), values, equal_nan=True)


def is_whole_within(values: np.ndarray, low: float, high: float) -> bool:
    """Whether each value is a whole number from `low` to `high`."""
    if values.dtype.kind == "f" and not np.array_equal(values, np.rint(values)):
        return False
    return values.size == 0 or bool(low <= values.min().item() and values.max().item() <= high)


def report_left_out(kind: str, names: Iterable[str]) -> None:
    if listed := ", ".join(names):
        log.warning("Left out, because %s cannot hold them: %s.", kind, listed)


def _to_native_order(values: np.ndarray) -> np.ndarray:
    return values.astype(values.dtype.newbyteorder("="), copy=False)
