"""Running a completion network in PyTorch, with arrays going in and coming out."""

import numpy as np
import torch

from pointwright.complete.inference import ShapePrediction
from pointwright.learn.devices import TorchPredictor, tensor_on, translate_oom


class CompleteTorchPredictor(TorchPredictor):
    """Returns the prediction for the `arrays` of one `NetworkInput`."""

    @translate_oom()
    @torch.inference_mode()
    def __call__(self, *arrays: np.ndarray) -> ShapePrediction:
        outputs = self.network(*(tensor_on(self.device, part[None]) for part in arrays))
        return ShapePrediction(*(output[0].cpu().numpy() for output in outputs))
