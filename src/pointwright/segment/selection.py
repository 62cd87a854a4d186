"""The points of a scan that a network is shown."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from pointwright import fields as usual
from pointwright.cloud import PointCloud
from pointwright.io.scan import Scan
from pointwright.io.units import Coordinates
from pointwright.valid import located_rows, usable_rows


@dataclass(frozen=True)
class Selection:
    """Chooses the rows that steer a prediction, and rotates them so that z is up.

    Attributes:
        known_ids: the ids that have a meaning, and so are not LAS's noise.
        with_flagged: whether withheld points and noise are chosen too.
    """

    coordinates: Coordinates
    known_ids: Collection[int]
    with_flagged: bool = False

    def points(self, cloud: PointCloud, count: int) -> tuple[np.ndarray | slice, np.ndarray]:
        """Return the chosen rows among the first `count`, and their (N, 3) positions."""
        own = cloud.view(slice(count))
        rows = located_rows(own.xyz) if self.with_flagged else usable_rows(own, self.known_ids)
        rows = slice(count) if isinstance(rows, slice) else rows
        return rows, self.coordinates.to_z_up(cloud.xyz[rows])


def flag_parts(scan: Scan) -> Iterator[PointCloud]:
    """Yield each part with only its classes and withheld flags, which is quick for a large scan."""
    wanted = [usual.LAS_LABEL, usual.ORIGINAL_LABEL] if scan.outline.is_las else []
    names = usual.matching(scan.outline.fields, [usual.WITHHELD, *wanted])
    for columns in zip(*map(scan.field, names), strict=True):
        no_positions = np.empty((len(columns[0]), 0))
        yield scan.outline.with_arrays(no_positions, dict(zip(names, columns, strict=True)))
