"""A fair sample of a scan of any size, taken in one pass and in bounded memory."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pointwright import fields as usual
from pointwright.cloud import PointCloud, joined
from pointwright.errors import DataError
from pointwright.valid import has_position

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
# Each class keeps this share of the sample, or all its points. A legend shows it as "<0.1%".
_LEAST_SHARE = 0.0005
_MOST_CLASSES = 250


class Sample(NamedTuple):
    cloud: PointCloud
    """Points that have a position, with the fields that can be drawn."""
    rows: np.ndarray
    """Their rows in the scan, in order."""
    located: int
    """How many of the scan's rows have a position."""
    total: int

    def take(self, rows: np.ndarray) -> "Sample":
        """Return the sample with only these of its points."""
        return self._replace(cloud=self.cloud.take(rows), rows=self.rows[rows])


class _Drawn(NamedTuple):
    """Points that may be in the sample, with their rows in the scan and their random keys."""

    cloud: PointCloud
    rows: np.ndarray
    keys: np.ndarray

    @classmethod
    def join(cls, parts: Sequence["_Drawn"]) -> "_Drawn":
        clouds, rows, keys = zip(*parts, strict=True)
        return cls(joined(clouds), np.concatenate(rows), np.concatenate(keys))

    def take(self, rows: np.ndarray | slice) -> "_Drawn":
        return _Drawn(self.cloud.take(rows), self.rows[rows], self.keys[rows])


def sample_of(parts: Iterable[PointCloud], most: int, also: Sequence[str] = ()) -> Sample:
    """At most `most` points, the same however the scan is cut into parts. `also` names fields.

    This is reservoir sampling: each row gets a random key, and the lowest keys are kept. A stride
    would beat against the scan lines. A rare class keeps its points with the lowest keys too.
    """
    rng, cutoff, located, total = np.random.default_rng(0), 1.0, 0, 0
    quota = max(int(most * _LEAST_SHARE), 1)
    held: list[_Drawn] = []
    full_ids = np.empty(0, np.int64)  # Classes whose quota is filled by keys under the cutoff.
    for part in parts:
        cloud, keys = _drawable(part, also), rng.random(len(part))
        has_place, is_wanted = has_position(part.xyz), keys <= cutoff
        if quota and cutoff < 1:
            is_wanted |= ~np.isin(_get_labels(cloud), full_ids, kind="sort")  # Quick for a few ids.
        is_wanted &= has_place
        drawn = _Drawn(cloud, np.arange(total, total + len(part)), keys)
        held.append(drawn if is_wanted.all() else drawn.take(np.flatnonzero(is_wanted)))
        located, total = located + int(np.count_nonzero(has_place)), total + len(part)
        if sum(len(one.rows) for one in held) > 1.5 * most:
            drawn = _Drawn.join(held)
            labels, cutoff = _get_labels(drawn.cloud), np.partition(drawn.keys, most)[most]
            is_rare, full_ids, quota = _fill_quotas(labels, drawn.keys, cutoff, quota)
            held = [drawn.take(np.flatnonzero(is_rare | (drawn.keys <= cutoff)))]
    drawn = _Drawn.join(held)
    if not located:
        raise DataError(f"{drawn.cloud.name} has no points to draw")
    if len(drawn.rows) > most:
        # The lower half of the keys stays, whatever the rare classes take.
        cutoff = np.partition(drawn.keys, most // 2)[most // 2]
        is_rare, _, _ = _fill_quotas(_get_labels(drawn.cloud), drawn.keys, cutoff, quota)
        keys = np.where(is_rare, drawn.keys - 1, drawn.keys)
        drawn = drawn.take(np.sort(np.argpartition(keys, most)[:most]))
    return Sample(drawn.cloud, drawn.rows, located, total)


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


def _get_labels(cloud: PointCloud) -> np.ndarray:
    """Return (N,) the labels, or zeros for a cloud without any."""
    labels = cloud.labels
    return np.zeros(len(cloud), np.int64) if labels is None else labels


def _fill_quotas(
    labels: np.ndarray, keys: np.ndarray, cutoff: float, quota: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Find the `quota` lowest keys of each class that has fewer than that under the cutoff.

    Returns:
        (N,) whether each point is one of those, the ids of the other classes, and the quota from
        now on. That is 0 for too many ids, which then number objects and not classes.
    """
    is_rare = np.zeros(len(labels), bool)
    ids, counts = np.unique(labels[keys <= cutoff], return_counts=True)
    full_ids = ids[counts >= quota]
    rows = np.flatnonzero(~np.isin(labels, full_ids, kind="sort"))
    rare_ids = np.unique(labels[rows])
    if not quota or len(full_ids) + len(rare_ids) > _MOST_CLASSES:
        return is_rare, full_ids, 0
    rows = rows[np.lexsort((keys[rows], labels[rows]))]
    ranks = np.arange(len(rows)) - np.searchsorted(labels[rows], labels[rows])
    is_rare[rows[ranks < quota]] = True
    return is_rare, full_ids, quota
