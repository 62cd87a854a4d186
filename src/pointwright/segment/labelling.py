"""Labelling and scoring one scan. `classify_cloud` is the algorithm."""

from collections.abc import Callable, Collection, Generator, Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import UnlabelledError
from pointwright.fields import LAS_NOISE_IDS, to_label_ids
from pointwright.io import reading
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.units import Coordinates
from pointwright.segment.classes import IGNORED, Classes, LabelMap
from pointwright.segment.ground_class import find_ground_classes
from pointwright.segment.inference import (
    Labeller,
    PointClasses,
    blend_groups,
)
from pointwright.segment.inputs import (
    PointSelection,
    iter_flag_chunks,
    read_inputs,
    require_labels,
)
from pointwright.segment.keeping import KeptRows, select_points
from pointwright.segment.label_options import LabelOptions
from pointwright.segment.metrics import Scores
from pointwright.segment.prediction import (
    KeptClasses,
    PointCounts,
    all_kept_error,
    store_predictions,
)
from pointwright.segment.scan_check import ScanCheck, check_scan, choose_check_rows
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.streaming import ScanStats, classify_chunks, collect_stats
from pointwright.segment.terrain_comparison import TerrainComparison
from pointwright.segment.vegetation import (
    VegetationSplit,
    mark_kept_rows,
    plan_vegetation_split,
    to_metres,
)
from pointwright.valid import is_withheld_or_noise

ChunkClasses = Generator[PointClasses, None, None]
"""Yields the prediction for each chunk of a scan. It may hold a scratch file until it is closed."""
JoinedPrediction = Callable[[], tuple[ScanCheck, ChunkClasses]]
"""Returns the check and the prediction of a tile that is labelled together with its neighbours."""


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
    features = read_inputs(cloud, spec.read_inputs, rows, len(xyz))
    voxels = labeller.voxelise_scan(xyz, features, metres_per_unit)
    tiles = labeller.split_tiles(voxels)
    probabilities = labeller.run_network(tiles)
    blended = blend_groups(probabilities)
    labels = PointClasses.make_blank(len(cloud))
    labels.indices[rows], labels.confidence[rows] = labeller.label_points(
        blended, xyz, metres_per_unit
    )
    return check, labels


def label_scan(
    scan: ChunkedCloud,
    labeller: Labeller,
    coordinates: Coordinates,
    options: LabelOptions,
    joined: JoinedPrediction | None = None,
) -> Segmentation:
    """Return a scan of any size with the model's labels. It shares its other arrays with `scan`.

    If the scan is a tile that is labelled with its neighbours, `joined` gives its prediction.
    """
    spec = labeller.spec
    vegetation = plan_vegetation_split(spec.classes, options.vegetation_heights)
    seen, selection = select_points(scan, spec, coordinates)
    kept = KeptRows(scan, seen, selection.known_ids, options)
    if kept.are_all_protected:
        raise all_kept_error(scan.summary.name)
    classify = partial(_classify_scan, seen, labeller=labeller, vegetation=vegetation, kept=kept)
    check, predictions = joined() if joined else classify(selection)
    if kept.needs_flagged_pass:
        # Withheld points and noise must influence no other point, so they get a second pass.
        _, with_flagged = classify(replace(selection, with_flagged=True))
        predictions = _fill_gaps(predictions, with_flagged)
    classes = vegetation.classes if vegetation else spec.classes
    with closing(predictions):
        stored = store_predictions(
            scan, predictions, classes, kept, extra_fields=options.extra_fields
        )
    return Segmentation(*stored, check)


