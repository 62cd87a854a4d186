"""Which points of a session's LAS scans keep the class that they have.

Withheld points and noise do. With a starting model, so do the classes that `segment` would keep,
until a point of such a class is marked or a new class takes its id. A marked point never does.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.fields import LAS_LABEL, LAS_NOISE_IDS
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.units import Coordinates
from pointwright.segment.keeping import select_points
from pointwright.segment.marks import RowMarks
from pointwright.segment.prediction import has_las_classes, keeps_class
from pointwright.segment.spec import SegmentSpec


class LasClasses:
    """The classes that these scans came with. `start` is the starting model, if there is one."""

    def __init__(
        self, scans: Sequence[PointCloud], start: SegmentSpec | None, coordinates: Coordinates
    ) -> None:
        self._scans, self._start, self._coordinates = scans, start, coordinates
        self._kept: dict[int, tuple[set[int], np.ndarray]] = {}

    @cached_property
    def ids(self) -> set[int] | None:
        """The classes that occur, or None if no scan is LAS."""
        if not any(cloud.is_las for cloud in self._scans):
            return None
        columns = (cloud.fields[LAS_LABEL] for cloud in self._scans if has_las_classes(cloud))
        return {int(label) for column in columns for label in np.unique(column)}

    def find_kept(self, scan: int, marks: Sequence[RowMarks], new_ids: Iterable[int]) -> np.ndarray:
        """Return (N,) whether each row of a scan keeps its class unless it is marked."""
        cloud, replaced = self._scans[scan], set(self.ids or ()).difference(LAS_NOISE_IDS)
        if self._start is not None:
            taught = set(new_ids)
            for other, own in zip(self._scans, marks, strict=True):
                if has_las_classes(other):
                    taught.update(np.unique(other.fields[LAS_LABEL][own.rows]).tolist())
            replaced &= taught
        if scan not in self._kept or self._kept[scan][0] != replaced:
            model_ids: Collection[int] = ()
            if self._start is not None:
                seen, selection = select_points(ChunkedCloud(cloud), self._start, self._coordinates)
                cloud, model_ids = seen.summary, selection.known_ids
            self._kept[scan] = replaced, keeps_class(cloud, replaced.union(model_ids))
        return self._kept[scan][1]
