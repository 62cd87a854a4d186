"""Comparing the terrain that a model found with the true one, on a scan of any size.

The points of both terrains are thinned, and stored by square blocks. Each block is triangulated
with a margin from its neighbours, and with a few of their other points to bridge wide roofs.
So the memory depends on the size of a block, and empty space costs nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np

from pointwright.geometry.surface import (
    TerrainSurface,
    choose_square_rows,
    compute_square_keys,
    find_square_corners,
)
from pointwright.io.chunked import Spill, SpilledArray
from pointwright.segment.classes import IGNORED, Classes, LabelMap, tabulate_members
from pointwright.segment.ground_class import ASPRS_GROUND, ASPRS_WATER, GroundClasses
from pointwright.segment.terrain_scores import SQUARE_M, TerrainScores

_BLOCK_M, _MARGIN_M, _COARSE_SQUARE_M = 512, 64, 4
_MAX_UNMERGED_POINTS = 2_000_000
# Cells are compared in patches that hold labelled points, and not out to every stray point.
_PATCH_M = 64
_MIN_PATCH_POINTS = 4
_MIN_CELLS = 100  # A smaller scan, such as a table top, has no terrain to speak of.

_BlockIndex = tuple[int, int]


class TerrainComparison:
    """Takes a scan's points a chunk at a time, and gives their `TerrainScores`.

    Args:
        terrain: which classes are the ground and the water.
        classes: what the scan's ids mean.
        spill: stores the thinned points until the scan has been read.
    """

    def __init__(self, terrain: GroundClasses, classes: Classes | LabelMap, spill: Spill) -> None:
        names = np.array(classes.names)
        self._ground = classes.names.index(terrain.ground)
        self._is_terrain = (names == terrain.ground) | (names == terrain.water)
        members = tabulate_members(len(names), classes.sets)
        # These tables are read by true index. Their last entry is that of `IGNORED`.
        self._is_true_terrain = np.append(~members[:, ~self._is_terrain].any(axis=1), False)
        self._is_scored = np.append(~members[:, self._is_terrain].any(axis=1), False)
        self._is_scored[self._ground] = True
        # A model without water is still judged against the supplier's whole terrain.
        ground, water = classes.indices(np.array([ASPRS_GROUND, ASPRS_WATER]))
        self._has_unlisted_water = ground == self._ground and water == IGNORED

        self._true, self._found = _TerrainBlocks(spill), _TerrainBlocks(spill)
        self._labelled: Counter[int] = Counter()
        self._scores, self._has_ground = TerrainScores(), False

    def add_points(
        self, xyz: np.ndarray, labels: np.ndarray, truth: np.ndarray, predicted: np.ndarray
    ) -> None:
        """Add (N, 3) points in metres with z up, their ids, and true and predicted indices."""
        is_ground, is_scored = truth == self._ground, self._is_scored[truth]
        own = TerrainScores.from_points(is_ground[is_scored], predicted[is_scored] == self._ground)
        self._scores = TerrainScores.pool([self._scores, own])
        self._has_ground |= bool(is_ground.any())

        is_true_terrain = self._is_true_terrain[truth]
        if self._has_unlisted_water:
            is_true_terrain |= labels == ASPRS_WATER
        self._true.add_points(xyz.compress(is_true_terrain, axis=0))
        self._found.add_points(xyz.compress(self._is_terrain[predicted], axis=0))
        patches = compute_square_keys(xyz, _PATCH_M)
        keys, counts = np.unique(patches[(truth != IGNORED) | is_true_terrain], return_counts=True)
        self._labelled.update(dict(zip(keys.tolist(), counts.tolist(), strict=True)))

    def compute_scores(self) -> TerrainScores | None:
        """Return the scores of all points that were added, or None if none is true ground."""
        if not self._has_ground:
            return None
        patches = [key for key, count in self._labelled.items() if count >= _MIN_PATCH_POINTS]
        blocks = dict(_split_by_block(find_square_corners(np.array(patches, np.int64), _PATCH_M)))
        for terrain in (self._true, self._found):
            terrain.keep_patches(blocks)
        cells = TerrainScores.pool([self._compare_block(*block) for block in blocks.items()])
        if cells.cells < _MIN_CELLS:
            return self._scores
        return TerrainScores.pool([self._scores, cells])

    def _compare_block(self, index: _BlockIndex, patch_corners: np.ndarray) -> TerrainScores:
        centres = np.mgrid[:_PATCH_M, :_PATCH_M].reshape(2, -1).T + 0.5
        cells = (patch_corners[:, None] + centres).reshape(-1, 2)
        true = self._true.triangulate(index).interpolate(cells)
        is_inside = ~np.isnan(true)
        # Ground that was missed at the scan's edge, or everywhere, must not escape the count.
        found = self._found.triangulate(index).extrapolate(cells[is_inside])
        return TerrainScores.from_heights(true[is_inside], np.nan_to_num(found, nan=np.inf))


class _TerrainBlocks:
    """The points of one terrain, thinned to one in each square, and stored by block."""

    def __init__(self, spill: Spill) -> None:
        self._spill = spill
        self._parts: defaultdict[_BlockIndex, list[SpilledArray]] = defaultdict(list)
        self._fine: dict[_BlockIndex, SpilledArray] = {}
        self._coarse: dict[_BlockIndex, SpilledArray] = {}

    def add_points(self, xyz: np.ndarray) -> None:
        for index, points in _split_by_block(_thin_points(xyz, SQUARE_M)):
            self._parts[index].append(self._spill(points))

    def keep_patches(self, corners: dict[_BlockIndex, np.ndarray]) -> None:
        """Merge the parts of each block, and keep the points in the patches with these corners."""
        for index in corners.keys() & self._parts.keys():
            xyz = _merge_parts(self._parts.pop(index))
            patches = compute_square_keys(corners[index], _PATCH_M)
            xyz = xyz.compress(np.isin(compute_square_keys(xyz, _PATCH_M), patches), axis=0)
            self._fine[index] = self._spill(xyz)
            if len(corners) > 1:
                self._coarse[index] = self._spill(_thin_points(xyz, _COARSE_SQUARE_M))

    def triangulate(self, index: _BlockIndex) -> TerrainSurface:
        """Return the surface of a block, after `keep_patches`."""
        middle = (np.array(index) + 0.5) * _BLOCK_M

        def is_near(xyz: np.ndarray) -> np.ndarray:
            reach = np.maximum(np.abs(xyz[:, 0] - middle[0]), np.abs(xyz[:, 1] - middle[1]))
            return np.asarray(reach < _BLOCK_M / 2 + _MARGIN_M)

        parts = [self._fine[index]() if index in self._fine else np.empty((0, 3))]
        for other in product(*(range(own - 1, own + 2) for own in index)):
            if other != index and other in self._fine:
                fine, coarse = self._fine[other](), self._coarse[other]()
                parts += [fine[is_near(fine)], coarse[~is_near(coarse)]]
        return TerrainSurface(np.concatenate(parts))


def _thin_points(xyz: np.ndarray, side: float) -> np.ndarray:
    return xyz.take(choose_square_rows(xyz, side), axis=0)


def _merge_parts(parts: list[SpilledArray]) -> np.ndarray:
    """Return one point of each square, from parts that each have one point of some squares."""
    held = [parts[0]()]
    for count, load in enumerate(parts[1:], 2):
        held.append(load())
        if count == len(parts) or sum(map(len, held)) > _MAX_UNMERGED_POINTS:
            held = [_thin_points(np.concatenate(held), SQUARE_M)]
    return held[0]


def _split_by_block(points: np.ndarray) -> Iterator[tuple[_BlockIndex, np.ndarray]]:
    """Yield the index and the points of each block that holds some of the (N, 2 or 3) points."""
    keys = compute_square_keys(points, _BLOCK_M)
    order = np.argsort(keys, kind="stable")
    found, starts = np.unique(keys[order], return_index=True)
    indices = find_square_corners(found, 1).tolist()
    for (x, y), rows in zip(indices, np.split(order, starts)[1:], strict=True):
        yield (x, y), points.take(rows, axis=0)
