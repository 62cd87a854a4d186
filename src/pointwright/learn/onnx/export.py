"""Exporting a PyTorch network as an ONNX graph, and checking the graph against PyTorch."""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass, NameFixPass, RemoveUnusedNodesPass
from onnxscript import optimizer
from torch import Tensor, nn

from pointwright.errors import PointwrightError
from pointwright.learn.model_file import PRODUCER, encode_metadata
from pointwright.learn.onnx.providers import import_onnxruntime
from pointwright.learn.onnx.quantize import (
    FEWEST_INT8_INPUTS,
    PRODUCTS,
    RangeCalibrator,
    convert_to_fp16,
    convert_to_int8,
    find_lowerable_layers,
)
from pointwright.learn.onnx.rewrite import split_max_pooling
from pointwright.learn.onnx.runtime import (
    GRAPH_KEY,
    GraphInfo,
    OnnxModel,
    OnnxSession,
    parse_onnx_model,
)
from pointwright.learn.onnx.signature import Feeds, GraphFunction, GraphSignature

# From 19 on, some releases of ONNX Runtime have no CUDA kernel for Pad, and from 20 for ReduceMax.
OPSET = 18
# Batch norms are folded into weights of any size.
_MOST_FOLDED = 2**31
# Tracing reads only shapes. It would treat a size of 1, or two equal sizes, as fixed.
_TRACED_ROWS = 1000
_LAYER_KEY = "layer"


class OnnxExporter:
    """Traces a network, and builds ONNX models from the graph.

    `metadata` is that of the model's safetensors file, and `weights` is the number of its weights.
    """

    def __init__(
        self,
        network: nn.Module,
        signature: GraphSignature,
        metadata: Mapping[str, Any],
        weights: int,
    ) -> None:
        self.network, self.signature, self.metadata = network, signature, metadata
        self.info = GraphInfo(precision="fp32", weights=weights, sizes=dict(signature.sizes))
        self._traced = trace_network(ExportWrapper(network, signature))

    def build_model(self) -> OnnxModel:
        """Serialise the graph in its present state, and return it as read back from those bytes."""
        RemoveUnusedNodesPass()(self._traced)
        self._traced.producer_name, self._traced.producer_version = PRODUCER, None
        self._traced.metadata_props.update(
            encode_metadata({**self.metadata, GRAPH_KEY: self.info.model_dump()})
        )
        content = ir.to_proto(self._traced).SerializeToString()
        return parse_onnx_model(content, Path("the new graph"))

    def check_outputs(self, model: OnnxModel) -> float:
        """Compare the model with PyTorch in float64, and raise an error beyond the tolerance.

        Returns the largest relative mean deviation, over all outputs and example inputs.
        """
        run = OnnxSession(model, "cpu")
        exact = ExportWrapper(deepcopy(self.network).double(), self.signature)
        deviations = [
            np.abs(found - wanted).mean() / np.abs(wanted).mean()
            if found.shape == wanted.shape
            else np.inf
            for feeds in self.signature.examples
            for found, wanted in zip(run(feeds), exact.run(feeds), strict=True)
        ]
        if not (largest := float(np.max(deviations))) <= self.signature.tolerance:
            raise PointwrightError(
                f"the ONNX graph differs from PyTorch by {largest:.2%}, so nothing was written"
            )
        return largest

    def lower_precision(
        self, precision: str, calibrate: Callable[[GraphFunction], object]
    ) -> OnnxModel:
        """Convert the graph to fp16, int8 or mixed precision, and return the new model.

        For int8 and mixed, `calibrate` is given the graph, and must run it on typical data.
        """
        layers = find_lowerable_layers(self._traced.graph, self.signature.measured)
        wide = [one for one in layers if len(one.weight) >= FEWEST_INT8_INPUTS]
        decoder = [one for one in wide if set(one.name.split(".")) & set(self.signature.decoder)]
        for_int8 = {"fp16": [], "int8": wide, "mixed": decoder}[precision]
        if for_int8:
            calibrate(calibrator := RangeCalibrator(self._traced, for_int8))
            convert_to_int8(for_int8, calibrator.ranges)
        if precision != "int8":
            not_replaced = [one for one in layers if one.node.graph is not None]
            convert_to_fp16(self._traced.graph, not_replaced)
        self.info = self.info.model_copy(update={"precision": precision})
        return self.build_model()


