"""A traced network on its way to a file."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass
from torch import nn

from pointwright.errors import PointwrightError
from pointwright.learn.model_file import PRODUCER, encoded
from pointwright.learn.portable.file import GRAPH_KEY, About, Portable, parse_portable
from pointwright.learn.portable.half import to_half
from pointwright.learn.portable.int8 import FEWEST_INPUTS, Probe, to_int8
from pointwright.learn.portable.layers import lowerable_layers
from pointwright.learn.portable.runner import Runner
from pointwright.learn.portable.signature import Run, Signature
from pointwright.learn.portable.tracing import Flat, trace


class Draft:
    """The graph of a network with this many weights, and the metadata that goes with it."""

    def __init__(
        self, network: nn.Module, signature: Signature, metadata: Mapping[str, Any], weights: int
    ) -> None:
        self.network, self.signature, self.metadata = network, signature, metadata
        self.about = About(precision="fp32", weights=weights, sizes=dict(signature.sizes))
        self.model = trace(Flat(network, signature))

    def portable(self) -> Portable:
        """The graph as it stands, as read back from its file's bytes."""
        RemoveUnusedNodesPass()(self.model)
        self.model.producer_name, self.model.producer_version = PRODUCER, None
        self.model.metadata_props.update(
            encoded({**self.metadata, GRAPH_KEY: self.about.model_dump()})
        )
        return parse_portable(ir.to_proto(self.model).SerializeToString(), Path("the new graph"))

    def check(self, portable: Portable) -> float:
        """The graph's largest mean deviation from PyTorch in float64, over outputs and sizes."""
        run, exact = Runner(portable, "cpu"), Flat(deepcopy(self.network).double(), self.signature)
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

    def lowered(self, precision: str, calibrate: Callable[[Run], object]) -> Portable:
        """Change to fp16, int8 or mixed. `calibrate` runs the graph that it is given on data."""
        layers = lowerable_layers(self.model.graph, self.signature.measured)
        wide = [one for one in layers if len(one.weight) >= FEWEST_INPUTS]
        decoder = [one for one in wide if set(one.name.split(".")) & set(self.signature.decoder)]
        whole = {"fp16": [], "int8": wide, "mixed": decoder}[precision]
        if whole:
            calibrate(probe := Probe(self.model, whole))
            to_int8(whole, probe.ranges)
        if precision != "int8":
            to_half(self.model.graph, [one for one in layers if one.node.graph is not None])
        self.about = self.about.model_copy(update={"precision": precision})
        return self.portable()
