"""Attentive pooling: each channel is a softmax-weighted sum over a point's neighbours."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.nn import functional

from pointwright.kernels import parallel_kernel
from pointwright.lanes import WIDTH
from pointwright.learn.ops.dispatch import array, fusable, rows_at
from pointwright.learn.ops.small_matrix import (
    add_product,
    constant,
    divide,
    exp,
    inlined,
    load,
    maximum,
    spread,
    store,
)

# Each part of the backward pass sums into its own copy of the gradients, so that no sum races.
_MOST_PARTS = 8


def attentive_pool(
    features: Tensor, codes: Tensor, index: Tensor, weight: Tensor, gate: Tensor | None = None
) -> Tensor:
    """Pool each of M points' K edges to (M, C + H).

    An edge is the row of the (N, C) `features` that the (M, K) int32 `index` names, joined to its
    own code from the (M, K, H) `codes`. The (C + H, C + H) `weight` maps an edge to its scores.
    A constant (M, K) `gate` scales the edges after they have been scored.
    """
    if not fusable(features):
        return plain_attentive_pool(features, codes, index, weight, gate)
    if features.shape[1] % WIDTH or codes.shape[2] % WIDTH:
        return _padded_pool(features, codes, index, weight, gate)
    point_scores, code_weight = split_scores(features, weight)
    gates = None if gate is None else array(gate)
    return _AttentivePool.apply(gates, features, point_scores, codes, code_weight, index)


def plain_attentive_pool(
    features: Tensor, codes: Tensor, index: Tensor, weight: Tensor, gate: Tensor | None = None
) -> Tensor:
    """The definition of `attentive_pool`."""
    edges = torch.cat([rows_at(features, index), codes], dim=2)
    scores = functional.linear(edges, weight)
    # The softmax is spelt out, as ONNX Runtime's would transpose every edge there and back.
    shares = (scores - scores.detach().amax(dim=1, keepdim=True)).exp()
    weighted = edges * shares
    total = weighted.sum(dim=1) if gate is None else (gate[:, None].to(weighted) @ weighted)[:, 0]
    return total / shares.sum(dim=1)


def split_scores(features: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """The features' (N, C + H) share of the scores, and the (H, C + H) weight of the codes' share.

    Scores are linear, so the first is computed once a point and not once an edge.
    """
    width = features.shape[1]
    return functional.linear(features, weight[:, :width]), weight[:, width:].T


def _padded_pool(
    features: Tensor, codes: Tensor, index: Tensor, weight: Tensor, gate: Tensor | None
) -> Tensor:
    """Pool with channels of zeros added, since the kernels work on whole vectors."""
    width, code_width = features.shape[1], codes.shape[2]
    features = functional.pad(features, (0, -width % WIDTH))
    codes = functional.pad(codes, (0, -code_width % WIDTH))
    real = torch.cat([torch.arange(width), features.shape[1] + torch.arange(code_width)])
    padded = weight.new_zeros(2 * [features.shape[1] + codes.shape[2]])
    padded[real[:, None], real] = weight
    return attentive_pool(features, codes, index, padded, gate)[:, real]


class _AttentivePool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gates: np.ndarray | None, *inputs: Tensor) -> Tensor:
        _, point_scores, _, _, index = inputs
        out = point_scores.new_empty(len(index), point_scores.shape[1])
        ctx.gates = gates
        _pool(torch.get_num_threads(), gates, *map(array, inputs), out.numpy())
        ctx.save_for_backward(*inputs, out)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, point_scores, codes, weight, _, _ = saved = ctx.saved_tensors
        parts = min(torch.get_num_threads(), _MOST_PARTS)
        to_features, to_point_scores, to_weight = (
            gradient.new_zeros(parts, *summed.shape) for summed in (features, point_scores, weight)
        )
        to_codes = gradient.new_empty(codes.shape)
        results = (to_features, to_point_scores, to_codes, to_weight)
        _pool_backward(parts, ctx.gates, *map(array, (*saved, gradient, *results)))
        return None, to_features.sum(0), to_point_scores.sum(0), to_codes, to_weight.sum(0), None


@inlined
def _score(
    point_scores: np.ndarray,
    codes: np.ndarray,
    weight: np.ndarray,
    rows: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill in the (K, C + H) `scores` of one point's edges."""
    count, width = scores.shape
    for c in range(0, width, WIDTH):
        for k in range(count):
            store(scores, k, c, load(point_scores, rows[k], c))
    add_product(codes, weight, scores)


