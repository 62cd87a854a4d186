"""A random sample of a scan of any size, taken in one pass, and the true labels of its points."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud, concatenate_clouds, with_label_field
from pointwright.errors import DataError
from pointwright.fields import (
    COLOUR_CHANNEL_NAMES,
    COLOUR_NAMES,
    CONFIDENCE,
    INTENSITY_NAMES,
    LABEL_NAMES,
    ORIGINAL_LABEL,
    find_names,
    is_blank,
)
from pointwright.report.framing import bulk_box
from pointwright.valid import has_position

_DRAWN_FIELDS = (
    *LABEL_NAMES,
    ORIGINAL_LABEL,
    CONFIDENCE,
    *INTENSITY_NAMES,
    *COLOUR_NAMES,
    *(name for names in COLOUR_CHANNEL_NAMES for name in names),
    "seen",
    "reliable",
)
# Each class keeps this share of the sample, or all its points. A legend shows it as "<0.1%".
_MIN_CLASS_SHARE = 0.0005
_MAX_CLASSES = 250
_MAX_HELD_SHARE = 1.5  # The reservoir is trimmed when it grows to this many times the sample.
_MAX_MISMATCH_SHARE = 0.05  # Of the scan's size, between two copies of the same points.


class ScanSubsample(NamedTuple):
    """The points of a scan that will be drawn."""

    cloud: PointCloud
    """Points that have a position, with the fields that can be drawn."""
    rows: np.ndarray
    """Their rows in the scan, in order."""
    valid: int
    """How many of the scan's rows have a position."""
    total: int
    """How many rows the scan has."""

    def take(self, rows: np.ndarray) -> "ScanSubsample":
        """Return the sample with only these of its points."""
        return self._replace(cloud=self.cloud.take(rows), rows=self.rows[rows])


class _Candidates(NamedTuple):
    """Points that may be in the sample, with their rows in the scan and their random keys."""

    cloud: PointCloud
    rows: np.ndarray
    keys: np.ndarray

    @classmethod
    def join(cls, parts: Sequence["_Candidates"]) -> "_Candidates":
        clouds, rows, keys = zip(*parts, strict=True)
        return cls(concatenate_clouds(clouds), np.concatenate(rows), np.concatenate(keys))

    def take(self, rows: np.ndarray | slice) -> "_Candidates":
        return _Candidates(self.cloud.take(rows), self.rows[rows], self.keys[rows])


def sample_scan(parts: Iterable[PointCloud], most: int, also: Sequence[str] = ()) -> ScanSubsample:
    """Return the sample that a `ScanSampler` takes of all the points in `parts`."""
    sampler = ScanSampler(most, also)
    for part in parts:
        sampler.add_points(part)
    return sampler.finish()


