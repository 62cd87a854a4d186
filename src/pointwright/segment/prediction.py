"""Writing a model's labels into a scan, without losing the labels that the scan holds."""

import logging
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass

import numpy as np

from pointwright import fields as usual
from pointwright.cloud import PointCloud
from pointwright.errors import DataError
from pointwright.io.chunked import ChunkedCloud
from pointwright.segment.classes import IGNORED, MAX_CLASSES, Classes
from pointwright.segment.inputs import iter_flag_chunks

log = logging.getLogger("pointwright")

# A model's confidence on another device differs from this one's by less than this.
_SAME_CONFIDENCE = 1e-3


@dataclass
class PointCounts:
    """What became of a scan's rows. Each row is counted once."""

    classes: dict[str, int]  # The points that the model gave each class.
    kept_class: int = 0
    no_position: int = 0


def prediction_field(scan: ChunkedCloud) -> str | None:
    """Return the name of the field that holds an earlier run's labels, if the scan is a result.

    A result has `original_label`, unless its input had no labels. It is then known by its
    `confidence`, which holds the probabilities of winning classes.
    """
    cloud = _with_usual_labels(scan.outline)
    name = cloud.label_name
    if name is None or not usual.find_names([name], [usual.LABEL, usual.LAS_LABEL]):
        return None
    if cloud.predicted or usual.find_names(cloud.fields, [usual.ORIGINAL_LABEL, usual.MODEL_LABEL]):
        return name
    named_as_truth = scan.outline.label_field is not None and scan.outline.label_name == name
    return name if not named_as_truth and _has_model_confidence(scan) else None


def labels_are_predicted(scan: ChunkedCloud) -> bool:
    """Return whether the labels that would serve as the truth were written by a model."""
    cloud = scan.outline
    if cloud.confidence is None or (cloud.label_field is not None and not cloud.predicted):
        return False
    return prediction_field(scan) is not None


def has_original_labels(cloud: PointCloud) -> bool:
    """Return whether a result's input had been labelled."""
    original = cloud.field(usual.ORIGINAL_LABEL)
    return original is not None and not usual.is_blank(original)


def refuse_if_all_kept(scan: ChunkedCloud, classes: Classes) -> None:
    """Raise `DataError` if every point of a LAS scan would keep its class."""
    known = meaningful_ids(classes)
    may_keep = len(scan) and scan.outline.is_las and usual.LAS_LABEL in scan.outline.fields
    if may_keep and all(part.keeps_class(known).all() for part in iter_flag_chunks(scan)):
        raise all_kept_error(scan.outline.name)


def all_kept_error(name: str) -> DataError:
    """Return the error for a scan in which no point may be labelled."""
    return DataError(
        f"no point of {name} would be labelled, since each is withheld or has a class that the "
        "model does not know; add --relabel-all to label them"
    )


def meaningful_ids(classes: Classes) -> list[int]:
    """Return the ids that a model may have written, and so may replace."""
    return [*classes.known_ids, classes.unlabelled_id]


def store_predictions(
    scan: ChunkedCloud,
    found: Iterator[tuple[np.ndarray, np.ndarray]],
    classes: Classes,
    relabel_all: bool,
) -> tuple[ChunkedCloud, PointCounts]:
    """Return the scan with its predictions, and the counts of what became of its rows.

    `found` gives each part's class indices and confidences.
    """
    # The unlabelled id comes last, where the index IGNORED finds it.
    ids = np.array([*classes.written_ids, classes.unlabelled_id], np.int32)
    known, counts = meaningful_ids(classes), PointCounts(dict.fromkeys(classes.names, 0))
    earlier = prediction_field(scan)
    corrections = None if earlier is None else _Corrections(scan.outline, earlier)
    has_overlap = usual.LAS_OVERLAP_ID not in known and _has_overlap_class(scan)

    def label_part(part: PointCloud) -> PointCloud:
        indices, confidence = next(found)
        count = len(indices)
        kept = np.zeros(count, bool) if relabel_all else part.keeps_class(known)[:count]
        _add_counts(counts, indices, kept)
        if extreme_rows := len(part) - count:
            indices, confidence = (np.pad(a, (0, extreme_rows)) for a in (indices, confidence))
        source = part if corrections is None else corrections.as_prediction(part)
        result = source.with_prediction(ids.take(indices), confidence, known, relabel_all)
        if corrections is not None:
            corrections.keep(part, result, count)
        if has_overlap:
            _flag_overlap(part, result)
        return result

    result = scan.changed(label_part)
    if corrections is not None:
        result = corrections.finish(result)
    return result, counts


