"""Layers in 16-bit floats."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from pointwright.learn.portable.editing import Edit
from pointwright.learn.portable.layers import Layer, constant_of

_FOLLOWERS = ("Add", "Relu", "LeakyRelu")
# Half of the largest 16-bit float.
_LARGEST = 2**15


def to_half(graph: ir.Graph, layers: Sequence[Layer]) -> None:
    """Convert the layers, with their biases and activations. A sum with a float32 stays one."""
    chosen = {layer.node for layer in layers}
    halves: dict[ir.Value | None, ir.Value] = {}
    for node in list(graph):
        constants = [constant_of(value) for value in node.inputs]
        follows = node.op_type in _FOLLOWERS and all(
            value in halves or array is not None
            for value, array in zip(node.inputs, constants, strict=True)
        )
        fits = all(array is None or np.abs(array).max(initial=0) < _LARGEST for array in constants)
        if not (fits and (follows or node in chosen)):
            continue
        edit, inputs = Edit(node), list[ir.Value | np.ndarray]()
        for value, array in zip(node.inputs, constants, strict=True):
            if array is not None:
                inputs.append(array.astype(np.float16))
            else:
                inputs.append(halves.get(value) or edit.add("Cast", value, to=ir.DataType.FLOAT16))
        half = edit.add(node.op_type, *inputs, **node.attributes)
        full = edit.add("Cast", half, to=ir.DataType.FLOAT)
        halves[full] = half
        edit.finish(full)
