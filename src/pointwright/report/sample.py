"""A fair sample of a scan of any size, taken in one pass and in bounded memory."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pointwright import fields as usual
from pointwright.cloud import PointCloud, joined
from pointwright.errors import DataError
from pointwright.geometry.located import located_rows

_DRAWN_FIELDS = (
    *usual.LABEL_NAMES,
    usual.ORIGINAL_LABEL,
    usual.CONFIDENCE,
    *usual.INTENSITY_NAMES,
    *usual.COLOUR_NAMES,
    *(name for names in usual.COLOUR_CHANNEL_NAMES for name in names),
    "seen",
    "reliable",
)


class Sample(NamedTuple):
    cloud: PointCloud
    """Points that have a position, with the fields that can be drawn."""
    rows: np.ndarray
    """Their rows in the scan, in order."""
    located: int
    """How many of the scan's rows have a position."""
    total: int


def sample_of(parts: Iterable[PointCloud], most: int, also: Sequence[str] = ()) -> Sample:
    """At most `most` points, the same however the scan is cut into parts. `also` names fields.

    Each row draws a lot, and the lowest lots win: a stride would beat against the scan lines.
    """
    rng, highest, located, total = np.random.default_rng(0), 1.0, 0, 0
    held: list[tuple[PointCloud, np.ndarray, np.ndarray]] = []
    for part in parts:
        lots, rows = rng.random(len(part)), np.arange(len(part))[located_rows(part.xyz)]
        located += len(rows)
        rows = rows[lots[rows] <= highest]
        rows = rows[_lowest(lots[rows], most)]
        held.append((_drawable(part, also).take(rows), total + rows, lots[rows]))
        total += len(part)
        if sum(len(cloud) for cloud, _, _ in held) > 1.5 * most:
            held = [_winners(held, most)]
            highest = held[0][2].max()
    cloud, rows, _ = _winners(held, most)
    if not located:
        raise DataError(f"{cloud.name} has no points to draw")
    return Sample(cloud, rows, located, total)


def same_rows(parts: Iterable[PointCloud], sample: Sample) -> PointCloud:
    """The sample's rows of another scan, which must have as many rows as the sample's has."""
    found, start = [], 0
    for part in parts:
        first, last = np.searchsorted(sample.rows, [start, start + len(part)])
        found.append(_drawable(part).take(sample.rows[first:last] - start))
        start += len(part)
    if start != sample.total:
        raise DataError(
            f"{found[0].name} has {start:,} points and {sample.cloud.name} has {sample.total:,}; "
            "the truth must hold the same points in the same order"
        )
    return joined(found)


def _drawable(part: PointCloud, also: Sequence[str] = ()) -> PointCloud:
    # Asked first, so that a wrong --label-field is answered with all the fields.
    named = part.label_candidates if part.label_field else []
    names = usual.matching(part.fields, [*_DRAWN_FIELDS, *named, *also])
    return part.with_arrays(part.xyz, {name: part.fields[name] for name in names})


def _lowest(lots: np.ndarray, most: int) -> np.ndarray | slice:
    if len(lots) <= most:
        return slice(None)
    return np.flatnonzero(lots < np.partition(lots, most)[most])


def _winners(
    held: list[tuple[PointCloud, np.ndarray, np.ndarray]], most: int
) -> tuple[PointCloud, np.ndarray, np.ndarray]:
    clouds, rows, lots = zip(*held, strict=True)
    kept = _lowest(all_lots := np.concatenate(lots), most)
    return joined(clouds).take(kept), np.concatenate(rows)[kept], all_lots[kept]
