"""The input of a segmentation network: levels of points, finest first, and links between them."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

Array = TypeVar("Array")


class Level(NamedTuple, Generic[Array]):
    """N points at one resolution, as NumPy arrays or as tensors. Unused arrays have no columns."""

    xyz: Array
    """(N, 3) float32 local positions."""
    features: Array
    """(N, F) float32 inputs."""
    neighbours: Array
    """(N, K) int32 rows of this level, the point itself first. A short list repeats a row."""
    finer: Array
    """(N, P) int32 rows of the finer level that each point pools."""
    coarser: Array
    """(N, U) int32 rows of the coarser level that each point is upsampled from."""
    coarser_weights: Array
    """(N, U) float32 weights of those rows, which sum to 1."""


Graph = list[Level[np.ndarray]]


def batch_graphs(graphs: Sequence[Graph]) -> Graph:
    """Return one graph that holds all of these graphs, with no link between any two."""
    counts = np.array([[len(level.xyz) for level in graph] for graph in graphs])
    # The padding gives the first level an offset for `finer`, and the last one for `coarser`.
    starts = np.pad(np.cumsum(counts, axis=0) - counts, ((0, 0), (1, 1))).tolist()
    batch = []
    for depth, levels in enumerate(zip(*graphs, strict=True)):
        shifted = [
            level._replace(
                finer=level.finer + start[depth],
                neighbours=level.neighbours + start[depth + 1],
                coarser=level.coarser + start[depth + 2],
            )
            for level, start in zip(levels, starts, strict=True)
        ]
        batch.append(Level(*map(np.concatenate, zip(*shifted, strict=True))))
    return batch
