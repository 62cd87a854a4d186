"""From a sighting to a whole shape, through a predictor that takes and returns arrays."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pointwright.complete.inputs import network_input
from pointwright.complete.shape import Box, Shape, on_seen_points
from pointwright.complete.sighting import Sighting
from pointwright.complete.spec import CompleteSpec
from pointwright.geometry.voxels import bounds
from pointwright.learn.model_file import check_output


class Prediction(NamedTuple):
    """A network's output, in its own coordinates. PCN gives the points alone."""

    xyz: np.ndarray
    """(16384, 3)."""
    normals: np.ndarray | None = None
    box: np.ndarray | None = None
    """(2, 3) lowest and highest corners."""
    error: np.ndarray | None = None
    """The expected CD-L1 as a share of the diagonal: one number."""


Predictor = Callable[[np.ndarray, np.ndarray], Prediction]
"""Takes the `points` and the `view` of an `Input`."""


class Inferred(NamedTuple):
    shape: Shape
    error: float | None
    ignored: int
    has_viewpoint: bool


def infer(seen: Sighting, spec: CompleteSpec, predictor: Predictor) -> Inferred:
    """What the network makes of a sighting, in the sighting's frame."""
    given = network_input(seen, spec)
    frame, predicted = given.frame, predictor(given.points, given.view)
    for output in predicted:
        if output is not None:
            check_output(output)
    corners = bounds(predicted.xyz) if predicted.box is None else predicted.box
    box = Box.around(frame.outward(corners), np.arctan2(frame.axes[1, 0], frame.axes[0, 0]))
    normals = None if predicted.normals is None else predicted.normals @ np.float32(frame.axes.T)
    shape = on_seen_points(frame.outward(predicted.xyz), normals, box, seen.xyz[given.kept])
    error = None if predicted.error is None else float(predicted.error)
    return Inferred(shape, error, given.ignored, given.has_viewpoint)
