"""The layers of a graph whose precision may be lowered: those that never touch a coordinate."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

PRODUCTS = ("MatMul", "Gemm")


class Layer(NamedTuple):
    """A product of rows and a trained weight."""

    node: ir.Node
    weight: np.ndarray
    """(I, O)."""

    @property
    def name(self) -> str:
        return str(self.node.name)

    @property
    def rows(self) -> ir.Value:
        assert self.node.inputs[0] is not None
        return self.node.inputs[0]


def lowerable_layers(graph: ir.Graph, measured: Sequence[str]) -> list[Layer]:
    """In order, without those that read the inputs `measured`, or write the graph's outputs.

    Reading and writing reach through every operator but another layer.
    """
    results = _reach(graph.outputs, _made_from)
    exact = _reach([*results, *(v for v in graph.inputs if v.name in measured)], _leads_to)
    return [
        Layer(node, weight.T if node.attributes.get_int("transB") else weight)
        for node in filter(_is_layer, graph)
        if node.inputs[0] not in exact and node.outputs[0] not in results
        if (weight := constant_of(node.inputs[1])) is not None
    ]


def constant_of(value: ir.Value | None) -> np.ndarray | None:
    return None if value is None or value.const_value is None else value.const_value.numpy()


def _is_layer(node: ir.Node) -> bool:
    """Not a product with a fixed table, or of two results, such as distances or attention."""
    return node.op_type in PRODUCTS and ".weight" in str(node.name)


def _made_from(value: ir.Value) -> Iterable[ir.Value | None]:
    node = value.producer()
    return [] if node is None or _is_layer(node) else node.inputs


def _leads_to(value: ir.Value) -> Iterable[ir.Value | None]:
    return [made for node in value.consumers() if not _is_layer(node) for made in node.outputs]


def _reach(
    starts: Iterable[ir.Value], step: Callable[[ir.Value], Iterable[ir.Value | None]]
) -> set[ir.Value]:
    """Indices and shapes end a path, and so do constants, which unrelated nodes may share."""
    found, pending = set[ir.Value](), list[ir.Value | None](starts)
    while pending:
        value = pending.pop()
        if value is None or value in found or value.const_value is not None:
            continue
        if value.dtype in (None, ir.DataType.FLOAT):
            found.add(value)
            pending += step(value)
    return found
