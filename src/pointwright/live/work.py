"""What the node does with each sweep."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import PointwrightError
from pointwright.learn.task import Model
from pointwright.live.notices import limit_warnings
from pointwright.tasks import get_task

_INPUT_FIELDS = ("intensity", "red", "green", "blue", "return_number", "number_of_returns")


class LiveStep(NamedTuple):
    """A model's function from a sweep to the cloud that is published."""

    run: Callable[[PointCloud], PointCloud]
    result: str
    """The last part of the default output topic: "labelled" or "completed"."""
    keeps_rows: bool
    """Whether the result has the sweep's own rows, and not new points."""

    @classmethod
    def for_model(cls, model: Model, one_object: bool, max_objects: int | None) -> "LiveStep":
        """Return the step of the model's task. Options that do not apply to it are refused."""
        task = get_task(model.spec.task)
        run = task.bind_live(model, one_object, max_objects)
        return cls(run, task.result_name, task.keeps_rows)

    def warm_up(self) -> None:
        """Run on a random cloud, so that the first sweeps do not wait for kernels to load."""
        values = np.random.default_rng(0).random((4096, 4))
        fields = dict.fromkeys(_INPUT_FIELDS, values[:, 3].astype(np.float32))
        with suppress(PointwrightError), limit_warnings(0):
            self.run(PointCloud(values[:, :3] + 2, fields))