class _Corrections:
    """Keeps the labels of an earlier result, which may have been corrected, in `previous_label`.

    A first result does not show which labels were corrected, so all of them are kept. The new
    prediction is then also stored as `model_label`, and later runs take only what differs from it.
    """

    def __init__(self, outline: PointCloud, label_name: str) -> None:
        self._label_name = label_name
        self._is_tracked = all(
            outline.field(name) is not None for name in (usual.PREVIOUS_LABEL, usual.MODEL_LABEL)
        )
        # Without these signs the confidence may be a scanner's own, which must not be lost.
        self._is_certain = (
            outline.predicted or self._is_tracked or outline.field(usual.ORIGINAL_LABEL) is not None
        )
        self._labels_differ = self._confidence_differs = False
        self._saved_confidence: list[str] = []
        self._displaced: dict[str, str] = {}

    def as_prediction(self, part: PointCloud) -> PointCloud:
        """Return the part marked as a result, so that its labels do not become `original_label`."""
        marked = copy(part)
        marked.label_field, marked.predicted = self._label_name, True
        return marked

    def keep(self, part: PointCloud, result: PointCloud, count: int) -> None:
        """Add the fields that hold the corrections to `result`. Its own rows number `count`."""
        before, after = part.fields[self._label_name], result.fields[str(result.label_field)]
        self._labels_differ |= not np.array_equal(before[:count], after[:count])
        fields, names = result.fields, (usual.PREVIOUS_LABEL, usual.MODEL_LABEL)
        present = usual.find_names(fields, names)
        if self._is_tracked:
            previous, predicted = (fields.pop(usual.find_names(fields, [n])[0]) for n in names)
            before = np.where(before != predicted, before, previous)
        else:
            for name in present:
                self._displaced[name] = usual.make_unique_name(f"original_{name}", fields)
                fields[self._displaced[name]] = fields.pop(name)
        fields[usual.PREVIOUS_LABEL], fields[usual.MODEL_LABEL] = before, after.copy()
        if not self._is_certain and (earlier := part.confidence) is not None:
            gap = np.abs(earlier[:count] - fields[usual.CONFIDENCE][:count])
            self._confidence_differs |= bool((gap > _SAME_CONFIDENCE).any())
            self._saved_confidence = [
                usual.make_unique_name(f"original_{usual.CONFIDENCE}", fields)
            ]
            fields[self._saved_confidence[0]] = earlier

    def finish(self, result: ChunkedCloud) -> ChunkedCloud:
        """Return the result without those of the added fields that turned out to hold nothing."""
        unneeded = [] if self._confidence_differs else list(self._saved_confidence)
        former_names = {}
        if self._is_tracked or self._labels_differ or self._confidence_differs:
            log.info(
                "A scan had been labelled by a model before. Those labels, with any corrections, "
                "are kept as '%s'.",
                usual.PREVIOUS_LABEL,
            )
        else:
            unneeded += [usual.PREVIOUS_LABEL, usual.MODEL_LABEL]
            former_names = {new: old for old, new in self._displaced.items()}

        def drop_fields(part: PointCloud) -> PointCloud:
            needed = (name for name in part.fields if name not in unneeded)
            fields = {former_names.get(name, name): part.fields[name] for name in needed}
            return part.with_arrays(part.xyz, fields)

        return result.changed(drop_fields) if unneeded else result


def _with_usual_labels(cloud: PointCloud) -> PointCloud:
    result = copy(cloud)
    result.label_field = None
    return result


def _has_model_confidence(scan: ChunkedCloud) -> bool:
    """Return whether `confidence` varies, and each value is 0 or could be a winning probability."""
    extremes = scan.outline.confidence
    if extremes is None or extremes.dtype.kind != "f" or not len(extremes):
        return False
    if not 0 <= extremes.min() < extremes.max() <= 1:
        return False
    parts = scan.field(usual.find_names(scan.outline.fields, [usual.CONFIDENCE])[0])
    return not any(((values > 0) & (values < 1 / MAX_CLASSES)).any() for values in parts)


def _has_overlap_class(scan: ChunkedCloud) -> bool:
    if not scan.outline.is_las or usual.LAS_LABEL not in scan.outline.fields:
        return False
    return any((classes == usual.LAS_OVERLAP_ID).any() for classes in scan.field(usual.LAS_LABEL))


def _flag_overlap(part: PointCloud, result: PointCloud) -> None:
    """Set the overlap flag in `result` on the points whose class in `part` was LAS's overlap."""
    name = next(iter(usual.find_names(part.fields, [usual.OVERLAP])), usual.OVERLAP)
    flags = part.fields[name].copy() if name in part.fields else np.zeros(len(part), np.uint8)
    flags[part.fields[usual.LAS_LABEL] == usual.LAS_OVERLAP_ID] = 1
    result.fields[name] = flags


def _add_counts(counts: PointCounts, indices: np.ndarray, kept: np.ndarray) -> None:
    labelled = indices[~kept] if kept.any() else indices
    counts.kept_class += len(indices) - len(labelled)
    no_position, *by_class = np.bincount(labelled - IGNORED, minlength=len(counts.classes) + 1)
    counts.no_position += int(no_position)
    for name, count in zip(counts.classes, by_class, strict=True):
        counts.classes[name] += int(count)
