"""Pooling a block of points at a time.

No standard operator gathers and reduces at once, so every edge's row is written out and read back.
For a whole tile that is hundreds of megabytes. A block's rows stay in the cache.
"""

from collections.abc import Mapping
from typing import cast

import numpy as np
import onnx_ir as ir

from pointwright.learn.portable.editing import Edit
from pointwright.learn.portable.signature import Sizes

_BLOCK_VALUES = 1_000_000
# Each costs two nodes, which a GPU starts one by one.
_MOST_BLOCKS = 16


def pool_in_blocks(graph: ir.Graph, sizes: Mapping[str, Sizes]) -> None:
    """Split each maximum over gathered rows that is large for an input of the usual size."""
    for node in [node for node in graph if node.op_type == "ReduceMax"]:
        edges, pooled = node.inputs[0], node.outputs[0]
        gather = edges and edges.producer()
        if not (edges and edges.shape and gather and gather.op_type == "Gather" and pooled.shape):
            continue
        points, *row = cast(list[int], list(edges.shape))
        if str(points) in sizes and len(row) == 2 and list(pooled.shape) == [points, row[1]]:
            count = sizes[str(points)].usual * np.prod(row) // _BLOCK_VALUES
            if count > 1:
                _split(node, gather, row[0], min(int(count), _MOST_BLOCKS))


def _split(maximum: ir.Node, gather: ir.Node, neighbours: int, count: int) -> None:
    edit, (values, index), axes = Edit(maximum), gather.inputs, maximum.inputs[1]
    # With a spare row for each block, none is empty.
    padded = edit.add("Concat", index, np.zeros((count, neighbours), np.int32), axis=0)
    staggered = edit.add("Add", edit.add("Shape", padded, end=1), np.arange(count))
    lengths = edit.add("Div", staggered, np.array(count))
    maxima = [
        edit.add("ReduceMax", edit.add("Gather", values, block), axes, keepdims=0)
        for block in edit.add_many("Split", count, padded, lengths)
    ]
    joined = edit.add("Concat", *maxima, axis=0)
    edit.finish(edit.add("Slice", joined, np.array([0]), np.array([-count])))
    edit.graph.remove(gather, safe=True)
