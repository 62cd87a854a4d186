"""Deciding which tiles form a mosaic, and which of them are labelled together.

A mosaic is a connected set of abutting tiles. It has one grid, and one scale of intensity for each
sensor. Its tiles are labelled in groups of about one block, each with a margin from the tiles
around it, so that small tiles do not spend most of their time on margins.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.io import reading
from pointwright.segment import streaming, terrain
from pointwright.segment.footprint import compare_at_seam, find_meeting_boxes, grow_box, is_repeat
from pointwright.segment.inputs import FieldName
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.streaming import SharedGrid, choose_corner, choose_halo
from pointwright.segment.tile_survey import TileSurvey, measure_cell_excess, merge_references

# Tiles abut if the gap between them is within either of these.
_GAP_VOXELS, _GAP_SPACINGS = 16, 5
# Two tiles have the same range of a field if these quantiles differ by less than this share of it.
_RANGE_QUANTILES, _RANGE_TOLERANCE = (0.01, 0.99), 0.2

_Link = tuple[int, int]


class MosaicTile(NamedTuple):
    """A tile and its place in a mosaic. Lengths are in the file's units."""

    path: Path
    survey: TileSurvey
    references: dict[FieldName, np.ndarray]
    """The scale of each field, which it shares with the tiles of the same sensor."""
    wanted: np.ndarray
    """(W, 2, 2) the boxes in which other groups need its points."""

    @property
    def box(self) -> np.ndarray:
        """The (2, 2) box of its footprint."""
        return self.survey.footprint.box


class TileGroup(NamedTuple):
    """Tiles that are labelled together, and the other tiles that they need."""

    members: list[MosaicTile]
    neighbours: list[MosaicTile]
    grid: SharedGrid
    halo: np.ndarray
    """(2,) how far around a member its neighbours' points are needed, along x and y."""


def plan_groups(surveys: Mapping[Path, TileSurvey], spec: SegmentSpec) -> list[TileGroup]:
    """Return the groups of those tiles, all in one CRS, that abut another. Near ones come in turn.

    A scan that repeats another's ground is left out. If there is such a scan, each folder is taken
    on its own, so that surveys of different years stay apart.
    """
    paths = sorted(surveys)
    tiles = [surveys[path] for path in paths]
    if len(tiles) < 2:
        return []
    boxes = np.array([tile.footprint.box for tile in tiles])
    repeats = {i for i in range(len(tiles)) if _repeats_another(i, tiles, boxes)}
    folders: dict[Path, dict[Path, TileSurvey]] = {}
    for path in paths:
        folders.setdefault(path.parent, {})[path] = surveys[path]
    if repeats and len(folders) > 1:
        return [group for own in folders.values() for group in plan_groups(own, spec)]
    links = [
        (i, int(j))
        for i, tile in enumerate(tiles)
        if i not in repeats
        for j in find_meeting_boxes(boxes, grow_box(boxes[i], _choose_gap(tile, spec)))
        if j != i and j not in repeats
    ]
    links = sorted({(min(link), max(link)) for link in links})
    if not links:
        return []
    references: dict[int, dict[FieldName, np.ndarray]] = {}
    same_sensor = [(i, j) for i, j in links if _share_scales(tiles[i], tiles[j])]
    for sensor in _find_components(len(tiles), same_sensor):
        references |= dict.fromkeys(sensor, merge_references([tiles[i] for i in sensor]))
    groups = []
    for mosaic in _find_components(len(tiles), links):
        if len(mosaic) > 1:
            placed = [MosaicTile(paths[i], tiles[i], references[i], boxes[:0]) for i in mosaic]
            groups += _split_mosaic(placed, spec)
    return groups


def _repeats_another(number: int, tiles: Sequence[TileSurvey], boxes: np.ndarray) -> bool:
    # The nearest in name come first, since a sweep most likely repeats the one before it.
    others = find_meeting_boxes(boxes, boxes[number])
    others = others[np.argsort(abs(others - number))][1:]
    return any(is_repeat(tiles[number].footprint, tiles[other].footprint) for other in others)


def _choose_gap(tile: TileSurvey, spec: SegmentSpec) -> float:
    """Return the widest gap, in the file's units, across which a tile abuts another."""
    area = np.ptp(tile.footprint.box, axis=0).prod() * tile.footprint.raster.mean()
    voxel = spec.voxel / tile.metres_per_unit[0]
    return float(max(_GAP_VOXELS * voxel, _GAP_SPACINGS * np.sqrt(area / tile.points)))


