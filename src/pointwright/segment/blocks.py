"""Upright blocks of a large scan, which share no voxel and hold about equally many points."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np


class Block(NamedTuple):
    """A box on the ground, in whole cells of the scan's grid. Its outer sides are infinite."""

    low: np.ndarray
    high: np.ndarray


class Cut(NamedTuple):
    """Two halves, below and from a cell's number along x or y."""

    axis: int
    cell: float
    below: "Cut | Block"
    above: "Cut | Block"


def cut_up(sample: np.ndarray, most: float, block: Block | None = None) -> Cut | Block:
    """Cut until each block has `most` or fewer of the (N, 2) cells of a sample of the points."""
    block = block or Block(np.full(2, -np.inf), np.full(2, np.inf))
    if len(sample) <= most or not np.ptp(sample, axis=0).any():
        return block
    # Judged without strays, which would otherwise cut a scan into thin strips.
    spread = np.ptp(np.quantile(sample, (0.05, 0.95), axis=0), axis=0)
    axis = int((spread if spread.any() else np.ptp(sample, axis=0)).argmax())
    along, pieces = sample[:, axis], int(-(-len(sample) // most))
    cell = max(np.quantile(along, pieces // 2 / pieces, method="lower"), along.min() + 1)
    on_axis = np.arange(2) == axis
    below = cut_up(
        sample[along < cell], most, block._replace(high=np.where(on_axis, cell, block.high))
    )
    above = cut_up(
        sample[along >= cell], most, block._replace(low=np.where(on_axis, cell, block.low))
    )
    return Cut(axis, cell, below, above)


def blocks_of(cut: Cut | Block) -> list[Block]:
    return [cut] if isinstance(cut, Block) else blocks_of(cut.below) + blocks_of(cut.above)


def rows_by_block(cut: Cut | Block, cells: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """For each of `blocks_of(cut)`, those of the rows whose (2, N) cells lie in it."""
    if isinstance(cut, Block):
        yield rows
        return
    below = cells[cut.axis].take(rows) < cut.cell
    yield from rows_by_block(cut.below, cells, rows[below])
    yield from rows_by_block(cut.above, cells, rows[~below])


def within(xyz: np.ndarray, block: Block, margin: float) -> np.ndarray:
    """(N,) whether each position, in cells, lies in the block once that has grown by `margin`."""
    (x0, y0), (x1, y1) = block.low - margin, block.high + margin
    return np.asarray((xyz[:, 0] >= x0) & (xyz[:, 0] < x1) & (xyz[:, 1] >= y0) & (xyz[:, 1] < y1))
