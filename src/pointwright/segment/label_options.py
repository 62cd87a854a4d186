"""The user's options for what a labelled scan holds."""

import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pointwright.errors import UsageError
from pointwright.options import check_range

_ID_LIMIT = 2**31 - 1


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    """The options of `SegmentModel.segment` that change its result. It describes them."""

    relabel_all: bool = False
    keep: tuple[int, ...] = ()
    vegetation_heights: tuple[float, float] | None = None
    extra_fields: bool = True


def parse_label_options(
    *,
    relabel_all: bool,
    keep: int | Iterable[int] | None,
    vegetation_heights: Sequence[float] | None,
    extra_fields: bool,
) -> LabelOptions:
    """Return the options in a form in which equal ones compare equal, or raise `UsageError`."""
    return LabelOptions(
        relabel_all=bool(relabel_all),
        keep=() if keep is None else _parse_ids(keep),
        vegetation_heights=(
            None if vegetation_heights is None else _parse_heights(vegetation_heights)
        ),
        extra_fields=bool(extra_fields),
    )


def _parse_ids(keep: int | Iterable[int]) -> tuple[int, ...]:
    try:
        ids = {operator.index(label) for label in (keep if isinstance(keep, Iterable) else [keep])}
    except TypeError:
        raise UsageError(f"`keep=` takes whole-number class ids, not {keep!r}") from None
    for label in ids:
        check_range("keep", label, -_ID_LIMIT, _ID_LIMIT)
    return tuple(sorted(ids))


def _parse_heights(heights: Sequence[float]) -> tuple[float, float]:
    error = UsageError(
        "`vegetation_heights=` takes two heights in metres, the lower first and neither below 0, "
        f"as in `vegetation_heights=(0.5, 2)`; not {heights!r}"
    )
    try:
        low, high = map(float, heights)
    except (TypeError, ValueError):
        raise error from None
    if isinstance(heights, str) or not 0 <= low <= high < math.inf:
        raise error
    return low, high
