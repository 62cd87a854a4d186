"""The layers of `anchor`, on (B, N, C) features."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from pointwright.learn.ops.gather import gather_max


def mlp(*widths: int, quiet: bool = False) -> nn.Sequential:
    """Linear layers with a ReLU between each two. A `quiet` one starts by giving nearly 0."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        last = nn.Linear(inputs, outputs)
        layers += [last, nn.ReLU(inplace=True)]
    if quiet:
        nn.init.normal_(last.weight, std=0.01)
        nn.init.zeros_(last.bias)
    return nn.Sequential(*layers[:-1])


class Residual(nn.Module):
    """Adds an MLP of each row to it."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.norm, self.mlp = nn.LayerNorm(width), mlp(width, hidden, width)

    def forward(self, rows: Tensor) -> Tensor:
        return rows + self.mlp(self.norm(rows))


class Attention(nn.Module):
    """Adds to each row what it draws from all the others."""

    def __init__(self, width: int, heads: int, head_width: int) -> None:
        super().__init__()
        self.heads, self.norm, inner = int(heads), nn.LayerNorm(width), heads * head_width
        self.project, self.merge = nn.Linear(width, 3 * inner), nn.Linear(inner, width)

    def forward(self, rows: Tensor) -> Tensor:
        parts = self.project(self.norm(rows)).unflatten(2, (3, self.heads, -1))
        drawn = functional.scaled_dot_product_attention(*parts.permute(2, 0, 3, 1, 4).unbind())
        return rows + self.merge(drawn.transpose(1, 2).flatten(2))


class NeighbourMixing(nn.Module):
    """Adds to each row how its K neighbours differ from it, and where they lie."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.share, self.locate = nn.Linear(width, width, bias=False), nn.Linear(6, width)
        self.residual = Residual(width, hidden)

    def forward(self, rows: Tensor, neighbours: Tensor, crowd: Tensor) -> Tensor:
        """`neighbours` is (B, N, K) from `nearest`, and `crowd` (B, N, 6) of their offsets."""
        shared = self.share(rows).flatten(0, 1)
        contrast = gather_max(shared, neighbours.flatten(0, 1), relative=True).view_as(rows)
        return self.residual(rows + contrast + self.locate(crowd))


class Pooling(nn.Module):
    """One (B, code) row for all N, by their maximum or by attention."""

    def __init__(self, width: int, code: int, kind: str) -> None:
        super().__init__()
        self.values = nn.Linear(width, code)
        self.scores = nn.Linear(width, code, bias=False) if kind == "attention" else None

    def forward(self, rows: Tensor) -> Tensor:
        if self.scores is None:
            return self.values(rows).amax(dim=1)
        return (self.scores(rows).softmax(dim=1) * self.values(rows)).sum(dim=1)
