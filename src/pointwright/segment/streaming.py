"""Upright blocks of a large scan, which share no voxel and hold about equally many points.

TODO merged: Labelling a scan of any size and order, with only a block of it in memory at a time.

The points are dealt into blocks, and each block is voxelised on the one grid of the whole scan.
A block is then labelled together with the voxels that lie around it, and the labels are dealt back.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pointwright.geometry.boxes import bounds
from pointwright.geometry.voxels import MAX_CELLS, Voxels, voxelise
from pointwright.io.chunked import ChunkedCloud, Spill, SpilledArray
from pointwright.progress import track_progress
from pointwright.segment.classes import IGNORED
from pointwright.segment.inference import Labeller
from pointwright.segment.inputs import (
    FieldName,
    PointSelection,
    read_inputs,
    read_raw_values,
    sample_stride,
)


class ScanBlock(NamedTuple):
    """A box on the ground, in whole cells of the scan's grid. Its outer sides are infinite."""

    low: np.ndarray
    high: np.ndarray


class BlockSplit(NamedTuple):
    """Two halves, below and from a cell's number along x or y."""

    axis: int
    cell: float
    below: "BlockSplit | ScanBlock"
    above: "BlockSplit | ScanBlock"


def split_blocks(
    sample: np.ndarray, most: float, block: ScanBlock | None = None
) -> BlockSplit | ScanBlock:
    """Cut until each block has `most` or fewer of the (N, 2) cells of a sample of the points."""
    block = block or ScanBlock(np.full(2, -np.inf), np.full(2, np.inf))
    if len(sample) <= most or not np.ptp(sample, axis=0).any():
        return block
    # Judged without strays, which would otherwise cut a scan into thin strips.
    spread = np.ptp(np.quantile(sample, (0.05, 0.95), axis=0), axis=0)
    axis = int((spread if spread.any() else np.ptp(sample, axis=0)).argmax())
    along, pieces = sample[:, axis], int(-(-len(sample) // most))
    cell = max(np.quantile(along, pieces // 2 / pieces, method="lower"), along.min() + 1)
    on_axis = np.arange(2) == axis
    below = split_blocks(
        sample[along < cell], most, block._replace(high=np.where(on_axis, cell, block.high))
    )
    above = split_blocks(
        sample[along >= cell], most, block._replace(low=np.where(on_axis, cell, block.low))
    )
    return BlockSplit(axis, cell, below, above)


def list_blocks(cut: BlockSplit | ScanBlock) -> list[ScanBlock]:
    return [cut] if isinstance(cut, ScanBlock) else list_blocks(cut.below) + list_blocks(cut.above)


def partition_rows(
    cut: BlockSplit | ScanBlock, cells: np.ndarray, rows: np.ndarray
) -> Iterator[np.ndarray]:
    """For each of `blocks_of(cut)`, those of the rows whose (2, N) cells lie in it."""
    if isinstance(cut, ScanBlock):
        yield rows
        return
    below = cells[cut.axis].take(rows) < cut.cell
    yield from partition_rows(cut.below, cells, rows[below])
    yield from partition_rows(cut.above, cells, rows[~below])


def is_within_block(xyz: np.ndarray, block: ScanBlock, margin: float) -> np.ndarray:
    """(N,) whether each position, in cells, lies in the block once that has grown by `margin`."""
    (x0, y0), (x1, y1) = block.low - margin, block.high + margin
    return np.asarray((xyz[:, 0] >= x0) & (xyz[:, 0] < x1) & (xyz[:, 1] >= y0) & (xyz[:, 1] < y1))


BLOCK_POINTS = 2_000_000
_SAMPLED_A_BLOCK = 4000
# Far more than the check needs, since many rows may turn out to have no position.
_CHECK_SAMPLE_POINTS = 65_536
_RESULT = np.dtype([("index", "u1"), ("confidence", "f4")])


class ScanStats(NamedTuple):
    """What every block must know of the whole scan."""

    selection: PointSelection
    points: int
    """How many points the selection chose."""
    bounds: np.ndarray
    sample: np.ndarray
    """(S, 3) one position in every `stride`."""
    references: dict[FieldName, np.ndarray]
    check_sample: np.ndarray
    """(C, 3) enough positions for `check_scan`, whatever the size of the blocks."""


class _Share(NamedTuple):
    """The points that one part of the scan has in one block."""

    part: int
    rows: SpilledArray
    xyz: SpilledArray
    values: SpilledArray


@dataclass
class _Work:
    """A block, and what has been put aside for it so far."""

    block: ScanBlock
    shares: list[_Share] = field(default_factory=list)
    voxels: list[SpilledArray] = field(default_factory=list)
    rim: list[SpilledArray] = field(default_factory=list)
    """Those of its voxels that other blocks see."""

    def points(self) -> tuple[np.ndarray, np.ndarray]:
        xyz = np.concatenate([share.xyz() for share in self.shares])
        return xyz, np.concatenate([share.values() for share in self.shares])


def classify_chunks(
    scan: ChunkedCloud, survey: ScanStats, metres_per_unit: np.ndarray, labeller: Labeller
) -> Generator[tuple[np.ndarray, np.ndarray], None, None]:
    """For each part's own rows, the int16 class index (or `IGNORED`) and its probability."""
    most, stride = _block_points_and_stride(labeller)
    size = labeller.spec.voxel / metres_per_unit
    with scan.shelf() as put:
        corner, works, astray, counts = _deal(scan, survey, labeller, size, most / stride, put)
        results: list[list[tuple[SpilledArray, SpilledArray]]] = [[] for _ in counts]

        def deal_back(work: _Work, indices: np.ndarray, confidence: np.ndarray) -> None:
            found = np.empty(len(indices), _RESULT)
            found["index"], found["confidence"] = indices, confidence
            ends = np.cumsum([len(share.rows()) for share in work.shares])
            for share, own in zip(work.shares, np.split(found, ends[:-1]), strict=True):
                results[share.part].append((share.rows, put(own)))

        voxels_of_points = [
            _voxelise(w, corner, size, labeller.margin, put)
            for w in track_progress("Gridding", works)
        ]
        surrounded = (_surrounded(work, works, labeller.margin) for work in works)
        labelled = zip(
            track_progress("Labelling", works),
            labeller.label(surrounded),
            voxels_of_points,
            strict=True,
        )
        for work, (own, best, share), voxel_of_point in labelled:
            places = own.take(voxel_of_point())
            deal_back(work, best.take(places), share.take(places))
        if astray.shares:
            deal_back(astray, *labeller.classify(*astray.points(), metres_per_unit))

        for count, pieces in zip(counts, results, strict=True):
            indices, confidence = np.full(count, IGNORED, np.int16), np.zeros(count, np.float32)
            for get_rows, get_found in pieces:
                rows, found = get_rows(), get_found()
                indices[rows], confidence[rows] = found["index"], found["confidence"]
            yield indices, confidence


def _block_points_and_stride(labeller: Labeller) -> tuple[int, int]:
    """Return the most points in a block, and the stride at which positions are sampled."""
    most = max(BLOCK_POINTS, labeller.tile_voxels)
    return most, most // _SAMPLED_A_BLOCK | 1


def collect_stats(
    scan: ChunkedCloud, selection: PointSelection, expected: int, labeller: Labeller
) -> ScanStats:
    """Return the bounds and samples of the chosen points, which number about `expected`."""
    corners, positions = _Sampler(1), _Sampler(_block_points_and_stride(labeller)[1])
    checked = _Sampler(expected // _CHECK_SAMPLE_POINTS | 1)
    names = [item.name for item in labeller.spec.inputs]
    samples = {name: _Sampler(sample_stride(expected)) for name in names}
    ends = {name: _Sampler(1) for name in names}
    for cloud, count in scan.parts("Surveying"):
        rows, xyz = selection.points(cloud, count)
        if not len(xyz):
            continue
        corners.add(bounds(xyz))
        positions.add(xyz)
        checked.add(xyz)
        for name in names:
            values = read_raw_values(cloud, name, rows)
            if values is not None and (known := values[np.isfinite(values)]).size:
                samples[name].add(known)
                ends[name].add(np.array([known.min(), known.max()]))
    references = {}
    for name in names:
        extremes = np.sort(np.concatenate(ends[name].kept or [np.zeros(1, np.float32)]))[[0, -1]]
        references[name] = np.concatenate([*samples[name].kept, extremes])
    nowhere = [np.zeros((1, 3))]
    box = bounds(np.concatenate(corners.kept or nowhere))
    sample = np.concatenate(positions.kept or nowhere)
    check_sample = np.concatenate(checked.kept or [np.empty((0, 3))])
    return ScanStats(selection, positions.seen, box, sample, references, check_sample)


class _Sampler:
    """Keeps one row in every `stride`, wherever the parts end."""

    def __init__(self, stride: int) -> None:
        self.kept: list[np.ndarray] = []
        self._stride, self.seen = stride, 0

    def add(self, rows: np.ndarray) -> None:
        self.kept.append(rows[-self.seen % self._stride :: self._stride].copy())
        self.seen += len(rows)


def _deal(
    scan: ChunkedCloud,
    survey: ScanStats,
    labeller: Labeller,
    size: np.ndarray,
    most: float,
    put: Spill,
) -> tuple[np.ndarray, list[_Work], _Work, list[int]]:
    """The grid's corner, the blocks, the points beyond the grid and the size of each part."""
    corner, span = survey.bounds[0], size * MAX_CELLS
    fits = (survey.bounds[1] / 2 - corner / 2 < span / 2).all()
    if not fits:
        corner = np.quantile(survey.sample, 0.5, axis=0, method="lower") - span / 2

    def on_grid(xyz: np.ndarray) -> np.ndarray:
        return np.asarray(((xyz >= corner) & (xyz < corner + span)).all(axis=1))

    def cells(xyz: np.ndarray) -> np.ndarray:
        """(2, N), with the shift that `voxelise` gives its grid."""
        origin = corner - size / np.pi
        with np.errstate(over="ignore"):
            return np.floor([(xyz[:, axis] - origin[axis]) * (1 / size[axis]) for axis in (0, 1)])

    cut = split_blocks(cells(survey.sample[on_grid(survey.sample)]).T, most)
    works = [_Work(block) for block in list_blocks(cut)]
    astray, counts = _Work(works[0].block), []
    for part, (cloud, count) in enumerate(scan.parts("Sorting")):
        located, xyz = survey.selection.points(cloud, count)
        rows = np.arange(count, dtype=np.uint32)[located]
        values = read_inputs(cloud, labeller.spec.inputs, located, len(xyz), survey.references)
        near = np.ones(len(xyz), bool) if fits else on_grid(xyz)
        groups = [*partition_rows(cut, cells(xyz), np.flatnonzero(near)), np.flatnonzero(~near)]
        for work, group in zip([*works, astray], groups, strict=True):
            if len(group):
                arrays = (put(array.take(group, axis=0)) for array in (rows, xyz, values))
                work.shares.append(_Share(part, *arrays))
        counts.append(count)
    return corner, [work for work in works if work.shares], astray, counts


def _voxelise(
    work: _Work, corner: np.ndarray, size: np.ndarray, margin: float, put: Spill
) -> SpilledArray:
    """Put the block's voxels aside, and give each point's voxel."""
    voxels, voxel_of_point = voxelise(*work.points(), size, corner)
    rim = voxels.take(np.flatnonzero(~is_within_block(voxels.xyz, work.block, -margin)))
    work.voxels, work.rim = list(map(put, voxels)), list(map(put, rim))
    return put(voxel_of_point)


def _surrounded(work: _Work, works: list[_Work], margin: float) -> tuple[np.ndarray, Voxels]:
    """The rows of a block's own voxels among those within `margin` of it, and all of those."""
    groups = [Voxels(*(get() for get in work.voxels))]
    low, high = work.block.low - margin, work.block.high + margin
    for other in works:
        if other is not work and (other.block.low < high).all() and (other.block.high > low).all():
            rim = Voxels(*(get() for get in other.rim))
            groups.append(rim.take(np.flatnonzero(is_within_block(rim.xyz, work.block, margin))))
    together = Voxels(*map(np.concatenate, zip(*groups, strict=True)))
    _, order, places = np.unique(together.keys, return_index=True, return_inverse=True)
    return places[: len(groups[0].keys)], together.take(order)