class ScanSampler:
    """Keeps at most `most` points, the same however the scan is cut into parts.

    This is reservoir sampling: each row gets a random key, and the lowest keys are kept. A rare
    class also keeps its points with the lowest keys. `also` names more fields to keep.

    Attributes:
        valid: how many of the rows so far were eligible and had a position.
    """

    def __init__(self, most: int, also: Sequence[str] = ()) -> None:
        self.valid = self._total = 0
        self._most, self._also = most, also
        self._rng, self._cutoff = np.random.default_rng(0), 1.0
        self._quota = max(int(most * _MIN_CLASS_SHARE), 1)
        self._held: list[_Candidates] = []
        self._full_ids = np.empty(0, np.int64)  # Classes whose quota is filled under the cutoff.

    def add_points(self, part: PointCloud, eligible: np.ndarray | None = None) -> None:
        """Add the scan's next rows. Only those in the (N,) mask `eligible` can be kept."""
        cloud, keys = _keep_drawn_fields(part, self._also), self._rng.random(len(part))
        is_valid, is_wanted = has_position(part.xyz), keys <= self._cutoff
        if eligible is not None:
            is_valid &= eligible
        if self._quota and self._cutoff < 1:
            # The sort is quick for a few ids.
            is_wanted |= ~np.isin(_get_labels(cloud), self._full_ids, kind="sort")
        is_wanted &= is_valid
        new = _Candidates(cloud, np.arange(self._total, self._total + len(part)), keys)
        self._held.append(new if is_wanted.all() else new.take(np.flatnonzero(is_wanted)))
        self.valid += int(np.count_nonzero(is_valid))
        self._total += len(part)
        if sum(len(one.rows) for one in self._held) > _MAX_HELD_SHARE * self._most:
            self._trim()

    def _trim(self) -> None:
        held = _Candidates.join(self._held)
        self._cutoff = np.partition(held.keys, self._most)[self._most]
        is_rare, self._full_ids, self._quota = _fill_quotas(
            _get_labels(held.cloud), held.keys, self._cutoff, self._quota
        )
        self._held = [held.take(np.flatnonzero(is_rare | (held.keys <= self._cutoff)))]

    def finish(self) -> ScanSubsample:
        """Return the sample, or raise `DataError` if it is empty."""
        held, most = _Candidates.join(self._held), self._most
        self._held = []
        if not self.valid:
            raise DataError(f"{held.cloud.name} has no points to draw")
        if len(held.rows) > most:
            # The lower half of the keys stays, whatever the rare classes take.
            cutoff = np.partition(held.keys, most // 2)[most // 2]
            is_rare, _, _ = _fill_quotas(_get_labels(held.cloud), held.keys, cutoff, self._quota)
            keys = np.where(is_rare, held.keys - 1, held.keys)
            held = held.take(np.sort(np.argpartition(keys, most)[:most]))
        return ScanSubsample(held.cloud, held.rows, self.valid, self._total)


def _take_same_rows(parts: Iterable[PointCloud], sample: ScanSubsample) -> PointCloud:
    """Return the sample's rows of another scan, which must be as long as the sample's scan."""
    found, start = [], 0
    for part in parts:
        first, last = np.searchsorted(sample.rows, [start, start + len(part)])
        found.append(_keep_drawn_fields(part).take(sample.rows[first:last] - start))
        start += len(part)
    if start != sample.total:
        raise DataError(
            f"{found[0].name} has {start:,} points and {sample.cloud.name} has {sample.total:,}; "
            "the truth must hold the same points in the same order"
        )
    return concatenate_clouds(found)


def _keep_drawn_fields(part: PointCloud, also: Sequence[str] = ()) -> PointCloud:
    """Return the cloud with only the fields that can be drawn, and those that `also` names."""
    # This comes first, so that the error for a wrong `label_field` can list all the fields.
    named = part.label_candidates if part.label_field else []
    names = find_names(part.fields, [*_DRAWN_FIELDS, *named, *also])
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
    if not quota or len(full_ids) + len(rare_ids) > _MAX_CLASSES:
        return is_rare, full_ids, 0
    rows = rows[np.lexsort((keys[rows], labels[rows]))]
    ranks = np.arange(len(rows)) - np.searchsorted(labels[rows], labels[rows])
    is_rare[rows[ranks < quota]] = True
    return is_rare, full_ids, quota


def get_own_truth(cloud: PointCloud, field: str | None) -> np.ndarray | None:
    """Return the labels in `field`, or by default those that the scan had before `segment`."""
    if field is not None:
        if cloud.field(field) is None:
            raise DataError(f"{cloud.name} has no field '{field}'; `pointwright info` lists them")
        return with_label_field(cloud, field).labels
    earlier = with_label_field(cloud, ORIGINAL_LABEL)
    try:
        labels = earlier.labels
    except DataError:  # There is no such field, or it holds no ids.
        return None
    if labels is None or is_blank(labels) or earlier.label_name == cloud.label_name:
        return None
    return labels


def read_truth(parts: Iterable[PointCloud], sample: ScanSubsample) -> np.ndarray | None:
    """Return the sample's labels in another scan, which must have the same points in order."""
    cloud = _take_same_rows(parts, sample)
    if not cloud.is_labelled:
        raise DataError(f"{cloud.name} has no labels; `truth_field=` names their field")
    if not are_same_points(sample.cloud.xyz, cloud.xyz):
        raise DataError(
            f"{cloud.name} does not hold the points of {sample.cloud.name} in the same order"
        )
    return cloud.labels


def are_same_points(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether two (N, 3) arrays hold the same points in the same order."""
    # Another format may have rounded the coordinates, and another program may have shifted them.
    spread = np.ptp(bulk_box(np.nan_to_num(second - first)), axis=0).max()
    return bool(spread <= _MAX_MISMATCH_SHARE * np.ptp(bulk_box(first), axis=0).max())
