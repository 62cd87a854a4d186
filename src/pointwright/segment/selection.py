"""Selecting the points of one class, by a scan's own labels or by a model's."""

from dataclasses import asdict, dataclass

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError
from pointwright.io.units import Coordinates
from pointwright.segment.model import SegmentModel


@dataclass(frozen=True)
class ClassSelection:
    """The class whose points are wanted, and the model that labels each cloud first, if any."""

    ids: tuple[int, ...]
    known_ids: tuple[int, ...]
    """The ids that the user's classes define, which must not be taken for LAS noise."""
    model: SegmentModel | None

    def compute_mask(self, cloud: PointCloud, coordinates: Coordinates) -> np.ndarray:
        """Return an (N,) mask of the class's points. Raise `DataError` if there are no labels."""
        if self.model is not None:  # A class that other software gave must not hide an object.
            cloud = self.model.segment(cloud, **asdict(coordinates), relabel_all=True)
        labels = cloud.labels
        if labels is None:
            raise DataError(
                f"{cloud.name} has no labels: run `segment` first, or add `segment_with=`"
            )
        return np.isin(labels, self.ids)
