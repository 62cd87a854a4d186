"""Labelling a scan of any size and point order, with one block of it in memory at a time.

1. `collect_stats` reads the scan once, for its bounds and for samples of its points and fields.
2. The points are partitioned into upright blocks by a k-d tree, and spilled to a scratch file.
3. Each block is voxelised on the one grid of the whole scan.
4. Each block is labelled together with a halo of its neighbours' voxels.
5. The labels are put back in the order of the scan's chunks.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pointwright.geometry.boxes import bounds
from pointwright.geometry.voxels import MAX_CELLS, Voxels, voxelise
from pointwright.io.chunked import ChunkedCloud, Spill, SpilledArray
from pointwright.progress import track_progress
from pointwright.segment.inference import Labeller, PointClasses, VoxelGroup, label_points
from pointwright.segment.inputs import (
    FieldName,
    PointSelection,
    read_inputs,
    read_raw_values,
    sample_stride,
)

BLOCK_POINTS = 2_000_000
_SAMPLES_PER_BLOCK = 4000
# This is far more than the check needs, since many rows may turn out to have no position.
_CHECK_SAMPLE_POINTS = 65_536
# Blocks are not blended, so they need a wider halo than tiles do.
_HALO_VOXELS = 64
_RESULT_DTYPE = np.dtype([("index", "u1"), ("confidence", "f4")])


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
    """The points that one chunk of the scan has in one block."""

    chunk: int
    rows: SpilledArray
    xyz: SpilledArray
    features: SpilledArray


@dataclass
class _SpilledBlock:
    """A block, and its arrays in the scratch file."""

    box: ScanBlock
    chunks: list[_BlockChunk] = field(default_factory=list)
    voxels: list[SpilledArray] = field(default_factory=list)
    border_voxels: list[SpilledArray] = field(default_factory=list)
    """Those of its voxels that may lie in the halo of another block."""

    def load_points(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the (N, 3) positions and the (N, F) features of the block's points."""
        xyz = np.concatenate([chunk.xyz() for chunk in self.chunks])
        return xyz, np.concatenate([chunk.features() for chunk in self.chunks])


class _Partition(NamedTuple):
    """A scan's selected points, sorted into blocks."""

    corner: np.ndarray
    """(3,) the lowest corner of the voxel grid."""
    blocks: list[_SpilledBlock]
    outliers: _SpilledBlock
    """The points that lie too far away to fit on the grid."""
    chunk_sizes: list[int]


def collect_stats(
    scan: ChunkedCloud, selection: PointSelection, expected: int, labeller: Labeller
) -> ScanStats:
    """Return the bounds and the samples of the selected points, which number about `expected`."""
    block_sample = _StrideSampler(_choose_block_size(labeller)[1])
    check_sample = _StrideSampler(expected // _CHECK_SAMPLE_POINTS | 1)
    names = [item.name for item in labeller.spec.inputs]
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
    scan: ChunkedCloud, stats: ScanStats, metres_per_unit: np.ndarray, labeller: Labeller
) -> Generator[PointClasses, None, None]:
    """Yield the prediction for each chunk of the scan, once all blocks have been labelled."""
    spec = labeller.spec
    size, halo = spec.voxel / metres_per_unit, max(_HALO_VOXELS, (spec.cube or 0) / spec.voxel)
    with scan.open_spill() as spill:
        corner, blocks, outliers, chunk_sizes = _partition_scan(scan, stats, labeller, size, spill)
        results: list[list[tuple[SpilledArray, SpilledArray]]] = [[] for _ in chunk_sizes]

        def spill_results(block: _SpilledBlock, labels: PointClasses) -> None:
            records = np.empty(len(labels.indices), _RESULT_DTYPE)
            records["index"], records["confidence"] = labels
            ends = np.cumsum([len(chunk.rows()) for chunk in block.chunks])
            for chunk, own in zip(block.chunks, np.split(records, ends[:-1]), strict=True):
                results[chunk.chunk].append((chunk.rows, spill(own)))

        voxels_of_points = [
            _voxelise_block(block, corner, size, halo, spill)
            for block in track_progress("Gridding", blocks)
        ]
        blended = labeller.predict_groups(_load_with_halo(block, blocks, halo) for block in blocks)
        for block, (group, probabilities), load_voxel_of_point in zip(
            track_progress("Labelling", blocks), blended, voxels_of_points, strict=True
        ):
            voxel_of_point = group.voxel_of_point.take(load_voxel_of_point())
            points = group._replace(voxel_of_point=voxel_of_point)
            spill_results(block, label_points([(points, probabilities)], len(voxel_of_point)))
        if outliers.chunks:
            labels = labeller.classify_points(*outliers.load_points(), metres_per_unit)
            spill_results(outliers, labels)

        for count, pieces in zip(chunk_sizes, results, strict=True):
            labels = PointClasses.make_blank(count)
            for load_rows, load_records in pieces:
                rows, records = load_rows(), load_records()
                labels.indices[rows] = records["index"]
                labels.confidence[rows] = records["confidence"]
            yield labels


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


