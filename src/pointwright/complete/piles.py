"""The objects on a table in one dense view: which points each has, and which lies on which."""

from typing import NamedTuple

import numpy as np

from pointwright.complete.partial import ScanFrames
from pointwright.complete.splitting.merging import SplitDoubts, split_image
from pointwright.complete.splitting.patches import sort_groups
from pointwright.complete.splitting.range_image import RangeImage, render_range_image
from pointwright.complete.tables import TableTop, is_optical_frame
from pointwright.complete.viewpoint import MAX_LAYERED_SHARE, measure_layering
from pointwright.geometry.neighbours import k_nearest
from pointwright.geometry.transforms import levelling_transform

MIN_OBJECT_POINTS = 30

_MIN_OBJECT_CELLS = 25
_MIN_SCRAP_CELLS = 100  # For what is most likely a part of another object.
_MAX_OVERHANG = 0.15  # How far beyond the table points are used, as a share of its length.
_MAX_EARLIER_CELLS = 20  # How far a point of an earlier frame may lie from its object.
# What was cut out as one object is checked if it has this many points, and is no furniture.
_MIN_PILE_POINTS = 3000
_MAX_PILE_SIZE_M = np.array([0.8, 0.8, 0.55])
_MIN_OTHER_SHARE = 0.1
_USUAL_CAMERA_UP = np.array([0, -1.0, -1.0])
_PLAN_ANGLES = np.arange(8) * np.pi / 8
_PLAN_DIRECTIONS = np.array([np.cos(_PLAN_ANGLES), np.sin(_PLAN_ANGLES)])
# Shares of the upper object's size: how deep it must overlap what carries it, and may seem to sink.
_MIN_OVERLAP = 0.1
_MAX_SINKING = 0.04
_BESIDE = "it lies mostly beyond the table, so it may be a part of something that stands beside it"


class Group(NamedTuple):
    """The points that were taken for one object."""

    rows: np.ndarray
    """In the joined frames, in order."""
    doubts: SplitDoubts | None = None
    """If it was split from a dense view."""
    instance: int | None = None
    """If it is a mask of the user's."""
    caveat: str | None = None
    """Why it cannot be trusted to be one object."""


def group_rows(rows: np.ndarray, ids: np.ndarray, fewest: int = 0) -> list[np.ndarray]:
    """Return the rows of each id from 0 that has at least `fewest`."""
    if not len(rows):
        return []
    order, starts = sort_groups(ids)
    ends = np.append(starts[1:], len(rows))
    return [rows[order[starts[i] : ends[i]]] for i in np.flatnonzero(ends - starts >= fewest)]


def view_pile(
    frames: ScanFrames, rows: np.ndarray, support: TableTop, sensor: np.ndarray
) -> tuple[RangeImage | None, np.ndarray]:
    """Return the image of those rows that the latest frame shows over the table, and these rows."""
    rows = rows[rows < frames.latest_count]
    insets = support.measure_insets(frames.returns.take(rows, axis=0))
    rows = rows[insets > -_MAX_OVERHANG * support.length]
    if len(rows) < MIN_OBJECT_POINTS:
        return None, rows
    return render_range_image(frames.returns, rows, sensor, support.centre[2]), rows


def split_pile(
    frames: ScanFrames, rows: np.ndarray, support: TableTop, sensor: np.ndarray, keep_all: bool
) -> list[Group] | None:
    """Return the objects among these rows above a table, or None if the view is not dense.

    Unless `keep_all` is set, those beside the table or no higher than its noise are left out.
    """
    xyz, earlier = frames.partial.xyz, rows[rows >= frames.latest_count]
    image, rows = view_pile(frames, rows, support, sensor)
    if image is None:
        return None
    of_cell, doubts = split_image(image)
    cells = image.find_cells(xyz.take(rows, axis=0))
    if len(earlier):
        distances, nearest = k_nearest(image.xyz, (xyz[earlier] - image.origin) / image.unit, 1)
        rows = np.append(rows, earlier)
        cells = np.append(cells, np.where(distances < _MAX_EARLIER_CELLS, nearest, -1))
    sizes, groups = np.bincount(of_cell), []
    for number, own in enumerate(group_rows(rows[cells >= 0], of_cell[cells[cells >= 0]])):
        fewest = _MIN_OBJECT_CELLS if doubts[number].partial < 0.8 else _MIN_SCRAP_CELLS
        is_large = sizes[number] >= fewest and len(own) >= MIN_OBJECT_POINTS
        sample = xyz[own[:: len(own) // 300 + 1]]
        if is_large and (keep_all or support.carries(sample)):
            is_beside = np.median(support.measure_insets(sample)) < 0
            groups.append(Group(own, doubts[number], caveat=_BESIDE if is_beside else None))
    return groups


def looks_like_several(frames: ScanFrames, rows: np.ndarray, metre: float) -> bool:
    """Return whether a dense view that was cut out as one object shows several small ones."""
    rows = rows[rows < frames.latest_count]
    if len(rows) < _MIN_PILE_POINTS:
        return False
    xyz, sensor = frames.returns, frames.partial.sensor
    sample = xyz[rows[:: len(rows) // 500]]
    if frames.levelling is None and not frames.is_up_known and is_optical_frame(sample - sensor):
        levelling = levelling_transform(_USUAL_CAMERA_UP)[:3, :3]
        xyz, sample, sensor = xyz @ levelling.T, sample @ levelling.T, levelling @ sensor
    if (np.ptp(sample, axis=0) > _MAX_PILE_SIZE_M * metre).any():
        return False
    if measure_layering(sensor, xyz, sample) > MAX_LAYERED_SHARE:
        return False
    if (image := render_range_image(xyz, rows, sensor, sample[:, 2].min())) is None:
        return False
    of_cell, doubts = split_image(image)
    is_whole = np.array([doubt.partial < 0.5 for doubt in doubts])
    shares = np.bincount(of_cell) / len(of_cell)
    return bool(
        shares[is_whole].sum() - shares.max() * is_whole[shares.argmax()] > _MIN_OTHER_SHARE
    )


def find_carriers(samples: list[np.ndarray], floors: np.ndarray) -> np.ndarray:
    """Return for each object's (N, 3) points the top of the object that it lies on, or NaN.

    That top is no higher than its own lowest points, and the two overlap in plan.
    """
    tables = [np.column_stack([xyz[:, :2] @ _PLAN_DIRECTIONS, xyz[:, 2]]) for xyz in samples]
    low, high = np.stack([np.sort(t, axis=0)[[len(t) // 50, -1 - len(t) // 50]] for t in tables], 1)
    sizes = np.hypot((high - low)[:, :-1].max(axis=1), (high - low)[:, -1])
    tops = np.full(len(samples), np.nan)
    for upper in np.flatnonzero(low[:, -1] - floors > 2 * _MAX_SINKING * sizes):
        overlaps = np.minimum(high[upper] - low, high - low[upper])[:, :-1].min(axis=1)
        is_below = high[:, -1] < low[upper, -1] + _MAX_SINKING * sizes[upper]
        is_below &= overlaps > _MIN_OVERLAP * np.minimum(sizes, sizes[upper])
        is_below[upper] = False
        if is_below.any():
            tops[upper] = high[is_below, -1].max()
    return tops
