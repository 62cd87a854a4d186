"""From a PyTorch network to an ONNX graph."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import onnx_ir as ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass, NameFixPass
from onnxscript import optimizer
from torch import Tensor, nn

from pointwright.learn.portable.blocks import pool_in_blocks
from pointwright.learn.portable.layers import PRODUCTS
from pointwright.learn.portable.signature import Feeds, Signature

OPSET = 20
# Batch norms are folded into weights of any size.
_MOST_FOLDED = 2**31
# Tracing reads shapes alone, and would take a 1, or two equal sizes, for a rule.
_TRACED_ROWS = 1000
_LAYER = "layer"


class Flat(nn.Module):
    """A network that takes its inputs in the order of its signature."""

    def __init__(self, network: nn.Module, signature: Signature) -> None:
        super().__init__()
        self.network, self.signature = network, signature
        self.eval()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        named = dict(zip(self.signature.examples[0], inputs, strict=True))
        return tuple(self.signature.forward(self.network, named))

    @torch.inference_mode()
    def run(self, feeds: Feeds) -> list[np.ndarray]:
        """What PyTorch gives, at the precision of the weights."""
        dtype, inputs = next(self.parameters()).dtype, map(torch.from_numpy, feeds.values())
        outputs = self(*(one.to(dtype) if one.is_floating_point() else one for one in inputs))
        return [output.numpy() for output in outputs]


def trace(flat: Flat) -> ir.Model:
    """The graph, with each layer's product named after it, and no word of where it was made."""
    signature = flat.signature
    free = {name: torch.export.Dim(name, min=size.fewest) for name, size in signature.sizes.items()}
    blanks, shapes = [], []
    for name, array in signature.examples[0].items():
        rows = signature.rows.get(name)
        count = len(array) if rows is None else _TRACED_ROWS + list(free).index(rows)
        blanks.append(torch.from_numpy(np.zeros((count, *array.shape[1:]), array.dtype)))
        shapes.append(None if rows is None else {0: free[rows]})
    with _quiet(), torch.no_grad():
        program = torch.onnx.export(
            flat,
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
            node.name = node.metadata_props.get(_LAYER, node.name)
    for unused in [value for value in model.graph.inputs if not value.uses()]:
        model.graph.inputs.remove(unused)
    pool_in_blocks(model.graph, signature.sizes)
    _forget_origins(model)
    return model


def _mark_layers(graph: ir.Graph) -> None:
    """Folding loses the weights' names, so each product notes its own beforehand."""
    weight_of: dict[ir.Value | None, str] = {
        value: name.removeprefix("network.")
        for name, value in graph.initializers.items()
        if name.endswith(".weight") and value.shape is not None and len(value.shape) == 2
    }
    for node in graph:
        name = next((weight_of[value] for value in node.inputs if value in weight_of), None)
        if name is not None and node.op_type in PRODUCTS:
            node.metadata_props[_LAYER] = name
        elif name is not None and node.op_type != "Shape":
            weight_of.update(dict.fromkeys(node.outputs, name))


def _forget_origins(model: ir.Model) -> None:
    """The exporter notes stack traces, with this machine's paths."""
    ClearMetadataAndDocStringPass()(model)
    graph = model.graph
    made = [value for node in graph for value in node.outputs]
    for value in [*graph.inputs, *graph.initializers.values(), *made]:
        value.metadata_props.clear()
    NameFixPass()(model)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own internals, and of libraries that no network here uses."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
