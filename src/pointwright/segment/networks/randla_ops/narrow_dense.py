"""A fused linear layer, batch norm and leaky ReLU, for few channels and very many rows.

Layers with one row for each edge have that shape. BLAS is slow at it, and batch norm's passes over
memory cost more than the product. The batch's statistics follow from the mean and covariance of the
layer's inputs, so the norm can be folded into the weights even in training.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor, nn

from pointwright.learn.layers import Dense
from pointwright.learn.ops.dispatch import can_fuse, to_numpy
from pointwright.runtime import simd
from pointwright.runtime.jit import parallel_kernel
from pointwright.runtime.simd import WIDTH, where_greater
from pointwright.segment.networks.randla_ops.small_matrix import (
    add_product,
    apply_leaky_layer,
    broadcast_float,
    inline_kernel,
    load,
    store,
)

# This many rows stay in the cache between steps, and float32 is precise enough for their sums.
_CHUNK_ROWS = 64
# With more weights, the product takes most of the time, and BLAS is quicker at it.
_MOST_WEIGHTS = 1024


class NarrowDense(Dense):
    """A `Dense` that runs as one CPU kernel if it has few weights. `slope` is from 0 to 1."""

    def __init__(self, inputs: int, outputs: int, slope: float | None = 0.0) -> None:
        super().__init__(inputs, outputs, slope)
        self._effective_slope = 1.0 if slope is None else slope

    def forward(self, rows: Tensor) -> Tensor:
        outputs, inputs = self.linear.weight.shape
        if (
            not can_fuse(rows)
            or inputs * outputs > _MOST_WEIGHTS
            or outputs % WIDTH
            or (rows.requires_grad and inputs % WIDTH)
        ):
            return super().forward(rows)
        layer = self._fold_batch_statistics(rows) if self.norm.training else self.fold_norm()
        return _LeakyLayer.apply(rows, stack_bias_and_weight(*layer), self._effective_slope)

    def _fold_batch_statistics(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the weight and bias with this batch's norm folded in, and update the norm."""
        weight, norm = self.linear.weight, self.norm
        centre, covariance = _Moments.apply(rows)
        weight64 = weight.double()
        mean = (weight64 @ centre).float()
        variance = (weight64 @ covariance * weight64).sum(dim=1).clamp(min=0).float()
        _update_running_statistics(norm, mean, variance * (len(rows) / max(len(rows) - 1, 1)))
        scale = norm.weight * torch.rsqrt(variance + norm.eps)
        return weight * scale[:, None], norm.bias - mean * scale


def stack_bias_and_weight(weight: Tensor, bias: Tensor) -> Tensor:
    """Return an (O, I) weight and its bias as the (1 + I, O) matrix of `apply_leaky_layer`."""
    return torch.cat([bias[None], weight.T])


@torch.no_grad()
def _update_running_statistics(norm: nn.BatchNorm1d, mean: Tensor, variance: Tensor) -> None:
    statistics = dict(norm.named_buffers())
    batches = statistics["num_batches_tracked"].add_(1)
    momentum = 1 / int(batches) if norm.momentum is None else norm.momentum
    statistics["running_mean"].lerp_(mean, momentum)
    statistics["running_var"].lerp_(variance, momentum)


def _apply_layer(rows: Tensor, layer: Tensor, slope: float) -> Tensor:
    out = rows.new_empty(len(rows), layer.shape[1])
    _forward(to_numpy(rows), to_numpy(layer), float(slope), out.numpy())
    return out


