"""Labelling a scan of any size and point order, with one block of it in memory at a time.

1. `collect_stats` reads the scan once, for its bounds and for samples of its points and fields.
2. The points are partitioned into upright blocks by a k-d tree, and spilled to a scratch file.
3. Each block is voxelised on the one grid of the whole scan, with the terrain around it.
4. Each block is labelled together with a halo of its neighbours' voxels.
5. The labels are put back in the order of the scan's chunks.

`classify_batches` does steps 2 to 5. It also serves abutting tiles, whose margins are more batches.
"""

from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.geometry.boxes import bounds
from pointwright.geometry.voxels import MAX_CELLS, Voxels, voxelise
from pointwright.io.chunked import ChunkedCloud, Spill, SpilledArray
from pointwright.progress import track_progress
from pointwright.segment import terrain
from pointwright.segment.footprint import find_meeting_boxes, grow_box, is_in_boxes
from pointwright.segment.inference import Labeller, PointClasses, VoxelGroup
from pointwright.segment.inputs import (
    FieldName,
    PointSelection,
    find_terrain_columns,
    read_inputs,
    read_raw_values,
    sample_stride,
)
from pointwright.segment.prediction import NONE_KEPT, KeptClasses
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.vegetation import (
    GROUND_MARGIN_M,
    VegetationSplit,
    mark_kept_rows,
    thin_ground,
    to_metres,
)

BLOCK_POINTS = 2_000_000
_SAMPLES_PER_BLOCK = 4000
# This is far more than the check needs, since many rows may turn out to have no position.
_CHECK_SAMPLE_POINTS = 65_536
# Blocks are not blended, so they need a wider halo than tiles do.
_HALO_VOXELS = 64


class ScanStats(NamedTuple):
    """What every block must know about the selected points of the whole scan."""

    selection: PointSelection
    points: int
    bounds: np.ndarray
    """(2, 3) the lowest and the highest corner."""
    block_sample: np.ndarray
    """(S, 3) positions at a regular stride, from which the blocks are chosen."""
    references: dict[FieldName, np.ndarray]
    """For each input field, the `reference` of `inputs.scale_field`."""
    check_sample: np.ndarray
    """(C, 3) enough positions for `check_scan`, whatever the size of the blocks."""


class SharedGrid(NamedTuple):
    """The voxel grid that all parts of a scan, or all tiles of a mosaic, share."""

    corner: np.ndarray
    """(3,) its lowest corner, in the file's units."""
    metres_per_unit: np.ndarray
    scale: int | None = None
    """The `terrain.choose_scale`, or None to find it from the points that are labelled."""

    def to_local_metres(self, xyz: np.ndarray) -> np.ndarray:
        """Return (N, 3) positions in metres from the corner."""
        return terrain.to_local_metres(xyz, self.corner, self.metres_per_unit)


class PointBatch(NamedTuple):
    """The selected points of one chunk."""

    size: int
    """The number of rows in the chunk."""
    rows: np.ndarray
    xyz: np.ndarray
    features: np.ndarray
    """The input columns, without those of the terrain."""
    marks: np.ndarray
    """The `vegetation.mark_kept_rows` of the points."""
    distant: np.ndarray = np.empty((0, 3))
    """(D, 3) low points from farther away, which only shape the terrain input."""


class BlockLimit(NamedTuple):
    """How the points are cut into blocks."""

    sample: np.ndarray
    """(S, 3) positions that are spread as the points are."""
    max_samples: float
    """The most of them in one block."""


class ScanBlock(NamedTuple):
    """A box in x and y, in whole cells of the scan's grid. Its outer sides are at infinity."""

    low: np.ndarray
    high: np.ndarray


class BlockSplit(NamedTuple):
    """A node of the k-d tree of blocks. `above` starts at `cell` along x or y."""

    axis: int
    cell: float
    below: "BlockSplit | ScanBlock"
    above: "BlockSplit | ScanBlock"


class _BlockChunk(NamedTuple):
    """The points that one batch has in one block."""

    batch: int
    rows: SpilledArray
    xyz: SpilledArray
    features: SpilledArray
    marks: SpilledArray


@dataclass
class _SpilledBlock:
    """A block, and its arrays in the scratch file."""

    box: ScanBlock
    chunks: list[_BlockChunk] = field(default_factory=list)
    voxels: list[SpilledArray] = field(default_factory=list)
    border_voxels: list[SpilledArray] = field(default_factory=list)
    """Those of its voxels that may lie in the halo of another block."""

    def load_xyz(self) -> np.ndarray:
        return np.concatenate([chunk.xyz() for chunk in self.chunks])

    def load_features(self) -> np.ndarray:
        return np.concatenate([chunk.features() for chunk in self.chunks])

    def load_marks(self) -> np.ndarray:
        return np.concatenate([chunk.marks() for chunk in self.chunks])


