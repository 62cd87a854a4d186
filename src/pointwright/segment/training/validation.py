"""Choosing the labels to validate on, and refusing a score that would mean nothing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pointwright.segment.training.crops import (
    LabelledScan,
    count_labels,
    has_sparse_labels,
    iter_validation_crops,
    split_validation,
)

_MIN_POINTS = 500
_MIN_CLASS_POINTS = 20
# A label that lies nearer than this to one that is trained on gives its class away. Sparse
# labels come in patches on single objects, so they do that from farther off.
_MIN_DISTANCE_VOXELS, _MIN_SPARSE_DISTANCE_VOXELS = 0.75, 8
_CHUNKS_TO_MEASURE = 32


class ValidationSplit(NamedTuple):
    """The scans to train on and to validate on."""

    training: list[LabelledScan]
    validation: list[LabelledScan]
    objection: str | None
    """Why a score would mean nothing. If there is a reason, `validation` is empty."""


def choose_validation(
    scans: list[LabelledScan], given: list[LabelledScan], voxel: float
) -> ValidationSplit:
    """Validate on the `given` scans, or else on patches of `scans`, if that means something.

    If held-out patches would give no score, their labels are trained on.
    """
    counts = count_labels(scans)
    if given:
        training, validation = scans, given
        next(iter_validation_crops(given, voxel))  # This refuses scans without a known id.
    elif sum(scan.count_classes().any(axis=1).sum() for scan in scans) < 2:
        training, validation = scans, []
    else:
        training, validation = split_validation(scans)
    held = count_labels(validation) if validation else np.zeros_like(counts)
    class_count = len(scans[0].classes.names)
    distance = _MIN_SPARSE_DISTANCE_VOXELS if has_sparse_labels(scans) else _MIN_DISTANCE_VOXELS
    scored = np.count_nonzero(held[:class_count] >= _MIN_CLASS_POINTS)
    if np.count_nonzero(counts) < 2 or (given and np.count_nonzero(held) < 2):
        objection = "only one class has labels, so a wrong claim of it would not count"
    elif held.sum() < _MIN_POINTS:
        objection = f"it would rest on {held.sum():,} labelled points, and needs {_MIN_POINTS}"
    elif not scored or np.count_nonzero(held >= _MIN_CLASS_POINTS) < 2:
        objection = f"fewer than two classes would have {_MIN_CLASS_POINTS} points in it"
    elif _is_near_training(training, validation, distance * voxel):
        objection = "most of its points would lie right beside labels that are trained on"
    else:
        return ValidationSplit(training, validation, None)
    return ValidationSplit(scans, [], objection)


def _is_near_training(
    training: Sequence[LabelledScan], validation: Sequence[LabelledScan], distance: float
) -> bool:
    """Return whether most validation labels have a training label within this distance.

    Each prepared scan has its own origin, so a scan is compared only with itself and its copies.
    """
    from scipy.spatial import cKDTree

    copies: dict[bytes, list[LabelledScan]] = {}
    for scan in training:
        copies.setdefault(scan.prepared.boxes.tobytes(), []).append(scan)
    chunks = [
        (scan, chunk)
        for scan in validation
        for chunk in np.flatnonzero(scan.count_classes().any(axis=1))
    ]
    is_near = []
    for scan, chunk in chunks[:: -(-len(chunks) // _CHUNKS_TO_MEASURE)]:
        held = scan.read(np.array([chunk]))
        xyz = held.xyz[held.labels >= 0]
        low, high = xyz.min(axis=0) - distance, xyz.max(axis=0) + distance
        crops = [one.read_box(low, high) for one in copies.get(scan.prepared.boxes.tobytes(), [])]
        trained = np.concatenate([xyz[:0], *(crop.xyz[crop.labels >= 0] for crop in crops)])
        is_near.append(cKDTree(trained).query(xyz)[0] < distance)
    return bool(np.concatenate(is_near).mean() > 0.5)
