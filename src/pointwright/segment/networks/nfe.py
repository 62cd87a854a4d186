"""Neighbourhood feature encoding (NFE): an aggregation for RandLA-Net, made for roof supports."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pointwright.segment.graph import Level
from pointwright.segment.networks.randla_ops.attentive_pooling import attentive_pool
from pointwright.segment.networks.randla_ops.edge_features import (
    BEARING_WIDTH,
    RELATIVE_WIDTH,
    compute_similarity_gate,
    encode_bearings,
    encode_relative_positions,
    gather_gated_max,
    make_relative_scale,
)
from pointwright.segment.networks.randla_ops.narrow_dense import NarrowDense
from pointwright.segment.networks.randla_settings import NfeSettings

_SLOPE = 0.2


class NfeAggregation(nn.Module):
    """Two NFE steps in series, or one without dilation. `codes` has each step's code width."""

    scale: Tensor

    def __init__(
        self,
        settings: NfeSettings,
        widths: Sequence[int],
        codes: Sequence[int],
        position_scale: list[float],
    ) -> None:
        super().__init__()
        self.encoding = settings.encoding
        self.register_buffer("scale", make_relative_scale(position_scale), persistent=False)
        steps = zip(widths, codes, widths[1:], strict=False)
        self.steps = nn.ModuleList(_NfeStep(settings, *sizes) for sizes in steps)

    def forward(self, rows: Tensor, level: Level[Tensor]) -> Tensor:
        if self.encoding:
            geometry = encode_bearings(level.xyz, level.neighbours)
        else:
            geometry = encode_relative_positions(level.xyz, level.neighbours).mul_(self.scale)
        for step in self.steps:
            rows = step(rows, geometry.flatten(0, 1), level.neighbours)
        return rows


class _NfeStep(nn.Module):
    """Encodes each edge, gates it by similarity, and pools by attention and by the maximum."""

    def __init__(self, settings: NfeSettings, inputs: int, codes: int, outputs: int) -> None:
        super().__init__()
        self.gated, self.hybrid = settings.gate, settings.hybrid
        geometry_width = BEARING_WIDTH if settings.encoding else RELATIVE_WIDTH
        edge = inputs + codes
        self.encode = NarrowDense(geometry_width, codes, _SLOPE)
        self.score = nn.Linear(edge, edge, bias=False)
        self.mix = NarrowDense(2 * edge if self.hybrid else edge, outputs, _SLOPE)

    def forward(self, rows: Tensor, geometry: Tensor, index: Tensor) -> Tensor:
        codes = self.encode(geometry)
        gate = compute_similarity_gate(rows.detach(), index) if self.gated else None
        pooled = attentive_pool(rows, codes.view(*index.shape, -1), index, self.score.weight, gate)
        if self.hybrid:
            gate = torch.ones_like(index) if gate is None else gate
            edges = torch.arange(index.numel(), dtype=index.dtype, device=index.device)
            edges = edges.view_as(index)
            maxima = gather_gated_max(rows, index, gate), gather_gated_max(codes, edges, gate)
            pooled = torch.cat([pooled, *maxima], dim=1)
        return self.mix(pooled)
