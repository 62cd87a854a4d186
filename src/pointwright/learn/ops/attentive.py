"""Attentive pooling: each channel is a softmax-weighted sum over a point's neighbours."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.nn import functional

from pointwright.kernels import kernel, parallel_kernel
from pointwright.learn.ops.dispatch import array, fusable
from pointwright.learn.ops.lanes import LANES, add_product, constant, exp, load, maximum, store

_Arrays = tuple[np.ndarray, ...]

# Each part of the backward pass sums into its own copy of the gradients, so that no sum races.
_MOST_PARTS = 8


def attentive_pool(features: Tensor, codes: Tensor, index: Tensor, weight: Tensor) -> Tensor:
    """Pool each of M points' K edges to (M, C + H).

    An edge is the row of the (N, C) `features` that the (M, K) int32 `index` names, joined to its
    own code from the (M, K, H) `codes`. The (C + H, C + H) `weight` maps an edge to its scores.
    """
    if not fusable(features):
        return plain_attentive_pool(features, codes, index, weight)
    width = features.shape[1]
    if width % LANES or codes.shape[2] % LANES:
        return _padded_pool(features, codes, index, weight)
    # Scores are linear, so the features' share of them is computed a point and not an edge.
    point_scores = functional.linear(features, weight[:, :width])
    return _AttentivePool.apply(features, point_scores, codes, weight[:, width:].T, index)


def plain_attentive_pool(features: Tensor, codes: Tensor, index: Tensor, weight: Tensor) -> Tensor:
    """The definition of `attentive_pool`."""
    edges = torch.cat([features[index], codes], dim=2)
    return (edges * functional.linear(edges, weight).softmax(dim=1)).sum(dim=1)


def _padded_pool(features: Tensor, codes: Tensor, index: Tensor, weight: Tensor) -> Tensor:
    """Pool with channels of zeros added, since the kernels work on whole vectors."""
    width, code_width = features.shape[1], codes.shape[2]
    features = functional.pad(features, (0, -width % LANES))
    codes = functional.pad(codes, (0, -code_width % LANES))
    real = torch.cat([torch.arange(width), features.shape[1] + torch.arange(code_width)])
    padded = weight.new_zeros(2 * [features.shape[1] + codes.shape[2]])
    padded[real[:, None], real] = weight
    return attentive_pool(features, codes, index, padded)[:, real]


class _AttentivePool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        _, point_scores, _, _, index = inputs
        out = point_scores.new_empty(len(index), point_scores.shape[1])
        _pool(torch.get_num_threads(), *map(array, inputs), out.numpy())
        ctx.save_for_backward(*inputs, out)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, None]:
        features, point_scores, codes, weight, _, _ = saved = ctx.saved_tensors
        parts = min(torch.get_num_threads(), _MOST_PARTS)
        to_features, to_point_scores, to_weight = (
            gradient.new_zeros(parts, *summed.shape) for summed in (features, point_scores, weight)
        )
        to_codes = gradient.new_empty(codes.shape)
        results = (to_features, to_point_scores, to_codes, to_weight)
        _pool_backward(parts, *map(array, (*saved, gradient, *results)))
        return to_features.sum(0), to_point_scores.sum(0), to_codes, to_weight.sum(0), None


@kernel
def _attend(inputs: _Arrays, i: int, attention: np.ndarray, scale: np.ndarray) -> None:
    """Leave point i's softmax as the product of (K, C + H) `attention` and (1, C + H) `scale`."""
    _, point_scores, codes, weight, index = inputs
    count, width = attention.shape
    for k in range(count):
        j = index[i, k]
        for c in range(0, width, LANES):
            store(attention, k, c, load(point_scores, j, c))
    add_product(codes[i], weight, attention)
    for c in range(0, width, LANES):
        highest, total = load(attention, 0, c), constant(0)
        for k in range(1, count):
            highest = maximum(highest, load(attention, k, c))
        for k in range(count):
            share = exp(load(attention, k, c) - highest)
            store(attention, k, c, share)
            total = total + share
        store(scale, 0, c, constant(1) / total)


@parallel_kernel
def _pool(parts: int, *arrays: np.ndarray) -> None:
    features, point_scores, codes, weight, index, out = arrays
    count, split, width = index.shape[1], features.shape[1], out.shape[1]
    for part in prange(parts):
        attention, scale = np.empty((count, width), np.float32), np.empty((1, width), np.float32)
        for i in range(part * len(index) // parts, (part + 1) * len(index) // parts):
            _attend((features, point_scores, codes, weight, index), i, attention, scale)
            own_codes = codes[i]
            for c in range(0, width, LANES):
                total = constant(0)
                for k in range(count):
                    j = index[i, k]
                    edge = load(features, j, c) if c < split else load(own_codes, k, c - split)
                    total = total + edge * load(attention, k, c)
                store(out, i, c, total * load(scale, 0, c))


@parallel_kernel
def _pool_backward(parts: int, *arrays: np.ndarray) -> None:
    features, point_scores, codes, weight, index, out, gradient = arrays[:7]
    to_features_by_part, to_point_scores_by_part, to_codes, to_weight_by_part = arrays[7:]
    count, split, width = index.shape[1], features.shape[1], out.shape[1]
    for part in prange(parts):
        to_features, to_point_scores = to_features_by_part[part], to_point_scores_by_part[part]
        # The attention is computed again, then overwritten by the gradient of its scores.
        scores, scale = np.empty((count, width), np.float32), np.empty((1, width), np.float32)
        transposed = weight.T.copy()
        for i in range(part * len(index) // parts, (part + 1) * len(index) // parts):
            _attend((features, point_scores, codes, weight, index), i, scores, scale)
            own_codes, to_own_codes = codes[i], to_codes[i]
            for k in range(count):
                j = index[i, k]
                for c in range(0, width, LANES):
                    to_edge = load(gradient, i, c) * load(scale, 0, c) * load(scores, k, c)
                    if c < split:
                        edge = load(features, j, c)
                        store(to_features, j, c, load(to_features, j, c) + to_edge)
                    else:
                        edge = load(own_codes, k, c - split)
                        store(to_own_codes, k, c - split, to_edge)
                    to_score = to_edge * (edge - load(out, i, c))
                    store(scores, k, c, to_score)
                    store(to_point_scores, j, c, load(to_point_scores, j, c) + to_score)
            add_product(scores, transposed, to_own_codes)
            add_product(own_codes.T, scores, to_weight_by_part[part])
