"""Rewriting an ONNX graph: a helper that replaces nodes, and the split of large max poolings."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import onnx_ir as ir

from pointwright.learn.onnx.signature import DimRange

Operand = ir.Value | np.ndarray | None

# The gathered values of a block, which should fit in the processor's cache.
_BLOCK_VALUES = 1_000_000
# Each block costs two nodes, which a GPU starts one by one.
_MOST_BLOCKS = 16


class NodeEditor:
    """Inserts new nodes before an existing node, and can then replace that node with them."""

    def __init__(self, node: ir.Node) -> None:
        assert node.graph is not None
        self.node, self.graph, self._name_count = node, node.graph, 0
        self._name = str(node.outputs[0].name)

    def add(self, operator: str, *inputs: Operand, **attributes: Any) -> ir.Value:
        """Insert a node and return its output. Arrays among its inputs become constants."""
        return self.add_many(operator, 1, *inputs, **attributes)[0]

    def add_many(
        self, operator: str, count: int, *inputs: Operand, **attributes: Any
    ) -> list[ir.Value]:
        """Insert a node with `count` outputs, and return them."""
        values = [self.add_constant(one) if isinstance(one, np.ndarray) else one for one in inputs]
        outputs = [ir.Value(name=self._make_name(operator)) for _ in range(count)]
        node = ir.node(operator, values, attributes, outputs=outputs, name=outputs[0].name)
        self.graph.insert_before(self.node, node)
        return outputs

    def add_constant(self, array: np.ndarray) -> ir.Value:
        """Add an array to the graph as an initializer, and return its value."""
        name = self._make_name("constant")
        value = ir.val(name, const_value=ir.tensor(array, name=name))
        self.graph.register_initializer(value)
        return value

    def replace_node(self, result: ir.Value) -> None:
        """Remove the existing node, and use `result` wherever its output was used."""
        old = self.node.outputs[0]
        result.type, result.shape = old.type, old.shape
        ir.convenience.replace_all_uses_with(old, result)
        self.graph.remove(self.node, safe=True)

    def _make_name(self, kind: str) -> str:
        self._name_count += 1
        return f"{self._name}/{kind}_{self._name_count}"


def split_max_pooling(graph: ir.Graph, sizes: Mapping[str, DimRange]) -> None:
    """Split each large pair of Gather and ReduceMax nodes into blocks of points.

    No standard operator gathers and reduces at once, so the row of every edge is written to memory
    and read back. For a whole tile that is hundreds of megabytes, but a block stays in the cache.
    The number of blocks is chosen for an input of the usual size.
    """
    for node in [node for node in graph if node.op_type == "ReduceMax"]:
        edges, pooled = node.inputs[0], node.outputs[0]
        gather = edges and edges.producer()
        if not (edges and edges.shape and gather and gather.op_type == "Gather" and pooled.shape):
            continue
        points, *row = cast(list[int], list(edges.shape))
        if str(points) in sizes and len(row) == 2 and list(pooled.shape) == [points, row[1]]:
            count = sizes[str(points)].usual * np.prod(row) // _BLOCK_VALUES
            if count > 1:
                _split_into_blocks(node, gather, row[0], min(int(count), _MOST_BLOCKS))


def _split_into_blocks(maximum: ir.Node, gather: ir.Node, neighbours: int, count: int) -> None:
    edit, (values, index), axes = NodeEditor(maximum), gather.inputs, maximum.inputs[1]
    # With a spare row for each block, none is empty.
    padded = edit.add("Concat", index, np.zeros((count, neighbours), np.int32), axis=0)
    staggered = edit.add("Add", edit.add("Shape", padded, end=1), np.arange(count))
    lengths = edit.add("Div", staggered, np.array(count))
    maxima = [
        edit.add("ReduceMax", edit.add("Gather", values, block), axes, keepdims=0)
        for block in edit.add_many("Split", count, padded, lengths)
    ]
    joined = edit.add("Concat", *maxima, axis=0)
    edit.replace_node(edit.add("Slice", joined, np.array([0]), np.array([-count])))
    edit.graph.remove(gather, safe=True)
