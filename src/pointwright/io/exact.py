"""Intensity and colour that 16 bits cannot hold.

LAS gets a 16-bit likeness in the standard field and the values in an `exact_` field. Reading puts
the values back, unless another program has changed the likeness since.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.fields import is_numeric_column, unused_name
from pointwright.io.colour import RGB

log = logging.getLogger("pointwright")

NAMES_WITH_LIKENESS = ("intensity", *RGB)
_TOP = 65535


def make_likeness(values: np.ndarray, stretch: bool | None = None) -> np.ndarray:
    """Return the values rounded to 16 bits. By default, values up to 1 are stretched first."""
    with np.errstate(over="ignore"):
        finite = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
        if finite.max(initial=0) <= 1 if stretch is None else stretch:
            finite *= _TOP
    return np.asarray(np.rint(finite).clip(0, _TOP), np.uint16)


def restore_exact(read_parts: Callable[[], Iterator[PointCloud]]) -> Iterator[PointCloud]:
    """Yield a file's parts with each `exact_` field in place of its likeness.

    If the likeness was edited it stands, and the older values become a `previous_` field.
    That holds for a whole file, so one that has such fields and several parts is read twice.
    """
    parts = read_parts()
    ahead = list(islice(parts, 2))
    names = [name for name in NAMES_WITH_LIKENESS if _has_likeness(ahead[0].fields, name)]
    edited = _find_edited(read_parts() if ahead[1:] else ahead, names) if names else []
    if edited:
        log.info("%s was edited in %s, so its exact_ field is not used.", edited[0], ahead[0].name)
    for cloud in chain((ahead.pop(0) for _ in range(len(ahead))), parts):
        for name in names:
            target = unused_name(f"previous_{name}", cloud.fields) if name in edited else name
            cloud.fields[target] = cloud.fields.pop(f"exact_{name}")
        yield cloud


def _has_likeness(fields: Mapping[str, np.ndarray], name: str) -> bool:
    exact = fields.get(f"exact_{name}")
    if exact is None or name not in fields or fields[name].dtype != np.uint16:
        return False
    return is_numeric_column(exact) and not np.can_cast(exact.dtype, np.uint16)


def _find_edited(parts: Iterable[PointCloud], names: list[str]) -> list[str]:
    """Return the names whose likeness does not come from their exact values."""
    stretched, rounded, nonzero = set(names), set(names), set()
    for cloud in parts:
        for name in names:
            shown, exact = cloud.fields[name], cloud.fields[f"exact_{name}"]
            for matches, stretch in ((stretched, True), (rounded, False)):
                if name in matches and not np.array_equal(make_likeness(exact, stretch), shown):
                    matches.remove(name)
            if shown.any():
                nonzero.add(name)
    # Small values round to 0, which must not hide that a field was cleared.
    edited = set(names) - stretched - (rounded & nonzero)
    if edited & set(RGB):  # The three channels stay on one scale.
        edited |= set(RGB)
    return [name for name in names if name in edited]