class _Moments(torch.autograd.Function):
    """Computes the mean and covariance of (N, C) rows in float64, with gradients."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> tuple[Tensor, Tensor]:
        count, width = rows.shape
        # Sums are taken about one of the rows, so that data far from 0 loses no precision.
        pivot, shape = rows[0], (torch.get_num_threads(), 1 + width, width + -width % WIDTH)
        sums = torch.zeros(shape, dtype=torch.float64)
        _sum_products(to_numpy(rows), to_numpy(pivot), sums.numpy())
        means = sums.sum(dim=0)[:, :width] / count
        centre = pivot + means[0]
        ctx.save_for_backward(rows, centre)
        return centre, means[1:] - means[0].outer(means[0])

    @staticmethod
    def backward(ctx: Any, to_centre: Tensor, to_covariance: Tensor) -> Tensor:
        rows, centre = ctx.saved_tensors
        weight = to_covariance + to_covariance.T
        return _apply_layer(
            rows,
            (stack_bias_and_weight(weight, to_centre - weight @ centre) / len(rows)).float(),
            1,
        )


class _LeakyLayer(torch.autograd.Function):
    """Computes `apply_leaky_layer` on all rows, with gradients."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, layer: Tensor, slope: float) -> Tensor:
        out = _apply_layer(rows, layer, slope)
        # Without an activation the result is not needed again, so it may be changed in place.
        ctx.save_for_backward(rows, layer, None if slope == 1 else out)
        ctx.slope = float(slope)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None]:
        rows, layer, out = ctx.saved_tensors
        out = gradient if out is None else out
        wanted = ctx.needs_input_grad[0]
        to_rows = rows.new_empty(len(rows), rows.shape[1] if wanted else 0)
        to_layer = torch.zeros(torch.get_num_threads(), *layer.shape, dtype=torch.float64)
        _backward(ctx.slope, *map(to_numpy, (rows, layer[1:].T, out, gradient, to_rows, to_layer)))
        return to_rows if wanted else None, to_layer.sum(dim=0).float(), None


@parallel_kernel
def _forward(rows: np.ndarray, layer: np.ndarray, slope: float, out: np.ndarray) -> None:
    for chunk in prange((len(rows) + _CHUNK_ROWS - 1) // _CHUNK_ROWS):
        start = chunk * _CHUNK_ROWS
        apply_leaky_layer(
            rows[start : start + _CHUNK_ROWS], layer, slope, out[start : start + _CHUNK_ROWS]
        )


@inline_kernel
def _add_sums(left: np.ndarray, right: np.ndarray, scratch: np.ndarray, sums: np.ndarray) -> None:
    """Add the sum of `right`'s rows, and below it `left.T @ right`, to `sums`; clear `scratch`."""
    for c in range(0, right.shape[1], WIDTH):
        total = broadcast_float(0)
        for i in range(len(right)):
            total = total + load(right, i, c)
        store(scratch, 0, c, total)
    add_product(left.T[: len(sums) - 1], right, scratch[1:])
    for r in range(len(sums)):
        for c in range(sums.shape[1]):
            sums[r, c] += scratch[r, c]
            scratch[r, c] = 0


@parallel_kernel
def _sum_products(rows: np.ndarray, pivot: np.ndarray, sums: np.ndarray) -> None:
    """Fill `sums` with each thread's sums and sums of products of `rows - pivot`."""
    parts = len(sums)
    for part in prange(parts):
        scratch = np.zeros((sums.shape[1], sums.shape[2]), np.float32)
        shifted = np.zeros((_CHUNK_ROWS, sums.shape[2]), np.float32)
        stop = (part + 1) * len(rows) // parts
        for start in range(part * len(rows) // parts, stop, _CHUNK_ROWS):
            chunk = rows[start : min(start + _CHUNK_ROWS, stop)]
            for i in range(len(chunk)):
                for c in range(len(pivot)):
                    shifted[i, c] = chunk[i, c] - pivot[c]
            _add_sums(shifted[: len(chunk)], shifted[: len(chunk)], scratch, sums[part])


@parallel_kernel
def _backward(slope: float, *arrays: np.ndarray) -> None:
    rows, weight, out, gradient, to_rows, to_layer = arrays
    parts, width = len(to_layer), out.shape[1]
    for part in prange(parts):
        scratch = np.zeros((to_layer.shape[1], width), np.float32)
        space = np.empty((_CHUNK_ROWS, width), np.float32)
        stop = (part + 1) * len(rows) // parts
        for start in range(part * len(rows) // parts, stop, _CHUNK_ROWS):
            end = min(start + _CHUNK_ROWS, stop)
            to_sums, to_chunk = space[: end - start], to_rows[start:end]
            for n in range(0, to_sums.size, WIDTH):
                value = simd.load(out, start * width + n)
                passed = where_greater(
                    value, broadcast_float(0), broadcast_float(1), broadcast_float(slope)
                )
                simd.store(to_sums, n, simd.load(gradient, start * width + n) * passed)
            _add_sums(rows[start:end], to_sums, scratch, to_layer[part])
            for n in range(0, to_chunk.size, WIDTH):
                simd.store(to_chunk, n, broadcast_float(0))
            add_product(to_sums, weight, to_chunk)
