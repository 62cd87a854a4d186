"""Putting new nodes into a graph."""

from typing import Any

import numpy as np
import onnx_ir as ir

Operand = ir.Value | np.ndarray | None


class Edit:
    """Adds nodes before an existing one, which they may then replace."""

    def __init__(self, node: ir.Node) -> None:
        assert node.graph is not None
        self.node, self.graph, self._made = node, node.graph, 0
        self._name = str(node.outputs[0].name)

    def add(self, operator: str, *inputs: Operand, **attributes: Any) -> ir.Value:
        """The output of a new node. Arrays among its inputs become constants of the graph."""
        return self.add_many(operator, 1, *inputs, **attributes)[0]

    def add_many(
        self, operator: str, count: int, *inputs: Operand, **attributes: Any
    ) -> list[ir.Value]:
        """The same for a node with several outputs."""
        values = [self.constant(one) if isinstance(one, np.ndarray) else one for one in inputs]
        outputs = [ir.Value(name=self._new_name(operator)) for _ in range(count)]
        node = ir.node(operator, values, attributes, outputs=outputs, name=outputs[0].name)
        self.graph.insert_before(self.node, node)
        return outputs

    def constant(self, array: np.ndarray) -> ir.Value:
        name = self._new_name("constant")
        value = ir.val(name, const_value=ir.tensor(array, name=name))
        self.graph.register_initializer(value)
        return value

    def finish(self, result: ir.Value) -> None:
        """Let this stand for the old node's output."""
        old = self.node.outputs[0]
        result.type, result.shape = old.type, old.shape
        ir.convenience.replace_all_uses_with(old, result)
        self.graph.remove(self.node, safe=True)

    def _new_name(self, kind: str) -> str:
        self._made += 1
        return f"{self._name}/{kind}_{self._made}"
