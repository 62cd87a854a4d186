"""`swift`, the default network: an encoder and a light decoder over a voxel pyramid.

It is quick because it does no matrix multiplication for each neighbour, only for each voxel.
"""

from collections.abc import Iterator, Sequence
from typing import cast

import torch
from torch import Tensor, nn

from pointwright.learn.layers import Dense
from pointwright.learn.ops.gather import gather_max, gather_sum
from pointwright.segment.graph import Level
from pointwright.segment.networks.swift_settings import (
    GEOMETRY_COLUMNS,
    OCCUPANCY_COLUMNS,
    SwiftSettings,
)


class Swift(nn.Module):
    """The network for `features` input fields and `classes` classes.

    Each level max-pools the finer level and mixes the features of neighbours. The decoder projects
    all levels to one width, and sums them from the coarsest to the finest. A model that was
    taught by marks also has a readout: hidden units that read every level's inputs and features.
    """

    def __init__(self, settings: SwiftSettings, features: int, classes: int) -> None:
        super().__init__()
        summed = settings.width("summed", settings.summed)
        head = settings.width("head", settings.head)
        self.stages = nn.ModuleList()
        below = OCCUPANCY_COLUMNS + features
        described = []
        for depth in range(len(settings.stages)):
            self.stages.append(stage := _SwiftStage(settings, depth, below, summed))
            inputs = GEOMETRY_COLUMNS + (0 if depth else below)
            below = stage.entry.linear.out_features
            described.append(inputs + below + summed + (0 if depth else head))
        self.head = nn.Linear(summed, head)
        readout = settings.width("readout", settings.readout)
        self.readout = nn.ModuleList(
            nn.Linear(width, readout, bias=depth == 0)
            for depth, width in enumerate(described if readout else [])
        )
        self.classifier = nn.Linear(head + readout, classes)

    def forward(self, levels: list[Level[Tensor]]) -> Tensor:
        """Return (N, classes) logits for the voxels of the finest level."""
        if self.readout:
            return self.describe(levels)[1]
        for _, total in self._iter_decoded(levels):  # noqa: B007
            pass
        return self.classifier(self.head(total).relu_())

    def describe(self, levels: list[Level[Tensor]]) -> tuple[list[list[Tensor]], Tensor]:
        """Return the features of each level, finest first, and the logits.

        A level's features are its inputs, its encoder's output and its decoder's. The finest level
        also has the head's output.
        """
        decoded = list(self._iter_decoded(levels))[::-1]
        parts = [[level.features, *pair] for level, pair in zip(levels, decoded, strict=True)]
        hidden = self.head(parts[0][-1]).relu_()
        parts[0].append(hidden)
        if self.readout:
            pairs = zip(self.readout, parts, strict=True)
            terms = [layer(torch.cat(part, dim=1)) for layer, part in pairs]
            # The mean over the neighbours hides the borders of the coarser levels' cells.
            near = levels[0].neighbours
            shares = torch.full_like(near, 1 / near.shape[1], dtype=levels[0].xyz.dtype)
            smooth = gather_sum(sum_levels(terms, levels).relu(), near, shares)
            hidden = torch.cat([hidden, smooth], dim=1)
        return parts, self.classifier(hidden)

    def _iter_decoded(self, levels: list[Level[Tensor]]) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the encoder's and the decoder's features of each level, coarsest first."""
        stages = cast("list[_SwiftStage]", list(self.stages))
        encoded: list[Tensor] = []
        for stage, level in zip(stages, levels, strict=True):
            encoded.append(stage.encode(level, encoded[-1] if encoded else None))
        total = None
        for stage, level in zip(stages[::-1], levels[::-1], strict=True):
            total = stage.decode(level, encoded[-1], total)
            yield encoded.pop(), total


def sum_levels(terms: Sequence[Tensor], levels: list[Level[Tensor]]) -> Tensor:
    """Return the sum of one term for each level, each upsampled to the finest level."""
    total = terms[-1]
    for term, level in zip(terms[-2::-1], levels[-2::-1], strict=True):
        total = gather_sum(total, level.coarser, level.coarser_weights).add_(term)
    return total


class _SwiftStage(nn.Module):
    """The encoder and decoder layers of one level of the pyramid."""

    def __init__(self, settings: SwiftSettings, depth: int, below: int, summed: int) -> None:
        super().__init__()
        stage, name = settings.stages[depth], f"stages.{depth}"
        projected = stage.width != settings.summed
        width = settings.width(name, stage.width) if projected else summed
        hidden = settings.each_width(f"{name}.hidden", stage.hidden, optional=True)
        smoothing = settings.each_width(f"{name}.smoothing", stage.smoothing, optional=True)
        self.entry = Dense(below + GEOMETRY_COLUMNS, width)
        self.blocks = nn.ModuleList(_SwiftBlock(width, count) for count in hidden)
        self.exit = nn.Linear(width, summed, bias=False) if projected else None
        self.smoothing = nn.ModuleList(_SwiftBlock(summed, count) for count in smoothing)

    def encode(self, level: Level[Tensor], finer: Tensor | None) -> Tensor:
        """Return the level's features, from its geometry and the finer level's features."""
        rows = level.features
        if finer is not None:
            rows = torch.cat([gather_max(finer, level.finer), rows], dim=1)
        rows = self.entry(rows)
        for block in self.blocks:
            rows = block(rows, level)
        return rows

    def decode(self, level: Level[Tensor], rows: Tensor, coarser: Tensor | None) -> Tensor:
        """Return this level's features plus the upsampled sum of the coarser levels."""
        total = rows if self.exit is None else self.exit(rows)
        if coarser is not None:
            total = gather_sum(coarser, level.coarser, level.coarser_weights).add_(total)
        for block in self.smoothing:
            total = block(total, level)
        return total


class _SwiftBlock(nn.Module):
    """A residual block: max pooling of the differences to the neighbours, and then an MLP.

    A linear function of the position is added to the features before the pooling. In the difference
    between two points only their offset remains of it, so each channel learns its own direction.
    """

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.mix = nn.Linear(width, width, bias=False)
        self.direction = nn.Linear(3, width, bias=False)
        self.norm = nn.BatchNorm1d(width)
        nn.init.constant_(self.norm.weight, 0.5)
        self.mlp = nn.Sequential(Dense(width, hidden), nn.Linear(hidden, width)) if hidden else None

    def forward(self, rows: Tensor, level: Level[Tensor]) -> Tensor:
        # Offsets are differences of positions, so these stay float32 in mixed precision.
        values = self.mix(rows).to(level.xyz.dtype).addmm_(level.xyz, self.direction.weight.T)
        rows = self.norm(gather_max(values, level.neighbours, relative=True)).add_(rows)
        return rows if self.mlp is None else self.mlp(rows).add_(rows)
