"""The layers of the completion networks. They work on (B, N, C) features."""

from functools import partial
from itertools import pairwise
from typing import Any

from pointwright.learn.backends import Array, Block


def build_mlp(ops: Any, *widths: int, start_near_zero: bool = False) -> Any:
    """Return a backend's linear layers with a ReLU between each two.

    With `start_near_zero`, the last layer is initialised so that its output is nearly 0.
    """
    layers = []
    for inputs, outputs in pairwise(widths):
        last = ops.Linear(inputs, outputs)
        layers += [last, ops.ReLU()]
    if start_near_zero:
        ops.initialise(last.weight, 0, deviation=0.01)
        ops.initialise(last.bias, 0)
    return ops.Sequential(*layers[:-1])


class ResidualMlp(Block):
    """A transformer's feed-forward block: layer norm, an MLP and a residual connection."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.norm, self.mlp = self.ops.LayerNorm(width), build_mlp(self.ops, width, hidden, width)

    def forward(self, features: Array) -> Array:
        return features + self.mlp(self.norm(features))


class SelfAttention(Block):
    """Layer norm, multi-head self-attention and a residual connection."""

    def __init__(self, width: int, heads: int, head_width: int) -> None:
        super().__init__()
        ops, inner = self.ops, heads * head_width
        self.heads, self.norm = int(heads), ops.LayerNorm(width)
        self.project, self.merge = ops.Linear(width, 3 * inner), ops.Linear(inner, width)

    def forward(self, features: Array) -> Array:
        rows = features.shape[:2]
        projected = self.project(self.norm(features)).reshape(*rows, 3, self.heads, -1)
        queries, keys, values = (projected[:, :, n].swapaxes(1, 2) for n in range(3))
        # Over so few rows, PyTorch's fused attention is six times slower in bfloat16 on a CPU.
        attended = self.ops.softmax(queries @ keys.mT * queries.shape[-1] ** -0.5, -1) @ values
        return features + self.merge(attended.swapaxes(1, 2).reshape(*rows, -1))


class NeighbourMixing(Block):
    """A graph convolution: the largest difference from each point's neighbours, then an MLP."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        ops = self.ops
        self.share, self.locate = ops.Linear(width, width, bias=False), ops.Linear(6, width)
        self.residual = ResidualMlp.build(self.backend, width, hidden)

    def forward(self, features: Array, neighbours: Array, offsets: Array) -> Array:
        """Return the new features.

        Args:
            neighbours: (B, N, K) indices from `find_nearest`.
            offsets: (B, N, 6) from each point to its nearest neighbour and to their mean.
        """
        flat = (part.reshape(-1, part.shape[2]) for part in (self.share(features), neighbours))
        contrast = self.ops.call_in_float32(partial(self.ops.gather_max, relative=True), *flat)
        return self.residual(features + contrast.reshape(features.shape) + self.locate(offsets))


class GlobalPooling(Block):
    """Reduces N rows to one (B, code) vector, by their maximum or by attention."""

    def __init__(self, width: int, code: int, kind: str) -> None:
        super().__init__()
        self.values = self.ops.Linear(width, code)
        self.scores = self.ops.Linear(width, code, bias=False) if kind == "attention" else None

    def forward(self, features: Array) -> Array:
        if self.scores is None:
            return self.ops.xp.amax(self.values(features), axis=1)
        return (self.ops.softmax(self.scores(features), 1) * self.values(features)).sum(axis=1)
