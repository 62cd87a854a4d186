"""How much the loss rises when a channel is removed and the layers that read it are refitted.

This is the optimal brain surgeon (Hassibi and Stork 1993), applied to whole channels. A layer's
Hessian is approximated as a Kronecker product of two factors. Both come from the gradients of its
weights alone, so it does not matter which kernel ran the layer.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pointwright.learn.pruning.channel_graph import PrunableLayer, list_layers
from pointwright.learn.widths import ChannelGroup

# Damping keeps a refit small in the directions that the batches hardly cover.
_DAMPING = 0.01
# A group with more channels than this is ranked several channels at a time.
_MOST_RANKING_STEPS = 128


class LayerCurvature(NamedTuple):
    """The Hessian factors of a linear layer with I inputs. The bias counts as an input of 1."""

    layer: PrunableLayer
    moments: Tensor
    """(I, I) second moments of the inputs, weighted by their effect on the loss."""
    effects: Tensor
    """(I, I) sensitivity of the loss to a change in the inputs."""


class ChannelRanking(NamedTuple):
    """The indices of a group's channels, from the least to the most important."""

    order: np.ndarray
    loss_increase: np.ndarray
    """(count + 1,) values. Element n is the increase in the loss without the first n channels."""


def append_bias(weight: Tensor, bias: Tensor | None) -> Tensor:
    """Return a weight with its bias, if there is one, as the last column."""
    return weight.detach() if bias is None else torch.cat([weight, bias[:, None]], dim=1).detach()


def estimate_curvatures(network: nn.Module, losses: Iterable[Tensor]) -> dict[str, LayerCurvature]:
    """Return the curvature of each layer with prunable inputs, from the losses of a few batches."""
    layers = [layer for layer in list_layers(network) if any(layer.inputs)]
    sums: dict[str, Tensor] = {}
    for loss in losses:
        loss.backward()
        for name, linear, *_ in layers:
            assert isinstance(linear, nn.Linear)
            assert linear.weight.grad is not None
            gradient = append_bias(linear.weight.grad, getattr(linear.bias, "grad", None))
            input_gradient = gradient.T @ append_bias(linear.weight, linear.bias)
            factors = torch.stack([gradient.T @ gradient, input_gradient.T @ input_gradient])
            sums[name] = factors + sums.get(name, 0)
        network.zero_grad()
    found = {}
    for layer in layers:
        moments, effects = sums[layer.name].cpu().double()
        moments = moments / moments.trace().clamp_min(1e-30)
        floor = _DAMPING * (moments.diagonal() + 0.01 / len(moments))
        found[layer.name] = LayerCurvature(layer, moments + floor.diag(), effects)
    return found


def rank_channels(group: ChannelGroup, curvatures: Iterable[LayerCurvature]) -> ChannelRanking:
    """Rank a group's channels greedily: remove the least salient, refit the rest, and repeat."""
    parts = [_GroupCurvature(group, one) for one in curvatures if (group, 0) in one.layer.inputs]
    remaining, order, loss_increase = np.arange(group.count), [], [0.0]
    batch_size = math.ceil(group.count / _MOST_RANKING_STEPS)
    while len(remaining):
        if group.ordered:
            batch = remaining[-1:]
        else:
            saliency = np.sum([part.compute_saliency(remaining) for part in parts], axis=0)
            batch = remaining[np.argsort(saliency, kind="stable")[:batch_size]]
        increase = sum(part.remove(batch) for part in parts)
        loss_increase += len(batch) * [increase / len(batch)]
        order += batch.tolist()
        remaining = np.setdiff1d(remaining, batch)
    return ChannelRanking(np.array(order), np.cumsum(loss_increase))


def refit_weight(curvature: LayerCurvature, weight: Tensor, kept: Sequence[int]) -> Tensor:
    """Return the weight on the `kept` columns that best reproduces the layer, by least squares."""
    moments = curvature.moments[list(kept)]
    return (weight.double() @ torch.linalg.solve(moments[:, list(kept)], moments).T).float()


class _GroupCurvature:
    """A layer's curvature for the inputs of one group, which is updated as channels are removed."""

    def __init__(self, group: ChannelGroup, curvature: LayerCurvature) -> None:
        owners = [ref[1] if ref and ref[0] == group else -1 for ref in curvature.layer.inputs]
        own = np.argsort(owners, kind="stable")[owners.count(-1) :]
        self.columns = np.arange(len(own)).reshape(group.count, -1)
        self.inverse = torch.linalg.inv(curvature.moments)[own][:, own]
        self.effects = curvature.effects[own][:, own]

    def compute_saliency(self, channels: np.ndarray) -> np.ndarray:
        """Return the increase in the loss from removing each of these channels alone."""
        each = self.effects.diagonal() / self.inverse.diagonal()
        return each.numpy()[self.columns[channels]].sum(axis=1)

    def remove(self, channels: np.ndarray) -> float:
        """Remove these channels from both factors, and return the increase in the loss."""
        removed = self.columns[channels].ravel()
        rows, own = self.inverse[removed], self.effects[removed][:, removed]
        solved = torch.linalg.inv(rows[:, removed])
        shares = solved @ rows
        crossed = self.effects[removed] - own @ shares / 2
        self.effects.addmm_(shares.T, crossed, alpha=-1).addmm_(crossed.T, shares, alpha=-1)
        self.inverse.addmm_(rows.T, shares, alpha=-1)
        return max((solved @ own).trace().item(), 0.0)
