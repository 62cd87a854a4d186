"""Networks by their settings, and the step from arrays to tensors and back."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from pointwright.learn.devices import CPU, TorchPredictor, tensor_on, translate_oom
from pointwright.learn.model_file import check_output
from pointwright.segment.graph import Graph, Level
from pointwright.segment.inputs import count_columns
from pointwright.segment.networks.randla import Randla
from pointwright.segment.networks.swift import Swift
from pointwright.segment.networks.swift_settings import SwiftSettings
from pointwright.segment.spec import SegmentSpec


def build_network(spec: SegmentSpec, weights: Mapping[str, np.ndarray] | None = None) -> nn.Module:
    """The network that a spec describes, with these weights or with random ones."""
    sizes = count_columns(spec.inputs), len(spec.classes)
    if isinstance(spec.network, SwiftSettings):
        network: nn.Module = Swift(spec.network, *sizes)
    else:
        network = Randla(spec.network, *sizes)
    if weights is not None:
        network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    return network


def to_tensors(graph: Graph, device: torch.device = CPU) -> list[Level[Tensor]]:
    """The graph as tensors."""
    return [Level(*(tensor_on(device, part) for part in level)) for level in graph]


class SegmentTorchPredictor(TorchPredictor):
    """Runs a trained network."""

    @translate_oom("try --device cpu")
    @torch.inference_mode()
    def __call__(self, graph: Graph) -> np.ndarray:
        logits = self.network(to_tensors(graph, self.device))
        # Softmax is several times quicker across long rows than along a few classes.
        return check_output(logits.T.softmax(dim=0).T.contiguous().cpu().numpy())