def _share_scales(one: TileSurvey, other: TileSurvey) -> bool:
    """Return whether two abutting tiles have the same fields, each on the same scale.

    A lake and a town have different ranges of intensity, but they agree along their seam.
    """
    if one.recorded != other.recorded:
        return False
    are_alike = np.zeros(len(one.quantiles), bool)
    for number, name in enumerate(one.quantiles):
        ends = np.quantile([one.quantiles[name], other.quantiles[name]], _RANGE_QUANTILES, axis=1)
        gap = np.ptp(ends, axis=1).max()
        are_alike[number] = name == "returns" or gap <= _RANGE_TOLERANCE * np.ptp(ends)
    return bool(
        are_alike.all() or (are_alike | compare_at_seam(one.footprint, other.footprint)).all()
    )


def _find_components(count: int, links: Sequence[_Link]) -> list[list[int]]:
    """Return the connected components of a graph of `count` nodes, by union-find.

    SciPy has this too, but loads more slowly than a few small tiles are labelled.
    """
    parents = list(range(count))

    def find_root(node: int) -> int:
        while parents[node] != node:
            parents[node] = parents[parents[node]]
            node = parents[node]
        return node

    for one, other in links:
        parents[find_root(other)] = find_root(one)
    components: dict[int, list[int]] = {}
    for node in range(count):
        components.setdefault(find_root(node), []).append(node)
    return list(components.values())


def _split_mosaic(tiles: list[MosaicTile], spec: SegmentSpec) -> list[TileGroup]:
    """Return the groups of one mosaic, each with its neighbours and the mosaic's grid."""
    boxes = np.array([tile.box for tile in tiles])
    points = np.array([tile.survey.points for tile in tiles])
    grid = _choose_grid(tiles, spec)
    halo = choose_halo(spec, grid.scale or 1) * spec.voxel / grid.metres_per_unit[:2]
    if points.sum() <= reading.WHOLE_POINTS:  # Its points then give the scale exactly.
        return [TileGroup(tiles, [], grid._replace(scale=None), halo)]

    parts = list(_split_by_place(boxes.mean(axis=1), points, np.arange(len(tiles))))
    part_of_tile = np.empty(len(tiles), np.intp)
    for number, part in enumerate(parts):
        part_of_tile[part] = number
    with_halo = grow_box(boxes, halo)
    for number, tile in enumerate(tiles):
        near = find_meeting_boxes(with_halo, tile.box)
        wanted = with_halo[near[part_of_tile[near] != part_of_tile[number]]]
        tiles[number] = tile._replace(wanted=wanted)
    reach = terrain.REACH_M / grid.metres_per_unit[:2] if spec.has_terrain else 0.0
    groups = []
    for part in parts:
        found = [find_meeting_boxes(boxes, box) for box in grow_box(with_halo[part], reach)]
        neighbours = [tiles[i] for i in np.setdiff1d(np.concatenate(found), part)]
        groups.append(TileGroup([tiles[i] for i in part], neighbours, grid, halo))
    return groups


def _choose_grid(tiles: Sequence[MosaicTile], spec: SegmentSpec) -> SharedGrid:
    """Return the grid that the mosaic would get as one scan, with an estimate of its scale."""
    metres_per_unit = tiles[0].survey.metres_per_unit
    corners = np.array([tile.survey.bounds for tile in tiles])
    extent = np.array([corners[:, 0].min(axis=0), corners[:, 1].max(axis=0)])
    # A stray point may be a tile's lowest or its highest, so the height nearer to zero is taken.
    heights = [min(tile.survey.bounds[:, 2], key=abs) for tile in tiles]
    boxes = np.array([tile.box for tile in tiles])
    centres = np.column_stack([boxes.mean(axis=1), heights])
    corner = choose_corner(extent, centres, spec.voxel / metres_per_unit)
    if not spec.has_terrain:
        return SharedGrid(corner, metres_per_unit)
    box = np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])
    cells = sum(tile.survey.covered_cells for tile in tiles)
    cells *= measure_cell_excess(box, metres_per_unit)
    scale = terrain.choose_scale(sum(tile.survey.points for tile in tiles), round(cells))
    return SharedGrid(corner, metres_per_unit, scale)


def _split_by_place(
    centres: np.ndarray, points: np.ndarray, rows: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the leaves of a k-d tree of tiles, each of which is one tile or fits in one block."""
    if len(rows) == 1 or points[rows].sum() <= streaming.BLOCK_POINTS:
        yield np.sort(rows)
        return
    along = centres[rows, np.ptp(centres[rows], axis=0).argmax()]
    order = np.argsort(along, kind="stable")
    # The widest gap near the middle lies between two columns of tiles, and not within one.
    edge = len(rows) // 4
    cut = edge + 1 + int(np.diff(along[order[edge : len(rows) - edge]]).argmax())
    yield from _split_by_place(centres, points, rows[order[:cut]])
    yield from _split_by_place(centres, points, rows[order[cut:]])
