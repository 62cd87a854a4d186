"""Pooling and upsampling by row index."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pointwright.kernels import kernel, parallel_kernel
from pointwright.lanes import WIDTH, fill, load, store, where_greater
from pointwright.learn.ops.dispatch import array, fusable, rows_at

# One cache line of float32. Threads that scatter own whole lines, so none races another.
_LINE = 16


def gather_max(values: Tensor, index: Tensor, relative: bool = False) -> Tensor:
    """(M, C) maxima of the (N, C) `values` over each row of the (M, K) int32 `index`.

    With `relative`, M is N and each row's own values are subtracted.
    """
    if not fusable(values) or values.shape[1] < WIDTH:
        return plain_gather_max(values, index, relative)
    if values.requires_grad and torch.is_grad_enabled():
        return _GatherMax.apply(values, index, relative)
    out = values.new_empty(len(index), values.shape[1])
    _max(array(values), array(index), relative, out.numpy())
    return out


def plain_gather_max(values: Tensor, index: Tensor, relative: bool = False) -> Tensor:
    """The definition of `gather_max`."""
    maxima = rows_at(values, index).max(dim=1).values
    return maxima - values if relative else maxima


def gather_sum(values: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    """(M, C) sums of the (N, C) `values` over each row of `index`, by constant (M, K) weights."""
    if not fusable(values):
        return plain_gather_sum(values, index, weights)
    return _GatherSum.apply(values, index, weights)


def plain_gather_sum(values: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    """The definition of `gather_sum`."""
    total = rows_at(values, index[:, 0]) * weights[:, :1]
    for k in range(1, index.shape[1]):
        total = total + rows_at(values, index[:, k]) * weights[:, k : k + 1]
    return total


class _GatherMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, index: Tensor, relative: bool) -> Tensor:
        out = values.new_empty(len(index), values.shape[1])
        ctx.winners, ctx.shape, ctx.relative = np.empty(out.shape, np.int32), values.shape, relative
        _max_and_winners(array(values), array(index), relative, out.numpy(), ctx.winners)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        out = -gradient.contiguous() if ctx.relative else gradient.new_zeros(ctx.shape)
        _scatter_to_winners(array(gradient), ctx.winners, out.numpy())
        return out, None, None


class _GatherSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, index: Tensor, weights: Tensor) -> Tensor:
        out = values.new_empty(len(index), values.shape[1])
        ctx.index, ctx.weights, ctx.shape = array(index), array(weights), values.shape
        _sum(array(values), ctx.index, ctx.weights, out.numpy())
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        out = gradient.new_zeros(ctx.shape)
        _scatter_shares(array(gradient), ctx.index, ctx.weights, out.numpy())
        return out, None, None


@parallel_kernel
def _max(values: np.ndarray, index: np.ndarray, relative: bool, out: np.ndarray) -> None:
    width = values.shape[1]
    for i in prange(len(index)):
        # Two registers a pass; the last pass overlaps the one before where the width is odd.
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
def _max_and_winners(
    values: np.ndarray, index: np.ndarray, relative: bool, out: np.ndarray, winners: np.ndarray
) -> None:
    width = values.shape[1]
    for i in prange(len(index)):
        for column in range(0, width, WIDTH):
            c = min(column, width - WIDTH)
            best, winner = load(values, index[i, 0] * width + c), fill(index[i, 0])
            for k in range(1, index.shape[1]):
                value = load(values, index[i, k] * width + c)
                winner = where_greater(value, best, fill(index[i, k]), winner)
                best = where_greater(value, best, value, best)
            if relative:
                best = best - load(values, i * width + c)
            store(out, i * width + c, best)
            store(winners, i * width + c, winner)


@parallel_kernel
def _scatter_to_winners(gradient: np.ndarray, winners: np.ndarray, out: np.ndarray) -> None:
    width = gradient.shape[1]
    for line in prange((width + _LINE - 1) // _LINE):
        first, last = np.uint32(line * _LINE), np.uint32(min(width, (line + 1) * _LINE))
        for i in range(len(gradient)):
            for c in range(first, last):
                out[np.uint32(winners[i, c]), c] += gradient[i, c]


@parallel_kernel
def _sum(values: np.ndarray, index: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for i in prange(len(index)):
        for c in range(values.shape[1]):
            out[i, c] = weights[i, 0] * values[index[i, 0], c]
        for k in range(1, index.shape[1]):
            for c in range(values.shape[1]):
                out[i, c] += weights[i, k] * values[index[i, k], c]


@kernel
def _scatter_shares(
    gradient: np.ndarray, index: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(index)):
        for k in range(index.shape[1]):
            row, share, source = out[index[i, k]], weights[i, k], gradient[i]
            for c in range(len(source)):
                row[c] += share * source[c]
