"""Running a completion network without PyTorch."""

import numpy as np

from pointwright.complete.inference import ShapePrediction
from pointwright.learn.array_predictor import ArrayPredictor


class CompleteArrayPredictor(ArrayPredictor):
    """Returns the prediction for the `arrays` of one `NetworkInput`."""

    @np.errstate(all="ignore")  # The caller checks the outputs, and names the cause.
    def __call__(self, *arrays: np.ndarray) -> ShapePrediction:
        outputs = self.network(*(part[None] for part in arrays))
        return ShapePrediction(*(np.asarray(output[0]) for output in outputs))
