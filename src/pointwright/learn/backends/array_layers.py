"""PyTorch's layers for inference on float32 arrays, under the same names for their weights."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from pointwright.learn.kernels.linear import PackedLayer, apply_layer, pack_layer

_EPSILON = 1e-5  # PyTorch's, for both norms.


class Module:
    """A layer, or a block that has others as its attributes."""

    shapes: Mapping[str, tuple[int, ...]] = {}
    """The shape of each of its own weights, by name."""
    forward: Any

    def __call__(self, *inputs: Any) -> Any:
        return self.forward(*inputs)

    def list_children(self) -> Iterable[tuple[Any, "Module"]]:
        return [(name, part) for name, part in vars(self).items() if isinstance(part, Module)]


class ModuleList(Module, list[Module]):
    def list_children(self) -> Iterable[tuple[Any, Module]]:
        return enumerate(self)


class Sequential(ModuleList):
    def __init__(self, *layers: Module) -> None:
        super().__init__(layers)

    def forward(self, rows: np.ndarray) -> np.ndarray:
        for layer in self:
            rows = layer(rows)
        return rows


class Identity(Module):
    def forward(self, rows: np.ndarray) -> np.ndarray:
        return rows


class ReLU(Module):
    def forward(self, rows: np.ndarray) -> np.ndarray:
        return np.maximum(rows, 0, out=rows)


class Linear(Module):
    weight: np.ndarray = np.empty(0)
    bias: np.ndarray | None = None

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        self.in_features, self.out_features = inputs, outputs
        self.shapes = {"weight": (outputs, inputs)} | ({"bias": (outputs,)} if bias else {})

    @cached_property
    def packed(self) -> PackedLayer:
        return pack_layer(self.weight, self.bias)

    def forward(self, rows: np.ndarray) -> np.ndarray:
        flat = np.ascontiguousarray(rows, np.float32).reshape(-1, rows.shape[-1])
        return apply_layer(self.packed, flat).reshape(*rows.shape[:-1], -1)


class LayerNorm(Module):
    weight: np.ndarray
    bias: np.ndarray

    def __init__(self, width: int) -> None:
        self.shapes = dict.fromkeys(["weight", "bias"], (width,))

    def forward(self, rows: np.ndarray) -> np.ndarray:
        centred = rows - rows.mean(axis=-1, keepdims=True)
        variance = np.vecdot(centred, centred)[..., None] / rows.shape[-1]
        return centred / np.sqrt(variance + _EPSILON) * self.weight + self.bias


class BatchNorm1d(Module):
    """A batch norm's weights. It is never called, but folded into the step before it."""

    weight: np.ndarray = np.empty(0)
    bias: np.ndarray
    running_mean: np.ndarray
    running_var: np.ndarray

    def __init__(self, width: int) -> None:
        vectors = dict.fromkeys(["weight", "bias", "running_mean", "running_var"], (width,))
        self.shapes = {**vectors, "num_batches_tracked": ()}

    @cached_property
    def affine(self) -> np.ndarray:
        """The (2, C) factors and summands."""
        scale = self.weight / np.sqrt(self.running_var + _EPSILON)
        return np.stack([scale, self.bias - self.running_mean * scale])


class FoldedDense(Module):
    """A linear layer, batch norm and ReLU, on (N, C) rows."""

    def __init__(self, inputs: int, outputs: int) -> None:
        self.linear, self.norm = Linear(inputs, outputs, bias=False), BatchNorm1d(outputs)

    @cached_property
    def packed(self) -> PackedLayer:
        scale, bias = self.norm.affine
        return pack_layer(self.linear.weight * scale[:, None], bias)

    def forward(self, rows: np.ndarray) -> np.ndarray:
        return apply_layer(self.packed, rows, relu=True)


def load_weights(network: Module, weights: Mapping[str, np.ndarray]) -> None:
    """Give a new network its weights. Raises `ValueError` if they do not fit."""
    slots = dict(_iter_slots(network, ""))
    wanted = {name: layer.shapes[key] for name, (layer, key) in slots.items()}
    if wanted != {name: array.shape for name, array in weights.items()}:
        raise ValueError("the weights have other names or shapes than the network's")
    for name, (layer, key) in slots.items():
        setattr(layer, key, weights[name].astype(np.float32, copy=False))


def _iter_slots(module: Module, prefix: str) -> Iterator[tuple[str, tuple[Module, str]]]:
    """Yield the full name of each weight, with its layer and its name there."""
    for key in module.shapes:
        yield prefix + key, (module, key)
    for name, child in module.list_children():
        yield from _iter_slots(child, f"{prefix}{name}.")
