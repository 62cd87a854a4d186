"""Features of the edges from each point to its K neighbours.

RandLA-Net encodes relative positions. `nfe` encodes bearings, and gates edges by similarity.
"""

import math

import numpy as np
import torch
from numba import prange
from numpy.polynomial import Chebyshev, Polynomial
from torch import Tensor

from pointwright.learn.ops.dispatch import can_fuse, to_numpy
from pointwright.learn.ops.gather import gather_max, gather_offsets, gather_rows
from pointwright.runtime.jit import parallel_kernel
from pointwright.segment.networks.randla_ops.small_matrix import inline_kernel

RELATIVE_WIDTH = 10
BEARING_WIDTH = 6
_TINY = 1e-30
# Of atan(r) / r as a polynomial in r squared, the highest power first.
_ATAN_COEFFICIENTS = tuple(
    Chebyshev.interpolate(lambda square: np.arctan(square**0.5) / square**0.5, 8, domain=(0, 1))
    .convert(kind=Polynomial)
    .coef[::-1]
)


def encode_relative_positions(xyz: Tensor, index: Tensor) -> Tensor:
    """Return RandLA-Net's (N, K, 10) position encoding, for an (N, K) int32 `index` into `xyz`.

    The columns are the distance, the point minus its neighbour, the point and the neighbour.
    """
    if not can_fuse(xyz) or xyz.requires_grad:
        return plain_encode_relative_positions(xyz, index)
    out = xyz.new_empty(*index.shape, RELATIVE_WIDTH)
    _encode_relative_positions(to_numpy(xyz), to_numpy(index), out.numpy())
    return out


def make_relative_scale(position_scale: list[float]) -> Tensor:
    """Return a factor for each column of the position encoding, from those of x, y and z."""
    return torch.tensor([1.0] * 4 + 2 * position_scale)


def plain_encode_relative_positions(xyz: Tensor, index: Tensor) -> Tensor:
    """Compute `encode_relative_positions` in plain PyTorch."""
    neighbours = gather_rows(xyz, index)
    points = xyz[:, None].expand_as(neighbours)
    offsets = points - neighbours
    return torch.cat([offsets.norm(dim=2, keepdim=True), offsets, points, neighbours], dim=2)


@inline_kernel
def encode_point_edges(xyz: np.ndarray, point: int, rows: np.ndarray, out: np.ndarray) -> None:
    """Fill the (K, 10) `out` with the position encoding of one point and its neighbours' `rows`."""
    x, y, z = xyz[point, 0], xyz[point, 1], xyz[point, 2]
    for k in range(len(rows)):
        j = np.uint32(rows[k])
        u, v, w = xyz[j, 0], xyz[j, 1], xyz[j, 2]
        out[k, 0] = np.sqrt((x - u) ** 2 + (y - v) ** 2 + (z - w) ** 2)
        out[k, 1], out[k, 2], out[k, 3] = x - u, y - v, z - w
        out[k, 4], out[k, 5], out[k, 6] = x, y, z
        out[k, 7], out[k, 8], out[k, 9] = u, v, w


