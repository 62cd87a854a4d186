"""The work of teaching that needs PyTorch: reading a network's features, and fitting a readout."""

from typing import NamedTuple, cast

import numpy as np
import torch
from torch.nn import functional

from pointwright.learn.devices import TorchPredictor, translate_oom
from pointwright.learn.model_file import check_output
from pointwright.segment.graph import Graph
from pointwright.segment.networks.predictor import to_tensors
from pointwright.segment.networks.swift import Swift, sum_levels

_EPOCHS, _MIN_STEPS, _BATCH = 4, 200, 256
_LEARNING_RATE, _WEIGHT_DECAY = 5e-3, 0.05


class TileFeatures(NamedTuple):
    """What a network computes for one tile."""

    graph: Graph
    levels: list[list[np.ndarray]]
    """For each level, finest first, the arrays of `Swift.describe`."""
    logits: np.ndarray

    def gather(self, voxels: np.ndarray, depth: int | None = None) -> np.ndarray:
        """Return the features of these voxels and their ancestors, over `depth` levels or all."""
        columns = []
        for level, parts in zip(self.graph, self.levels[:depth], strict=False):
            columns += [part.take(voxels, axis=0) for part in parts]
            voxels = level.coarser[voxels, :1].ravel()
        return np.concatenate(columns, axis=1)

    def project(self, matrix: np.ndarray, depth: int, extra: np.ndarray) -> np.ndarray:
        """Return `[gather(all voxels, depth), extra] @ matrix`, with each cell multiplied once."""
        widths = [part.shape[1] for parts in self.levels[:depth] for part in parts]
        *blocks, last = torch.from_numpy(matrix).split([*widths, extra.shape[1]])
        terms = [torch.zeros(len(parts[0]), matrix.shape[1]) for parts in self.levels[:depth]]
        for term, parts in zip(terms, self.levels, strict=False):
            for part in parts:
                if (block := blocks.pop(0)).any():
                    term.addmm_(torch.from_numpy(part), block)
        terms[0].addmm_(torch.from_numpy(extra), last)
        return sum_levels(terms, to_tensors(self.graph[:depth])).numpy()


class FeatureReader(TorchPredictor):
    """Runs a `swift` network for its features."""

    @translate_oom()
    @torch.inference_mode()
    def __call__(self, graph: Graph) -> TileFeatures:
        levels, logits = cast("Swift", self.network).describe(to_tensors(graph, self.device))
        arrays = [[part.cpu().numpy() for part in parts] for parts in levels]
        return TileFeatures(graph, arrays, check_output(logits.cpu().numpy()))


class Readout(NamedTuple):
    """A hidden layer with ReLU, and the layer that gives logits from it."""

    hidden_weight: np.ndarray
    hidden_bias: np.ndarray
    output_weight: np.ndarray
    output_bias: np.ndarray


@torch.enable_grad()
def fit_readout(
    features: np.ndarray, offsets: np.ndarray, targets: np.ndarray, units: int
) -> Readout:
    """Return the readout for which `offsets` plus its logits best give the `targets`.

    It minimises the cross-entropy by AdamW, the same on every call.

    Args:
        features: (N, F) standardised float32 features.
        offsets: (N, C) logits that are fixed.
        targets: (N, C) probabilities.
        units: the width of the hidden layer.
    """
    generator = torch.Generator().manual_seed(0)
    inputs, fixed, wanted = map(torch.from_numpy, (features, offsets, targets))
    width, classes = features.shape[1], targets.shape[1]
    hidden = torch.randn(units, width, generator=generator) * 0.3 / width**0.5
    parts = [hidden, torch.zeros(units), torch.zeros(classes, units), torch.zeros(classes)]
    parts = [part.requires_grad_() for part in parts]
    optimiser = torch.optim.AdamW(parts, weight_decay=_WEIGHT_DECAY, fused=True)
    steps = max(_EPOCHS * len(inputs) // _BATCH, _MIN_STEPS)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * (1 - step / steps)
        rows = torch.randint(len(inputs), (_BATCH,), generator=generator)
        logits = functional.linear(functional.linear(inputs[rows], *parts[:2]).relu(), *parts[2:])
        optimiser.zero_grad()
        functional.cross_entropy(logits + fixed[rows], wanted[rows]).backward()
        optimiser.step()
    return Readout(*(part.detach().numpy() for part in parts))
