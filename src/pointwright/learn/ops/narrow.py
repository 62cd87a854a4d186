"""A layer that has a few channels and very many rows, such as one for each edge.

BLAS is slow at that shape, and batch norm's passes over memory cost more than the product. The
batch's statistics follow from the mean and covariance of the layer's inputs, so the norm folds
into the weights even in training, and the layer takes one pass.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor, nn

from pointwright import lanes
from pointwright.kernels import parallel_kernel
from pointwright.lanes import WIDTH, where_greater
from pointwright.learn.layers import Dense
from pointwright.learn.ops.dispatch import array, fusable
from pointwright.learn.ops.small_matrix import (
    add_product,
    constant,
    inlined,
    leaky_layer,
    load,
    store,
)

# Rows that stay in cache from one step to the next, and whose sums float32 holds well.
_CHUNK = 64
# Beyond this, the product outweighs the passes saved, and BLAS is quicker at it.
_MOST_WEIGHTS = 1024


class NarrowDense(Dense):
    """A `Dense` that takes one pass on the CPU while it has few weights. `slope` is from 0 to 1."""

    def __init__(self, inputs: int, outputs: int, slope: float | None = 0.0) -> None:
        super().__init__(inputs, outputs, slope)
        self._leak = 1.0 if slope is None else slope

    def forward(self, rows: Tensor) -> Tensor:
        outputs, inputs = self.linear.weight.shape
        if (
            not fusable(rows)
            or inputs * outputs > _MOST_WEIGHTS
            or outputs % WIDTH
            or (rows.requires_grad and inputs % WIDTH)
        ):
            return super().forward(rows)
        layer = self._folded_for_batch(rows) if self.norm.training else self.folded()
        return _Layer.apply(rows, stacked(*layer), self._leak)

    def _folded_for_batch(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        weight, norm = self.linear.weight, self.norm
        centre, covariance = _Moments.apply(rows)
        precise = weight.double()
        mean = (precise @ centre).float()
        variance = (precise @ covariance * precise).sum(dim=1).clamp(min=0).float()
        _update_running_statistics(norm, mean, variance * (len(rows) / max(len(rows) - 1, 1)))
        scale = norm.weight * torch.rsqrt(variance + norm.eps)
        return weight * scale[:, None], norm.bias - mean * scale


def stacked(weight: Tensor, bias: Tensor) -> Tensor:
    """An (O, I) weight and its bias as the (1 + I, O) matrix that `leaky_layer` takes."""
    return torch.cat([bias[None], weight.T])


@torch.no_grad()
def _update_running_statistics(norm: nn.BatchNorm1d, mean: Tensor, variance: Tensor) -> None:
    statistics = dict(norm.named_buffers())
    batches = statistics["num_batches_tracked"].add_(1)
    share = 1 / int(batches) if norm.momentum is None else norm.momentum
    statistics["running_mean"].lerp_(mean, share)
    statistics["running_var"].lerp_(variance, share)


def _apply(rows: Tensor, layer: Tensor, slope: float) -> Tensor:
    out = rows.new_empty(len(rows), layer.shape[1])
    _forward(array(rows), array(layer), float(slope), out.numpy())
    return out


class _Moments(torch.autograd.Function):
    """The float64 mean and covariance of the rows."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> tuple[Tensor, Tensor]:
        count, width = rows.shape
        # Sums are taken about one of the rows, so that data far from 0 loses no precision.
        pivot, shape = rows[0], (torch.get_num_threads(), 1 + width, width + -width % WIDTH)
        sums = torch.zeros(shape, dtype=torch.float64)
        _sum_products(array(rows), array(pivot), sums.numpy())
        means = sums.sum(dim=0)[:, :width] / count
        centre = pivot + means[0]
        ctx.save_for_backward(rows, centre)
        return centre, means[1:] - means[0].outer(means[0])

    @staticmethod
    def backward(ctx: Any, to_centre: Tensor, to_covariance: Tensor) -> Tensor:
        rows, centre = ctx.saved_tensors
        weight = to_covariance + to_covariance.T
        return _apply(rows, (stacked(weight, to_centre - weight @ centre) / len(rows)).float(), 1)


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, layer: Tensor, slope: float) -> Tensor:
        out = _apply(rows, layer, slope)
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
        _backward(ctx.slope, *map(array, (rows, layer[1:].T, out, gradient, to_rows, to_layer)))
        return to_rows if wanted else None, to_layer.sum(dim=0).float(), None


@parallel_kernel
def _forward(rows: np.ndarray, layer: np.ndarray, slope: float, out: np.ndarray) -> None:
    for chunk in prange((len(rows) + _CHUNK - 1) // _CHUNK):
        start = chunk * _CHUNK
        leaky_layer(rows[start : start + _CHUNK], layer, slope, out[start : start + _CHUNK])


@inlined
def _add_sums(left: np.ndarray, right: np.ndarray, scratch: np.ndarray, sums: np.ndarray) -> None:
    """Add the sum of `right`'s rows, then `left.T @ right`, to float64 `sums`; clear `scratch`."""
    for c in range(0, right.shape[1], WIDTH):
        total = constant(0)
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
    parts = len(sums)
    for part in prange(parts):
        scratch = np.zeros((sums.shape[1], sums.shape[2]), np.float32)
        shifted = np.zeros((_CHUNK, sums.shape[2]), np.float32)
        stop = (part + 1) * len(rows) // parts
        for start in range(part * len(rows) // parts, stop, _CHUNK):
            chunk = rows[start : min(start + _CHUNK, stop)]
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
        space = np.empty((_CHUNK, width), np.float32)
        stop = (part + 1) * len(rows) // parts
        for start in range(part * len(rows) // parts, stop, _CHUNK):
            end = min(start + _CHUNK, stop)
            to_sums, to_chunk = space[: end - start], to_rows[start:end]
            for n in range(0, to_sums.size, WIDTH):
                value = lanes.load(out, start * width + n)
                passed = where_greater(value, constant(0), constant(1), constant(slope))
                lanes.store(to_sums, n, lanes.load(gradient, start * width + n) * passed)
            _add_sums(rows[start:end], to_sums, scratch, to_layer[part])
            for n in range(0, to_chunk.size, WIDTH):
                lanes.store(to_chunk, n, constant(0))
            add_product(to_sums, weight, to_chunk)