_BlockResult = tuple[_SpilledBlock, SpilledArray, SpilledArray]
"""A block, and the class indices and the confidences of its points."""


class _SpilledPoints:
    """Groups of points in the scratch file, from which those near a place can be loaded."""

    def __init__(self, spill: Spill) -> None:
        self._spill = spill
        self._boxes: list[np.ndarray] = []
        self._groups: list[SpilledArray] = []

    def add(self, xyz: np.ndarray) -> None:
        if len(xyz):
            self._boxes.append(bounds(xyz)[:, :2])
            self._groups.append(self._spill(xyz))

    def load_near(self, xyz: np.ndarray, margin: float) -> np.ndarray:
        """Return the points within `margin` of the box around (N, 3) positions."""
        box = grow_box(bounds(xyz)[:, :2], margin)
        numbers = find_meeting_boxes(np.reshape(self._boxes, (-1, 2, 2)), box)
        groups = (self._groups[number]() for number in numbers)
        return np.concatenate([xyz[:0], *(group[is_in_boxes(group, [box])] for group in groups)])


class _Partition(NamedTuple):
    """A scan's selected points, sorted into blocks."""

    blocks: list[_SpilledBlock]
    outliers: _SpilledBlock
    """The points that lie too far away to fit on the grid."""
    batch_sizes: list[int]
    lowest: _SpilledPoints
    """The lowest points for the terrain input, in metres from the grid's corner."""


