"""The inputs and outputs of a network's ONNX graph, as a task describes them to the exporter."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

Feeds = Mapping[str, np.ndarray]
"""A graph's inputs by name."""
GraphFunction = Callable[[Feeds], Sequence[np.ndarray]]
"""Runs a graph, and returns its outputs in order."""


class OnnxPredictor:
    """The base of each task's predictor that runs an exported graph, as `TorchPredictor` is."""

    def __init__(self, run: GraphFunction) -> None:
        self.run = run


class DimRange(NamedTuple):
    """The range of a dynamic dimension. An input may be larger; TensorRT then builds again."""

    fewest: int
    usual: int
    most: int


class GraphSignature(NamedTuple):
    """Describes a network as a function from named arrays to named arrays."""

    forward: Callable[[Any, Mapping[str, Any]], Sequence[Any]]
    """Takes the PyTorch network and its named input tensors, and returns the outputs."""
    examples: Sequence[Feeds]
    """Inputs of three sizes, smallest first."""
    rows: Mapping[str, str]
    """The name of each input's first dimension, where that is dynamic."""
    sizes: Mapping[str, DimRange]
    """The range of each dynamic dimension, by its name."""
    outputs: Sequence[str]
    measured: Sequence[str]
    """The inputs that hold coordinates, heights and fields, whose precision is never lowered."""
    decoder: Sequence[str]
    """A layer with one of these among the parts of its name belongs to the decoder."""
    tolerance: float
    """The largest mean difference of an output from PyTorch's, relative to its mean magnitude."""
