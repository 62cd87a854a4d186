"""The few rows of a cloud that settle every choice that depends on all of its values.

Which field holds the labels, whether a field fits a format's type and which scale LAS needs all
come out the same for these rows as for the whole. A part of a scan that carries the whole scan's
extreme rows is therefore treated, by code that knows nothing of parts, as the whole would be.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from pointwright import fields as usual
from pointwright.cloud import PointCloud
from pointwright.io.colour import BYTE_TO_WORD
from pointwright.io.columns import float32_errors, off_millimetres, parse_codes

Test = Callable[[np.ndarray], np.ndarray]

_GLANCE = 64


def extreme_rows(cloud: PointCloud, names: Iterable[str] | None = None) -> np.ndarray:
    """Increasing rows, for the named fields; by default for all, and the coordinates."""
    if not len(cloud):
        return np.empty(0, np.intp)
    rows, colours = [0], cloud.colour_names
    with np.errstate(over="ignore", invalid="ignore"):
        for axis in cloud.xyz.T if names is None else ():
            rows += _rows_of(axis, [_needs_double, off_millimetres])
        if names is None and not cloud.single_precision:
            rows.append(int(float32_errors(cloud.xyz).argmax()))
        for name in cloud.fields if names is None else names:
            values = cloud.fields[name]
            if values.dtype.kind == "U" and values.ndim == 1:
                values = parse_codes(values)
            if values.dtype.kind not in "biuf":
                continue
            tests: list[Test] = [_fractional] if values.dtype.kind == "f" else []
            tests += [_needs_double] * (values.dtype.itemsize > 2)
            tests += [_needs_integer] * (values.dtype.kind in "iu" and values.dtype.itemsize == 8)
            tests += [_needs_16_bits] * (name in colours and values.dtype.itemsize > 1)
            for column in values.reshape(len(cloud), -1).T:
                rows += _rows_of(column, tests)
    for one, other in itertools.combinations(label_like(cloud), 2):
        rows.append(int((cloud.fields[one] != cloud.fields[other]).argmax()))
    return np.unique(rows)


def label_like(cloud: PointCloud) -> list[str]:
    """The fields that may hold labels, of which only the whole scan tells the right one."""
    names = [*usual.LABEL_NAMES, usual.ORIGINAL_LABEL, cloud.label_field or usual.LABEL]
    found = usual.matching(cloud.fields, names)
    return [name for name in found if usual.is_numeric_column(cloud.fields[name])]


def _rows_of(column: np.ndarray, tests: list[Test]) -> Iterator[int]:
    """The least and the greatest, also among the finite, and a row that passes each test."""
    values = np.ascontiguousarray(column)
    ends = [int(values.argmin()), int(values.argmax())]
    yield from ends
    if not np.isfinite(values[ends]).all():
        finite = np.flatnonzero(np.isfinite(values))
        yield from (int(np.isposinf(values).argmax()), int(np.isneginf(values).argmax()))
        if len(finite):
            yield from (int(finite[row]) for row in _rows_of(values[finite], tests))
        return
    for test in tests:
        early = test(values[:_GLANCE])
        yield int((early if early.any() else test(values)).argmax())


def _fractional(values: np.ndarray) -> np.ndarray:
    return np.asarray(values != np.rint(values))


def _needs_double(values: np.ndarray) -> np.ndarray:
    return np.asarray(values.astype(np.float32) != values)


def _needs_integer(values: np.ndarray) -> np.ndarray:
    return np.asarray(values.astype(np.float64).astype(values.dtype) != values)


def _needs_16_bits(values: np.ndarray) -> np.ndarray:
    return np.asarray(values % BYTE_TO_WORD != 0)
