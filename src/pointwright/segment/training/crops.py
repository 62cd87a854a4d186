"""Crops of prepared scans: drawing them for training, and holding some out for validation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pointwright.errors import DataError
from pointwright.segment.classes import IGNORED, Classes, LabelMap
from pointwright.segment.inputs import InputField, assemble_inputs
from pointwright.segment.training.store import PreparedScan

# Chunks are not round, so more points are read than a cylinder needs.
_READ_SURPLUS = 1.4
_CUBE_ATTEMPTS = 1000
_SPARSE_SHARE = 0.1

_SLAB_PROBABILITY = 0.5
_SLAB_SIDE_VOXELS, _SLAB_HEIGHT_VOXELS = (10, 50), (6, 45)
_SLAB_SLOPE = 0.8
_SLAB_SOURCE_SHARE = 0.2

_VALIDATION_SHARE = 0.06
_MAX_VALIDATION_POINTS = 500_000
_MAX_SCORED_POINTS = 2_000_000
_REGIONS = 200
_MAX_CHUNKS_PER_REGION = 16
_MAX_CHUNKS_PER_RUN = 256
_SPLIT_ATTEMPTS = 200
_CONTEXT_VOXELS = 32


class Crop(NamedTuple):
    """N points with their features and true classes."""

    xyz: np.ndarray
    """(N, 3) float32 metres."""
    values: np.ndarray
    """(N, F) float32 input columns."""
    labels: np.ndarray
    """(N,) int16 class indices, or `IGNORED`. An index past the classes names a set of them."""

    def take(self, rows: np.ndarray) -> "Crop":
        """Return a copy of the points at these rows."""
        return Crop(*(array.take(rows, axis=0) for array in self))


def concatenate_crops(crops: Sequence[Crop]) -> Crop:
    """Return one crop with the points of all these crops."""
    return Crop(*map(np.concatenate, zip(*crops, strict=True)))


@dataclass(frozen=True)
class LabelledScan:
    """A prepared scan as training or validation sees it: only some chunks have their labels."""

    prepared: PreparedScan
    classes: Classes | LabelMap
    inputs: Sequence[InputField]
    labelled: np.ndarray
    """(K,) whether each chunk's labels may be used."""
    points_per_voxel: float

    @cached_property
    def class_of_id(self) -> np.ndarray:
        """The index of the class or set of each of the scan's ids."""
        return self.classes.indices(self.prepared.ids)

    @cached_property
    def sizes(self) -> np.ndarray:
        """(K,) the number of points in each chunk."""
        return np.diff(self.prepared.starts)

    def count_classes(self) -> np.ndarray:
        """Return (K, C + S) the number of labelled points of each class and set in each chunk."""
        indices = np.arange(len(self.classes.names) + len(self.classes.sets))
        is_member = self.class_of_id[:, None] == indices
        counts = self.prepared.counts @ is_member.astype(np.int32)
        return np.where(self.labelled[:, None], counts, 0)

    def read(self, chunks: np.ndarray) -> Crop:
        """Return all the points of these chunks."""
        table, fields = self.prepared.read(chunks), self.prepared.fields
        columns = [table[item.name] if item.name in fields else None for item in self.inputs]
        labels = self.class_of_id.take(table["id"])
        labels[np.repeat(~self.labelled[chunks], self.sizes[chunks])] = IGNORED
        values = assemble_inputs(self.inputs, columns, len(table))
        return Crop(np.column_stack(tuple(table["xyz"].T)), values, labels)

    def read_cylinder(self, chunk: int, centre: np.ndarray, points: int) -> Crop:
        """Return this many points nearest in x and y to `centre`, which becomes their origin.

        `centre` is a point of the chunk with the number `chunk`.
        """
        low, high = self.prepared.boxes[:, :, :2]
        gaps = np.linalg.norm(centre[:2].clip(low, high) - centre[:2], axis=1)
        gaps[chunk] = -1
        nearest = np.argsort(gaps, kind="stable")
        totals = np.cumsum(self.sizes[nearest])
        crop = self.read(nearest[: np.searchsorted(totals, _READ_SURPLUS * points) + 1])
        for axis in range(3):
            crop.xyz[:, axis] -= centre[axis]
        if len(crop.xyz) <= points:
            return crop
        squared = crop.xyz[:, 0] ** 2 + crop.xyz[:, 1] ** 2
        return crop.take(np.flatnonzero(squared <= np.partition(squared, points)[points]))

    def read_box(self, low: np.ndarray, high: np.ndarray) -> Crop:
        """Return the points in a box, which must hold at least one."""
        boxes = self.prepared.boxes
        crop = self.read(np.flatnonzero(((boxes[1] >= low) & (boxes[0] <= high)).all(axis=1)))
        return crop.take(np.flatnonzero(((crop.xyz >= low) & (crop.xyz <= high)).all(axis=1)))


