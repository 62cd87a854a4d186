"""Layers in 8-bit integers, as quantise and dequantise nodes before float products.

Scales are symmetric, one for a layer's input and one for each column of its weight, and biases stay
float. That is the form which TensorRT takes; ONNX Runtime fuses it into integer products too.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir

from pointwright.learn.portable.editing import Edit
from pointwright.learn.portable.layers import Layer
from pointwright.learn.portable.providers import CPU, start_session
from pointwright.learn.portable.signature import Feeds

FEWEST_INPUTS = 17
"""In a narrower layer rounding errors do not average out, and next to nothing is saved."""
_INPUT_LEVELS = 127
# x86 processors without VNNI add two products in 16 bits, which full weights would overflow.
_WEIGHT_LEVELS = 64
# The rest are clipped, so that a few stray points do not coarsen the steps for all.
_ROWS_IN_RANGE = 0.9995


class Probe:
    """Runs a graph, and notes the range of what goes into each of these layers, by its name."""

    def __init__(self, model: ir.Model, layers: Sequence[Layer]) -> None:
        self.ranges = {layer.name: 0.0 for layer in layers}
        self._read = {layer.name: str(layer.rows.name) for layer in layers}
        self._inputs = [str(value.name) for value in model.graph.inputs]
        self._outputs = [str(value.name) for value in model.graph.outputs]
        self._wanted = list(dict.fromkeys([*self._outputs, *self._read.values()]))
        opened = ir.to_proto(model)
        for name in self._wanted[len(self._outputs) :]:
            opened.graph.output.add(name=name)
        self._session = start_session(opened.SerializeToString(), [(CPU, {})])

    def __call__(self, feeds: Feeds) -> list[np.ndarray]:
        given = {name: feeds[name] for name in self._inputs}
        found = dict(zip(self._wanted, self._session.run(self._wanted, given), strict=True))
        for layer, name in self._read.items():
            largest = np.quantile(np.abs(found[name]).max(axis=-1), _ROWS_IN_RANGE)
            self.ranges[layer] = max(self.ranges[layer], float(largest))
        return [found[name] for name in self._outputs]


def to_int8(layers: Sequence[Layer], ranges: Mapping[str, float]) -> None:
    """Convert the layers, with the ranges that a `Probe` found."""
    for layer in layers:
        edit = Edit(layer.node)
        step = edit.constant(_step(np.array(ranges[layer.name]), _INPUT_LEVELS))
        zero = edit.constant(np.zeros((), np.int8))
        whole = edit.add("QuantizeLinear", layer.rows, step, zero)
        rows = edit.add("DequantizeLinear", whole, step, zero)

        steps = _step(np.abs(layer.weight).max(axis=0), _WEIGHT_LEVELS)
        stored = np.rint(layer.weight / steps).astype(np.int8, order="C")
        weight = edit.add("DequantizeLinear", stored, steps, np.zeros(len(steps), np.int8), axis=1)
        result = edit.add("MatMul", rows, weight)
        for bias in filter(None, layer.node.inputs[2:]):
            result = edit.add("Add", result, bias)
        edit.finish(result)


def _step(largest: np.ndarray, levels: int) -> np.ndarray:
    return np.asarray(np.maximum(largest, 1e-12) / levels, np.float32)
