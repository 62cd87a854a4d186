"""Where each neighbour lies, as seen from its point."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pointwright.kernels import parallel_kernel
from pointwright.learn.ops.dispatch import array, fusable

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
    neighbours = xyz[index]
    points = xyz[:, None].expand_as(neighbours)
    offsets = points - neighbours
    return torch.cat([offsets.norm(dim=2, keepdim=True), offsets, points, neighbours], dim=2)


@parallel_kernel
def _relate(xyz: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
    for i in prange(len(index)):
        for k in range(index.shape[1]):
            squared = np.float32(0)
            for axis in range(3):
                own, other = xyz[i, axis], xyz[np.uint32(index[i, k]), axis]
                squared += (own - other) ** 2
                out[i, k, 1 + axis] = own - other
                out[i, k, 4 + axis] = own
                out[i, k, 7 + axis] = other
            out[i, k, 0] = np.sqrt(squared)
