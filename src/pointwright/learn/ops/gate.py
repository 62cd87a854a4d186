"""Shutting out the neighbours whose features are unlike a point's own."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pointwright.kernels import parallel_kernel
from pointwright.learn.ops.dispatch import array, fusable, offsets_at
from pointwright.learn.ops.gather import gather_max


def likeness_gate(features: Tensor, index: Tensor) -> Tensor:
    """(N, K) 0 where a neighbour's (N, C) features lie farther than the mean of the K, else 1."""
    if not fusable(features):
        return plain_likeness_gate(features, index)
    out = features.new_empty(index.shape)
    _gate(array(features), array(index), out.numpy())
    return out


def plain_likeness_gate(features: Tensor, index: Tensor) -> Tensor:
    """The definition of `likeness_gate`."""
    distances = offsets_at(features, index).norm(dim=2)
    return (distances <= distances.mean(dim=1, keepdim=True)).to(features.dtype)


def gated_max(values: Tensor, index: Tensor, gate: Tensor) -> Tensor:
    """`gather_max` of values times their (M, K) gate, which is open for each row's first."""
    is_open = gate > 0
    maxima = gather_max(values, torch.where(is_open, index, index[:, :1]))
    floor = torch.where(is_open.all(dim=1, keepdim=True), -torch.inf, 0.0)
    return maxima.clamp(min=floor.to(maxima.dtype))


@parallel_kernel
def _gate(features: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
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