@inlined
def _highest(scores: np.ndarray, column: int) -> Any:
    highest = load(scores, 0, column)
    for k in range(1, len(scores)):
        highest = maximum(highest, load(scores, k, column))
    return highest


@inlined
def _gated(value: Any, gates: np.ndarray | None, point: int, edge: int) -> Any:
    # Numba compiles this branch away, so pooling without a gate pays nothing for it.
    if gates is None:
        return value
    return value * spread(gates, point, edge)


@inlined
def pool_point(
    features: np.ndarray,
    point_scores: np.ndarray,
    codes: np.ndarray,
    weight: np.ndarray,
    rows: np.ndarray,
    scores: np.ndarray,
    gates: np.ndarray | None,
    point: int,
    out: np.ndarray,
) -> None:
    """Pool the K `rows` and (K, H) `codes` of one point into its row of the (M, C + H) `out`.

    The (N, C + H) `point_scores` are the features' share of the scores, the (H, C + H) `weight`
    gives the codes' share, and the (K, C + H) `scores` is scratch space.
    """
    _score(point_scores, codes, weight, rows, scores)
    split = features.shape[1]
    for c in range(0, out.shape[1], WIDTH):
        highest, total, shares = _highest(scores, c), constant(0), constant(0)
        for k in range(len(rows)):
            edge = load(features, rows[k], c) if c < split else load(codes, k, c - split)
            share = exp(load(scores, k, c) - highest)
            total, shares = total + _gated(edge, gates, point, k) * share, shares + share
        store(out, point, c, divide(total, shares))


@parallel_kernel
def _pool(parts: int, gates: np.ndarray | None, *arrays: np.ndarray) -> None:
    features, point_scores, codes, weight, index, out = arrays
    for part in prange(parts):
        scratch = np.empty((index.shape[1], out.shape[1]), np.float32)
        for i in range(part * len(index) // parts, (part + 1) * len(index) // parts):
            pool_point(features, point_scores, codes[i], weight, index[i], scratch, gates, i, out)


@parallel_kernel
def _pool_backward(parts: int, gates: np.ndarray | None, *arrays: np.ndarray) -> None:
    features, point_scores, codes, weight, index, out, gradient = arrays[:7]
    to_features_by_part, to_point_scores_by_part, to_codes, to_weight_by_part = arrays[7:]
    count, split, width = index.shape[1], features.shape[1], out.shape[1]
    for part in prange(parts):
        to_features, to_point_scores = to_features_by_part[part], to_point_scores_by_part[part]
        # Holds the scores, computed again, then their exponentials, then their gradients.
        scores, transposed = np.empty((count, width), np.float32), weight.T.copy()
        for i in range(part * len(index) // parts, (part + 1) * len(index) // parts):
            rows, own_codes, to_own_codes = index[i], codes[i], to_codes[i]
            _score(point_scores, own_codes, weight, rows, scores)
            for c in range(0, width, WIDTH):
                highest, shares = _highest(scores, c), constant(0)
                for k in range(count):
                    share = exp(load(scores, k, c) - highest)
                    store(scores, k, c, share)
                    shares = shares + share
                pooled, to_share = load(out, i, c), divide(load(gradient, i, c), shares)
                for k in range(count):
                    j, to_gated = rows[k], to_share * load(scores, k, c)
                    to_edge = _gated(to_gated, gates, i, k)
                    if c < split:
                        edge = load(features, j, c)
                        store(to_features, j, c, load(to_features, j, c) + to_edge)
                    else:
                        edge = load(own_codes, k, c - split)
                        store(to_own_codes, k, c - split, to_edge)
                    to_score = to_edge * edge - to_gated * pooled
                    store(scores, k, c, to_score)
                    store(to_point_scores, j, c, load(to_point_scores, j, c) + to_score)
            add_product(scores, transposed, to_own_codes)
            add_product(own_codes.T, scores, to_weight_by_part[part])
