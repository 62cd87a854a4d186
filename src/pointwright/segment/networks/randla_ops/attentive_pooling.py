"""RandLA-Net's attentive pooling: a softmax-weighted sum of each channel over the neighbours."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.nn import functional

from pointwright.learn.ops.dispatch import can_fuse, to_numpy
from pointwright.learn.ops.gather import gather_rows
from pointwright.runtime.jit import parallel_kernel
from pointwright.runtime.simd import WIDTH
from pointwright.segment.networks.randla_ops.edge_features import (
    RELATIVE_WIDTH,
    encode_point_edges,
    encode_relative_positions,
)
from pointwright.segment.networks.randla_ops.narrow_dense import stack_bias_and_weight
from pointwright.segment.networks.randla_ops.small_matrix import (
    add_product,
    apply_leaky_layer,
    broadcast_element,
    broadcast_float,
    divide,
    exp,
    inline_kernel,
    load,
    maximum,
    store,
)

# Each part of the backward pass sums into its own copy of the gradients, so that no sum races.
_MOST_PARTS = 8

MlpLayers = Sequence[tuple[Tensor, Tensor]]


def attentive_pool(
    features: Tensor, codes: Tensor, index: Tensor, weight: Tensor, gate: Tensor | None = None
) -> Tensor:
    """Pool the K edges of each of M points by attention, and return (M, C + H) features.

    An edge is a row of the (N, C) `features`, chosen by the (M, K) int32 `index`, concatenated with
    its code from the (M, K, H) `codes`. The (C + H, C + H) `weight` maps an edge to its scores.
    A constant (M, K) `gate` scales the edges after they have been scored.
    """
    if not can_fuse(features):
        return plain_attentive_pool(features, codes, index, weight, gate)
    if features.shape[1] % WIDTH or codes.shape[2] % WIDTH:
        return _pool_with_padding(features, codes, index, weight, gate)
    point_scores, code_weight = _split_scores(features, weight)
    gates = None if gate is None else to_numpy(gate)
    return _AttentivePool.apply(gates, features, point_scores, codes, code_weight, index)


def plain_attentive_pool(
    features: Tensor, codes: Tensor, index: Tensor, weight: Tensor, gate: Tensor | None = None
) -> Tensor:
    """Compute `attentive_pool` in plain PyTorch."""
    edges = torch.cat([gather_rows(features, index), codes], dim=2)
    scores = functional.linear(edges, weight)
    # The softmax is written out, because ONNX Runtime's own would transpose all edges twice.
    shares = (scores - scores.detach().amax(dim=1, keepdim=True)).exp()
    weighted = edges * shares
    total = weighted.sum(dim=1) if gate is None else (gate[:, None].to(weighted) @ weighted)[:, 0]
    return total / shares.sum(dim=1)


def encode_and_pool(
    features: Tensor, xyz: Tensor, index: Tensor, layers: MlpLayers, slope: float, weight: Tensor
) -> Tensor:
    """Return `attentive_pool` with codes that an MLP makes from the edges' relative positions.

    Each of the `layers` is a weight and a bias, followed by a leaky ReLU of `slope`, from 0 to 1.
    Without gradients, one kernel does both steps, so that no array holds a row for each edge.
    """
    width = len(layers[0][1])
    if (
        not can_fuse(features)
        or torch.is_grad_enabled()
        or features.shape[1] % WIDTH
        or any(len(bias) != width or width % WIDTH for _, bias in layers)
    ):
        return plain_encode_and_pool(features, xyz, index, layers, slope, weight)
    mlp = torch.cat([stack_bias_and_weight(*layer) for layer in layers])
    out = features.new_empty(len(index), len(weight))
    tensors = (features, *_split_scores(features, weight), xyz, index, mlp, out)
    _encode_and_pool(torch.get_num_threads(), float(slope), *map(to_numpy, tensors))
    return out


def plain_encode_and_pool(
    features: Tensor, xyz: Tensor, index: Tensor, layers: MlpLayers, slope: float, weight: Tensor
) -> Tensor:
    """Compute `encode_and_pool` in separate steps, which also gives gradients."""
    codes = encode_relative_positions(xyz, index).flatten(0, 1)
    for layer in layers:
        codes = functional.leaky_relu(functional.linear(codes, *layer), slope)
    return attentive_pool(features, codes.view(*index.shape, -1), index, weight)


def _split_scores(features: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Return the features' (N, C + H) term of the scores, and the (H, C + H) weight of the codes.

    Scores are linear, so the features' term is computed once for each point, not for each edge.
    """
    width = features.shape[1]
    return functional.linear(features, weight[:, :width]), weight[:, width:].T


