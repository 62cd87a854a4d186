"""Gathering rows by index: max pooling over neighbours, and weighted sums for upsampling."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.nn import functional

from pointwright.learn.ops.dispatch import can_fuse, to_numpy
from pointwright.runtime.jit import kernel, parallel_kernel
from pointwright.runtime.simd import WIDTH, broadcast, load, store, where_greater

# The float32 values in a cache line. Each scattering thread owns whole lines, so none race.
_CACHE_LINE = 16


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
    out = values.new_empty(len(index), values.shape[1])
    _gather_max(to_numpy(values), to_numpy(index), relative, out.numpy())
    return out


def plain_gather_max(values: Tensor, index: Tensor, relative: bool = False) -> Tensor:
    """Compute `gather_max` in plain PyTorch."""
    maxima = gather_rows(values, index).max(dim=1).values
    return maxima - values if relative else maxima


def gather_sum(values: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    """Return the (M, C) weighted sums of the (N, C) `values` over each row of the (M, K) `index`.

    The (M, K) `weights` are constants, which get no gradient.
    """
    if not can_fuse(values):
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
        _gather_max_and_argmax(to_numpy(values), to_numpy(index), relative, out.numpy(), ctx.argmax)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        out = -gradient.contiguous() if ctx.relative else gradient.new_zeros(ctx.shape)
        _scatter_to_argmax(to_numpy(gradient), ctx.argmax, out.numpy())
        return out, None, None


class _GatherSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, index: Tensor, weights: Tensor) -> Tensor:
        out = values.new_empty(len(index), values.shape[1])
        ctx.index, ctx.weights, ctx.shape = to_numpy(index), to_numpy(weights), values.shape
        _gather_sum(to_numpy(values), ctx.index, ctx.weights, out.numpy())
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        out = gradient.new_zeros(ctx.shape)
        _scatter_weighted(to_numpy(gradient), ctx.index, ctx.weights, out.numpy())
        return out, None, None


@parallel_kernel
def _gather_max(values: np.ndarray, index: np.ndarray, relative: bool, out: np.ndarray) -> None:
    width = values.shape[1]
    for i in prange(len(index)):
        # Each pass takes two vectors. If the width is no multiple of that, the last two overlap.
        for column in range(0, width, 2 * WIDTH):
            c, d = min(column, width - WIDTH), min(column + WIDTH, width - WIDTH)
            row = index[i, 0] * width
            left, right = load(values, row + c), load(values, row + d)
            for k in range(1, index.shape[1]):
                row = index[i, k] * width
                one, other = load(values, row + c), load(values, row + d)
                left = where_greater(one, left, one, left)
                right = where_greater(other, right, other, right)
            if relative:
                left, right = (
                    left - load(values, i * width + c),
                    right - load(values, i * width + d),
                )
            store(out, i * width + c, left)
            store(out, i * width + d, right)


@parallel_kernel
def _gather_max_and_argmax(
    values: np.ndarray, index: np.ndarray, relative: bool, out: np.ndarray, argmax: np.ndarray
) -> None:
    """Fill `out` with the maxima, and `argmax` with the row that each maximum came from."""
    width = values.shape[1]
    for i in prange(len(index)):
        for column in range(0, width, WIDTH):
            c = min(column, width - WIDTH)
            best, best_row = load(values, index[i, 0] * width + c), broadcast(index[i, 0])
            for k in range(1, index.shape[1]):
                value = load(values, index[i, k] * width + c)
                best_row = where_greater(value, best, broadcast(index[i, k]), best_row)
                best = where_greater(value, best, value, best)
            if relative:
                best = best - load(values, i * width + c)
            store(out, i * width + c, best)
            store(argmax, i * width + c, best_row)


@parallel_kernel
def _scatter_to_argmax(gradient: np.ndarray, argmax: np.ndarray, out: np.ndarray) -> None:
    """Add each gradient to the row that gave the maximum: the backward pass of `gather_max`."""
    width = gradient.shape[1]
    for line in prange((width + _CACHE_LINE - 1) // _CACHE_LINE):
        first, last = np.uint32(line * _CACHE_LINE), np.uint32(min(width, (line + 1) * _CACHE_LINE))
        for i in range(len(gradient)):
            for c in range(first, last):
                out[np.uint32(argmax[i, c]), c] += gradient[i, c]


@parallel_kernel
def _gather_sum(
    values: np.ndarray, index: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    for i in prange(len(index)):
        for c in range(values.shape[1]):
            out[i, c] = weights[i, 0] * values[index[i, 0], c]
        for k in range(1, index.shape[1]):
            for c in range(values.shape[1]):
                out[i, c] += weights[i, k] * values[index[i, k], c]


@kernel
def _scatter_weighted(
    gradient: np.ndarray, index: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """Add each gradient, weighted, to the rows of its sum: the backward pass of `gather_sum`."""
    for i in range(len(index)):
        for k in range(index.shape[1]):
            row, share, source = out[index[i, k]], weights[i, k], gradient[i]
            for c in range(len(source)):
                row[c] += share * source[c]
