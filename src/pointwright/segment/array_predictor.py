"""Running a labelling network without PyTorch."""

import numpy as np

from pointwright.learn.array_predictor import ArrayPredictor
from pointwright.learn.backends.arrays import softmax
from pointwright.learn.model_file import check_output
from pointwright.segment.graph import Graph, Level


class SegmentArrayPredictor(ArrayPredictor):
    """Returns the (N, classes) probabilities of the points of a graph's finest level."""

    @np.errstate(all="ignore")  # `check_output` names the cause.
    def __call__(self, graph: Graph) -> np.ndarray:
        logits = self.network([Level(*map(np.ascontiguousarray, level)) for level in graph])
        # Softmax is several times quicker across long rows than along a few classes.
        return check_output(softmax(logits.T.copy(), 0).T.copy())
