"""Gathering rows by index: max pooling over neighbours, and weighted sums for upsampling."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pointwright.learn.kernels import gather as kernels
from pointwright.learn.ops.dispatch import can_fuse, to_numpy
from pointwright.runtime.simd import WIDTH


def gather_rows(values: Tensor, index: Tensor) -> Tensor:
    """Return `values[index]` for (N, C) values, in a form that exports as one ONNX Gather."""
    return functional.embedding(index, values)


def gather_offsets(values: Tensor, index: Tensor) -> Tensor:
    """Return `values[index] - values[:, None]`: each neighbour's (N, K, C) offset from its point.

    The rows are repeated, because ONNX Runtime is slow to broadcast short rows.
    """
    return gather_rows(values, index) - values.repeat(1, index.shape[1]).view(*index.shape, -1)


def gather_max(values: Tensor, index: Tensor, relative: bool = False) -> Tensor:
    """Return the (M, C) maxima of the (N, C) `values` over each row of the (M, K) int32 `index`.

    With `relative`, M is N, and each point's own values are subtracted from its maxima.
    """
    if not can_fuse(values) or values.shape[1] < WIDTH:
        return plain_gather_max(values, index, relative)
    if values.requires_grad and torch.is_grad_enabled():
        return _GatherMax.apply(values, index, relative)
    return torch.from_numpy(kernels.gather_max(to_numpy(values), to_numpy(index), relative))


def plain_gather_max(values: Tensor, index: Tensor, relative: bool = False) -> Tensor:
    """Compute `gather_max` in plain PyTorch."""
    maxima = gather_rows(values, index).max(dim=1).values
    return maxima - values if relative else maxima


def gather_sum(values: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    """Return the (M, C) weighted sums of the (N, C) `values` over each row of the (M, K) `index`.

    The (M, K) `weights` are constants, which get no gradient.
    """
    if not can_fuse(values) or values.shape[1] < WIDTH:
        return plain_gather_sum(values, index, weights)
    return _GatherSum.apply(values, index, weights)


def plain_gather_sum(values: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    """Compute `gather_sum` in plain PyTorch."""
    total = gather_rows(values, index[:, 0]) * weights[:, :1]
    for k in range(1, index.shape[1]):
        total = total + gather_rows(values, index[:, k]) * weights[:, k : k + 1]
    return total


class _GatherMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, index: Tensor, relative: bool) -> Tensor:
        out = values.new_empty(len(index), values.shape[1])
        ctx.argmax, ctx.shape, ctx.relative = np.empty(out.shape, np.int32), values.shape, relative
        kernels.gather_max_and_argmax(
            to_numpy(values), to_numpy(index), relative, out.numpy(), ctx.argmax
        )
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        out = -gradient.contiguous() if ctx.relative else gradient.new_zeros(ctx.shape)
        kernels.scatter_to_argmax(to_numpy(gradient), ctx.argmax, out.numpy())
        return out, None, None


class _GatherSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, index: Tensor, weights: Tensor) -> Tensor:
        ctx.index, ctx.weights, ctx.shape = to_numpy(index), to_numpy(weights), values.shape
        return torch.from_numpy(kernels.gather_sum(to_numpy(values), ctx.index, ctx.weights))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        out = gradient.new_zeros(ctx.shape)
        kernels.scatter_weighted(to_numpy(gradient), ctx.index, ctx.weights, out.numpy())
        return out, None, None
