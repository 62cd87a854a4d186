"""A small description of the ground that a scan covers, and how two such footprints relate.

A footprint has a raster of the covered cells, and a bottom-k sample: the points whose positions
have the least hashes. Two scans that hold the same points choose the same ones. That tells tiles
with a shared buffer from two surveys of the same place.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pointwright.geometry.voxels import hash_voxels

_SAMPLE_POINTS = 512
_MAX_RASTER_SIDE = 64
_MIN_POINTS_PER_CELL = 8
# Positions are the same if they agree to a thousandth of the file's unit.
_HASH_STEPS_PER_UNIT = 1000.0
_STRAY_SHARE = 0.001
_MIN_SIDE = 1e-3

# A scan repeats another if this share of its points lies well inside the other's footprint,
_INSIDE_SHARE = 0.05
# or if each has this share on the other's footprint, which catches thin and ragged scans.
_MUTUAL_SHARE = 0.25
# Neither holds if this share of those points is in both scans, unless one is a copy of the other.
_DUPLICATE_SHARE = 0.3
_COPY_SHARE = 0.9

_SEAM_POINTS = 48
_SEAM_RATIO = 1.8


class PointSample(NamedTuple):
    """Points with the hashes of their positions, and one raw value of each field."""

    hashes: np.ndarray
    xy: np.ndarray
    values: np.ndarray
    """(N, fields) float32."""


@dataclass(frozen=True)
class TileFootprint:
    """The ground that a scan covers, in the file's units."""

    box: np.ndarray
    """(2, 2) the lowest and the highest x and y, without stray points."""
    raster: np.ndarray
    """(S, S) whether each cell of the box has points."""
    sample: PointSample

    def covers(self, xy: np.ndarray, *, well_inside: bool = False) -> np.ndarray:
        """Return (N,) whether each place is in a covered cell, or in one with only such around."""
        raster = self.raster
        if well_inside:
            padded = np.pad(raster, 1, constant_values=True)
            windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3))
            raster = np.asarray(windows.all(axis=(2, 3)))
        return np.asarray(is_in_boxes(xy, [self.box]) & raster[_find_cells(xy, self.box, raster)])


def make_footprint(bounds: np.ndarray, spread: np.ndarray, sample: PointSample) -> TileFootprint:
    """Return the footprint of a scan with these (2, 3) bounds and (N, 3) points from all over."""
    xy, box = spread[:, :2], bounds[:, :2]
    low, high = np.quantile(xy, (_STRAY_SHARE, 1 - _STRAY_SHARE), axis=0, method="nearest")
    usual = grow_box(np.array([low, high]), (high - low).max() / 2 + _MIN_SIDE)
    if not is_in_boxes(box, [usual]).all():
        xy = xy[is_in_boxes(xy, [usual])]
        box = np.array([xy.min(axis=0), xy.max(axis=0)])
    side = int(np.clip(np.sqrt(len(xy) / _MIN_POINTS_PER_CELL), 1, _MAX_RASTER_SIDE))
    raster = np.zeros((side, side), bool)
    raster[_find_cells(xy, box, raster)] = True
    return TileFootprint(box, raster, sample)


def hash_positions(xyz: np.ndarray) -> np.ndarray:
    """Return the (N,) uint64 hashes of (N, 3) positions."""
    # Survey coordinates are multiples of a round step; an odd shift keeps them off cell faces.
    return hash_voxels(xyz + 1 / np.pi / _HASH_STEPS_PER_UNIT, _HASH_STEPS_PER_UNIT)


def choose_sample_rows(hashes: np.ndarray) -> np.ndarray:
    """Return the rows of the least hashes, in the order of the hashes."""
    rows = np.argpartition(hashes, min(_SAMPLE_POINTS, len(hashes)) - 1)[:_SAMPLE_POINTS]
    return rows[np.argsort(hashes[rows])]


def merge_samples(samples: Sequence[PointSample]) -> PointSample:
    """Return the sample of a scan from those of its chunks."""
    hashes, xy, values = map(np.concatenate, zip(*samples, strict=True))
    rows = choose_sample_rows(hashes)
    return PointSample(hashes[rows], xy[rows], values[rows])


def is_repeat(one: TileFootprint, other: TileFootprint) -> bool:
    """Return whether much of `one` shows ground that `other` shows too, and not as a buffer."""
    is_covered = other.covers(one.sample.xy)
    mutual_share = min(is_covered.mean(), one.covers(other.sample.xy).mean())
    if mutual_share > _COPY_SHARE:
        return True
    inside_share = other.covers(one.sample.xy, well_inside=True).mean()
    if inside_share <= _INSIDE_SHARE and mutual_share <= _MUTUAL_SHARE:
        return False
    # The other sample says nothing about hashes above its own greatest.
    hashes = one.sample.hashes[is_covered & (one.sample.hashes <= other.sample.hashes[-1])]
    return not len(hashes) or bool(np.isin(hashes, other.sample.hashes).mean() < _DUPLICATE_SHARE)


def compare_at_seam(one: TileFootprint, other: TileFootprint) -> np.ndarray:
    """Return for each field whether its mean is alike on the two sides of the footprints' seam."""
    from pykdtree.kdtree import KDTree  # Scans without neighbours need not load it.

    means = []
    for near, far in ((one.sample, other.sample), (other.sample, one.sample)):
        distances, _ = KDTree(far.xy).query(near.xy)
        means.append(near.values[np.argsort(distances)[:_SEAM_POINTS]].mean(axis=0))
    allowed = (1 - 1 / _SEAM_RATIO) * np.abs(means).max(axis=0)
    return np.asarray(np.abs(means[0] - means[1]) <= allowed)


def summarise_values(columns: Mapping[str, np.ndarray | None], count: int) -> np.ndarray:
    """Return (count, fields) `PointSample.values` from each field's raw values, or None."""
    values = np.zeros((count, len(columns)), np.float32)
    for number, raw in enumerate(columns.values()):
        if raw is not None:
            values[:, number] = np.where(np.isfinite(raw), raw, 0).reshape(count, -1).mean(axis=1)
    return values


def grow_box(box: np.ndarray, margin: np.ndarray | float) -> np.ndarray:
    """Return (..., 2, 2) boxes that are wider by `margin` on each side."""
    return np.stack([box[..., 0, :] - margin, box[..., 1, :] + margin], axis=-2)


def find_meeting_boxes(boxes: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return the numbers of those (N, 2, 2) boxes that touch or overlap a (2, 2) box."""
    return np.flatnonzero(((boxes[:, 0] <= box[1]) & (boxes[:, 1] >= box[0])).all(axis=1))


def is_in_boxes(xy: np.ndarray, boxes: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Return (N,) whether the x and y of each point lie in any of the (2, 2) boxes."""
    inside = np.zeros(len(xy), bool)
    x, y = np.ascontiguousarray(xy[:, :2].T)
    for (x0, y0), (x1, y1) in boxes:
        inside |= (x >= x0) & (x <= x1) & (y >= y0) & (y <= y1)
    return inside


def _find_cells(xy: np.ndarray, box: np.ndarray, raster: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the indices in the raster of the cells nearest to (N, 2) places."""
    shares = (xy.clip(*box) - box[0]) / np.maximum(box[1] - box[0], _MIN_SIDE)
    return tuple(np.minimum(shares * len(raster), len(raster) - 1).astype(np.intp).T)
