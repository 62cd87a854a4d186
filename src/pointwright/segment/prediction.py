"""The rules for storing a model's labels in a scan, so that no label of the scan is lost.

- The labels that the scan had become `original_label`.
- In LAS, withheld points and classes that the model does not know are left as they are.
- If the scan is an earlier result, its labels may have been corrected by hand. They are kept in
  `previous_label`.
"""

import logging
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError
from pointwright.fields import (
    CONFIDENCE,
    LABEL,
    LAS_LABEL,
    LAS_OVERLAP_ID,
    MODEL_LABEL,
    ORIGINAL_LABEL,
    OVERLAP,
    PREVIOUS_LABEL,
    choose_integer_type,
    find_names,
    is_blank,
    make_unique_name,
    normalise_name,
    replace_labels,
)
from pointwright.io.chunked import ChunkedCloud
from pointwright.segment.classes import IGNORED, MAX_CLASSES, Classes
from pointwright.segment.inputs import iter_flag_chunks

log = logging.getLogger("pointwright")

# One model's confidence differs between devices by less than this.
_CONFIDENCE_TOLERANCE = 1e-3


@dataclass
class PointCounts:
    """What became of a scan's rows. Each row is counted once."""

    classes: dict[str, int]
    """The number of points that the model gave each class."""
    kept_class: int = 0
    no_position: int = 0

    def add(self, indices: np.ndarray, is_kept: np.ndarray) -> None:
        """Count rows with these (N,) class indices, of which some keep their own class."""
        labelled = indices[~is_kept] if is_kept.any() else indices
        self.kept_class += len(indices) - len(labelled)
        no_position, *by_class = np.bincount(labelled - IGNORED, minlength=len(self.classes) + 1)
        self.no_position += int(no_position)
        for name, count in zip(self.classes, by_class, strict=True):
            self.classes[name] += int(count)


def store_predictions(
    scan: ChunkedCloud,
    predictions: Iterable[tuple[np.ndarray, np.ndarray]],
    classes: Classes,
    relabel_all: bool,
) -> tuple[ChunkedCloud, PointCounts]:
    """Return the scan with its predictions, and the counts of what became of its rows.

    `predictions` gives each chunk's class indices and confidences.
    """
    # The unlabelled id comes last, where the index IGNORED (-1) finds it.
    ids = np.array([*classes.written_ids, classes.unlabelled_id], np.int32)
    known_ids, counts = list_replaceable_ids(classes), PointCounts(dict.fromkeys(classes.names, 0))
    earlier = find_prediction_field(scan)
    corrections = None if earlier is None else _Corrections(scan.summary, earlier)
    has_overlap = LAS_OVERLAP_ID not in known_ids and _has_overlap_class(scan)

    def count_predictions() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for flags, (indices, confidence) in zip(iter_flag_chunks(scan), predictions, strict=True):
            is_kept = np.zeros(len(flags), bool) if relabel_all else keeps_class(flags, known_ids)
            counts.add(indices, is_kept)
            yield indices, confidence

    def label_chunk(chunk: PointCloud, indices: np.ndarray, confidence: np.ndarray) -> PointCloud:
        source = chunk if corrections is None else corrections.mark_as_prediction(chunk)
        result = apply_prediction(source, ids.take(indices), confidence, known_ids, relabel_all)
        if corrections is not None:
            corrections.add_fields(chunk, result)
        if has_overlap:
            _flag_overlap(chunk, result)
        return result

    result = scan.map_chunks(label_chunk, count_predictions())
    if corrections is not None:
        result = corrections.drop_unneeded_fields(result)
    return result, counts


