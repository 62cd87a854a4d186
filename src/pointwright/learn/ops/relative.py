"""Where each neighbour lies, as seen from its point."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pointwright.kernels import parallel_kernel
from pointwright.learn.ops.dispatch import array, fusable, rows_at
from pointwright.learn.ops.small_matrix import inlined

RELATIVE_WIDTH = 10


def relative_positions(xyz: Tensor, index: Tensor) -> Tensor:
    """(N, K, 10) for each row of the (N, K) int32 `index` into the (N, 3) `xyz`.

    The columns are the distance, the point minus its neighbour, the point and the neighbour.
    """
    if not fusable(xyz) or xyz.requires_grad:
        return plain_relative_positions(xyz, index)
    out = xyz.new_empty(*index.shape, RELATIVE_WIDTH)
    _relate(array(xyz), array(index), out.numpy())
    return out


def plain_relative_positions(xyz: Tensor, index: Tensor) -> Tensor:
    """The definition of `relative_positions`."""
    neighbours = rows_at(xyz, index)
    points = xyz[:, None].expand_as(neighbours)
    offsets = points - neighbours
    return torch.cat([offsets.norm(dim=2, keepdim=True), offsets, points, neighbours], dim=2)


@inlined
def relate_point(xyz: np.ndarray, point: int, rows: np.ndarray, out: np.ndarray) -> None:
    """Fill the (K, 10) `out` for one point and the K `rows` of its neighbours."""
    x, y, z = xyz[point, 0], xyz[point, 1], xyz[point, 2]
    for k in range(len(rows)):
        j = np.uint32(rows[k])
        u, v, w = xyz[j, 0], xyz[j, 1], xyz[j, 2]
        out[k, 0] = np.sqrt((x - u) ** 2 + (y - v) ** 2 + (z - w) ** 2)
        out[k, 1], out[k, 2], out[k, 3] = x - u, y - v, z - w
        out[k, 4], out[k, 5], out[k, 6] = x, y, z
        out[k, 7], out[k, 8], out[k, 9] = u, v, w


@parallel_kernel
def _relate(xyz: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
    for i in prange(len(index)):
        relate_point(xyz, i, index[i], out[i])
