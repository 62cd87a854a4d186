"""Nearest neighbours between batches of small clouds, and the Chamfer distance."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pointwright.geometry.neighbours import k_nearest
from pointwright.learn.devices import call_in_float32
from pointwright.learn.ops.dispatch import can_fuse, to_numpy
from pointwright.runtime.jit import kernel, parallel_kernel

# Up to this many points, brute force is quicker than a tree. It must be a power of two.
_MOST_FOR_BRUTE_FORCE = 4096
_QUERIES_PER_BLOCK = 256
_PLAIN_QUERIES_PER_BLOCK = 1024


def find_nearest(points: Tensor, queries: Tensor, k: int) -> Tensor:
    """Return the (B, M, k) int32 nearest neighbours of (B, M, 3) `queries` in (B, N, 3) `points`.

    N is at least k. The indices are rows of `points.flatten(0, 1)`, nearest first. Two distances
    that differ by less than 1 part in 4,000 may come in either order. Small clouds are searched by
    brute force, and larger ones with a k-d tree.
    """
    return call_in_float32(_find_nearest, points, queries, k)


def _find_nearest(points: Tensor, queries: Tensor, k: int) -> Tensor:
    if not can_fuse(points):
        return plain_find_nearest(points, queries, k)
    point_array, query_array = to_numpy(points), to_numpy(queries)
    if point_array.shape[1] <= _MOST_FOR_BRUTE_FORCE:
        return torch.from_numpy(_search_all_pairs(point_array, query_array, k))
    rows = [
        k_nearest(point_array[b], query_array[b], k)[1] + b * point_array.shape[1]
        for b in range(len(point_array))
    ]
    return torch.from_numpy(np.stack(rows))


def plain_find_nearest(points: Tensor, queries: Tensor, k: int) -> Tensor:
    """Compute `find_nearest` in plain PyTorch, in blocks of queries to limit its memory."""
    points, lengths = points.detach(), points.detach().square().sum(dim=2)[:, None]
    rows = [
        (lengths - 2 * block @ points.mT).topk(k, largest=False).indices
        for block in queries.detach().split(_PLAIN_QUERIES_PER_BLOCK, dim=1)
    ]
    starts = torch.arange(points.shape[0], device=points.device) * points.shape[1]
    return (torch.cat(rows, dim=1) + starts[:, None, None]).int()


def take_rows(values: Tensor, rows: Tensor) -> Tensor:
    """Return the (..., C) rows of the (B, N, C) `values` at indices from `find_nearest`."""
    return values.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, rows.shape)


def chamfer_distance(one: Tensor, other: Tensor) -> Tensor:
    """Return the (B,) Chamfer distances (CD-L1) between (B, N, 3) and (B, M, 3) clouds.

    The memory grows linearly with N and M.
    """
    to_other = one - take_rows(other, find_nearest(other, one, 1)[..., 0])
    to_one = other - take_rows(one, find_nearest(one, other, 1)[..., 0])
    return (to_other.norm(dim=2).mean(dim=1) + to_one.norm(dim=2).mean(dim=1)) / 2


@parallel_kernel
def _search_all_pairs(points: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    rows = np.empty((len(queries), queries.shape[1], k), np.int32)
    blocks = (queries.shape[1] + _QUERIES_PER_BLOCK - 1) // _QUERIES_PER_BLOCK
    for job in prange(len(queries) * blocks):
        b, first = job // blocks, job % blocks * _QUERIES_PER_BLOCK
        last = first + _QUERIES_PER_BLOCK
        _search_block(points[b], queries[b, first:last], b * points.shape[1], rows[b, first:last])
    return rows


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
