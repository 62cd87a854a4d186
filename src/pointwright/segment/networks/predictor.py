"""Networks by their settings, and the step from arrays to tensors and back."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from pointwright.segment.graph import Graph, Level
from pointwright.segment.inputs import width
from pointwright.segment.networks.randla import Randla
from pointwright.segment.networks.swift import Swift
from pointwright.segment.spec import Spec
from pointwright.segment.swift_graph import SwiftSettings

# Freeing one large block makes glibc keep later ones of that size for reuse, instead of having
# the kernel zero fresh pages for every layer. Other allocators are not affected.
np.empty(31 << 20, np.uint8)


def build_network(spec: Spec, weights: Mapping[str, np.ndarray] | None = None) -> nn.Module:
    """The network that a spec describes, with these weights or with random ones."""
    sizes = width(spec.inputs), len(spec.classes)
    if isinstance(spec.network, SwiftSettings):
        network: nn.Module = Swift(spec.network, *sizes)
    else:
        network = Randla(spec.network, *sizes)
    if weights is not None:
        network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    return network


def tensors(graph: Graph) -> list[Level[Tensor]]:
    """The graph as tensors that share its memory."""
    return [Level(*map(torch.from_numpy, level)) for level in graph]


class TorchPredictor:
    """Runs a trained network."""

    def __init__(self, network: nn.Module) -> None:
        self.network = network.eval()

    @torch.inference_mode()
    def __call__(self, graph: Graph) -> np.ndarray:
        # Softmax is several times quicker across long rows than along a few classes.
        return self.network(tensors(graph)).T.softmax(dim=0).T.contiguous().numpy()
