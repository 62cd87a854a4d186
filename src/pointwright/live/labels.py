"""The step that labels each sweep."""

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.live.messages import CLOUD
from pointwright.live.step import LiveStep, LiveSweep, Messages
from pointwright.segment.model import SegmentModel
from pointwright.sensor.drivers import ros
from pointwright.sensor.sweep import with_positions

_INPUT_FIELDS = ("intensity", "red", "green", "blue", "return_number", "number_of_returns")


class LabelStep(LiveStep):
    """Publishes each sweep's own rows and fields, with `label` and `confidence` added."""

    result = "labelled"

    def __init__(self, model: SegmentModel) -> None:
        self.topics = {"": CLOUD}
        self._model = model

    def process(self, sweep: LiveSweep) -> Messages:
        received = sweep.received
        xyz = np.full_like(received.xyz, np.nan)
        xyz[sweep.valid_rows] = sweep.upright.xyz
        labelled = with_positions(self._model.segment(with_positions(received, xyz)), received.xyz)
        labelled.single_precision = received.single_precision
        return {"": ros.encode_cloud(labelled, sweep.header, sweep.height)}

    def warm_up(self) -> None:
        values = np.random.default_rng(0).random((4096, 4))
        fields = dict.fromkeys(_INPUT_FIELDS, values[:, 3].astype(np.float32))
        self._model.segment(PointCloud(values[:, :3] + 2, fields))