def collect_stats(
    scan: ChunkedCloud,
    selection: PointSelection,
    expected: int,
    spec: SegmentSpec,
    tile_voxels: int,
) -> ScanStats:
    """Return the bounds and the samples of the selected points, which number about `expected`."""
    block_sample = _StrideSampler(choose_block_size(tile_voxels)[1])
    check_sample = _StrideSampler(expected // _CHECK_SAMPLE_POINTS | 1)
    names = [item.name for item in spec.read_inputs]
    field_samples = {name: _StrideSampler(sample_stride(expected)) for name in names}
    field_ranges: dict[FieldName, list[np.ndarray]] = {name: [] for name in names}
    corners = []
    for chunk in scan.iter_chunks("Surveying"):
        rows, xyz = selection.select(chunk)
        if not len(xyz):
            continue
        corners.append(bounds(xyz))
        block_sample.add(xyz)
        check_sample.add(xyz)
        for name in names:
            values = read_raw_values(chunk, name, rows)
            if values is not None and (finite := values[np.isfinite(values)]).size:
                field_samples[name].add(finite)
                field_ranges[name].append(np.array([finite.min(), finite.max()]))
    references = {}
    for name in names:
        extremes = np.sort(np.concatenate(field_ranges[name] or [np.zeros(1, np.float32)]))[[0, -1]]
        references[name] = np.concatenate([*field_samples[name].kept, extremes])
    origin_only = [np.zeros((1, 3))]
    return ScanStats(
        selection=selection,
        points=block_sample.count,
        bounds=bounds(np.concatenate(corners or origin_only)),
        block_sample=np.concatenate(block_sample.kept or origin_only),
        references=references,
        check_sample=np.concatenate(check_sample.kept or [np.empty((0, 3))]),
    )


def classify_chunks(
    scan: ChunkedCloud,
    stats: ScanStats,
    metres_per_unit: np.ndarray,
    labeller: Labeller,
    vegetation: VegetationSplit | None,
    kept: Iterable[KeptClasses],
) -> Generator[PointClasses, None, None]:
    """Yield the prediction for each chunk of the scan, once all blocks have been labelled."""
    spec, (max_points, stride) = labeller.spec, choose_block_size(labeller.tile_voxels)
    corner = choose_corner(stats.bounds, stats.block_sample, spec.voxel / metres_per_unit)
    batches = read_batches(scan, stats.selection, stats.references, spec, kept)
    limit = BlockLimit(stats.block_sample, max_points / stride)
    with scan.open_spill() as spill:
        grid = SharedGrid(corner, metres_per_unit)
        yield from classify_batches(batches, grid, limit, labeller, vegetation, spill)


def classify_batches(
    batches: Iterable[PointBatch],
    grid: SharedGrid,
    limit: BlockLimit,
    labeller: Labeller,
    vegetation: VegetationSplit | None,
    spill: Spill,
) -> Iterator[PointClasses]:
    """Yield the prediction for each batch, as if the points of all batches were one cloud."""
    spec = labeller.spec
    blocks, outliers, batch_sizes, lowest = _partition_points(batches, grid, limit, spec, spill)
    scale = _spill_lowest_points(blocks, grid, lowest) if spec.has_terrain else 1
    halo = choose_halo(spec, scale)
    voxels_of_points = []
    for block in track_progress("Gridding", blocks):
        xyz, size = block.load_xyz(), spec.voxel / grid.metres_per_unit
        voxels, voxel_of_point = voxelise(xyz, block.load_features(), size, grid.corner)
        if columns := find_terrain_columns(spec.inputs):
            xyz = grid.to_local_metres(xyz)
            around = terrain.find_lowest_points(lowest.load_near(xyz, terrain.REACH_M))
            voxels = terrain.measure_terrain(xyz, around, scale).add_to_voxels(
                voxels, slice(None), voxel_of_point, columns.start
            )
        voxels_of_points.append(_spill_voxels(block, voxels, voxel_of_point, halo, spill))
        del xyz, voxels, voxel_of_point

    results: list[_BlockResult] = []
    blended = labeller.predict_groups(_load_with_halo(block, blocks, halo) for block in blocks)
    for block, (group, probabilities), load_voxel_of_point in zip(
        track_progress("Labelling", blocks), blended, voxels_of_points, strict=True
    ):
        voxel_of_point = group.voxel_of_point.take(load_voxel_of_point())
        points = group._replace(voxel_of_point=voxel_of_point)
        labels = labeller.label_points(
            [(points, probabilities)], block.load_xyz(), grid.metres_per_unit
        )
        results.append((block, spill(labels.indices), spill(labels.confidence)))
    if outliers.chunks:
        xyz, features = outliers.load_xyz(), outliers.load_features()
        labels = labeller.classify_points(xyz, features, grid.metres_per_unit)
        results.append((outliers, spill(labels.indices), spill(labels.confidence)))
    if vegetation is not None:
        results = _split_vegetation(results, vegetation, grid.metres_per_unit, spill)
    yield from _restore_order(results, batch_sizes, spill)


def read_batches(
    scan: ChunkedCloud,
    selection: PointSelection,
    references: Mapping[FieldName, np.ndarray],
    spec: SegmentSpec,
    kept: Iterable[KeptClasses],
) -> Iterator[PointBatch]:
    """Yield the selected points of each chunk. `kept` may be empty if vegetation is not split."""
    for chunk, marks in iter_marked_chunks(scan, kept, "Sorting"):
        selected, xyz = selection.select(chunk)
        rows = np.arange(len(chunk), dtype=np.uint32)[selected]
        features = read_inputs(chunk, spec.read_inputs, selected, len(xyz), references)
        yield PointBatch(len(chunk), rows, xyz, features, marks[selected])


def iter_marked_chunks(
    scan: ChunkedCloud, kept: Iterable[KeptClasses], title: str
) -> Iterator[tuple[PointCloud, np.ndarray]]:
    """Yield each chunk with the `vegetation.mark_kept_rows` of its rows."""
    kept_of_chunks = iter(kept)
    for chunk in scan.iter_chunks(title):
        yield chunk, mark_kept_rows(next(kept_of_chunks, NONE_KEPT), len(chunk))


def choose_corner(extent: np.ndarray, sample: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return the corner of the grid for points with these (2, 3) bounds and cells of this size.

    It is their lowest corner. If they do not all fit, the grid is centred on the (S, 3) sample.
    """
    span = size * MAX_CELLS
    if (extent[1] / 2 - extent[0] / 2 < span / 2).all():
        return np.asarray(extent[0])
    return np.asarray(np.quantile(sample, 0.5, axis=0, method="lower") - span / 2)


def choose_halo(spec: SegmentSpec, scale: int) -> float:
    """Return how many voxels around a block or a tile the network must see."""
    return max(_HALO_VOXELS * scale, (spec.cube or 0) / spec.voxel)


def choose_block_size(tile_voxels: int) -> tuple[int, int]:
    """Return the most points in a block, and the stride of `ScanStats.block_sample`."""
    max_points = max(BLOCK_POINTS, tile_voxels)
    return max_points, max_points // _SAMPLES_PER_BLOCK | 1


def split_blocks(
    sample: np.ndarray, max_samples: float, block: ScanBlock | None = None
) -> BlockSplit | ScanBlock:
    """Return a k-d tree whose blocks each hold at most `max_samples` of the (N, 2) cells."""
    block = block or ScanBlock(np.full(2, -np.inf), np.full(2, np.inf))
    if len(sample) <= max_samples or not np.ptp(sample, axis=0).any():
        return block
    # The axis is chosen without outliers, which would otherwise cut a scan into thin strips.
    spread = np.ptp(np.quantile(sample, (0.05, 0.95), axis=0), axis=0)
    axis = int((spread if spread.any() else np.ptp(sample, axis=0)).argmax())
    along, pieces = sample[:, axis], int(-(-len(sample) // max_samples))
    cell = max(np.quantile(along, pieces // 2 / pieces, method="lower"), along.min() + 1)
    on_axis = np.arange(2) == axis
    below = block._replace(high=np.where(on_axis, cell, block.high))
    above = block._replace(low=np.where(on_axis, cell, block.low))
    return BlockSplit(
        axis,
        cell,
        below=split_blocks(sample[along < cell], max_samples, below),
        above=split_blocks(sample[along >= cell], max_samples, above),
    )


def list_blocks(tree: BlockSplit | ScanBlock) -> list[ScanBlock]:
    """Return the leaves of the tree."""
    if isinstance(tree, ScanBlock):
        return [tree]
    return list_blocks(tree.below) + list_blocks(tree.above)


def partition_rows(
    tree: BlockSplit | ScanBlock, cells: np.ndarray, rows: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield, for each of `list_blocks(tree)`, those of the rows whose (2, N) cells lie in it."""
    if isinstance(tree, ScanBlock):
        yield rows
        return
    is_below = cells[tree.axis].take(rows) < tree.cell
    yield from partition_rows(tree.below, cells, rows[is_below])
    yield from partition_rows(tree.above, cells, rows[~is_below])


def is_within_block(xyz: np.ndarray, block: ScanBlock, margin: float) -> np.ndarray:
    """Return (N,) whether each position, in cells, lies in the block grown by `margin`."""
    (x0, y0), (x1, y1) = block.low - margin, block.high + margin
    return np.asarray((xyz[:, 0] >= x0) & (xyz[:, 0] < x1) & (xyz[:, 1] >= y0) & (xyz[:, 1] < y1))


class _StrideSampler:
    """Keeps every `stride`-th row of a sequence of arrays, as if they were one array."""

    def __init__(self, stride: int) -> None:
        self.kept: list[np.ndarray] = []
        self.count = 0
        self._stride = stride

    def add(self, rows: np.ndarray) -> None:
        self.kept.append(rows[-self.count % self._stride :: self._stride].copy())
        self.count += len(rows)


def _partition_points(
    batches: Iterable[PointBatch],
    grid: SharedGrid,
    limit: BlockLimit,
    spec: SegmentSpec,
    spill: Spill,
) -> _Partition:
    """Choose the blocks, and spill each block's points."""
    corner, size = grid.corner, spec.voxel / grid.metres_per_unit

    def is_on_grid(xyz: np.ndarray) -> np.ndarray:
        return np.asarray(((xyz >= corner) & (xyz < corner + size * MAX_CELLS)).all(axis=1))

    def find_cells(xyz: np.ndarray) -> np.ndarray:
        """Return (2, N) cells in x and y, with the shift that `voxelise` gives its grid."""
        origin = corner - size / np.pi
        with np.errstate(over="ignore"):
            return np.floor([(xyz[:, axis] - origin[axis]) * (1 / size[axis]) for axis in (0, 1)])

    tree = split_blocks(find_cells(limit.sample[is_on_grid(limit.sample)]).T, limit.max_samples)
    blocks = [_SpilledBlock(box) for box in list_blocks(tree)]
    outliers, sizes, lowest = _SpilledBlock(blocks[0].box), [], _SpilledPoints(spill)
    for number, (count, rows, xyz, features, marks, distant) in enumerate(batches):
        all_fit = not len(xyz) or is_on_grid(bounds(xyz)).all()
        fits = np.ones(len(xyz), bool) if all_fit else is_on_grid(xyz)
        groups = [
            *partition_rows(tree, find_cells(xyz), np.flatnonzero(fits)),
            np.flatnonzero(~fits),
        ]
        for block, group in zip([*blocks, outliers], groups, strict=True):
            if len(group):
                arrays = (array.take(group, axis=0) for array in (rows, xyz, features, marks))
                block.chunks.append(_BlockChunk(number, *map(spill, arrays)))
        if len(distant):
            lowest.add(terrain.find_lowest_points(grid.to_local_metres(distant)))
        sizes.append(count)
    return _Partition([block for block in blocks if block.chunks], outliers, sizes, lowest)


def _spill_lowest_points(
    blocks: list[_SpilledBlock], grid: SharedGrid, lowest: _SpilledPoints
) -> int:
    """Add each block's lowest points to `lowest`, and return the scale of the terrain input."""
    points = covered = 0
    # Only cells at a block's edge can be in another block too, so only those are remembered.
    edge_cells = [np.empty(0, np.int64)]
    for block in track_progress("Finding terrain", blocks):
        metres = grid.to_local_metres(block.load_xyz())
        own = terrain.find_lowest_points(metres)
        lowest.add(own)
        inner_box = grow_box(bounds(metres)[:, :2], -terrain.COVER_CELL_M)
        edge_cells.append(terrain.find_covered_cells(own[~is_in_boxes(own, [inner_box])]))
        covered += len(terrain.find_covered_cells(own)) - len(edge_cells[-1])
        points += len(metres)
    covered += len(np.unique(np.concatenate(edge_cells)))
    return grid.scale or terrain.choose_scale(points, covered)


def _spill_voxels(
    block: _SpilledBlock, voxels: Voxels, voxel_of_point: np.ndarray, halo: float, spill: Spill
) -> SpilledArray:
    """Spill the block's voxels, and return the spilled voxel of each of its points."""
    border = voxels.take(np.flatnonzero(~is_within_block(voxels.xyz, block.box, -halo)))
    block.voxels, block.border_voxels = list(map(spill, voxels)), list(map(spill, border))
    return spill(voxel_of_point)


def _split_vegetation(
    results: list[_BlockResult], split: VegetationSplit, metres_per_unit: np.ndarray, spill: Spill
) -> list[_BlockResult]:
    """Return the results with vegetation split by its height above the ground of all blocks."""
    ground, split_results = _SpilledPoints(spill), []
    for block, load_indices, _ in track_progress("Finding ground", results):
        metres = to_metres(block.load_xyz(), metres_per_unit)
        ground.add(split.find_ground(metres, load_indices(), block.load_marks()))
    for block, load_indices, load_confidence in track_progress("Measuring heights", results):
        metres = to_metres(block.load_xyz(), metres_per_unit)
        around = thin_ground(ground.load_near(metres, GROUND_MARGIN_M))
        indices = split.split_classes(metres, load_indices(), around)
        split_results.append((block, spill(indices), load_confidence))
    return split_results


def _restore_order(
    results: list[_BlockResult], batch_sizes: list[int], spill: Spill
) -> Iterator[PointClasses]:
    """Yield the prediction for each batch, from those for the blocks."""
    pieces: list[list[tuple[SpilledArray, ...]]] = [[] for _ in batch_sizes]
    for block, *loaders in results:
        ends = np.cumsum([len(chunk.marks()) for chunk in block.chunks])[:-1]
        indices, confidence = (np.split(load(), ends) for load in loaders)
        for chunk, *own in zip(block.chunks, indices, confidence, strict=True):
            pieces[chunk.batch].append((chunk.rows, *map(spill, own)))
    for count, own_pieces in zip(batch_sizes, pieces, strict=True):
        labels = PointClasses.make_blank(count)
        for load_rows, load_indices, load_confidence in own_pieces:
            rows = load_rows()
            labels.indices[rows], labels.confidence[rows] = load_indices(), load_confidence()
        yield labels


def _load_with_halo(block: _SpilledBlock, blocks: list[_SpilledBlock], halo: float) -> VoxelGroup:
    """Return all voxels within `halo` of a block. The group's "points" are the block's voxels."""
    pieces = [Voxels(*(load() for load in block.voxels))]
    low, high = block.box.low - halo, block.box.high + halo
    for other in blocks:
        if other is not block and (other.box.low < high).all() and (other.box.high > low).all():
            border = Voxels(*(load() for load in other.border_voxels))
            pieces.append(border.take(np.flatnonzero(is_within_block(border.xyz, block.box, halo))))
    if len(pieces) == 1:
        return VoxelGroup(pieces[0], slice(None), np.arange(len(pieces[0].keys)))
    voxels = Voxels(*map(np.concatenate, zip(*pieces, strict=True)))
    _, order, sorted_rows = np.unique(voxels.keys, return_index=True, return_inverse=True)
    return VoxelGroup(voxels.take(order), slice(None), sorted_rows[: len(pieces[0].keys)])
