"""Networks by their settings, and the step from arrays to tensors and back."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn

from pointwright.complete.inference import ShapePrediction
from pointwright.complete.networks.anchor import Anchor
from pointwright.complete.networks.pcn import Pcn
from pointwright.complete.spec import AnchorSettings, CompleteSpec
from pointwright.learn.devices import TorchPredictor, tensor_on, translate_oom


def build_network(spec: CompleteSpec, weights: Mapping[str, np.ndarray] | None = None) -> nn.Module:
    """The network that a spec describes, with these weights or with random ones."""
    settings = spec.network
    network = Anchor(settings) if isinstance(settings, AnchorSettings) else Pcn(settings)
    if weights is not None:
        network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    return network


class CompleteTorchPredictor(TorchPredictor):
    """Runs a trained network."""

    @translate_oom("try --device cpu")
    @torch.inference_mode()
    def __call__(self, points: np.ndarray, view: np.ndarray) -> ShapePrediction:
        outputs = self.network(*(tensor_on(self.device, part[None]) for part in (points, view)))
        return ShapePrediction(*(output[0].cpu().numpy() for output in outputs))
