"""Nearest neighbours between batches of small clouds, and the Chamfer distance."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pointwright.geometry.neighbours import k_nearest
from pointwright.kernels import kernel, parallel_kernel
from pointwright.learn.devices import precisely
from pointwright.learn.ops.dispatch import array, fusable

# Up to this many points, trying every pair in registers is quicker than a tree.
_MOST_FOR_SWEEP = 4096
_QUERIES = 256
_PLAIN_QUERIES = 1024


def nearest(points: Tensor, queries: Tensor, k: int) -> Tensor:
    """(B, M, k) int32 neighbours of (B, M, 3) `queries` among (B, N >= k, 3) `points`.

    They are rows of `points.flatten(0, 1)`, nearest first. Distances within a part in 4,000 may
    come in either order.
    """
    if not fusable(points):
        return precisely(plain_nearest, points, queries, k)
    among, of = array(points), array(queries)
    if among.shape[1] <= _MOST_FOR_SWEEP:
        return torch.from_numpy(_sweep(among, of, k))
    rows = [k_nearest(among[b], of[b], k)[1] + b * among.shape[1] for b in range(len(among))]
    return torch.from_numpy(np.stack(rows))


def plain_nearest(points: Tensor, queries: Tensor, k: int) -> Tensor:
    """The definition of `nearest`. It takes a block of queries at a time to bound its memory."""
    points, lengths = points.detach(), points.detach().square().sum(dim=2)[:, None]
    rows = [
        (lengths - 2 * block @ points.mT).topk(k, largest=False).indices
        for block in queries.detach().split(_PLAIN_QUERIES, dim=1)
    ]
    starts = torch.arange(points.shape[0], device=points.device) * points.shape[1]
    return (torch.cat(rows, dim=1) + starts[:, None, None]).int()


def take(values: Tensor, rows: Tensor) -> Tensor:
    """The (..., C) rows of (B, N, C) `values` that `nearest` named."""
    return values.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, rows.shape)


def chamfer(one: Tensor, other: Tensor) -> Tensor:
    """(B,) CD-L1 between (B, N, 3) and (B, M, 3) clouds, with memory linear in N and M."""
    there = one - take(other, nearest(other, one, 1)[..., 0])
    back = other - take(one, nearest(one, other, 1)[..., 0])
    return (there.norm(dim=2).mean(dim=1) + back.norm(dim=2).mean(dim=1)) / 2


@parallel_kernel
def _sweep(points: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    rows = np.empty((len(queries), queries.shape[1], k), np.int32)
    blocks = (queries.shape[1] + _QUERIES - 1) // _QUERIES
    for job in prange(len(queries) * blocks):
        b, first = job // blocks, job % blocks * _QUERIES
        last = first + _QUERIES
        _sweep_block(points[b], queries[b, first:last], b * points.shape[1], rows[b, first:last])
    return rows


@kernel
def _sweep_block(points: np.ndarray, queries: np.ndarray, start: int, rows: np.ndarray) -> None:
    """A distance's bits, with the row in the lowest, sink through each query's sorted list."""
    x, y, z = queries[:, 0].copy(), queries[:, 1].copy(), queries[:, 2].copy()
    k, high = rows.shape[1], np.int32(-_MOST_FOR_SWEEP)
    best = np.full((k + 3, len(x)), np.int32(2**31 - 1))
    keys, first = np.empty(len(x), np.int32), best[0]
    for j in range(len(points)):
        px, py, pz, tag = points[j, 0], points[j, 1], points[j, 2], np.int32(j)
        for q in range(len(x)):
            squared = np.float32((x[q] - px) ** 2 + (y[q] - py) ** 2 + (z[q] - pz) ** 2)
            key = np.int32(squared.view(np.int32) & high | tag)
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
