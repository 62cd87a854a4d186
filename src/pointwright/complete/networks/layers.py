"""The layers of the completion networks. They work on (B, N, C) features."""

from functools import partial
from itertools import pairwise

from torch import Tensor, nn

from pointwright.learn.devices import call_in_float32
from pointwright.learn.ops.gather import gather_max


def build_mlp(*widths: int, start_near_zero: bool = False) -> nn.Sequential:
    """Return linear layers with a ReLU between each two.

    With `start_near_zero`, the last layer is initialised so that its output is nearly 0.
    """
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        last = nn.Linear(inputs, outputs)
        layers += [last, nn.ReLU(inplace=True)]
    if start_near_zero:
        nn.init.normal_(last.weight, std=0.01)
        nn.init.zeros_(last.bias)
    return nn.Sequential(*layers[:-1])


class ResidualMlp(nn.Module):
    """A transformer's feed-forward block: layer norm, an MLP and a residual connection."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.norm, self.mlp = nn.LayerNorm(width), build_mlp(width, hidden, width)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.mlp(self.norm(features))


class SelfAttention(nn.Module):
    """Layer norm, multi-head self-attention and a residual connection."""

    def __init__(self, width: int, heads: int, head_width: int) -> None:
        super().__init__()
        inner = heads * head_width
        self.heads, self.norm = int(heads), nn.LayerNorm(width)
        self.project, self.merge = nn.Linear(width, 3 * inner), nn.Linear(inner, width)

    def forward(self, features: Tensor) -> Tensor:
        projected = self.project(self.norm(features)).unflatten(2, (3, self.heads, -1))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4).unbind()
        # Over so few rows, PyTorch's fused attention is six times slower in bfloat16 on a CPU.
        attended = (queries @ keys.mT * queries.shape[-1] ** -0.5).softmax(dim=-1) @ values
        return features + self.merge(attended.transpose(1, 2).flatten(2))


class NeighbourMixing(nn.Module):
    """A graph convolution: the largest difference from each point's neighbours, then an MLP."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.share, self.locate = nn.Linear(width, width, bias=False), nn.Linear(6, width)
        self.residual = ResidualMlp(width, hidden)

    def forward(self, features: Tensor, neighbours: Tensor, offsets: Tensor) -> Tensor:
        """Return the new features.

        Args:
            neighbours: (B, N, K) indices from `find_nearest`.
            offsets: (B, N, 6) from each point to its nearest neighbour and to their mean.
        """
        shared, gather = self.share(features).flatten(0, 1), partial(gather_max, relative=True)
        contrast = call_in_float32(gather, shared, neighbours.flatten(0, 1)).view_as(features)
        return self.residual(features + contrast + self.locate(offsets))


class GlobalPooling(nn.Module):
    """Reduces N rows to one (B, code) vector, by their maximum or by attention."""

    def __init__(self, width: int, code: int, kind: str) -> None:
        super().__init__()
        self.values = nn.Linear(width, code)
        self.scores = nn.Linear(width, code, bias=False) if kind == "attention" else None

    def forward(self, features: Tensor) -> Tensor:
        if self.scores is None:
            return self.values(features).amax(dim=1)
        return (self.scores(features).softmax(dim=1) * self.values(features)).sum(dim=1)
