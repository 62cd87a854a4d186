"""Labelling a group of a mosaic's tiles, with margins from their neighbours, as one scan."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from pointwright.io import reading
from pointwright.io.chunked import ChunkedCloud, Spill, keep_in_memory, open_spill_file
from pointwright.segment.footprint import find_meeting_boxes, grow_box, hash_positions, is_in_boxes
from pointwright.segment.inference import Labeller, PointClasses
from pointwright.segment.inputs import read_inputs
from pointwright.segment.keeping import KeptRows, select_points
from pointwright.segment.margins import TileReader
from pointwright.segment.mosaic import MosaicTile, TileGroup
from pointwright.segment.streaming import (
    BlockLimit,
    PointBatch,
    choose_block_size,
    classify_batches,
    read_batches,
)
from pointwright.segment.vegetation import plan_vegetation_split


def classify_group(
    group: TileGroup, scans: Sequence[ChunkedCloud], reader: TileReader, labeller: Labeller
) -> Iterator[tuple[int, PointClasses]]:
    """Yield the prediction for each chunk of each member, with the member's number.

    `scans` are the open members. A point that several tiles hold is shown to the model once.
    """
    spec, options = labeller.spec, reader.options
    vegetation = plan_vegetation_split(spec.classes, options.vegetation_heights)
    duplicates = _DuplicatePoints([*group.members, *group.neighbours])
    with_halo = grow_box(np.array([tile.box for tile in group.members]), group.halo)
    member_of_batch = []

    def iter_batches() -> Iterator[PointBatch]:
        for number, (tile, scan) in enumerate(zip(group.members, scans, strict=True)):
            seen, selection = select_points(scan, spec, reader.reading.coordinates)
            kept = KeptRows(scan, seen, selection.known_ids, options) if vegetation else ()
            batches = read_batches(seen, selection, tile.references, spec, kept)
            for batch in duplicates.remove(tile, batches):
                member_of_batch.append(number)
                yield batch
        for tile in group.neighbours:
            yield from duplicates.remove(tile, _read_margin(tile, with_halo, reader))

    limit, is_small = _choose_blocks(group, scans, with_halo, reader, labeller.tile_voxels)
    store: AbstractContextManager[Spill] = (
        nullcontext(keep_in_memory) if is_small else open_spill_file(reader.scratch)
    )
    with store as spill:
        results = classify_batches(iter_batches(), group.grid, limit, labeller, vegetation, spill)
        # The members' batches come first, and all are read before the first result is given.
        for number, labels in enumerate(results):
            if number == len(member_of_batch):
                break
            if len(scans) > 1:
                duplicates.restore(number, labels)
            yield member_of_batch[number], labels


class _DuplicatePoints:
    """Finds the points that a tile shares with an earlier one, as in an overlapping buffer."""

    def __init__(self, tiles: Sequence[MosaicTile]) -> None:
        self._tiles, self._boxes = tiles, np.array([tile.box for tile in tiles])
        self._known = np.empty(0, np.uint64)
        # For each batch: its rows in other tiles' boxes, their hashes, and which are duplicates.
        self._shared: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._labelled = np.empty(0, [("hash", "u8"), ("index", "i2"), ("confidence", "f4")])

    def remove(self, tile: MosaicTile, batches: Iterator[PointBatch]) -> Iterator[PointBatch]:
        """Yield a tile's batches without the points that were in an earlier tile's."""
        others = [
            i for i in find_meeting_boxes(self._boxes, tile.box) if self._tiles[i] is not tile
        ]
        found = [self._known]
        for batch in batches:
            shared = np.flatnonzero(is_in_boxes(batch.xyz, self._boxes[others]))
            hashes = hash_positions(batch.xyz[shared])
            is_known = np.zeros(len(hashes), bool)
            if len(self._known):
                is_known = self._known[np.searchsorted(self._known[:-1], hashes)] == hashes
            found.append(hashes[~is_known])
            self._shared.append((batch.rows[shared], hashes, is_known))
            if is_known.any():
                arrays = batch.rows, batch.xyz, batch.features, batch.marks
                rows, xyz, features, marks = (np.delete(a, shared[is_known], 0) for a in arrays)
                yield batch._replace(rows=rows, xyz=xyz, features=features, marks=marks)
            else:
                yield batch
        if any(map(len, found[1:])):
            self._known = np.sort(np.concatenate(found))

    def restore(self, batch_number: int, labels: PointClasses) -> None:
        """Give a batch's removed rows the labels of their twins. Call it for each batch in turn."""
        rows, hashes, is_known = self._shared[batch_number]
        twins = self._labelled[np.searchsorted(self._labelled["hash"], hashes[is_known])]
        labels.indices[rows[is_known]] = twins["index"]
        labels.confidence[rows[is_known]] = twins["confidence"]
        if len(new_rows := rows[~is_known]):
            new = np.empty(len(new_rows), self._labelled.dtype)
            new["hash"], new["index"] = hashes[~is_known], labels.indices[new_rows]
            new["confidence"] = labels.confidence[new_rows]
            merged = np.concatenate([self._labelled, new])
            self._labelled = merged[np.argsort(merged["hash"], kind="stable")]


def _read_margin(tile: MosaicTile, boxes: np.ndarray, reader: TileReader) -> Iterator[PointBatch]:
    """Yield a neighbour's points in any of the (B, 2, 2) boxes, and its lowest points."""
    boxes, inputs = boxes[find_meeting_boxes(boxes, tile.box)], reader.spec.read_inputs
    for chunk in reader.iter_margin(tile):
        cloud, marks = chunk.select_points(boxes)
        features = read_inputs(cloud, inputs, slice(None), len(cloud), tile.references)
        rows = np.arange(len(cloud), dtype=np.uint32)
        yield PointBatch(len(cloud), rows, cloud.xyz, features, marks, chunk.lowest)


def _choose_blocks(
    group: TileGroup,
    scans: Sequence[ChunkedCloud],
    boxes: np.ndarray,
    reader: TileReader,
    tile_voxels: int,
) -> tuple[BlockLimit, bool]:
    """Return how the group is cut into blocks, and whether it is one block that fits in memory."""
    max_points, stride = choose_block_size(tile_voxels)
    points, places = sum(tile.survey.points for tile in group.members), []
    for tile in group.neighbours:
        xy = tile.survey.footprint.sample.xy
        is_margin = is_in_boxes(xy, boxes)
        count = round(tile.survey.points * is_margin.mean())
        places.append(np.resize(xy[is_margin], (count // stride, 2)))
        points += count
    if points <= reading.WHOLE_POINTS:
        return BlockLimit(np.empty((0, 3)), 1), True
    for scan in scans:
        seen, selection = select_points(scan, reader.spec, reader.reading.coordinates)
        chunks = seen.iter_chunks("Surveying")
        places += [selection.select(chunk)[1][::stride, :2].copy() for chunk in chunks]
    xy = np.concatenate(places)
    sample = np.column_stack([xy, np.full(len(xy), group.grid.corner[2])])
    return BlockLimit(sample, max_points / stride), False
