"""Nearest neighbours between batches of small clouds."""

import numpy as np

from pointwright.runtime.jit import kernel
from pointwright.runtime.sharing import share_rows

# Up to this many points, brute force is quicker than a tree. It must be a power of two.
_MOST_FOR_BRUTE_FORCE = 4096
_QUERIES_PER_BLOCK = 256
_LEAST_STEPS = 500_000  # For a thread.


def find_nearest(points: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    """Return `learn.ops.nearest.find_nearest` of contiguous float32 arrays."""
    if points.shape[1] <= _MOST_FOR_BRUTE_FORCE:
        return _search_all_pairs(points, queries, k)
    from pointwright.geometry.neighbours import k_nearest

    return np.stack(
        [k_nearest(points[b], queries[b], k)[1] + b * points.shape[1] for b in range(len(points))]
    )


def _search_all_pairs(points: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    rows = np.empty((len(queries), queries.shape[1], k), np.int32)
    blocks = -(-queries.shape[1] // _QUERIES_PER_BLOCK)
    least = _LEAST_STEPS // (_QUERIES_PER_BLOCK * points.shape[1] * (k + 2)) + 1
    share_rows(_search_blocks, len(queries) * blocks, least, blocks, points, queries, rows)
    return rows


@kernel
def _search_blocks(
    start: int, stop: int, blocks: int, points: np.ndarray, queries: np.ndarray, rows: np.ndarray
) -> None:
    for job in range(start, stop):
        b, first = job // blocks, job % blocks * _QUERIES_PER_BLOCK
        last = first + _QUERIES_PER_BLOCK
        _search_block(points[b], queries[b, first:last], b * points.shape[1], rows[b, first:last])


@kernel
def _search_block(points: np.ndarray, queries: np.ndarray, start: int, rows: np.ndarray) -> None:
    """Fill `rows` with each query's nearest points, by insertion into a sorted list of keys.

    A key is the bits of a squared distance, with the point's index in place of the lowest 12.
    Insertion then needs only integer minima and maxima, which vectorise over the queries.
    """
    x, y, z = queries[:, 0].copy(), queries[:, 1].copy(), queries[:, 2].copy()
    k, high = rows.shape[1], np.int32(-_MOST_FOR_BRUTE_FORCE)
    best = np.full((k + 3, len(x)), np.int32(2**31 - 1))
    keys, first = np.empty(len(x), np.int32), best[0]
    for j in range(len(points)):
        px, py, pz, index = points[j, 0], points[j, 1], points[j, 2], np.int32(j)
        for q in range(len(x)):
            squared = np.float32((x[q] - px) ** 2 + (y[q] - py) ** 2 + (z[q] - pz) ** 2)
            key = np.int32(squared.view(np.int32) & high | index)
            first[q], keys[q] = min(first[q], key), max(first[q], key)
        for rank in range(1, k, 3):
            a, b, c = best[rank], best[rank + 1], best[rank + 2]
            for q in range(len(x)):
                key = keys[q]
                a[q], key = min(a[q], key), max(a[q], key)
                b[q], key = min(b[q], key), max(b[q], key)
                c[q], keys[q] = min(c[q], key), max(c[q], key)
    for q in range(len(x)):
        for rank in range(k):
            rows[q, rank] = start + min(best[rank, q] & ~high, len(points) - 1)
