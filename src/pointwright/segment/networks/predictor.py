"""Running a labelling network in PyTorch, with arrays going in and coming out."""

import numpy as np
import torch
from torch import Tensor

from pointwright.learn.devices import CPU, TorchPredictor, tensor_on, translate_oom
from pointwright.learn.model_file import check_output
from pointwright.segment.graph import Graph, Level


def to_tensors(graph: Graph, device: torch.device = CPU) -> list[Level[Tensor]]:
    """Return the graph's levels with tensors on the device in place of arrays."""
    return [Level(*(tensor_on(device, part) for part in level)) for level in graph]


class SegmentTorchPredictor(TorchPredictor):
    """Returns the (N, classes) probabilities of the points of a graph's finest level."""

    @translate_oom()
    @torch.inference_mode()
    def __call__(self, graph: Graph) -> np.ndarray:
        logits = self.network(to_tensors(graph, self.device))
        # Softmax is several times quicker across long rows than along a few classes.
        return check_output(logits.T.softmax(dim=0).T.contiguous().cpu().numpy())
