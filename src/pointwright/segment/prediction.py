"""The rules for storing a model's labels in a scan, so that no label of the scan is lost.

- The labels that the scan had become `original_label`.
- The rows that `keeping.KeptRows` finds are left as they are.
- If the scan is an earlier result, its labels may have been corrected by hand. They are kept in
  `previous_label`.
"""

import logging
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple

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

log = logging.getLogger("pointwright")

# One model's confidence differs between devices by less than this.
_CONFIDENCE_TOLERANCE = 1e-3
_EXTRA_FIELDS = (CONFIDENCE, ORIGINAL_LABEL, PREVIOUS_LABEL, MODEL_LABEL)


class KeptClasses(NamedTuple):
    """The rows of one chunk that keep their class, and the id of each."""

    rows: np.ndarray
    ids: np.ndarray


NONE_KEPT = KeptClasses(np.empty(0, np.intp), np.empty(0, np.int64))


@dataclass
class PointCounts:
    """What became of a scan's rows. Each row is counted once."""

    classes: dict[str, int]
    """The number of points that the model gave each class."""
    kept_class: int = 0
    no_position: int = 0

    def add(self, indices: np.ndarray, kept_rows: np.ndarray) -> None:
        """Count rows with these (N,) class indices, of which some keep their own class."""
        labelled = np.delete(indices, kept_rows) if len(kept_rows) else indices
        self.kept_class += len(indices) - len(labelled)
        no_position, *by_class = np.bincount(labelled - IGNORED, minlength=len(self.classes) + 1)
        self.no_position += int(no_position)
        for name, count in zip(self.classes, by_class, strict=True):
            self.classes[name] += int(count)


def store_predictions(
    scan: ChunkedCloud,
    predictions: Iterable[tuple[np.ndarray, np.ndarray]],
    classes: Classes,
    kept: Iterable[KeptClasses] = (),
    *,
    extra_fields: bool = True,
) -> tuple[ChunkedCloud, PointCounts]:
    """Return the scan with its predictions, and the counts of what became of its rows.

    Args:
        predictions: each chunk's class indices and confidences.
        kept: each chunk's rows that keep their class, with a confidence of 0.
        extra_fields: whether the confidence and the earlier labels are stored beside the labels.
    """
    # The unlabelled id comes last, where the index IGNORED (-1) finds it.
    ids = np.array([*classes.written_ids, classes.unlabelled_id], np.int32)
    counts, earlier = PointCounts(dict.fromkeys(classes.names, 0)), find_prediction_field(scan)
    corrections = _Corrections(scan.summary, earlier) if earlier and extra_fields else None
    has_overlap = LAS_OVERLAP_ID not in list_replaceable_ids(classes) and _has_overlap_class(scan)

    def iter_labels() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        kept_of_chunks = iter(kept)
        for indices, confidence in predictions:
            rows, kept_ids = next(kept_of_chunks, NONE_KEPT)
            counts.add(indices, rows)
            labels = ids.take(indices)
            if len(rows):
                confidence = confidence.copy()
                labels[rows], confidence[rows] = kept_ids, 0
            yield labels, confidence

    def label_chunk(chunk: PointCloud, labels: np.ndarray, confidence: np.ndarray) -> PointCloud:
        source = chunk if earlier is None else _mark_as_prediction(chunk, earlier)
        result = apply_prediction(source, labels, confidence if extra_fields else None)
        if corrections is not None:
            corrections.add_fields(chunk, result)
        if has_overlap:
            _flag_overlap(chunk, result)
        return result

    result = scan.map_chunks(label_chunk, iter_labels())
    if corrections is not None:
        result = corrections.drop_unneeded_fields(result)
    return result, counts


def apply_prediction(
    cloud: PointCloud, labels: np.ndarray, confidence: np.ndarray | None
) -> PointCloud:
    """Return a cloud with these (N,) label ids and confidences. It shares the other arrays.

    The cloud's labels become `original_label`, unless that field exists or they are a prediction
    themselves. Without `confidence`, no field is added beside the labels, and those that an
    earlier run added are removed.
    """
    if labels.shape != (len(cloud),) or (confidence is not None and len(confidence) != len(cloud)):
        raise DataError(f"{cloud.name}: a prediction needs one label and confidence a point")
    # Every format can store the smallest type that holds the ids.
    dtype = choose_integer_type(int(labels.min(initial=0)), int(labels.max(initial=0)))

    fields = dict(cloud.fields)
    source, target = cloud.label_name, cloud.default_label_name
    is_first_run = not cloud.predicted and cloud.field(ORIGINAL_LABEL) is None
    if confidence is not None:
        if is_first_run and source is not None:
            fields[ORIGINAL_LABEL] = fields[source]
        for name in find_names(fields, [CONFIDENCE]):
            earlier = fields.pop(name)
            if is_first_run or earlier.dtype.kind != "f":  # Some scanners record their own.
                fields[make_unique_name(f"original_{name}", fields)] = earlier
    elif not is_first_run:
        for name in find_names(fields, _EXTRA_FIELDS):
            if normalise_name(name) != CONFIDENCE or fields[name].dtype.kind == "f":
                del fields[name]
    replaced = source if source and normalise_name(source) == target else None
    fields = replace_labels(fields, target, labels.astype(dtype, copy=False), replaced)
    if confidence is not None:
        fields[CONFIDENCE] = confidence.astype(np.float32, copy=False)

    result = copy(cloud)
    result.fields, result.label_field, result.predicted = fields, target, True
    return result


def keeps_class(cloud: PointCloud, known_ids: Iterable[int]) -> np.ndarray:
    """Return (N,) whether a prediction leaves each point's class as it is.

    In LAS that holds for withheld points, and for classes above 1 that are neither in `known_ids`
    nor overlap. In other formats it holds for no point.
    """
    if not has_las_classes(cloud):
        return np.zeros(len(cloud), bool)
    classes = np.ascontiguousarray(cloud.fields[LAS_LABEL])
    is_kept = classes > 1
    for known in {*known_ids, LAS_OVERLAP_ID}:
        is_kept &= classes != int(known)
    return np.asarray(is_kept | cloud.withheld)


def list_replaceable_ids(classes: Classes) -> list[int]:
    """Return the ids that a model may have written, and so may replace."""
    return [*classes.known_ids, classes.unlabelled_id]


def all_kept_error(name: str) -> DataError:
    """Return the error for a scan in which no point may be labelled."""
    return DataError(
        f"no point of {name} would be labelled, since each is withheld or has a class that the "
        "model does not replace; add `relabel_all=True` to label them"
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


def _mark_as_prediction(chunk: PointCloud, label_name: str) -> PointCloud:
    """Return the chunk marked as a result, so its labels do not become `original_label`."""
    marked = copy(chunk)
    marked.label_field, marked.predicted = label_name, True
    return marked


def has_las_classes(cloud: PointCloud) -> bool:
    """Return whether the cloud's classes follow the conventions of LAS."""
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
    if not has_las_classes(scan.summary):
        return False
    return any((classes == LAS_OVERLAP_ID).any() for classes in scan.iter_field(LAS_LABEL))


def _flag_overlap(chunk: PointCloud, result: PointCloud) -> None:
    """Set the overlap flag in `result` on the points whose class in `chunk` was LAS's overlap."""
    name = next(iter(find_names(chunk.fields, [OVERLAP])), OVERLAP)
    flags = chunk.fields[name].copy() if name in chunk.fields else np.zeros(len(chunk), np.uint8)
    flags[chunk.fields[LAS_LABEL] == LAS_OVERLAP_ID] = 1
    result.fields[name] = flags