def apply_prediction(
    cloud: PointCloud,
    labels: np.ndarray,
    confidence: np.ndarray,
    known_ids: Iterable[int],
    relabel_all: bool = False,
) -> PointCloud:
    """Return a cloud with these (N,) label ids and confidences. It shares the other arrays.

    The cloud's labels become `original_label`, unless that field exists or they are a prediction
    themselves. The points of `keeps_class` keep their class, with a confidence of 0, unless
    `relabel_all` is set.
    """
    if labels.shape != (len(cloud),) or confidence.shape != (len(cloud),):
        raise DataError(f"{cloud.name}: a prediction needs one label and confidence a point")
    confidence = confidence.astype(np.float32, copy=False)
    if not relabel_all and (is_kept := keeps_class(cloud, known_ids)).any():
        labels = np.where(is_kept, cloud.fields[LAS_LABEL], labels)
        confidence = np.where(is_kept, np.float32(0), confidence)
    # Every format can store the smallest type that holds the ids.
    dtype = choose_integer_type(int(labels.min(initial=0)), int(labels.max(initial=0)))

    fields = dict(cloud.fields)
    source, target = cloud.label_name, cloud.default_label_name
    is_first_run = not cloud.predicted and cloud.field(ORIGINAL_LABEL) is None
    if is_first_run and source is not None:
        fields[ORIGINAL_LABEL] = fields[source]
    for name in find_names(fields, [CONFIDENCE]):
        earlier = fields.pop(name)
        if is_first_run or earlier.dtype.kind != "f":  # Some scanners record their own.
            fields[make_unique_name(f"original_{name}", fields)] = earlier
    replaced = source if source and normalise_name(source) == target else None
    fields = replace_labels(fields, target, labels.astype(dtype, copy=False), replaced)
    fields[CONFIDENCE] = confidence

    result = copy(cloud)
    result.fields, result.label_field, result.predicted = fields, target, True
    return result


def keeps_class(cloud: PointCloud, known_ids: Iterable[int]) -> np.ndarray:
    """Return (N,) whether a prediction leaves each point's class as it is.

    In LAS that holds for withheld points, and for classes above 1 that are neither in `known_ids`
    nor overlap. In other formats it holds for no point.
    """
    if not _has_las_classes(cloud):
        return np.zeros(len(cloud), bool)
    classes = np.ascontiguousarray(cloud.fields[LAS_LABEL])
    is_kept = classes > 1
    for known in {*known_ids, LAS_OVERLAP_ID}:
        is_kept &= classes != int(known)
    return np.asarray(is_kept | cloud.withheld)


def list_replaceable_ids(classes: Classes) -> list[int]:
    """Return the ids that a model may have written, and so may replace."""
    return [*classes.known_ids, classes.unlabelled_id]


def refuse_if_all_kept(scan: ChunkedCloud, classes: Classes) -> None:
    """Raise `DataError` if every point of a LAS scan would keep its class."""
    if not len(scan) or not _has_las_classes(scan.summary):
        return
    known_ids = list_replaceable_ids(classes)
    if all(keeps_class(chunk, known_ids).all() for chunk in iter_flag_chunks(scan)):
        raise all_kept_error(scan.summary.name)


def all_kept_error(name: str) -> DataError:
    """Return the error for a scan in which no point may be labelled."""
    return DataError(
        f"no point of {name} would be labelled, since each is withheld or has a class that the "
        "model does not know; add `relabel_all=True` to label them"
    )


def find_prediction_field(scan: ChunkedCloud) -> str | None:
    """Return the name of the field that holds an earlier run's labels, if the scan is a result.

    A result has `original_label`, unless its input had no labels. It is then recognised by its
    `confidence`, which holds the probabilities of winning classes.
    """
    cloud = copy(scan.summary)
    cloud.label_field = None
    name = cloud.label_name
    if name is None or not find_names([name], [LABEL, LAS_LABEL]):
        return None
    if cloud.predicted or find_names(cloud.fields, [ORIGINAL_LABEL, MODEL_LABEL]):
        return name
    is_named_as_truth = scan.summary.label_field is not None and scan.summary.label_name == name
    return name if not is_named_as_truth and _has_model_confidence(scan) else None


def labels_are_predicted(scan: ChunkedCloud) -> bool:
    """Return whether the labels that would serve as the truth were written by a model."""
    cloud = scan.summary
    if cloud.confidence is None or (cloud.label_field is not None and not cloud.predicted):
        return False
    return find_prediction_field(scan) is not None


def has_original_labels(cloud: PointCloud) -> bool:
    """Return whether the input of a result had been labelled."""
    original = cloud.field(ORIGINAL_LABEL)
    return original is not None and not is_blank(original)


