"""Pieces of prepared scans, labelled with class indices.

TODO merged: Validation data cut from the training scans, and the crops that score it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pointwright.errors import DataError
from pointwright.segment.classes import IGNORED, Classes
from pointwright.segment.inputs import InputField, assemble_inputs
from pointwright.segment.training.store import PreparedScan


class Crop(NamedTuple):
    """N points."""

    xyz: np.ndarray
    """(N, 3) float32 metres."""
    values: np.ndarray
    """(N, F) float32 input columns."""
    labels: np.ndarray
    """(N,) int16 class indices, or `IGNORED`."""

    def take(self, rows: np.ndarray) -> "Crop":
        """The points at these rows."""
        return Crop(*(part.take(rows, axis=0) for part in self))


def concatenate_crops(crops: Sequence[Crop]) -> Crop:
    """The points of all the crops."""
    return Crop(*map(np.concatenate, zip(*crops, strict=True)))


@dataclass(frozen=True)
class LabelledScan:
    """A prepared scan as one side of the split sees it: only some chunks have their labels."""

    prepared: PreparedScan
    classes: Classes
    inputs: Sequence[InputField]
    labelled: np.ndarray
    """(K,) whether each chunk's labels may be used."""
    points_per_voxel: float

    @cached_property
    def class_of_id(self) -> np.ndarray:
        """The class index of each of the scan's ids."""
        return self.classes.indices(self.prepared.ids)

    @cached_property
    def sizes(self) -> np.ndarray:
        """(K,) points in each chunk."""
        return np.diff(self.prepared.starts)

    def class_counts(self) -> np.ndarray:
        """(K, classes) usable points of each class in each chunk."""
        members = self.class_of_id[:, None] == np.arange(len(self.classes))
        return self.prepared.counts @ members.astype(np.int32) * self.labelled[:, None]

    def read(self, chunks: np.ndarray) -> Crop:
        """All the points of these chunks."""
        table = self.prepared.read(chunks)
        parts = [table[i.name] if i.name in self.prepared.fields else None for i in self.inputs]
        labels = self.class_of_id.take(table["id"])
        labels[np.repeat(~self.labelled[chunks], self.sizes[chunks])] = IGNORED
        values = assemble_inputs(self.inputs, parts, len(table))
        return Crop(np.column_stack(tuple(table["xyz"].T)), values, labels)

    def around(self, chunk: int, centre: np.ndarray, points: int) -> Crop:
        """The upright cylinder of this many points about a chunk's point, as its origin."""
        low, high = self.prepared.boxes[:, :, :2]
        gaps = np.linalg.norm(centre[:2].clip(low, high) - centre[:2], axis=1)
        gaps[chunk] = -1
        nearest = np.argsort(gaps, kind="stable")
        reached = np.cumsum(self.sizes[nearest])
        crop = self.read(nearest[: np.searchsorted(reached, 1.4 * points) + 1])
        for axis in range(3):
            crop.xyz[:, axis] -= centre[axis]
        if len(crop.xyz) <= points:
            return crop
        squared = crop.xyz[:, 0] ** 2 + crop.xyz[:, 1] ** 2
        return crop.take(np.flatnonzero(squared <= np.partition(squared, points)[points]))

    def within(self, low: np.ndarray, high: np.ndarray) -> Crop:
        """The points in a box that holds at least one."""
        boxes = self.prepared.boxes
        crop = self.read(np.flatnonzero(((boxes[1] >= low) & (boxes[0] <= high)).all(axis=1)))
        return crop.take(np.flatnonzero(((crop.xyz >= low) & (crop.xyz <= high)).all(axis=1)))


