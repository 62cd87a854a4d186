"""Which channels each layer joins, and what a network would weigh and cost at other widths."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from pointwright.learn.widths import Group, Member, Width, members_of

# In multiply-adds: the time to call a linear layer, and to read or write one value. They are
# fitted to timings of `anchor` at 40 sets of widths, on two cores.
_CALL = 1_900_000
_ACCESS = 10


class Layer(NamedTuple):
    """A linear layer, or a norm, which has no `inputs`."""

    name: str
    module: nn.Module
    outputs: tuple[Member, ...]
    inputs: tuple[Member, ...] = ()


def layers_of(network: nn.Module) -> list[Layer]:
    """All that hold weights."""
    layers = []
    for name, module in network.named_modules():
        if isinstance(module, nn.Linear):
            widths: tuple[int, ...] = module.out_features, module.in_features
        elif isinstance(module, nn.BatchNorm1d):
            widths = (module.num_features,)
        elif isinstance(module, nn.LayerNorm):
            widths = module.normalized_shape
        else:
            continue
        layers.append(Layer(name, module, *map(members_of, widths)))
    return layers


class Costs:
    """A network's bytes and an estimate of its time, for any count of each of its `groups`.

    The time is not measured, so that a run repeats from its seed. A network may correct it by
    its own `time`, for work outside its layers, and by `rows`, for layers that it does not call.
    """

    def __init__(self, network: nn.Module, run_once: Callable[[nn.Module], Any]) -> None:
        layers, rows = layers_of(network), _rows_taken(network, run_once)
        members = [member for layer in layers for member in layer.outputs + layer.inputs]
        # A count of neighbours may be no layer's width. The network then keeps it itself.
        members += [m for n in vars(network).values() if isinstance(n, Width) for m in n.members]
        self.groups: list[Group] = list(dict.fromkeys(member[0] for member in members if member))
        self._outputs = np.array([self._terms(layer.outputs) for layer in layers])
        self._inputs = np.array([self._terms(layer.inputs) for layer in layers])
        self._is_norm = np.array([not layer.inputs for layer in layers])
        self._vectors = np.array(
            [sum(part.ndim == 1 for part in layer.module.state_dict().values()) for layer in layers]
        )
        self._rows = np.array([rows[layer.name] for layer in layers])
        fixed = getattr(network, "time", 0)
        self._other = np.array([*(group.time for group in self.groups), fixed])

    def __call__(self, counts: np.ndarray) -> np.ndarray:
        """(..., 2) bytes and time for (..., G) counts."""
        terms = np.concatenate([counts, np.ones_like(counts[..., :1])], axis=-1)
        outputs, inputs = terms @ self._outputs.T, terms @ self._inputs.T
        runs = outputs * inputs > 0
        numbers = (runs | self._is_norm) * outputs * (inputs + self._vectors)
        time = _CALL + self._rows * (outputs * inputs + _ACCESS * (outputs + inputs))
        time = (runs * time).sum(axis=-1) + terms @ self._other
        time -= (counts == 0) @ np.array([group.block_time for group in self.groups])
        return np.stack([4 * numbers.sum(axis=-1), time], axis=-1)

    def _terms(self, members: tuple[Member, ...]) -> list[int]:
        """A width as so many times each group's count, plus a constant."""
        return [*(members.count((group, 0)) for group in self.groups), members.count(None)]


def _rows_taken(network: nn.Module, run_once: Callable[[nn.Module], Any]) -> dict[str, int]:
    """The rows that each module works on. One that is not called itself has its parent's."""
    taken: dict[nn.Module, int] = {}

    def count(module: nn.Module, given: tuple[Any, ...]) -> None:
        if not isinstance(given[0], list):
            taken[module] = given[0].shape[:-1].numel()

    hooks = [module.register_forward_pre_hook(count) for module in network.modules()]
    run_once(network)
    for hook in hooks:
        hook.remove()
    rows: dict[str, int] = {}
    for name, module in network.named_modules():
        rows[name] = taken.get(module) or rows.get(name.rpartition(".")[0], 1)
    return rows | getattr(network, "rows", {})
