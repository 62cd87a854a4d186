"""The layers and operations of a `Block` on float32 arrays. The module `pytorch` defines each."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import numpy as xp

from pointwright.learn.backends.array_layers import (
    BatchNorm1d,
    Identity,
    LayerNorm,
    Linear,
    Module,
    ModuleList,
    ReLU,
    Sequential,
)
from pointwright.learn.backends.array_layers import FoldedDense as Dense
from pointwright.learn.kernels import gather, nearest
from pointwright.learn.kernels.linear import apply_layer, pack_layer
from pointwright.runtime.simd import WIDTH

without_gradients = nullcontext


def add_constant(block: Module, name: str, values: np.ndarray) -> None:
    setattr(block, name, np.asarray(values, np.float32))


def initialise(weights: np.ndarray, mean: float, deviation: float = 0) -> None:
    """Do nothing, since trained weights are loaded next."""


def relu(values: np.ndarray) -> np.ndarray:
    return np.maximum(values, 0)


def sigmoid(values: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(values / 2)) / 2


def softmax(values: np.ndarray, axis: int) -> np.ndarray:
    shares = np.exp(values - values.max(axis=axis, keepdims=True))
    shares /= shares.sum(axis=axis, keepdims=True)
    return shares


def detach(values: np.ndarray) -> np.ndarray:
    return values


def cast(values: object, like: np.ndarray) -> np.ndarray:
    return np.asarray(values, like.dtype)


def to_index(cells: np.ndarray) -> np.ndarray:
    return cells.astype(np.intp)


def call_in_float32(work: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
    return work(*arguments)


def find_nearest(points: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    return nearest.find_nearest(np.ascontiguousarray(points), np.ascontiguousarray(queries), k)


def take_rows(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return values.reshape(-1, values.shape[2]).take(rows, axis=0)


def gather_max(values: np.ndarray, index: np.ndarray, relative: bool = False) -> np.ndarray:
    if values.shape[1] < WIDTH:
        return values[index].max(axis=1) - (values if relative else 0)
    return gather.gather_max(values, np.ascontiguousarray(index), relative)


def gather_sum(values: np.ndarray, index: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return add_upsampled(gather.NO_ROWS, values, index, weights)


def apply_relu_layer(layer: Linear, rows: np.ndarray) -> np.ndarray:
    return apply_layer(layer.packed, rows, relu=True)


def apply_to_joined(layer: Dense, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return apply_layer(layer.packed, first, second, relu=True)


def add_layer(base: np.ndarray, layer: Linear, rows: np.ndarray) -> np.ndarray:
    return apply_layer(layer.packed, rows, base=base)


def sum_two_layers(layer: Linear, rows: np.ndarray, exact: Linear, xyz: np.ndarray) -> np.ndarray:
    return apply_layer(pack_layer(np.hstack([layer.weight, exact.weight])), rows, xyz)


def add_normed_contrast(
    base: np.ndarray, norm: BatchNorm1d, values: np.ndarray, index: np.ndarray
) -> np.ndarray:
    if values.shape[1] < WIDTH:
        return base + norm.affine[0] * gather_max(values, index, relative=True) + norm.affine[1]
    return gather.gather_max(values, index, True, norm.affine, base)


def add_upsampled(
    base: np.ndarray, values: np.ndarray, index: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    if values.shape[1] < WIDTH:
        return (values[index] * weights[..., None]).sum(axis=1) + (base if len(base) else 0)
    return gather.gather_sum(values, np.ascontiguousarray(index), weights, base)