def count_labels(scans: Sequence[LabelledScan]) -> np.ndarray:
    """Return (C + S,) the number of labelled points of each class and set in all the scans."""
    return np.sum([scan.count_classes().sum(axis=0) for scan in scans], axis=0)


def has_sparse_labels(scans: Sequence[LabelledScan]) -> bool:
    """Return whether only a small share of the scans' points have labels."""
    points = sum(len(scan.prepared) for scan in scans)
    return bool(count_labels(scans).sum() < _SPARSE_SHARE * points)


class CropSampler:
    """Draws crops around labelled points, and favours the points of rare classes.

    A set of classes that a shared id stands for is drawn like one more class.
    """

    def __init__(self, scans: Sequence[LabelledScan], balance: float) -> None:
        """With a `balance` of 0 all points are equally likely, and with 1 all classes are."""
        self.scans = scans
        counts = [scan.count_classes() for scan in scans]
        self._first_chunks = np.cumsum([0, *map(len, counts)])
        self._cumulative_counts = np.concatenate(counts).T.cumsum(axis=1)
        self.class_points = self._cumulative_counts[:, -1]
        if not self.class_points.any():
            raise DataError("no point of the training data has an id of the classes")
        weights = np.where(self.class_points > 0, self.class_points ** (1.0 - balance), 0)
        self._class_probabilities = weights / weights.sum()

    def draw_point(
        self, rng: np.random.Generator, label: int | None = None
    ) -> tuple[LabelledScan, int, np.ndarray]:
        """Return a scan, a chunk and the (3,) position of a point of the class `label`, or any."""
        if label is None:
            label = rng.choice(len(self._class_probabilities), p=self._class_probabilities)
        rank = rng.integers(self.class_points[label])
        chunk = self._cumulative_counts[label].searchsorted(rank, "right")
        number = self._first_chunks.searchsorted(chunk, "right") - 1
        scan, chunk = self.scans[number], chunk - self._first_chunks[number]
        table = scan.prepared.read(np.array([chunk]))
        members = np.flatnonzero(scan.class_of_id.take(table["id"]) == label)
        return scan, chunk, table["xyz"][members[rng.integers(len(members))]]

    def draw_cylinder(
        self, rng: np.random.Generator, voxels: float, label: int | None = None
    ) -> Crop:
        """Return an upright cylinder of about this many voxels, with a labelled point at 0."""
        scan, chunk, centre = self.draw_point(rng, label)
        return scan.read_cylinder(chunk, centre, int(voxels * scan.points_per_voxel))

    def draw_cube(self, rng: np.random.Generator, side: float, min_points: int) -> Crop:
        """Return a cube with its centre at 0, from a grid with a stride of half a side."""
        for _ in range(_CUBE_ATTEMPTS):
            scan, _, inside = self.draw_point(rng)
            origin = scan.prepared.boxes[0].min(axis=0).astype(np.float64)
            last = np.maximum((scan.prepared.boxes[1].max(axis=0) - origin) // (side / 2) - 1, 0)
            steps = ((inside - origin) // (side / 2) - rng.integers(2, size=3)).clip(0, last)
            low = origin + steps * side / 2
            crop = scan.read_box(low, low + side)
            if len(crop.xyz) >= min_points:
                return crop._replace(xyz=(crop.xyz - (low + side / 2)).astype(np.float32))
        raise DataError(
            f"hardly any {side:g} m cube holds {min_points:,} points; use the default `recipe=`"
        )


class SlabSampler(CropSampler):
    """Draws crops in which a rectangle may have become a raised slab without labels.

    Fine-tuning asks the starting model about these slabs. They stand in for roofs, decks and table
    tops, which a new class would take over if the scans show nothing else that is flat and raised.
    """

    def __init__(self, scans: Sequence[LabelledScan], balance: float, voxel: float) -> None:
        super().__init__(scans, balance)
        self.voxel = voxel

    def draw_cylinder(
        self, rng: np.random.Generator, voxels: float, label: int | None = None
    ) -> Crop:
        crop = super().draw_cylinder(rng, voxels, label)
        if label is not None or rng.random() >= _SLAB_PROBABILITY:
            return crop
        offsets = crop.xyz[:, :2] - crop.xyz[rng.integers(len(crop.xyz)), :2]
        half_sides = self.voxel * rng.uniform(*_SLAB_SIDE_VOXELS, 2) / 2
        rows = np.flatnonzero((np.abs(offsets) < half_sides).all(axis=1))
        heights = crop.xyz[:, 2]
        floor = heights[rows].min() + self.voxel * rng.uniform(*_SLAB_HEIGHT_VOXELS)
        # The lowest points have the fields of a hard surface, such as single returns.
        lowest = np.flatnonzero(heights <= np.quantile(heights, _SLAB_SOURCE_SHARE))
        crop.values[rows] = crop.values[rng.choice(lowest, len(rows))]
        heights[rows] = floor + rng.uniform(-_SLAB_SLOPE, _SLAB_SLOPE) * np.abs(offsets[rows, 0])
        crop.labels[rows] = IGNORED
        return crop


def split_validation(
    scans: Sequence[LabelledScan],
) -> tuple[list[LabelledScan], list[LabelledScan]]:
    """Return the scans for training and for validation, with no labelled point in common.

    Whole regions of neighbouring chunks are held out. Of many random choices, the one is taken
    that comes nearest to holding out the same share of every class.
    """
    chunk_count = sum(len(scan.labelled) for scan in scans)
    region_size = int(np.clip(chunk_count // _REGIONS, 1, _MAX_CHUNKS_PER_REGION))
    regions = [
        np.add.reduceat(scan.count_classes(), np.arange(0, len(scan.labelled), region_size))
        for scan in scans
    ]
    counts = np.concatenate(regions)
    usable, totals = np.flatnonzero(counts.any(axis=1)), counts.sum(axis=0)
    if len(usable) < 2:
        raise DataError(f"{totals.sum()} points with an id of the classes are too few to train on")
    share = min(_VALIDATION_SHARE, _MAX_VALIDATION_POINTS / totals.sum())

    def measure_imbalance(held: np.ndarray) -> float:
        shares = counts[held].sum(axis=0)[totals > 0] / totals[totals > 0]
        return float(np.square(shares / share - 1).sum())

    rng, wanted = np.random.default_rng(0), max(1, round(share * len(usable)))
    choices = (rng.choice(usable, wanted, replace=False) for _ in range(_SPLIT_ATTEMPTS))
    is_held = np.zeros(len(counts), bool)
    is_held[min(choices, key=measure_imbalance)] = True
    held_by_scan = np.split(is_held, np.cumsum([len(own) for own in regions])[:-1])
    training, validation = [], []
    for scan, held_regions in zip(scans, held_by_scan, strict=True):
        held_chunks = np.repeat(held_regions, region_size)[: len(scan.labelled)]
        training.append(replace(scan, labelled=~held_chunks))
        if held_chunks.any():
            validation.append(replace(scan, labelled=held_chunks))
    return training, validation


def iter_validation_crops(scans: Sequence[LabelledScan], voxel: float) -> Iterator[Crop]:
    """Yield each run of labelled chunks, with its surroundings as unlabelled context.

    If the runs hold too many points, they are sampled at a regular stride.
    """
    runs = []
    for scan in scans:
        chunks = np.flatnonzero(scan.count_classes().any(axis=1))
        # A run ends at a gap, and before it would take too much memory.
        has_gap = np.diff(chunks) > _MAX_CHUNKS_PER_REGION // 2
        breaks = np.flatnonzero(has_gap | (np.diff(chunks // _MAX_CHUNKS_PER_RUN) > 0))
        runs += [(scan, run) for run in np.split(chunks, breaks + 1) if len(run)]
    if not runs:
        raise DataError("no point of the validation data has an id of the classes")
    points = sum(scan.sizes[run].sum() for scan, run in runs)
    for scan, run in runs[:: -(-points // _MAX_SCORED_POINTS)]:
        low, high = scan.prepared.boxes[:, :, :2]
        gaps = np.maximum(low[:, None] - high[run], low[run] - high[:, None]).max(axis=2)
        near = np.flatnonzero(gaps.min(axis=1) <= _CONTEXT_VOXELS * voxel)
        yield replace(scan, labelled=np.isin(np.arange(len(low)), run)).read(near)
