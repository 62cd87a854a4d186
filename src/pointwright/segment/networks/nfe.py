"""Neighbourhood feature encoding: RandLA-Net's frame around an aggregation made for supports."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pointwright.learn.ops.attentive import attentive_pool
from pointwright.learn.ops.bearings import BEARING_WIDTH, bearings
from pointwright.learn.ops.gate import gated_max, likeness_gate
from pointwright.learn.ops.narrow import NarrowDense
from pointwright.learn.ops.relative import RELATIVE_WIDTH, relative_positions
from pointwright.segment.graph import Level
from pointwright.segment.randla_graph import NfeSettings

_SLOPE = 0.2


class NfeAggregation(nn.Module):
    """Two modules in series, or one without dilation, each with its own width of `codes`."""

    def __init__(self, settings: NfeSettings, widths: Sequence[int], codes: Sequence[int]) -> None:
        super().__init__()
        self.describe = bearings if settings.encoding else relative_positions
        steps = zip(widths, codes, widths[1:], strict=False)
        self.steps = nn.ModuleList(_Module(settings, *sizes) for sizes in steps)

    def forward(self, rows: Tensor, level: Level[Tensor]) -> Tensor:
        geometry = self.describe(level.xyz, level.neighbours).flatten(0, 1)
        for step in self.steps:
            rows = step(rows, geometry, level.neighbours)
        return rows


class _Module(nn.Module):
    """Encode each edge, gate it, and pool by attention and by the maximum."""

    def __init__(self, settings: NfeSettings, inputs: int, codes: int, outputs: int) -> None:
        super().__init__()
        self.gated, self.hybrid = settings.gate, settings.hybrid
        described = BEARING_WIDTH if settings.encoding else RELATIVE_WIDTH
        edge = inputs + codes
        self.encode = NarrowDense(described, codes, _SLOPE)
        self.score = nn.Linear(edge, edge, bias=False)
        self.mix = NarrowDense(2 * edge if self.hybrid else edge, outputs, _SLOPE)

    def forward(self, rows: Tensor, geometry: Tensor, index: Tensor) -> Tensor:
        codes = self.encode(geometry)
        gate = likeness_gate(rows.detach(), index) if self.gated else None
        pooled = attentive_pool(rows, codes.view(*index.shape, -1), index, self.score.weight, gate)
        if self.hybrid:
            gate = torch.ones_like(index) if gate is None else gate
            edges = torch.arange(index.numel(), dtype=index.dtype, device=index.device)
            edges = edges.view_as(index)
            maxima = gated_max(rows, index, gate), gated_max(codes, edges, gate)
            pooled = torch.cat([pooled, *maxima], dim=1)
        return self.mix(pooled)
