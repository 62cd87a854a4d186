"""The task of labelling points. `learn.task.Task` documents each member.

Opening a model imports this module, so the code for training and exporting is imported on use.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pointwright.learn.model_file import Weights
from pointwright.learn.onnx.signature import GraphFunction, GraphSignature
from pointwright.learn.task import DataRequest, ModelSource, SpecSummary
from pointwright.segment.array_predictor import SegmentArrayPredictor
from pointwright.segment.graph import Graph
from pointwright.segment.model import SegmentModel
from pointwright.segment.onnx import SegmentOnnxPredictor, build_signature, make_example
from pointwright.segment.spec import SegmentSpec, migrate_spec

if TYPE_CHECKING:
    from torch import nn

    from pointwright.segment.export_sample import ScanSample
    from pointwright.segment.training.dataset import ScanDataset

_MOST_MIOU_LOST = 1


class SegmentTask:
    """Models that give each point of a scan a class."""

    purpose = "labels points"
    score_name = "mIoU"

    def migrate_metadata(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        return migrate_spec(metadata)

    def parse_spec(self, metadata: Mapping[str, Any]) -> SegmentSpec:
        return SegmentSpec.model_validate(metadata)

    def summarise_spec(self, spec: SegmentSpec) -> SpecSummary:
        classes = spec.classes.id_lists
        return SpecSummary([item.describe() for item in spec.inputs], classes, spec.voxel)

    def build_network(self, spec: SegmentSpec) -> "nn.Module":
        return spec.build_network()

    def wrap_network(self, spec: SegmentSpec, network: "nn.Module", device: str) -> SegmentModel:
        from pointwright.segment.networks.predictor import SegmentTorchPredictor

        return SegmentModel(spec, SegmentTorchPredictor(network, device))

    def wrap_weights(self, source: ModelSource[SegmentSpec], device: str) -> SegmentModel:
        network = source.spec.build_network("arrays")
        return SegmentModel(source.spec, SegmentArrayPredictor(network, source, device))

    def wrap_graph(self, spec: SegmentSpec, run: GraphFunction) -> SegmentModel:
        return SegmentModel(spec, SegmentOnnxPredictor(run))

    def find_dataset(self, request: DataRequest, spec: SegmentSpec) -> "ScanDataset":
        from pointwright.segment.training.dataset import ScanDataset

        return ScanDataset(request, spec.classes, spec)

    def adapt_weights(
        self, base: ModelSource[SegmentSpec], spec: SegmentSpec, random: Weights
    ) -> Weights:
        """Return the base's weights. A class whose name the base lacks gets random ones."""
        weights, base_names = dict(base.weights), base.spec.classes.names
        for key in ("classifier.weight", "classifier.bias"):
            weights[key] = random[key].copy()
            for row, name in enumerate(spec.classes.names):
                if name in base_names:
                    weights[key][row] = base.weights[key][base_names.index(name)]
        return weights

    def choose_speedup(self, spec: SegmentSpec, keep: float) -> float:
        return 1.0

    def build_signature(self, spec: SegmentSpec) -> GraphSignature:
        return build_signature(spec)

    def make_example(self, spec: SegmentSpec) -> tuple[Graph]:
        return (make_example(spec),)

    def read_export_sample(
        self, request: DataRequest, spec: SegmentSpec, calibrating: bool
    ) -> "ScanSample":
        from pointwright.segment.export_sample import ScanSample

        return ScanSample(request, spec, calibrating)

    def is_much_worse(self, before: float, after: float) -> bool:
        return before - after > _MOST_MIOU_LOST
