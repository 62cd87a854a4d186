"""Validation data cut from the training scans, and the crops that score it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pointwright.errors import DataError
from pointwright.segment.training.crops import Crop, LabelledScan

_SHARE = 0.06
_MOST_HELD_POINTS = 500_000
_MOST_SCORED_POINTS = 2_000_000
_REGIONS = 200
_MOST_CHUNKS = 16
_DRAWS = 200
_CONTEXT_VOXELS = 32


def cut_validation(scans: Sequence[LabelledScan]) -> tuple[list[LabelledScan], list[LabelledScan]]:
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


def validation_crops(scans: Sequence[LabelledScan], voxel: float) -> Iterator[Crop]:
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
