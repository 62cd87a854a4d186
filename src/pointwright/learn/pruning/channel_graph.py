"""Which channels each layer reads and writes, what they cost, and how many of them to keep."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from pointwright.learn.widths import ChannelGroup, ChannelRef, Width, list_channels

# In multiply-adds: the time to call a linear layer, and to read or write one value. They are
# fitted to timings of `anchor` at 40 sets of widths, on two cores.
_CALL_TIME = 1_900_000
_ACCESS_TIME = 10
# Fine-tuning recovers most of the loss from removing a whole residual block, and far less of the
# loss from narrowing a layer. This share of the former is counted.
_LASTING_IN_BLOCKS = 0.1


class PrunableLayer(NamedTuple):
    """A linear layer or a norm, with its output and input channels. A norm has no `inputs`."""

    name: str
    module: nn.Module
    outputs: tuple[ChannelRef, ...]
    inputs: tuple[ChannelRef, ...] = ()


def list_layers(network: nn.Module) -> list[PrunableLayer]:
    """Return all the layers of a network that hold weights."""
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
        layers.append(PrunableLayer(name, module, *map(list_channels, widths)))
    return layers


def list_kept_indices(
    layer: PrunableLayer, removed: Collection[ChannelRef]
) -> tuple[list[int], list[int]]:
    """Return the indices of a layer's outputs, and of its inputs, that are not removed."""
    return (
        [index for index, channel in enumerate(layer.outputs) if channel not in removed],
        [index for index, channel in enumerate(layer.inputs) if channel not in removed],
    )


def check_channel_graph(
    network: nn.Module, groups: Sequence[ChannelGroup], build: Callable[[dict[str, int]], nn.Module]
) -> None:
    """Raise TypeError if a layer of the network was given a plain integer in place of a `Width`.

    `build` returns the network with the given group widths. Each group is narrowed by one step,
    and every layer must then have the shape that its channels predict.
    """
    counts = {group: int(list_allowed_counts(group)[-2:][0]) for group in groups}
    removed = {
        (group, index) for group, count in counts.items() for index in range(count, group.count)
    }
    narrow = build({group.name: count for group, count in counts.items()})
    shapes = {layer.name: (len(layer.outputs), len(layer.inputs)) for layer in list_layers(narrow)}
    for layer in list_layers(network):
        predicted = tuple(map(len, list_kept_indices(layer, removed)))
        if shapes.get(layer.name, predicted) != predicted:
            raise TypeError(
                f"the layer {layer.name} of {type(network).__name__} has lost track of its "
                "channels; give it the result of `settings.width`, not a plain integer"
            )


class CostModel:
    """Predicts a network's size in bytes and its run time, for any count of each of its `groups`.

    The time is estimated in multiply-adds and never measured, so that a run repeats from its seed.
    A network may correct the estimate with two attributes: `time`, for work outside its layers, and
    `rows`, for the number of rows of layers whose weights it uses without calling them.
    """

    def __init__(self, network: nn.Module, run_once: Callable[[nn.Module], Any]) -> None:
        layers, rows = list_layers(network), _count_rows(network, run_once)
        channels = [channel for layer in layers for channel in layer.outputs + layer.inputs]
        # A count of neighbours may be the width of no layer. It is then a network's attribute.
        for attribute in vars(network).values():
            if isinstance(attribute, Width):
                channels += attribute.channels
        self.groups = list(dict.fromkeys(channel[0] for channel in channels if channel))
        self._outputs = np.array([self._count_terms(layer.outputs) for layer in layers])
        self._inputs = np.array([self._count_terms(layer.inputs) for layer in layers])
        self._is_norm = np.array([not layer.inputs for layer in layers])
        self._vectors = np.array(
            [sum(part.ndim == 1 for part in layer.module.state_dict().values()) for layer in layers]
        )
        self._rows = np.array([rows[layer.name] for layer in layers])
        fixed = getattr(network, "time", 0)
        self._other = np.array([*(group.time for group in self.groups), fixed])

    def __call__(self, counts: np.ndarray) -> np.ndarray:
        """Return the (..., 2) bytes and time for (..., G) counts of the G groups."""
        terms = np.concatenate([counts, np.ones_like(counts[..., :1])], axis=-1)
        outputs, inputs = terms @ self._outputs.T, terms @ self._inputs.T
        runs = outputs * inputs > 0
        numbers = (runs | self._is_norm) * outputs * (inputs + self._vectors)
        time = _CALL_TIME + self._rows * (outputs * inputs + _ACCESS_TIME * (outputs + inputs))
        time = (runs * time).sum(axis=-1) + terms @ self._other
        time -= (counts == 0) @ np.array([group.block_time for group in self.groups])
        return np.stack([4 * numbers.sum(axis=-1), time], axis=-1)

    def _count_terms(self, channels: tuple[ChannelRef, ...]) -> list[int]:
        """Return a width as a linear function: a factor for each group's count, and a constant."""
        return [*(channels.count((group, 0)) for group in self.groups), channels.count(None)]


def _count_rows(network: nn.Module, run_once: Callable[[nn.Module], Any]) -> dict[str, int]:
    """Run the network once, and return the number of rows that each module gets, by its name.

    A module that is never called gets the number of its parent.
    """
    counted: dict[nn.Module, int] = {}

    def count(module: nn.Module, given: tuple[Any, ...]) -> None:
        if not isinstance(given[0], list):
            counted[module] = given[0].shape[:-1].numel()

    hooks = [module.register_forward_pre_hook(count) for module in network.modules()]
    run_once(network)
    for hook in hooks:
        hook.remove()
    rows: dict[str, int] = {}
    for name, module in network.named_modules():
        rows[name] = counted.get(module) or rows.get(name.rpartition(".")[0], 1)
    return rows | getattr(network, "rows", {})


def list_allowed_counts(group: ChannelGroup) -> np.ndarray:
    """Return the counts that a group may be pruned to, rising up to its present count."""
    fewer = np.arange(0 if group.optional else group.step, group.count, group.step)
    return np.append(fewer, group.count)


def choose_counts(
    costs: CostModel, loss_increases: Sequence[np.ndarray], limits: np.ndarray
) -> np.ndarray:
    """Return the (G,) count to keep of each group, within the (2,) `limits` of bytes and time.

    `loss_increases` has each group's increase in the loss, for each number of removed channels.
    The search is greedy: each step makes the cut that saves the most for its increase in the loss.
    A cut may remove any number of channels, because removing a whole block saves more than the sum
    of its channels. The smallest allowed counts must be within the limits.
    """
    counts = np.array([group.count for group in costs.groups])
    while (excess := costs(counts) - limits).max() > 0:
        goal = int(excess[1] > 0)  # Time comes first, because saving it also saves bytes.
        cuts, increases = [], []
        for which, (group, curve) in enumerate(zip(costs.groups, loss_increases, strict=True)):
            for count in (options := list_allowed_counts(group))[options < counts[which]]:
                cuts.append(np.where(np.arange(len(counts)) == which, count, counts))
                increase = curve[group.count - count] - curve[group.count - counts[which]]
                increases.append(increase * _LASTING_IN_BLOCKS if count == 0 else increase)
        saved = np.minimum(costs(counts) - costs(np.array(cuts)), excess)[:, goal]
        counts = cuts[np.argmax(saved / (np.array(increases) + 1e-30))]
    return counts
