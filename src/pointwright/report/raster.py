"""Points to pixels: which point each pixel shows, and how much light it gets."""

from dataclasses import dataclass

import numpy as np

PIXELS = 1000
EMPTY = -1


@dataclass(frozen=True)
class Raster:
    nearest: np.ndarray  # (H, W) index of the point in front, or EMPTY. Row 0 is the bottom.
    light: np.ndarray  # (H, W) from 0 to 1.
    extent: tuple[float, float, float, float]  # Left, right, bottom, top.


def rasterise(seen: np.ndarray) -> Raster:
    """Draw (N, 3) points, N > 0, given as right, up and towards the viewer."""
    low, high = seen[:, :2].min(axis=0), seen[:, :2].max(axis=0)
    pixel = float((high - low).max()) / PIXELS or 1.0
    cells = ((seen[:, :2] - low) / pixel).astype(np.intp)
    size = _dot_size(cells)
    width, height = cells.max(axis=0) + size
    # A point's place in the order of depth stands for both its depth and its index.
    order = np.argsort(seen[:, 2])
    ranks = np.full(height * width, EMPTY)
    np.maximum.at(ranks, cells[order, 1] * width + cells[order, 0], np.arange(len(order)))
    ranks = _dilated(ranks.reshape(height, width), size)
    nearest = np.where(ranks == EMPTY, EMPTY, order[ranks])
    depth = np.where(ranks == EMPTY, np.nan, seen[nearest, 2] / pixel)
    extent = (low[0], low[0] + width * pixel, low[1], low[1] + height * pixel)
    return Raster(nearest, _light(depth), extent)


def _dot_size(cells: np.ndarray) -> int:
    """Pixels across a dot, so that dots about close the gaps where most points are."""
    block = 20
    counts = np.bincount(cells[:, 0] // block * PIXELS + cells[:, 1] // block)
    typical = np.square(counts).sum() / counts.sum()
    return int(np.clip(np.ceil(1.2 * block / np.sqrt(typical)), 2, 8))


def _dilated(ranks: np.ndarray, size: int) -> np.ndarray:
    # The last size - 1 rows and columns are empty, so nothing rolls round the edge.
    for axis in (0, 1):
        ranks = np.maximum.reduce([np.roll(ranks, shift, axis) for shift in range(size)])
    return ranks


def _light(depth: np.ndarray) -> np.ndarray:
    """Darken pixels that lie behind their neighbours, which outlines roofs and crowns."""
    behind = sum(
        np.fmax(np.roll(depth, shift, axis) - depth, 0) for axis in (0, 1) for shift in (-1, 1)
    )
    return np.asarray(0.6 + 0.4 * np.exp(-behind / 20))
