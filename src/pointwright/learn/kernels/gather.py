"""Kernels that gather rows by index, and those of their backward passes."""

import numpy as np
from numba import prange

from pointwright.runtime.jit import kernel, parallel_kernel
from pointwright.runtime.sharing import share_rows
from pointwright.runtime.simd import WIDTH, broadcast, load, store, where_greater

# The float32 values in a cache line. Each scattering thread owns whole lines, so none race.
_CACHE_LINE = 16

NO_ROWS = np.empty((0, 0), np.float32)
"""Stands for an absent array, so that a kernel is compiled for one signature only."""


def gather_max(
    values: np.ndarray,
    index: np.ndarray,
    relative: bool,
    affine: np.ndarray = NO_ROWS,
    base: np.ndarray = NO_ROWS,
) -> np.ndarray:
    """Return the (M, C) maxima of (N, C >= 8) `values` over each row of the (M, K) `index`.

    With `relative`, each point's own values are subtracted. With the (2, C) `affine` and the (M, C)
    `base`, the result is `base + affine[0] * maxima + affine[1]`.
    """
    out = np.empty((len(index), values.shape[1]), np.float32)
    share_rows(
        _gather_max,
        len(index),
        _count_least_rows(values, index),
        values,
        index,
        relative,
        affine,
        base,
        out,
    )
    return out


def gather_sum(
    values: np.ndarray, index: np.ndarray, weights: np.ndarray, base: np.ndarray = NO_ROWS
) -> np.ndarray:
    """Return the (M, C) weighted sums of (N, C >= 8) `values` by `index`, plus any `base`."""
    out = np.empty((len(index), values.shape[1]), np.float32)
    share_rows(
        _gather_sum, len(index), _count_least_rows(values, index), values, index, weights, base, out
    )
    return out


def _count_least_rows(values: np.ndarray, index: np.ndarray) -> int:
    """Return the `least` of `share_rows`. Writing a row costs about as much as reading four."""
    return 400_000 // ((index.shape[1] + 4) * values.shape[1]) + 1


@kernel
def _gather_max(
    start: int,
    stop: int,
    values: np.ndarray,
    index: np.ndarray,
    relative: bool,
    affine: np.ndarray,
    base: np.ndarray,
    out: np.ndarray,
) -> None:
    width = values.shape[1]
    for i in range(start, stop):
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
            row = i * width
            if relative:
                left, right = left - load(values, row + c), right - load(values, row + d)
            if len(base):
                left = left * load(affine, c) + load(affine, width + c) + load(base, row + c)
                right = right * load(affine, d) + load(affine, width + d) + load(base, row + d)
            store(out, row + c, left)
            store(out, row + d, right)


@parallel_kernel
def gather_max_and_argmax(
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
def scatter_to_argmax(gradient: np.ndarray, argmax: np.ndarray, out: np.ndarray) -> None:
    """Add each gradient to the row that gave the maximum: the backward pass of `gather_max`."""
    width = gradient.shape[1]
    for line in prange((width + _CACHE_LINE - 1) // _CACHE_LINE):
        first, last = np.uint32(line * _CACHE_LINE), np.uint32(min(width, (line + 1) * _CACHE_LINE))
        for i in range(len(gradient)):
            for c in range(first, last):
                out[np.uint32(argmax[i, c]), c] += gradient[i, c]


@kernel
def _gather_sum(
    start: int,
    stop: int,
    values: np.ndarray,
    index: np.ndarray,
    weights: np.ndarray,
    base: np.ndarray,
    out: np.ndarray,
) -> None:
    width = values.shape[1]
    for i in range(start, stop):
        for column in range(0, width, WIDTH):
            c = min(column, width - WIDTH)
            total = load(base, i * width + c) if len(base) else broadcast(np.float32(0))
            for k in range(index.shape[1]):
                total = total + broadcast(weights[i, k]) * load(values, index[i, k] * width + c)
            store(out, i * width + c, total)


@kernel
def scatter_weighted(
    gradient: np.ndarray, index: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """Add each gradient, weighted, to the rows of its sum: the backward pass of `gather_sum`."""
    for i in range(len(index)):
        for k in range(index.shape[1]):
            row, share, source = out[index[i, k]], weights[i, k], gradient[i]
            for c in range(len(source)):
                row[c] += share * source[c]
