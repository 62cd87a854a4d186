"""Lowering the precision of an ONNX graph's linear layers to INT8 or FP16.

Layers that read or write coordinates stay in float32.

ONNX Runtime's own tools are not used, because their graphs are slower on the CPU. Version 1.32 was
given the same layers and data for the three shipped models, and timed on one x86 core:

- `quantize_static` (QDQ, symmetric, per channel, percentile calibration) was as accurate: it
  changed 0.11 to 0.14% of the labels, and ours 0.15 to 0.17%. The sizes were within 4%. But about
  half of its Gemm nodes are not fused into integer products, so `aerial` and `supports` took
  1.3 to 1.4 times as long as with ours. `objects` took the same time.
- `convert_float_to_float16` casts to FP16 between the nodes that it is told to leave alone, so it
  rounds coordinates too. The shapes of `objects` moved 13 times as far from the float32 result.
  The files were 10 to 23% larger, and took 1.2 to 1.5 times as long.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from pointwright.learn.onnx.providers import CPU, start_session
from pointwright.learn.onnx.rewrite import NodeEditor
from pointwright.learn.onnx.signature import Feeds

PRODUCTS = ("MatMul", "Gemm")
FEWEST_INT8_INPUTS = 17
"""In a narrower layer, rounding errors do not average out, and INT8 saves almost nothing."""
_INPUT_LEVELS = 127
# x86 processors without VNNI add two products in 16 bits, which full-range weights would overflow.
_WEIGHT_LEVELS = 64
# The other rows are clipped, so that a few outliers do not make the steps coarse for all.
_ROWS_IN_RANGE = 0.9995
# These operators are converted to FP16 with the layer that they follow.
_FP16_FOLLOWERS = ("Add", "Relu", "LeakyRelu")
# Half of the largest 16-bit float.
_LARGEST_FP16_CONSTANT = 2**15


class LinearNode(NamedTuple):
    """A MatMul or Gemm node that multiplies rows by a trained weight."""

    node: ir.Node
    weight: np.ndarray
    """The weight, as (inputs, outputs)."""

    @property
    def name(self) -> str:
        return str(self.node.name)

    @property
    def rows(self) -> ir.Value:
        assert self.node.inputs[0] is not None
        return self.node.inputs[0]


def find_lowerable_layers(graph: ir.Graph, measured: Sequence[str]) -> list[LinearNode]:
    """Return the linear layers whose precision may be lowered, in the graph's order.

    Those that read one of the `measured` inputs or write an output of the graph are left out. So
    are those that do this through other operators, with no linear layer in between.
    """
    results = _find_reachable(graph.outputs, _list_sources)
    measured_inputs = [value for value in graph.inputs if value.name in measured]
    exact = _find_reachable([*results, *measured_inputs], _list_results)
    return [
        LinearNode(node, weight.T if node.attributes.get_int("transB") else weight)
        for node in filter(_is_layer, graph)
        if node.inputs[0] not in exact and node.outputs[0] not in results
        if (weight := get_constant(node.inputs[1])) is not None
    ]


def get_constant(value: ir.Value | None) -> np.ndarray | None:
    """Return the array of a constant value, or None for any other value."""
    return None if value is None or value.const_value is None else value.const_value.numpy()


def _is_layer(node: ir.Node) -> bool:
    """Return whether a node multiplies by a trained weight, not by a fixed table or a result."""
    return node.op_type in PRODUCTS and ".weight" in str(node.name)


def _list_sources(value: ir.Value) -> Iterable[ir.Value | None]:
    node = value.producer()
    return [] if node is None or _is_layer(node) else node.inputs


def _list_results(value: ir.Value) -> Iterable[ir.Value | None]:
    return [made for node in value.consumers() if not _is_layer(node) for made in node.outputs]


def _find_reachable(
    starts: Iterable[ir.Value], step: Callable[[ir.Value], Iterable[ir.Value | None]]
) -> set[ir.Value]:
    """Return the float values that repeated calls of `step` reach from `starts`.

    A path ends at indices and shapes, and at constants, which unrelated nodes may share.
    """
    found, pending = set[ir.Value](), list[ir.Value | None](starts)
    while pending:
        value = pending.pop()
        if value is None or value in found or value.const_value is not None:
            continue
        if value.dtype in (None, ir.DataType.FLOAT):
            found.add(value)
            pending += step(value)
    return found


class RangeCalibrator:
    """Runs a graph, and records in `ranges` a high quantile of each layer's input magnitudes."""

    def __init__(self, model: ir.Model, layers: Sequence[LinearNode]) -> None:
        self.ranges = {layer.name: 0.0 for layer in layers}
        self._read = {layer.name: str(layer.rows.name) for layer in layers}
        self._inputs = [str(value.name) for value in model.graph.inputs]
        self._outputs = [str(value.name) for value in model.graph.outputs]
        self._wanted = list(dict.fromkeys([*self._outputs, *self._read.values()]))
        proto = ir.to_proto(model)
        for name in self._wanted[len(self._outputs) :]:
            proto.graph.output.add(name=name)
        self._session = start_session(proto.SerializeToString(), [(CPU, {})])

    def __call__(self, feeds: Feeds) -> list[np.ndarray]:
        given = {name: feeds[name] for name in self._inputs}
        found = dict(zip(self._wanted, self._session.run(self._wanted, given), strict=True))
        for layer, name in self._read.items():
            largest = np.quantile(np.abs(found[name]).max(axis=-1), _ROWS_IN_RANGE)
            self.ranges[layer] = max(self.ranges[layer], float(largest))
        return [found[name] for name in self._outputs]


