"""What a task tells the exporter about its network."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

Feeds = Mapping[str, np.ndarray]
"""A graph's inputs by name."""
Run = Callable[[Feeds], Sequence[np.ndarray]]


class Sizes(NamedTuple):
    """The range of a free dimension. Only TensorRT, which plans ahead, heeds the last two."""

    fewest: int
    usual: int
    most: int


class Signature(NamedTuple):
    """A network as a function from named arrays to named arrays."""

    forward: Callable[[Any, Mapping[str, Any]], Sequence[Any]]
    """Takes the PyTorch network, and its inputs as tensors."""
    examples: Sequence[Feeds]
    """Inputs of three sizes, smallest first."""
    rows: Mapping[str, str]
    """The name of each input's first dimension, where that is free."""
    sizes: Mapping[str, Sizes]
    outputs: Sequence[str]
    measured: Sequence[str]
    """The inputs that hold coordinates, heights and fields, whose precision is never lowered."""
    decoder: Sequence[str]
    """A layer with one of these among the parts of its name belongs to the decoder."""
    tolerance: float
    """How far an output may lie from PyTorch's on average, as a share of its size."""
