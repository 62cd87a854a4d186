"""The default network: one pass over a voxel pyramid, with no product on any edge."""

import torch
from torch import Tensor, nn

from pointwright.learn.layers import Dense
from pointwright.learn.ops.gather import gather_max, gather_sum
from pointwright.segment.graph import Level
from pointwright.segment.swift_graph import GEOMETRY_COLUMNS, OCCUPANCY_COLUMNS, SwiftSettings


class Swift(nn.Module):
    """Each level pools the one below and mixes its neighbours; all are projected and summed."""

    def __init__(self, settings: SwiftSettings, features: int, classes: int) -> None:
        super().__init__()
        self.entries, self.blocks, self.exits = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        below = OCCUPANCY_COLUMNS + features
        for stage in settings.stages:
            self.entries.append(Dense(GEOMETRY_COLUMNS + below, stage.width))
            self.blocks.append(nn.ModuleList(_Block(stage.width, size) for size in stage.hidden))
            self.exits.append(nn.Linear(stage.width, settings.summed, bias=False))
            below = stage.width
        self.head = Dense(settings.summed, settings.head)
        self.classifier = nn.Linear(settings.head, classes)

    def forward(self, levels: list[Level[Tensor]]) -> Tensor:
        """(N, classes) logits for the finest level."""
        encoded: list[Tensor] = []
        for level, entry, blocks in zip(levels, self.entries, self.blocks, strict=True):
            rows = level.features
            if encoded:
                rows = torch.cat([gather_max(encoded[-1], level.finer), rows], dim=1)
            rows = entry(rows)
            for block in blocks.children():
                rows = block(rows, level)
            encoded.append(rows)

        total = self.exits[-1](encoded[-1])
        for depth in reversed(range(len(levels) - 1)):
            total = gather_sum(total, levels[depth].coarser, levels[depth].coarser_weights)
            total = torch.addmm(total, encoded[depth], self.exits[depth].weight.T)
        return self.classifier(self.head(total.relu_()))


class _Block(nn.Module):
    """Add each channel's largest rise towards a neighbour, then an MLP of the result.

    Position enters the same linear layer as the features. In the difference between two points
    only their offset is left, so each channel looks in a direction of its own.
    """

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.mix = nn.Linear(width, width, bias=False)
        self.direction = nn.Linear(3, width, bias=False)
        self.norm = nn.BatchNorm1d(width)
        nn.init.constant_(self.norm.weight, 0.5)
        self.mlp = nn.Sequential(Dense(width, hidden), nn.Linear(hidden, width)) if hidden else None

    def forward(self, rows: Tensor, level: Level[Tensor]) -> Tensor:
        values = self.mix(rows).addmm_(level.xyz, self.direction.weight.T)
        rows = self.norm(gather_max(values, level.neighbours).sub_(values)).add_(rows)
        return rows if self.mlp is None else self.mlp(rows).add_(rows)
