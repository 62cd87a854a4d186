"""The direction of each neighbour, against that of the whole neighbourhood."""

import math

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pointwright.kernels import parallel_kernel
from pointwright.learn.ops.dispatch import array, fusable, offsets_at
from pointwright.learn.ops.small_matrix import inlined

BEARING_WIDTH = 6
_TINY = 1e-30


def bearings(xyz: Tensor, index: Tensor) -> Tensor:
    """(N, K, 6) for each row of the (N, K) int32 `index` into the (N, 3) `xyz`.

    The columns are the neighbour's azimuth and elevation as seen from the point, each less that
    of the neighbours' centroid; then its offset, and its distance. The azimuth is within ±π.
    """
    if not fusable(xyz) or xyz.requires_grad:
        return plain_bearings(xyz, index)
    out = xyz.new_empty(*index.shape, BEARING_WIDTH)
    _bearings(array(xyz), array(index), out.numpy())
    return out


def plain_bearings(xyz: Tensor, index: Tensor) -> Tensor:
    """The definition of `bearings`."""
    offsets = offsets_at(xyz, index)
    x, y, z = torch.cat([offsets.mean(dim=1, keepdim=True), offsets], dim=1).unbind(dim=2)
    # ONNX has no atan2, and its stand-in is slow. The wrap below allows for whole turns.
    azimuths = (y / (x + _TINY * (x == 0))).atan() + math.pi * (x < 0)
    elevations = (z / (x * x + y * y).sqrt().clamp(min=_TINY)).atan()
    turns = azimuths[:, 1:] - azimuths[:, :1]
    turns = turns - math.tau * (turns / math.tau).round()
    angles = torch.stack([turns, elevations[:, 1:] - elevations[:, :1]], dim=2)
    return torch.cat([angles, offsets, offsets.norm(dim=2, keepdim=True)], dim=2)


@inlined
def _angles(x: float, y: float, z: float) -> tuple[float, float]:
    return math.atan2(y, x), math.atan2(z, math.sqrt(x * x + y * y))


@parallel_kernel
def _bearings(xyz: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
    for i in prange(len(index)):
        edges = out[i]
        for k in range(len(edges)):
            for axis in range(3):
                edges[k, 2 + axis] = xyz[index[i, k], axis] - xyz[i, axis]
        centroid = _angles(edges[:, 2].sum(), edges[:, 3].sum(), edges[:, 4].sum())
        for k in range(len(edges)):
            x, y, z = edges[k, 2], edges[k, 3], edges[k, 4]
            azimuth, elevation = _angles(x, y, z)
            turn = azimuth - centroid[0]
            edges[k, 0] = turn - math.tau * np.rint(turn / math.tau)
            edges[k, 1] = elevation - centroid[1]
            edges[k, 5] = math.sqrt(x * x + y * y + z * z)
