"""Position codes and attentive pooling in one pass, so that inference stores nothing an edge."""

from collections.abc import Sequence

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.nn import functional

from pointwright.kernels import parallel_kernel
from pointwright.lanes import WIDTH
from pointwright.learn.ops.attentive import attentive_pool, pool_point, split_scores
from pointwright.learn.ops.dispatch import array, fusable
from pointwright.learn.ops.narrow import stacked
from pointwright.learn.ops.relative import RELATIVE_WIDTH, relate_point, relative_positions
from pointwright.learn.ops.small_matrix import leaky_layer

Layers = Sequence[tuple[Tensor, Tensor]]


def encode_and_pool(
    features: Tensor, xyz: Tensor, index: Tensor, layers: Layers, slope: float, weight: Tensor
) -> Tensor:
    """`attentive_pool` with codes that an MLP makes from `relative_positions(xyz, index)`.

    Each of the `layers` is a weight and a bias, followed by a leaky ReLU of `slope`, from 0 to 1.
    """
    width = len(layers[0][1])
    if (
        not fusable(features)
        or torch.is_grad_enabled()
        or features.shape[1] % WIDTH
        or any(len(bias) != width or width % WIDTH for _, bias in layers)
    ):
        return stepwise_encode_and_pool(features, xyz, index, layers, slope, weight)
    mlp = torch.cat([stacked(*layer) for layer in layers])
    out = features.new_empty(len(index), len(weight))
    tensors = (features, *split_scores(features, weight), xyz, index, mlp, out)
    _encode_and_pool(torch.get_num_threads(), float(slope), *map(array, tensors))
    return out


def stepwise_encode_and_pool(
    features: Tensor, xyz: Tensor, index: Tensor, layers: Layers, slope: float, weight: Tensor
) -> Tensor:
    """The definition of `encode_and_pool`, which also gives its gradients."""
    codes = relative_positions(xyz, index).flatten(0, 1)
    for layer in layers:
        codes = functional.leaky_relu(functional.linear(codes, *layer), slope)
    return attentive_pool(features, codes.view(*index.shape, -1), index, weight)


@parallel_kernel
def _encode_and_pool(parts: int, slope: float, *arrays: np.ndarray) -> None:
    features, point_scores, weight, xyz, index, mlp, out = arrays
    count, width = index.shape[1], mlp.shape[1]
    for part in prange(parts):
        relative = np.empty((count, RELATIVE_WIDTH), np.float32)
        codes = np.empty((1 + len(mlp) // (1 + width), count, width), np.float32)
        scratch = np.empty((count, out.shape[1]), np.float32)
        for i in range(part * len(index) // parts, (part + 1) * len(index) // parts):
            relate_point(xyz, i, index[i], relative)
            leaky_layer(relative, mlp, slope, codes[0])
            last = 0
            for start in range(1 + RELATIVE_WIDTH, len(mlp), 1 + width):
                leaky_layer(codes[last], mlp[start:], slope, codes[last + 1])
                last += 1
            pool_point(features, point_scores, codes[last], weight, index[i], scratch, None, i, out)