class CropSampler:
    """Draws crops about labelled points, those of rare classes more often than their share."""

    def __init__(self, scans: Sequence[LabelledScan], balance: float) -> None:
        """`balance` runs from 0, every point alike, to 1, every class alike."""
        self.scans = scans
        counts = [scan.class_counts() for scan in scans]
        self._first_chunks = np.cumsum([0, *map(len, counts)])
        self._running = np.concatenate(counts).T.cumsum(axis=1)
        self.class_points = self._running[:, -1]
        if not self.class_points.any():
            raise DataError("no point of the training data has an id of the classes")
        chances = (self.class_points > 0) * self.class_points ** (1.0 - balance)
        self._chances = chances / chances.sum()

    def point(
        self, rng: np.random.Generator, label: int | None = None
    ) -> tuple[LabelledScan, int, np.ndarray]:
        """A scan, a chunk of it, and the (3,) position of one of its labelled points."""
        if label is None:
            label = rng.choice(len(self._chances), p=self._chances)
        chunk = self._running[label].searchsorted(rng.integers(self.class_points[label]), "right")
        which = self._first_chunks.searchsorted(chunk, "right") - 1
        scan, chunk = self.scans[which], chunk - self._first_chunks[which]
        table = scan.prepared.read(np.array([chunk]))
        members = np.flatnonzero(scan.class_of_id.take(table["id"]) == label)
        return scan, chunk, table["xyz"][members[rng.integers(len(members))]]

    def cylinder(self, rng: np.random.Generator, voxels: float, label: int | None = None) -> Crop:
        """A crop of about this many voxels, with a labelled point at its origin."""
        scan, chunk, centre = self.point(rng, label)
        return scan.around(chunk, centre, int(voxels * scan.points_per_voxel))

    def cube(self, rng: np.random.Generator, side: float, fewest: int) -> Crop:
        """One of the cubes at a stride of half their side that holds `fewest` points, centred."""
        for _ in range(1000):
            scan, _, inside = self.point(rng)
            origin = scan.prepared.boxes[0].min(axis=0).astype(np.float64)
            last = np.maximum((scan.prepared.boxes[1].max(axis=0) - origin) // (side / 2) - 1, 0)
            steps = ((inside - origin) // (side / 2) - rng.integers(2, size=3)).clip(0, last)
            low = origin + steps * side / 2
            crop = scan.within(low, low + side)
            if len(crop.xyz) >= fewest:
                return crop._replace(xyz=(crop.xyz - (low + side / 2)).astype(np.float32))
        raise DataError(
            f"hardly any {side:g} m cube holds {fewest:,} points; use the default --recipe"
        )


_SHARE = 0.06
_MOST_HELD_POINTS = 500_000
_MOST_SCORED_POINTS = 2_000_000
_REGIONS = 200
_MOST_CHUNKS = 16
_DRAWS = 200
_CONTEXT_VOXELS = 32


def split_validation(
    scans: Sequence[LabelledScan],
) -> tuple[list[LabelledScan], list[LabelledScan]]:
    """The scans as training and as validation see them, with no labelled point in common.

    Whole patches of ground are held out. Of several draws, the one is taken that comes nearest
    to holding the same share of every class.
    """
    size = int(np.clip(sum(len(scan.labelled) for scan in scans) // _REGIONS, 1, _MOST_CHUNKS))
    regions = [
        np.add.reduceat(s.class_counts(), np.arange(0, len(s.labelled), size)) for s in scans
    ]
    counts = np.concatenate(regions)
    usable, totals = np.flatnonzero(counts.any(axis=1)), counts.sum(axis=0)
    if len(usable) < 2:
        raise DataError(f"{totals.sum()} points with an id of the classes are too few to train on")
    share = min(_SHARE, _MOST_HELD_POINTS / totals.sum())

    def imbalance(held: np.ndarray) -> float:
        shares = counts[held].sum(axis=0)[totals > 0] / totals[totals > 0]
        return float(np.square(shares / share - 1).sum())

    rng, wanted = np.random.default_rng(0), max(1, round(share * len(usable)))
    held = np.zeros(len(counts), bool)
    held[min((rng.choice(usable, wanted, replace=False) for _ in range(_DRAWS)), key=imbalance)] = 1
    training, validation = [], []
    for scan, own in zip(scans, np.split(held, np.cumsum(list(map(len, regions)))), strict=False):
        chunks = np.repeat(own, size)[: len(scan.labelled)]
        training.append(replace(scan, labelled=~chunks))
        if chunks.any():
            validation.append(replace(scan, labelled=chunks))
    return training, validation


def iter_validation_crops(scans: Sequence[LabelledScan], voxel: float) -> Iterator[Crop]:
    """Each run of labelled chunks, amid unlabelled surroundings; of many, an even sample."""
    runs = []
    for scan in scans:
        chunks = np.flatnonzero(scan.class_counts().any(axis=1))
        # A scan's chunks make one run unless they have gaps, or would fill too much memory.
        breaks = np.flatnonzero(
            (np.diff(chunks) > _MOST_CHUNKS // 2) | (np.diff(chunks // 256) > 0)
        )
        runs += [(scan, run) for run in np.split(chunks, breaks + 1) if len(run)]
    if not runs:
        raise DataError("no point of the validation data has an id of the classes")
    points = sum(scan.sizes[run].sum() for scan, run in runs)
    for scan, run in runs[:: -(-points // _MOST_SCORED_POINTS)]:
        low, high = scan.prepared.boxes[:, :, :2]
        gaps = np.maximum(low[:, None] - high[run], low[run] - high[:, None]).max(axis=2)
        near = np.flatnonzero(gaps.min(axis=1) <= _CONTEXT_VOXELS * voxel)
        yield replace(scan, labelled=np.isin(np.arange(len(low)), run)).read(near)
