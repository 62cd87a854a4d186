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

_STEPS, _BATCH = 800, 512
_LEARNING_RATE, _WEIGHT_DECAY = 5e-3, 0.05
_INPUT_NOISE = 0.3


class TileFeatures(NamedTuple):
    """What a network computes for one tile."""

    graph: Graph
    levels: list[np.ndarray]
    """The (N, F) inputs and features of each level's N points, finest first."""
    logits: np.ndarray

    def gather(self, voxels: np.ndarray) -> np.ndarray:
        """Return the features of these voxels and of the cells that hold them, side by side."""
        parts = []
        for level, features in zip(self.graph, self.levels, strict=True):
            parts.append(features.take(voxels, axis=0))
            voxels = level.coarser[voxels, :1].ravel()
        return np.concatenate(parts, axis=1)

    def project(self, matrix: np.ndarray) -> np.ndarray:
        """Return `gather(all voxels) @ matrix`, with each cell multiplied only once."""
        blocks = torch.from_numpy(matrix).split([part.shape[1] for part in self.levels])
        pairs = zip(self.levels, blocks, strict=True)
        terms = [torch.from_numpy(part) @ block for part, block in pairs]
        return sum_levels(terms, to_tensors(self.graph)).numpy()


class FeatureReader(TorchPredictor):
    """Runs a `swift` network for its features."""

    @translate_oom()
    @torch.inference_mode()
    def __call__(self, graph: Graph) -> TileFeatures:
        levels, logits = cast("Swift", self.network).describe(to_tensors(graph, self.device))
        arrays = [level.cpu().numpy() for level in levels]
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
    optimiser = torch.optim.AdamW([p.requires_grad_() for p in parts], weight_decay=_WEIGHT_DECAY)
    for step in range(_STEPS):
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * (1 - step / _STEPS)
        rows = torch.randint(len(inputs), (_BATCH,), generator=generator)
        logits = functional.linear(functional.linear(inputs[rows], *parts[:2]).relu(), *parts[2:])
        optimiser.zero_grad()
        functional.cross_entropy(logits + fixed[rows], wanted[rows]).backward()
        optimiser.step()
    return Readout(*(part.detach().numpy() for part in parts))
