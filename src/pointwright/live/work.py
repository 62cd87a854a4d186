"""What the node does with each sweep."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.complete.model import CompleteModel
from pointwright.errors import PointwrightError
from pointwright.live.notices import limit_warnings
from pointwright.segment.model import SegmentModel
from pointwright.sensor.deskew import deskew_points
from pointwright.sensor.sweep import Sweep

_ANY_INPUT = ("intensity", "red", "green", "blue", "return_number", "number_of_returns")


class LiveStep(NamedTuple):
    run: Callable[[PointCloud], PointCloud]
    result: Literal["labelled", "completed"]
    """A labelled cloud has the sweep's own rows, and a completed one new points."""

    @classmethod
    def of(
        cls, model: SegmentModel | CompleteModel, one_object: bool, max_objects: int
    ) -> "LiveStep":
        if isinstance(model, SegmentModel):
            return cls(model.segment, "labelled")
        scene = partial(model.complete_scene, max_objects=max_objects)
        return cls(model.complete if one_object else scene, "completed")

    def warm_up(self) -> None:
        """Load the kernels now, so that the first sweeps do not wait for them."""
        values = np.random.default_rng(0).random((4096, 4))
        xyz, shares = values[:, :3] + 2, values[:, 3].copy()
        cloud = PointCloud(xyz, dict.fromkeys(_ANY_INPUT, shares.astype(np.float32)))
        deskew_points(Sweep(cloud, "", 0.0, times=shares), np.tile(np.eye(4), (2, 1, 1)))
        with suppress(PointwrightError), limit_warnings(0):
            self.run(cloud)