def convert_to_int8(layers: Sequence[LinearNode], ranges: Mapping[str, float]) -> None:
    """Put QuantizeLinear and DequantizeLinear nodes before each layer (the QDQ format).

    `ranges` come from a `RangeCalibrator`. Scales are symmetric, with one for a layer's input and
    one for each column of its weight, and biases stay float. TensorRT takes this form, and ONNX
    Runtime fuses it into integer products.
    """
    for layer in layers:
        edit = NodeEditor(layer.node)
        step = edit.add_constant(_compute_scale(np.array(ranges[layer.name]), _INPUT_LEVELS))
        zero = edit.add_constant(np.zeros((), np.int8))
        quantised = edit.add("QuantizeLinear", layer.rows, step, zero)
        rows = edit.add("DequantizeLinear", quantised, step, zero)

        steps = _compute_scale(np.abs(layer.weight).max(axis=0), _WEIGHT_LEVELS)
        stored = np.rint(layer.weight / steps).astype(np.int8, order="C")
        weight = edit.add("DequantizeLinear", stored, steps, np.zeros(len(steps), np.int8), axis=1)
        result = edit.add("MatMul", rows, weight)
        for bias in filter(None, layer.node.inputs[2:]):
            result = edit.add("Add", result, bias)
        edit.replace_node(result)


def _compute_scale(largest: np.ndarray, levels: int) -> np.ndarray:
    return np.asarray(np.maximum(largest, 1e-12) / levels, np.float32)


def convert_to_fp16(graph: ir.Graph, layers: Sequence[LinearNode]) -> None:
    """Convert the layers, with their biases and activations, to 16-bit floats.

    A sum with a float32 value stays in float32, and so does a node whose constants are too large.
    """
    chosen = {layer.node for layer in layers}
    halves: dict[ir.Value | None, ir.Value] = {}
    for node in list(graph):
        constants = [get_constant(value) for value in node.inputs]
        follows = node.op_type in _FP16_FOLLOWERS and all(
            value in halves or array is not None
            for value, array in zip(node.inputs, constants, strict=True)
        )
        fits = all(
            array is None or np.abs(array).max(initial=0) < _LARGEST_FP16_CONSTANT
            for array in constants
        )
        if not (fits and (follows or node in chosen)):
            continue
        edit, inputs = NodeEditor(node), list[ir.Value | np.ndarray]()
        for value, array in zip(node.inputs, constants, strict=True):
            if array is not None:
                inputs.append(array.astype(np.float16))
            else:
                inputs.append(halves.get(value) or edit.add("Cast", value, to=ir.DataType.FLOAT16))
        half = edit.add(node.op_type, *inputs, **node.attributes)
        full = edit.add("Cast", half, to=ir.DataType.FLOAT)
        halves[full] = half
        edit.replace_node(full)
