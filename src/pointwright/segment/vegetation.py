"""Splitting vegetation into ASPRS's low, medium and high classes, by height above the ground."""

import logging
from dataclasses import dataclass

import numpy as np

from pointwright.errors import UsageError
from pointwright.segment.classes import Classes
from pointwright.segment.prediction import KeptClasses

log = logging.getLogger("pointwright")

GROUND_MARGIN_M = 128.0
"""How far beyond a block of a large scan its ground is looked for."""

_GROUND_ID = 2
_LAYER_IDS = {"low_vegetation": 3, "medium_vegetation": 4, "high_vegetation": 5}
# One ground point in each square of this side is triangulated, which bounds the time.
_GROUND_SQUARE_M = 0.5
_MAX_COORDINATE = 1e12
_FREE, _KEPT_GROUND, _KEPT_OTHER = range(3)


@dataclass(frozen=True)
class VegetationSplit:
    """Two heights in metres, and where ground and vegetation are among a model's classes.

    Attributes:
        classes: the model's classes, with the three layers in the place of vegetation.
    """

    heights: tuple[float, float]
    ground_index: int
    vegetation_index: int
    classes: Classes

    def find_ground(self, metres: np.ndarray, indices: np.ndarray, marks: np.ndarray) -> np.ndarray:
        """Return a thinned (G, 3) choice of those points that end up as ground.

        The N points have these positions, predicted class indices and `mark_kept_rows`.
        """
        is_predicted = (marks == _FREE) & (indices == self.ground_index)
        return thin_ground(metres[is_predicted | (marks == _KEPT_GROUND)])

    def split_classes(
        self, metres: np.ndarray, indices: np.ndarray, ground: np.ndarray
    ) -> np.ndarray:
        """Return the points' int16 indices in `classes`, by their heights above a TIN of `ground`.

        A point exactly at one of the heights belongs to the layer above it.
        """
        from pointwright.geometry.surface import TerrainSurface  # It is slow to load.

        result = indices.astype(np.int16)
        result[indices > self.vegetation_index] += len(_LAYER_IDS) - 1
        rows = np.flatnonzero(indices == self.vegetation_index)
        if len(rows):
            if not len(ground):
                log.warning("Some vegetation has no ground near it, so it is called high (5).")
            heights = TerrainSurface(ground).measure_heights_above(metres[rows])
            # NaN, for no ground, sorts last.
            result[rows] += np.searchsorted(self.heights, heights, side="right")
        return result

    def split_cloud(self, metres: np.ndarray, indices: np.ndarray, marks: np.ndarray) -> np.ndarray:
        """Return `split_classes` of points that have no ground but their own."""
        return self.split_classes(metres, indices, self.find_ground(metres, indices, marks))


def plan_vegetation_split(
    classes: Classes, heights: tuple[float, float] | None
) -> VegetationSplit | None:
    """Return the split for a model's classes, or None without heights.

    Raises:
        UsageError: if the model lacks ASPRS's ground, or one class for all vegetation.
    """
    if heights is None:
        return None
    layer_ids = set(_LAYER_IDS.values())
    owners = [index for index, ids in enumerate(classes.ids) if layer_ids.intersection(ids)]
    # An id alone proves nothing, since a user's classes may be numbered from 1 up.
    has_vegetation = len(owners) == 1 and (
        layer_ids.issubset(classes.ids[owners[0]])
        or classes.names[owners[0]].casefold() == "vegetation"
    )
    if not has_vegetation or _GROUND_ID not in classes.written_ids:
        raise UsageError(
            "`vegetation_heights=` needs a model with ground as id 2 and one class for the ids "
            "3, 4 and 5, as `aerial` has; leave it out, or use such a model"
        )
    listed = list(classes.id_lists.items())
    listed[owners[0] : owners[0] + 1] = [(name, (label,)) for name, label in _LAYER_IDS.items()]
    split = Classes.from_id_lists(dict(listed))
    return VegetationSplit(heights, classes.written_ids.index(_GROUND_ID), owners[0], split)


def mark_kept_rows(kept: KeptClasses, count: int) -> np.ndarray:
    """Return (count,) uint8 marks that tell kept ground and other kept rows from the rest."""
    marks = np.full(count, _FREE, np.uint8)
    marks[kept.rows] = np.where(kept.ids == _GROUND_ID, _KEPT_GROUND, _KEPT_OTHER)
    return marks


def to_metres(xyz: np.ndarray, metres_per_unit: np.ndarray) -> np.ndarray:
    """Return (N, 3) positions in metres. Absurd ones are drawn in, so that nothing overflows."""
    return np.asarray(xyz.clip(-_MAX_COORDINATE, _MAX_COORDINATE) * metres_per_unit)


def thin_ground(metres: np.ndarray) -> np.ndarray:
    """Return one point of each small square. Thinning a scan's parts first changes nothing."""
    from pointwright.geometry.surface import choose_square_rows

    return metres[choose_square_rows(metres, _GROUND_SQUARE_M)]
