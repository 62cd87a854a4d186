"""Labelling and scoring one scan. `classify_cloud` is the algorithm."""

from collections.abc import Collection, Generator
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import UnlabelledError
from pointwright.fields import to_label_ids
from pointwright.io import reading
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.units import Coordinates
from pointwright.segment.classes import IGNORED, Classes
from pointwright.segment.inference import (
    Labeller,
    PointClasses,
    blend_groups,
    label_points,
    voxelise_islands,
)
from pointwright.segment.inputs import (
    PointSelection,
    add_terrain,
    iter_flag_chunks,
    read_inputs,
    require_labels,
)
from pointwright.segment.metrics import Scores
from pointwright.segment.prediction import (
    PointCounts,
    keeps_class,
    list_replaceable_ids,
    refuse_if_all_kept,
    store_predictions,
)
from pointwright.segment.scan_check import ScanCheck, check_scan, choose_check_rows
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.streaming import classify_chunks, collect_stats
from pointwright.valid import is_withheld_or_noise

_ChunkClasses = Generator[PointClasses, None, None]
"""Yields the prediction for each chunk of a scan. It may hold a scratch file until it is closed."""


class Segmentation(NamedTuple):
    """A labelled scan, the counts of its rows, and the result of its check."""

    scan: ChunkedCloud
    counts: PointCounts
    check: ScanCheck


def classify_cloud(
    cloud: PointCloud, selection: PointSelection, labeller: Labeller
) -> tuple[ScanCheck, PointClasses]:
    """Return the check of a cloud in memory, and a class and a confidence for each row.

    `streaming.classify_chunks` takes the same steps for a large scan, one block at a time.
    """
    spec, metres_per_unit = labeller.spec, selection.coordinates.metres_per_unit(cloud)
    rows, xyz = selection.select(cloud)
    check = _check_selection(cloud, xyz[choose_check_rows(len(xyz))], len(xyz), selection, spec)
    features = read_inputs(cloud, spec.inputs, rows, len(xyz))
    add_terrain(features, spec.inputs, xyz, metres_per_unit)
    voxels = voxelise_islands(xyz, features, spec.voxel / metres_per_unit)
    tiles = labeller.split_tiles(voxels)
    probabilities = labeller.run_network(tiles)
    blended = blend_groups(probabilities)
    labels = PointClasses.make_blank(len(cloud))
    labels.indices[rows], labels.confidence[rows] = label_points(blended, len(xyz))
    return check, labels


def label_scan(
    scan: ChunkedCloud, labeller: Labeller, coordinates: Coordinates, *, relabel_all: bool = False
) -> Segmentation:
    """Return a scan of any size with the model's labels. It shares its other arrays with `scan`."""
    classes = labeller.spec.classes
    if not relabel_all:
        refuse_if_all_kept(scan, classes)
    known_ids = list_replaceable_ids(classes)
    selection = PointSelection(coordinates, known_ids)
    check, predictions = _classify_scan(scan, selection, labeller)
    if any(_needs_flagged_pass(chunk, known_ids, relabel_all) for chunk in iter_flag_chunks(scan)):
        # Withheld points and noise must influence no other point, so they get a second pass.
        _, with_flagged = _classify_scan(scan, replace(selection, with_flagged=True), labeller)
        predictions = _fill_gaps(predictions, with_flagged)
    with closing(predictions):
        return Segmentation(*store_predictions(scan, predictions, classes, relabel_all), check)


def score_scan(
    scan: ChunkedCloud, labeller: Labeller, coordinates: Coordinates, classes: Classes | None
) -> tuple[Scores, ScanCheck]:
    """Return the scores of the model against the scan's labels, and the check of the scan.

    `classes` gives the ids that the scan uses for the model's classes, if they differ.

    Raises:
        UnlabelledError: if the scan has no point that can be scored.
    """
    require_labels(scan.summary)
    names, classes = labeller.spec.classes.names, classes or labeller.spec.classes

    def iter_true_indices() -> Generator[np.ndarray, None, None]:
        for ids in scan.iter_field(str(scan.summary.label_name)):
            yield classes.indices(to_label_ids(ids))

    if not any((truth != IGNORED).any() for truth in iter_true_indices()):
        raise UnlabelledError(f"{scan.summary.name} has no point with an id of the model's classes")
    selection = PointSelection(coordinates, classes.known_ids)
    check, predictions = _classify_scan(scan, selection, labeller)
    chunk_scores, unselected = [], 0
    for truth, (indices, _) in zip(iter_true_indices(), predictions, strict=True):
        chunk_scores.append(Scores.from_indices(names, truth, indices))
        unselected += int(np.count_nonzero(indices == IGNORED))
    scores, flagged = Scores.pool(chunk_scores), _count_flagged(scan, classes.known_ids)
    if not scores.points:
        raise UnlabelledError(
            f"{scan.summary.name} has no point to score: those of the model's classes are "
            "withheld or have no position"
        )
    not_scored = {
        "withheld_or_noise": flagged,
        "no_position": unselected - flagged,
        "other_ids": len(scan) - unselected - scores.points,
    }
    return replace(scores, not_scored=not_scored), check


def _classify_scan(
    scan: ChunkedCloud, selection: PointSelection, labeller: Labeller
) -> tuple[ScanCheck, _ChunkClasses]:
    """Return the check of a scan of any size, and a generator of each chunk's prediction."""
    # Only the size decides, so that a cloud in memory gets exactly the labels that its file would.
    if len(scan) <= reading.WHOLE_POINTS:
        check, labels = classify_cloud(scan.summary, selection, labeller)
        return check, (chunk for chunk in [labels])
    metres_per_unit = selection.coordinates.metres_per_unit(scan.summary)
    expected = len(scan) - _count_flagged(scan, selection.known_ids)
    stats = collect_stats(scan, selection, expected, labeller)
    check = _check_selection(
        scan.summary, stats.check_sample, stats.points, selection, labeller.spec
    )
    return check, classify_chunks(scan, stats, metres_per_unit, labeller)


def _check_selection(
    cloud: PointCloud, sample: np.ndarray, count: int, selection: PointSelection, spec: SegmentSpec
) -> ScanCheck:
    """Check the units and the up axis, on a sample of the `count` selected points with z up."""
    if selection.with_flagged:  # Noise must not cause a scan to be refused.
        sample, count = sample[:0], 0
    coordinates = selection.coordinates
    return check_scan(cloud, coordinates.from_z_up(sample), count, coordinates, spec)


def _fill_gaps(first: _ChunkClasses, second: _ChunkClasses) -> _ChunkClasses:
    """Yield the predictions of `first`, with those of `second` in the rows that it left out."""
    with closing(first), closing(second):
        for labels, others in zip(first, second, strict=True):
            gaps = labels.indices == IGNORED
            labels.indices[gaps] = others.indices[gaps]
            labels.confidence[gaps] = others.confidence[gaps]
            yield labels


def _needs_flagged_pass(chunk: PointCloud, known_ids: Collection[int], relabel_all: bool) -> bool:
    """Return whether a withheld point or noise in this chunk is to get a label."""
    flagged = is_withheld_or_noise(chunk, known_ids)
    if not flagged.any():
        return False
    return relabel_all or not keeps_class(chunk, known_ids)[flagged].all()


def _count_flagged(scan: ChunkedCloud, known_ids: Collection[int]) -> int:
    chunks = iter_flag_chunks(scan)
    return sum(int(is_withheld_or_noise(chunk, known_ids).sum()) for chunk in chunks)