class _Corrections:
    """Keeps the labels of an earlier result, which may have been corrected, in `previous_label`.

    A first result does not show which labels were corrected, so all of them are kept. The new
    prediction is then also stored as `model_label`, and later runs take only what differs from it.
    """

    def __init__(self, summary: PointCloud, label_name: str) -> None:
        self._label_name = label_name
        self._is_tracked = all(
            summary.field(name) is not None for name in (PREVIOUS_LABEL, MODEL_LABEL)
        )
        # Without these signs the confidence may be a scanner's own, which must not be lost.
        self._is_surely_result = (
            summary.predicted or self._is_tracked or summary.field(ORIGINAL_LABEL) is not None
        )
        self._labels_differ = self._confidence_differs = False
        self._confidence_copy: str | None = None
        self._renamed: dict[str, str] = {}

    def mark_as_prediction(self, chunk: PointCloud) -> PointCloud:
        """Return the chunk marked as a result, so its labels do not become `original_label`."""
        marked = copy(chunk)
        marked.label_field, marked.predicted = self._label_name, True
        return marked

    def add_fields(self, chunk: PointCloud, result: PointCloud) -> None:
        """Add the fields that hold the chunk's earlier labels and confidence to its `result`."""
        before, after = chunk.fields[self._label_name], result.fields[str(result.label_field)]
        self._labels_differ |= not np.array_equal(before, after)
        fields, names = result.fields, (PREVIOUS_LABEL, MODEL_LABEL)
        if self._is_tracked:
            previous, predicted = (fields.pop(find_names(fields, [name])[0]) for name in names)
            before = np.where(before != predicted, before, previous)
        else:
            for name in find_names(fields, names):
                self._renamed[name] = make_unique_name(f"original_{name}", fields)
                fields[self._renamed[name]] = fields.pop(name)
        fields[PREVIOUS_LABEL], fields[MODEL_LABEL] = before, after.copy()
        if not self._is_surely_result and (earlier := chunk.confidence) is not None:
            gap = np.abs(earlier - fields[CONFIDENCE])
            self._confidence_differs |= bool((gap > _CONFIDENCE_TOLERANCE).any())
            self._confidence_copy = make_unique_name(f"original_{CONFIDENCE}", fields)
            fields[self._confidence_copy] = earlier

    def drop_unneeded_fields(self, result: ChunkedCloud) -> ChunkedCloud:
        """Return the result without the added fields that, over all chunks, hold nothing new."""
        unneeded = []
        if self._confidence_copy is not None and not self._confidence_differs:
            unneeded.append(self._confidence_copy)
        former_names = {}
        if self._is_tracked or self._labels_differ or self._confidence_differs:
            log.info(
                "A scan had been labelled by a model before. Those labels, with any corrections, "
                "are kept as '%s'.",
                PREVIOUS_LABEL,
            )
        else:
            unneeded += [PREVIOUS_LABEL, MODEL_LABEL]
            former_names = {new: old for old, new in self._renamed.items()}

        def drop_fields(chunk: PointCloud) -> PointCloud:
            needed = (name for name in chunk.fields if name not in unneeded)
            fields = {former_names.get(name, name): chunk.fields[name] for name in needed}
            return chunk.with_arrays(chunk.xyz, fields)

        return result.map_chunks(drop_fields) if unneeded else result


def _has_las_classes(cloud: PointCloud) -> bool:
    return cloud.is_las and LAS_LABEL in cloud.fields


def _has_model_confidence(scan: ChunkedCloud) -> bool:
    """Return whether `confidence` varies, and each value is 0 or could be a winning probability."""
    extremes = scan.summary.confidence
    if extremes is None or extremes.dtype.kind != "f" or not len(extremes):
        return False
    if not 0 <= extremes.min() < extremes.max() <= 1:
        return False
    chunks = scan.iter_field(find_names(scan.summary.fields, [CONFIDENCE])[0])
    return not any(((values > 0) & (values < 1 / MAX_CLASSES)).any() for values in chunks)


def _has_overlap_class(scan: ChunkedCloud) -> bool:
    if not _has_las_classes(scan.summary):
        return False
    return any((classes == LAS_OVERLAP_ID).any() for classes in scan.iter_field(LAS_LABEL))


def _flag_overlap(chunk: PointCloud, result: PointCloud) -> None:
    """Set the overlap flag in `result` on the points whose class in `chunk` was LAS's overlap."""
    name = next(iter(find_names(chunk.fields, [OVERLAP])), OVERLAP)
    flags = chunk.fields[name].copy() if name in chunk.fields else np.zeros(len(chunk), np.uint8)
    flags[chunk.fields[LAS_LABEL] == LAS_OVERLAP_ID] = 1
    result.fields[name] = flags