def _pool_with_padding(
    features: Tensor, codes: Tensor, index: Tensor, weight: Tensor, gate: Tensor | None
) -> Tensor:
    """Compute `attentive_pool` with added channels of zeros, as the kernels need whole vectors."""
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
        _pool(torch.get_num_threads(), gates, *map(to_numpy, inputs), out.numpy())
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
        _pool_backward(parts, ctx.gates, *map(to_numpy, (*saved, gradient, *results)))
        return None, to_features.sum(0), to_point_scores.sum(0), to_codes, to_weight.sum(0), None


@inline_kernel
def _score_edges(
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


@inline_kernel
def _find_highest(scores: np.ndarray, column: int) -> Any:
    """Return the maximum over the edges of the vector of scores at `column`."""
    highest = load(scores, 0, column)
    for k in range(1, len(scores)):
        highest = maximum(highest, load(scores, k, column))
    return highest


@inline_kernel
def _apply_gate(value: Any, gates: np.ndarray | None, point: int, edge: int) -> Any:
    # Numba compiles this branch away, so pooling without a gate pays nothing for it.
    if gates is None:
        return value
    return value * broadcast_element(gates, point, edge)


@inline_kernel
def _pool_point(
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

    `point_scores` and `weight` come from `_split_scores`. The (K, C + H) `scores` is scratch space.
    """
    _score_edges(point_scores, codes, weight, rows, scores)
    split = features.shape[1]
    for c in range(0, out.shape[1], WIDTH):
        highest, total, shares = _find_highest(scores, c), broadcast_float(0), broadcast_float(0)
        for k in range(len(rows)):
            edge = load(features, rows[k], c) if c < split else load(codes, k, c - split)
            share = exp(load(scores, k, c) - highest)
            total, shares = total + _apply_gate(edge, gates, point, k) * share, shares + share
        store(out, point, c, divide(total, shares))


@parallel_kernel
def _pool(parts: int, gates: np.ndarray | None, *arrays: np.ndarray) -> None:
    features, point_scores, codes, weight, index, out = arrays
    for part in prange(parts):
        scratch = np.empty((index.shape[1], out.shape[1]), np.float32)
        for i in range(part * len(index) // parts, (part + 1) * len(index) // parts):
            _pool_point(features, point_scores, codes[i], weight, index[i], scratch, gates, i, out)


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
            _score_edges(point_scores, own_codes, weight, rows, scores)
            for c in range(0, width, WIDTH):
                highest, shares = _find_highest(scores, c), broadcast_float(0)
                for k in range(count):
                    share = exp(load(scores, k, c) - highest)
                    store(scores, k, c, share)
                    shares = shares + share
                pooled, to_share = load(out, i, c), divide(load(gradient, i, c), shares)
                for k in range(count):
                    j, to_gated = rows[k], to_share * load(scores, k, c)
                    to_edge = _apply_gate(to_gated, gates, i, k)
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


@parallel_kernel
def _encode_and_pool(parts: int, slope: float, *arrays: np.ndarray) -> None:
    features, point_scores, weight, xyz, index, mlp, out = arrays
    count, width = index.shape[1], mlp.shape[1]
    for part in prange(parts):
        relative = np.empty((count, RELATIVE_WIDTH), np.float32)
        codes = np.empty((1 + len(mlp) // (1 + width), count, width), np.float32)
        scratch = np.empty((count, out.shape[1]), np.float32)
        for i in range(part * len(index) // parts, (part + 1) * len(index) // parts):
            encode_point_edges(xyz, i, index[i], relative)
            apply_leaky_layer(relative, mlp, slope, codes[0])
            last = 0
            for start in range(1 + RELATIVE_WIDTH, len(mlp), 1 + width):
                apply_leaky_layer(codes[last], mlp[start:], slope, codes[last + 1])
                last += 1
            _pool_point(
                features, point_scores, codes[last], weight, index[i], scratch, None, i, out
            )
