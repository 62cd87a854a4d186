"""The layers and operations of a `Block`, as PyTorch defines them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
import torch as xp
from torch import Tensor, nn
from torch.nn import BatchNorm1d, Identity, LayerNorm, Linear, Module, ModuleList, Sequential

from pointwright.learn.devices import call_in_float32, full_precision
from pointwright.learn.layers import Dense
from pointwright.learn.ops.gather import gather_max, gather_sum
from pointwright.learn.ops.nearest import find_nearest, take_rows

ReLU = partial(nn.ReLU, inplace=True)
relu, sigmoid, softmax, detach = torch.relu, torch.sigmoid, torch.softmax, torch.detach


def add_constant(block: Module, name: str, values: np.ndarray) -> None:
    """Give a block a float32 attribute that moves with it, but is not among its stored weights."""
    block.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)


def initialise(weights: Tensor, mean: float, deviation: float = 0) -> None:
    """Set the weights that training starts from."""
    if deviation:
        nn.init.normal_(weights, mean, deviation)
    else:
        nn.init.constant_(weights, mean)


def cast(values: object, like: Tensor) -> Tensor:
    """Return a tensor or nested numbers with another tensor's type, on its device."""
    return (values if isinstance(values, Tensor) else torch.tensor(values)).to(like)


def to_index(cells: Tensor) -> Tensor:
    """Return numbers that are not negative, rounded down to integers."""
    return cells.long()


@contextmanager
def without_gradients(beside: Tensor) -> Iterator[None]:
    """Return a context for constants that come from coordinates, which bfloat16 would round."""
    with torch.no_grad(), full_precision(beside.device):
        yield


# The rest are short chains of steps on (N, C) rows, each of which is one pass on arrays.


def apply_relu_layer(layer: Linear, rows: Tensor) -> Tensor:
    """Return the ReLU of a layer's result."""
    return layer(rows).relu_()


def apply_to_joined(layer: Dense, first: Tensor, second: Tensor) -> Tensor:
    """Return a layer's result for the columns of both."""
    return layer(torch.cat([first, second], dim=1))


def add_layer(base: Tensor, layer: Linear, rows: Tensor) -> Tensor:
    """Return `base` plus a layer's result."""
    return layer(rows).add_(base)


def sum_two_layers(layer: Linear, rows: Tensor, exact: Linear, xyz: Tensor) -> Tensor:
    """Return the sum of two layers without biases. The second keeps its precision when mixed."""
    return layer(rows).to(xyz.dtype).addmm_(xyz, exact.weight.T)


def add_normed_contrast(base: Tensor, norm: BatchNorm1d, values: Tensor, index: Tensor) -> Tensor:
    """Return `base` plus the norm of the largest difference from each point to its neighbours."""
    return norm(gather_max(values, index, relative=True)).add_(base)


def add_upsampled(base: Tensor, values: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    """Return `base` plus `gather_sum`."""
    return gather_sum(values, index, weights).add_(base)
