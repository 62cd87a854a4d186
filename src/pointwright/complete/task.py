"""The task of completing shapes. `learn.task.Task` documents each member.

Opening a model imports this module, so the code for training and exporting is imported on use.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from pointwright.complete.array_predictor import CompleteArrayPredictor
from pointwright.complete.model import CompleteModel
from pointwright.complete.onnx import CompleteOnnxPredictor, build_signature, make_example
from pointwright.complete.spec import CompleteSpec
from pointwright.io.options import refuse_unused
from pointwright.learn.model_file import Weights
from pointwright.learn.onnx.signature import GraphFunction, GraphSignature
from pointwright.learn.task import DataRequest, ModelSource, SpecSummary

if TYPE_CHECKING:
    from torch import nn

    from pointwright.complete.export_sample import ViewSample
    from pointwright.complete.training.dataset import ShapeDataset

_MOST_CD_GROWTH = 1.03
_MOST_DEFAULT_SPEEDUP = 1.5
_ONLY_FOR_SCANS = "is for labelled scans, and this model completes shapes"


class CompleteTask:
    """Models that predict the whole surface of an object from one view of it."""

    purpose = "completes shapes"
    score_name = "CD-L1"

    def migrate_metadata(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        return dict(metadata)  # It has not changed since the first format.

    def parse_spec(self, metadata: Mapping[str, Any]) -> CompleteSpec:
        return CompleteSpec.model_validate(metadata)

    def summarise_spec(self, spec: CompleteSpec) -> SpecSummary:
        inputs = [{"name": name, "optional": True} for name in spec.inputs]
        return SpecSummary(inputs, classes={}, voxel=None)

    def build_network(self, spec: CompleteSpec) -> "nn.Module":
        return spec.network.build()

    def wrap_network(self, spec: CompleteSpec, network: "nn.Module", device: str) -> CompleteModel:
        from pointwright.complete.networks.predictor import CompleteTorchPredictor

        return CompleteModel(spec, CompleteTorchPredictor(network, device))

    def wrap_weights(self, source: ModelSource[CompleteSpec], device: str) -> CompleteModel:
        network = source.spec.network.build("arrays")
        return CompleteModel(source.spec, CompleteArrayPredictor(network, source, device))

    def wrap_graph(self, spec: CompleteSpec, run: GraphFunction) -> CompleteModel:
        return CompleteModel(spec, CompleteOnnxPredictor(run))

    def find_dataset(self, request: DataRequest, spec: CompleteSpec) -> "ShapeDataset":
        from pointwright.complete.training.dataset import ShapeDataset

        reading = request.reading.get_values()
        refuse_unused(_ONLY_FOR_SCANS, classes=request.classes, **reading, cache=request.cache)
        return ShapeDataset(request.data, request.val)

    def adapt_weights(
        self, base: ModelSource[CompleteSpec], spec: CompleteSpec, random: Weights
    ) -> Weights:
        return base.weights

    def choose_speedup(self, spec: CompleteSpec, keep: float) -> float:
        """Return more than 1 for a model that has not been pruned yet."""
        return 1.0 if spec.network.channels else min(2 - keep, _MOST_DEFAULT_SPEEDUP)

    def build_signature(self, spec: CompleteSpec) -> GraphSignature:
        return build_signature(spec)

    def make_example(self, spec: CompleteSpec) -> tuple[np.ndarray, ...]:
        return make_example(spec)

    def read_export_sample(
        self, request: DataRequest, spec: CompleteSpec, calibrating: bool
    ) -> "ViewSample":
        from pointwright.complete.export_sample import ViewSample

        label_field = request.reading.label_field
        refuse_unused(_ONLY_FOR_SCANS, classes=request.classes, label_field=label_field)
        return ViewSample(request, calibrating)

    def is_much_worse(self, before: float, after: float) -> bool:
        return after > before * _MOST_CD_GROWTH
