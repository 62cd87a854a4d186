"""What the loss would rise by without a channel, once the layers that read it have made up for it.

This is the optimal brain surgeon (Hassibi and Stork 1993) for whole channels. A layer's curvature
is taken as a product of two factors, both of which come from its weights' gradients alone, so it
does not matter which kernel ran the layer.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pointwright.learn.pruning.wiring import Layer, layers_of
from pointwright.learn.widths import Group

# Keeps a repair small in the directions that the batches said little about.
_DAMPING = 0.01
# A wider group is ranked several channels at a time.
_MOST_TURNS = 128


class Curvature(NamedTuple):
    """Of a linear layer with I inputs. Its bias is one more input, which is always 1."""

    layer: Layer
    moments: Tensor
    """(I, I): how the inputs vary together, where the loss depends on them."""
    effects: Tensor
    """(I, I): how much the loss minds a change in them."""


class Ranking(NamedTuple):
    """A group's members, in the order in which they would go."""

    order: np.ndarray
    harm: np.ndarray
    """(count + 1,) the rise in the loss without the first so many."""


def joined(weight: Tensor, bias: Tensor | None) -> Tensor:
    """A weight with its bias as the last column."""
    return weight.detach() if bias is None else torch.cat([weight, bias[:, None]], dim=1).detach()


def curvatures(network: nn.Module, losses: Iterable[Tensor]) -> dict[str, Curvature]:
    """Of each layer whose inputs may be pruned, from the network's loss on a few batches."""
    layers = [layer for layer in layers_of(network) if any(layer.inputs)]
    sums: dict[str, Tensor] = {}
    for loss in losses:
        loss.backward()
        for name, linear, *_ in layers:
            assert isinstance(linear, nn.Linear)
            assert linear.weight.grad is not None
            gradient = joined(linear.weight.grad, getattr(linear.bias, "grad", None))
            pull = gradient.T @ joined(linear.weight, linear.bias)
            factors = torch.stack([gradient.T @ gradient, pull.T @ pull])
            sums[name] = factors + sums.get(name, 0)
        network.zero_grad()
    found = {}
    for layer in layers:
        moments, effects = sums[layer.name].cpu().double()
        moments = moments / moments.trace().clamp_min(1e-30)
        floor = _DAMPING * (moments.diagonal() + 0.01 / len(moments))
        found[layer.name] = Curvature(layer, moments + floor.diag(), effects)
    return found


def rank(group: Group, every: Iterable[Curvature]) -> Ranking:
    """Take away the member that matters least, let the others make up for it, and so on."""
    readers = [_Reader(group, one) for one in every if (group, 0) in one.layer.inputs]
    left, order, harm = np.arange(group.count), [], [0.0]
    while len(left):
        if group.ordered:
            going = left[-1:]
        else:
            worth = np.sum([reader.worth(left) for reader in readers], axis=0)
            going = left[np.argsort(worth, kind="stable")[: -(-group.count // _MOST_TURNS)]]
        rise = sum(reader.remove(going) for reader in readers)
        harm += len(going) * [rise / len(going)]
        order += going.tolist()
        left = np.setdiff1d(left, going)
    return Ranking(np.array(order), np.cumsum(harm))


def repaired(curvature: Curvature, weight: Tensor, kept: Sequence[int]) -> Tensor:
    """The weight on the kept columns that comes nearest, by least squares, to the whole one."""
    moments = curvature.moments[list(kept)]
    return (weight.double() @ torch.linalg.solve(moments[:, list(kept)], moments).T).float()


class _Reader:
    """A layer's curvature while one group's members are taken from its inputs."""

    def __init__(self, group: Group, curvature: Curvature) -> None:
        owners = [m[1] if m and m[0] == group else -1 for m in curvature.layer.inputs]
        own = np.argsort(owners, kind="stable")[owners.count(-1) :]
        self.columns = np.arange(len(own)).reshape(group.count, -1)
        self.inverse = torch.linalg.inv(curvature.moments)[own][:, own]
        self.effects = curvature.effects[own][:, own]

    def worth(self, members: np.ndarray) -> np.ndarray:
        each = self.effects.diagonal() / self.inverse.diagonal()
        return each.numpy()[self.columns[members]].sum(axis=1)

    def remove(self, members: np.ndarray) -> float:
        """The rise in the loss."""
        gone = self.columns[members].ravel()
        rows, own = self.inverse[gone], self.effects[gone][:, gone]
        solved = torch.linalg.inv(rows[:, gone])
        shares = solved @ rows
        crossed = self.effects[gone] - own @ shares / 2
        self.effects.addmm_(shares.T, crossed, alpha=-1).addmm_(crossed.T, shares, alpha=-1)
        self.inverse.addmm_(rows.T, shares, alpha=-1)
        return max((solved @ own).trace().item(), 0.0)