def _choose_block_size(labeller: Labeller) -> tuple[int, int]:
    """Return the most points in a block, and the stride of `ScanStats.block_sample`."""
    max_points = max(BLOCK_POINTS, labeller.tile_voxels)
    return max_points, max_points // _SAMPLES_PER_BLOCK | 1


def _partition_scan(
    scan: ChunkedCloud, stats: ScanStats, labeller: Labeller, size: np.ndarray, spill: Spill
) -> _Partition:
    """Choose the grid and the blocks, and spill each block's points and features."""
    corner, span = stats.bounds[0], size * MAX_CELLS
    all_fit = (stats.bounds[1] / 2 - corner / 2 < span / 2).all()
    if not all_fit:
        corner = np.quantile(stats.block_sample, 0.5, axis=0, method="lower") - span / 2

    def is_on_grid(xyz: np.ndarray) -> np.ndarray:
        return np.asarray(((xyz >= corner) & (xyz < corner + span)).all(axis=1))

    def find_cells(xyz: np.ndarray) -> np.ndarray:
        """Return (2, N) cells in x and y, with the shift that `voxelise` gives its grid."""
        origin = corner - size / np.pi
        with np.errstate(over="ignore"):
            return np.floor([(xyz[:, axis] - origin[axis]) * (1 / size[axis]) for axis in (0, 1)])

    max_points, stride = _choose_block_size(labeller)
    sample = stats.block_sample[is_on_grid(stats.block_sample)]
    tree = split_blocks(find_cells(sample).T, max_points / stride)
    blocks = [_SpilledBlock(box) for box in list_blocks(tree)]
    outliers, chunk_sizes = _SpilledBlock(blocks[0].box), []
    for number, chunk in enumerate(scan.iter_chunks("Sorting")):
        selected, xyz = stats.selection.select(chunk)
        rows = np.arange(len(chunk), dtype=np.uint32)[selected]
        features = read_inputs(chunk, labeller.spec.inputs, selected, len(xyz), stats.references)
        fits = np.ones(len(xyz), bool) if all_fit else is_on_grid(xyz)
        groups = [
            *partition_rows(tree, find_cells(xyz), np.flatnonzero(fits)),
            np.flatnonzero(~fits),
        ]
        for block, group in zip([*blocks, outliers], groups, strict=True):
            if len(group):
                arrays = (spill(array.take(group, axis=0)) for array in (rows, xyz, features))
                block.chunks.append(_BlockChunk(number, *arrays))
        chunk_sizes.append(len(chunk))
    return _Partition(corner, [block for block in blocks if block.chunks], outliers, chunk_sizes)


def _voxelise_block(
    block: _SpilledBlock, corner: np.ndarray, size: np.ndarray, halo: float, spill: Spill
) -> SpilledArray:
    """Spill the block's voxels, and return the voxel of each of its points."""
    voxels, voxel_of_point = voxelise(*block.load_points(), size, corner)
    border = voxels.take(np.flatnonzero(~is_within_block(voxels.xyz, block.box, -halo)))
    block.voxels, block.border_voxels = list(map(spill, voxels)), list(map(spill, border))
    return spill(voxel_of_point)


def _load_with_halo(block: _SpilledBlock, blocks: list[_SpilledBlock], halo: float) -> VoxelGroup:
    """Return all voxels within `halo` of a block. The group's "points" are the block's voxels."""
    pieces = [Voxels(*(load() for load in block.voxels))]
    low, high = block.box.low - halo, block.box.high + halo
    for other in blocks:
        if other is not block and (other.box.low < high).all() and (other.box.high > low).all():
            border = Voxels(*(load() for load in other.border_voxels))
            pieces.append(border.take(np.flatnonzero(is_within_block(border.xyz, block.box, halo))))
    voxels = Voxels(*map(np.concatenate, zip(*pieces, strict=True)))
    _, order, sorted_rows = np.unique(voxels.keys, return_index=True, return_inverse=True)
    return VoxelGroup(voxels.take(order), slice(None), sorted_rows[: len(pieces[0].keys)])