def score_scan(
    scan: ChunkedCloud,
    labeller: Labeller,
    coordinates: Coordinates,
    classes: Classes | LabelMap | None,
    joined: JoinedPrediction | None = None,
) -> tuple[Scores, ScanCheck]:
    """Return the scores of the model against the scan's labels, and the check of the scan.

    `classes` gives the ids that the scan uses for the model's classes, if they differ.
    `joined` is as for `label_scan`.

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
    seen, as_labelled = select_points(scan, labeller.spec, coordinates)
    selection = PointSelection(coordinates, _list_own_noise_ids(classes, labeller.spec))
    if joined and selection.known_ids == set(as_labelled.known_ids).intersection(LAS_NOISE_IDS):
        check, predictions = joined()
    else:
        check, predictions = _classify_scan(seen, selection, labeller)
    chunk_scores, unselected = [], 0
    ground = find_ground_classes(labeller.spec.classes.id_lists, scan.summary.is_las)
    metres_per_unit = coordinates.metres_per_unit(scan.summary)
    with scan.open_spill() as spill:
        comparison = ground and TerrainComparison(ground, classes, spill)
        for (indices, _), chunk in zip(predictions, scan.iter_chunks("Comparing"), strict=True):
            labels = to_label_ids(chunk.fields[str(scan.summary.label_name)])
            truth, selected = classes.indices(labels), indices != IGNORED
            chunk_scores.append(Scores.from_indices(names, truth, indices, classes.sets))
            unselected += int(np.count_nonzero(~selected))
            if comparison:
                xyz = coordinates.to_z_up(chunk.xyz.compress(selected, axis=0)) * metres_per_unit
                comparison.add_points(xyz, labels[selected], truth[selected], indices[selected])
        terrain = comparison.compute_scores() if comparison else None
    scores, flagged = Scores.pool(chunk_scores), _count_flagged(seen, selection.known_ids)
    scored = scores.points + scores.shared_points
    if not scored:
        raise UnlabelledError(
            f"{scan.summary.name} has no point to score: those of the model's classes are "
            "withheld or have no position"
        )
    not_scored = {
        "withheld_or_noise": flagged,
        "no_position": unselected - flagged,
        "other_ids": len(scan) - unselected - scored,
    }
    return replace(scores, not_scored=not_scored, terrain=terrain), check


def _classify_scan(
    scan: ChunkedCloud,
    selection: PointSelection,
    labeller: Labeller,
    vegetation: VegetationSplit | None = None,
    kept: Iterable[KeptClasses] = (),
) -> tuple[ScanCheck, ChunkClasses]:
    """Return the check of a scan of any size, and a generator of each chunk's prediction.

    With `vegetation`, the indices are those of its classes, and `kept` may add to the ground.
    """
    # Only the size decides, so that a cloud in memory gets exactly the labels that its file would.
    if len(scan) <= reading.WHOLE_POINTS:
        check, labels = classify_cloud(scan.summary, selection, labeller)
        if vegetation is not None:
            rows, xyz = selection.select(scan.summary)
            metres = to_metres(xyz, selection.coordinates.metres_per_unit(scan.summary))
            marks = mark_kept_rows(next(iter(kept)), len(scan))[rows]
            labels.indices[rows] = vegetation.split_cloud(metres, labels.indices[rows], marks)
        return check, (chunk for chunk in [labels])
    metres_per_unit = selection.coordinates.metres_per_unit(scan.summary)
    stats, check = survey_scan(scan, selection, labeller.spec, labeller.tile_voxels)
    kept = kept if vegetation else ()
    return check, classify_chunks(scan, stats, metres_per_unit, labeller, vegetation, kept)


def survey_scan(
    scan: ChunkedCloud, selection: PointSelection, spec: SegmentSpec, tile_voxels: int
) -> tuple[ScanStats, ScanCheck]:
    """Return the statistics of a scan that is labelled in parts, and its check."""
    expected = len(scan) - _count_flagged(scan, selection.known_ids)
    stats = collect_stats(scan, selection, expected, spec, tile_voxels)
    return stats, _check_selection(scan.summary, stats.check_sample, stats.points, selection, spec)


def _check_selection(
    cloud: PointCloud, sample: np.ndarray, count: int, selection: PointSelection, spec: SegmentSpec
) -> ScanCheck:
    """Check the units and the up axis, on a sample of the `count` selected points with z up."""
    if selection.with_flagged:  # Noise must not cause a scan to be refused.
        sample, count = sample[:0], 0
    coordinates = selection.coordinates
    return check_scan(cloud, coordinates.from_z_up(sample), count, coordinates, spec)


def _fill_gaps(first: ChunkClasses, second: ChunkClasses) -> ChunkClasses:
    """Yield the predictions of `first`, with those of `second` in the rows that it left out."""
    with closing(first), closing(second):
        for labels, others in zip(first, second, strict=True):
            gaps = labels.indices == IGNORED
            labels.indices[gaps] = others.indices[gaps]
            labels.confidence[gaps] = others.confidence[gaps]
            yield labels


def _list_own_noise_ids(classes: Classes | LabelMap, spec: SegmentSpec) -> set[int]:
    """Return those of LAS's ids for noise that stand for an ordinary class in scored scans."""
    names = dict(enumerate(spec.classes.names))
    indices = classes.indices(np.array(LAS_NOISE_IDS)).tolist()
    return {
        label
        for label, index in zip(LAS_NOISE_IDS, indices, strict=True)
        if index != IGNORED and names.get(index) not in spec.supplier_classes
    }


def _count_flagged(scan: ChunkedCloud, known_ids: Collection[int]) -> int:
    chunks = iter_flag_chunks(scan)
    return sum(int(is_withheld_or_noise(chunk, known_ids).sum()) for chunk in chunks)
