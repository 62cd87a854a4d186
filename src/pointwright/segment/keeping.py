"""Which rows of a scan keep the class that they have, and which rows the model may look at.

- In LAS, withheld points and classes that the model does not know are kept.
- So are the model's `supplier_classes`, except where an earlier run predicted them.
- In any format, the ids of `keep=` are kept.
"""

from collections.abc import Iterable, Iterator
from copy import copy

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.fields import LAS_LABEL, MODEL_LABEL, to_label_ids
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.units import Coordinates
from pointwright.segment.inputs import PointSelection, iter_flag_chunks
from pointwright.segment.label_options import LabelOptions
from pointwright.segment.prediction import (
    KeptClasses,
    find_prediction_field,
    has_las_classes,
    keeps_class,
    list_replaceable_ids,
)
from pointwright.segment.spec import SegmentSpec
from pointwright.valid import is_withheld_or_noise

_LAS_UNCLASSIFIED_ID = 1


class KeptRows:
    """The rows of one scan that keep their class. They are found once, and stored as bits.

    Attributes:
        are_all_protected: whether every row would be kept even without `keep=`.
        needs_flagged_pass: whether any withheld point or noise is to get a label.
    """

    def __init__(
        self,
        scan: ChunkedCloud,
        seen: ChunkedCloud,
        known_ids: Iterable[int],
        options: LabelOptions,
    ) -> None:
        """Find the rows. `seen` and `known_ids` come from `select_points`."""
        known_ids = list(known_ids)
        self._scan, self._keep = scan, options.keep
        self._label_name = scan.summary.label_name if options.keep else None
        self._bits: list[tuple[np.ndarray, int]] = []
        self.are_all_protected, self.needs_flagged_pass = len(scan) > 0, False
        labels = scan.iter_field(self._label_name) if self._label_name else None
        for flags in iter_flag_chunks(seen):
            is_kept = (
                np.zeros(len(flags), bool) if options.relabel_all else keeps_class(flags, known_ids)
            )
            self.are_all_protected &= bool(is_kept.all())
            if labels is not None:
                is_kept |= np.isin(to_label_ids(next(labels)), self._keep)
            self.needs_flagged_pass |= not is_kept[is_withheld_or_noise(flags, known_ids)].all()
            self._bits.append((np.packbits(is_kept), len(is_kept)))

    def __iter__(self) -> Iterator[KeptClasses]:
        """Yield the kept rows of each chunk, and their ids."""
        is_las = has_las_classes(self._scan.summary)
        names = [name for name in (self._label_name, LAS_LABEL if is_las else None) if name]
        for (bits, count), chunk in zip(self._bits, self._scan.iter_fields(names), strict=True):
            rows = np.flatnonzero(np.unpackbits(bits, count=count).view(bool))
            ids = np.empty(0, np.int64)
            if len(rows):
                # The two fields differ only if `label_field=` names another than LAS's own.
                chosen, usual = (to_label_ids(chunk.fields[names[i]][rows]) for i in (0, -1))
                ids = np.where(np.isin(chosen, self._keep), chosen, usual)
            yield KeptClasses(rows, ids)


def select_points(
    scan: ChunkedCloud, spec: SegmentSpec, coordinates: Coordinates
) -> tuple[ChunkedCloud, PointSelection]:
    """Return the scan as the model is to see it, and the selection of its usable points."""
    known_ids = set(list_replaceable_ids(spec.classes)).difference(spec.supplier_ids)
    return clear_predicted_classes(scan, spec), PointSelection(coordinates, known_ids)


def clear_predicted_classes(scan: ChunkedCloud, spec: SegmentSpec) -> ChunkedCloud:
    """Return the scan without the supplier classes that an earlier run predicted.

    A point that kept its class has a confidence of 0, so one with a higher confidence was
    predicted, unless `model_label` shows that it has been corrected since.
    """
    summary = scan.summary
    if not (spec.supplier_ids and has_las_classes(summary)) or summary.confidence is None:
        return scan
    if find_prediction_field(scan) != LAS_LABEL:
        return scan

    def clear_chunk(chunk: PointCloud) -> PointCloud:
        classes, confidence = chunk.fields[LAS_LABEL], np.asarray(chunk.confidence)
        is_predicted = np.isin(classes, spec.supplier_ids) & (confidence > 0)
        if (predicted := chunk.field(MODEL_LABEL)) is not None:
            is_predicted &= classes == predicted
        cleared = copy(chunk)
        cleared.fields = chunk.fields | {
            LAS_LABEL: np.where(is_predicted, _LAS_UNCLASSIFIED_ID, classes)
        }
        return cleared

    return scan.map_chunks(clear_chunk)
