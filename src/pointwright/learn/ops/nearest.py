"""Nearest neighbours between batches of small clouds, and the Chamfer distance."""

import torch
from torch import Tensor

from pointwright.learn.devices import call_in_float32
from pointwright.learn.kernels import nearest as kernels
from pointwright.learn.ops.dispatch import can_fuse, to_numpy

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
    return torch.from_numpy(kernels.find_nearest(to_numpy(points), to_numpy(queries), k))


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