class ExportWrapper(nn.Module):
    """Wraps a network, so that it takes positional tensors in the order of its signature."""

    def __init__(self, network: nn.Module, signature: GraphSignature) -> None:
        super().__init__()
        self.network, self.signature = network, signature
        self.eval()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        named = dict(zip(self.signature.examples[0], inputs, strict=True))
        return tuple(self.signature.forward(self.network, named))

    @torch.inference_mode()
    def run(self, feeds: Feeds) -> list[np.ndarray]:
        """Run the network in PyTorch on arrays, at the precision of its weights."""
        dtype, inputs = next(self.parameters()).dtype, map(torch.from_numpy, feeds.values())
        outputs = self(*(one.to(dtype) if one.is_floating_point() else one for one in inputs))
        return [output.numpy() for output in outputs]


def trace_network(wrapper: ExportWrapper) -> ir.Model:
    """Trace a network into an optimised graph, whose products are named after their weights."""
    import_onnxruntime()  # Otherwise PyTorch's exporter may import it, with its telemetry on.
    signature = wrapper.signature
    dynamic = {
        name: torch.export.Dim(name, min=size.fewest) for name, size in signature.sizes.items()
    }
    blanks, shapes = [], []
    for name, array in signature.examples[0].items():
        rows = signature.rows.get(name)
        count = len(array) if rows is None else _TRACED_ROWS + list(dynamic).index(rows)
        blanks.append(torch.from_numpy(np.zeros((count, *array.shape[1:]), array.dtype)))
        shapes.append(None if rows is None else {0: dynamic[rows]})
    with _silence_exporter(), torch.no_grad():
        program = torch.onnx.export(
            wrapper,
            tuple(blanks),
            dynamic_shapes=(tuple(shapes),),
            input_names=list(signature.examples[0]),
            output_names=list(signature.outputs),
            opset_version=OPSET,
            optimize=False,
            verbose=False,
        )
        assert program is not None
        model = program.model
        _mark_layers(model.graph)
        optimizer.optimize(model, input_size_limit=_MOST_FOLDED, output_size_limit=_MOST_FOLDED)
    for node in model.graph:
        if node.op_type in PRODUCTS:
            node.name = node.metadata_props.get(_LAYER_KEY, node.name)
    for unused in [value for value in model.graph.inputs if not value.uses()]:
        model.graph.inputs.remove(unused)
    split_max_pooling(model.graph, signature.sizes)
    _remove_debug_info(model)
    return model


def _mark_layers(graph: ir.Graph) -> None:
    """Record in each product's metadata the name of its weight, which constant folding loses."""
    weight_of: dict[ir.Value | None, str] = {
        value: name.removeprefix("network.")
        for name, value in graph.initializers.items()
        if name.endswith(".weight") and value.shape is not None and len(value.shape) == 2
    }
    for node in graph:
        name = next((weight_of[value] for value in node.inputs if value in weight_of), None)
        if name is not None and node.op_type in PRODUCTS:
            node.metadata_props[_LAYER_KEY] = name
        elif name is not None and node.op_type != "Shape":
            weight_of.update(dict.fromkeys(node.outputs, name))


def _remove_debug_info(model: ir.Model) -> None:
    """Remove the exporter's stack traces, which hold paths of this machine."""
    ClearMetadataAndDocStringPass()(model)
    graph = model.graph
    made = [value for node in graph for value in node.outputs]
    for value in [*graph.inputs, *graph.initializers.values(), *made]:
        value.metadata_props.clear()
    NameFixPass()(model)


@contextmanager
def _silence_exporter() -> Iterator[None]:
    """Hide the exporter's warnings, which are about its internals and unused libraries."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