@parallel_kernel
def _encode_relative_positions(xyz: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
    for i in prange(len(index)):
        encode_point_edges(xyz, i, index[i], out[i])


def encode_bearings(xyz: Tensor, index: Tensor) -> Tensor:
    """Return the (N, K, 6) bearing encoding, for an (N, K) int32 `index` into the (N, 3) `xyz`.

    The first two columns are the neighbour's azimuth and elevation as seen from the point, minus
    those of the neighbours' centroid. The azimuth is within ±π. The offset and the distance follow.
    """
    if not can_fuse(xyz) or xyz.requires_grad:
        return plain_encode_bearings(xyz, index)
    out = xyz.new_empty(*index.shape, BEARING_WIDTH)
    _encode_bearings(to_numpy(xyz), to_numpy(index), out.numpy())
    return out


def plain_encode_bearings(xyz: Tensor, index: Tensor) -> Tensor:
    """Compute `encode_bearings` in plain PyTorch."""
    offsets = gather_offsets(xyz, index)
    x, y, z = torch.cat([offsets.mean(dim=1, keepdim=True), offsets], dim=1).unbind(dim=2)
    # ONNX has no atan2, and the exporter's substitute is slow. Whole turns are removed below.
    azimuths = (y / (x + _TINY * (x == 0))).atan() + math.pi * (x < 0)
    elevations = (z / (x * x + y * y).sqrt().clamp(min=_TINY)).atan()
    turns = azimuths[:, 1:] - azimuths[:, :1]
    turns = turns - math.tau * (turns / math.tau).round()
    angles = torch.stack([turns, elevations[:, 1:] - elevations[:, :1]], dim=2)
    return torch.cat([angles, offsets, offsets.norm(dim=2, keepdim=True)], dim=2)


@inline_kernel
def _compute_angles(x: float, y: float, z: float) -> tuple[float, float]:
    """Return the azimuth and the elevation of a direction, in radians."""
    return _atan2(y, x), _atan2(z, math.sqrt(x * x + y * y))


@inline_kernel
def _atan2(y: float, x: float) -> float:
    """Return `math.atan2` by a polynomial, since its calls took a tenth of a training step."""
    ratio, angle = min(abs(x), abs(y)) / max(abs(x), abs(y), _TINY), 0.0
    for coefficient in _ATAN_COEFFICIENTS:
        angle = angle * (ratio * ratio) + coefficient
    angle = math.pi / 2 - angle * ratio if abs(y) > abs(x) else angle * ratio
    return math.copysign(math.pi - angle if x < 0 else angle, y)


@parallel_kernel
def _encode_bearings(xyz: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
    for i in prange(len(index)):
        edges = out[i]
        for k in range(len(edges)):
            for axis in range(3):
                edges[k, 2 + axis] = xyz[index[i, k], axis] - xyz[i, axis]
        centroid = _compute_angles(edges[:, 2].sum(), edges[:, 3].sum(), edges[:, 4].sum())
        for k in range(len(edges)):
            x, y, z = edges[k, 2], edges[k, 3], edges[k, 4]
            azimuth, elevation = _compute_angles(x, y, z)
            turn = azimuth - centroid[0]
            edges[k, 0] = turn - math.tau * np.rint(turn / math.tau)
            edges[k, 1] = elevation - centroid[1]
            edges[k, 5] = math.sqrt(x * x + y * y + z * z)


def compute_similarity_gate(features: Tensor, index: Tensor) -> Tensor:
    """Return an (N, K) gate, which is 1 for neighbours that are similar to their point, else 0.

    A neighbour is similar if its distance in the (N, C) `features` is at most the mean of the K.
    """
    if not can_fuse(features):
        return plain_compute_similarity_gate(features, index)
    out = features.new_empty(index.shape)
    _compute_similarity_gate(to_numpy(features), to_numpy(index), out.numpy())
    return out


def plain_compute_similarity_gate(features: Tensor, index: Tensor) -> Tensor:
    """Compute `compute_similarity_gate` in plain PyTorch."""
    distances = gather_offsets(features, index).norm(dim=2)
    return (distances <= distances.mean(dim=1, keepdim=True)).to(features.dtype)


def gather_gated_max(values: Tensor, index: Tensor, gate: Tensor) -> Tensor:
    """Return the (M, C) maxima over each row of `index` of the `values` times their (M, K) gate.

    The gate is 0 or 1. Where it is closed, a row of zeros is read.
    """
    with_zeros = torch.cat([values.new_zeros(1, values.shape[1]), values])
    return gather_max(with_zeros, (index + 1) * gate.to(index.dtype))


@parallel_kernel
def _compute_similarity_gate(features: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
    for i in prange(len(index)):
        own, distances = features[i], out[i]
        for k in range(len(distances)):
            other, squared = features[index[i, k]], np.float32(0)
            for c in range(len(own)):
                squared += (other[c] - own[c]) ** 2
            distances[k] = np.sqrt(squared)
        mean = distances.mean()
        for k in range(len(distances)):
            distances[k] = distances[k] <= mean
