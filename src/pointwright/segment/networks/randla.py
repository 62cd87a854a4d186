"""RandLA-Net (Hu et al., CVPR 2020), with max pooling or the aggregation of `nfe` as options."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pointwright.learn.devices import call_in_float32
from pointwright.learn.ops.gather import gather_max, gather_sum
from pointwright.segment.graph import Level
from pointwright.segment.networks.randla_ops.attentive_pooling import (
    attentive_pool,
    encode_and_pool,
)
from pointwright.segment.networks.randla_ops.edge_features import (
    RELATIVE_WIDTH,
    encode_relative_positions,
    make_relative_scale,
)
from pointwright.segment.networks.randla_ops.narrow_dense import NarrowDense
from pointwright.segment.networks.randla_settings import RandlaBaseSettings

_SLOPE = 0.2
# Open3D-ML ends a block with this slope, and its weights depend on it.
_BLOCK_SLOPE = 0.01


class Randla(nn.Module):
    """The network. It returns class logits for each point of the first level."""

    position_scale: Tensor

    def __init__(self, settings: RandlaBaseSettings, features: int, classes: int) -> None:
        super().__init__()
        doubled = [2 * width for width in settings.widths]
        inputs = [
            settings.width("stem", settings.stem_width),
            *settings.each_width("encoder", doubled),
        ]
        # The finest skip is the first block's result; the others are the blocks' inputs.
        skips = [inputs[1], *inputs[1:-1]]
        # The last of these is the bottleneck's.
        decoded = settings.each_width("decoder", [doubled[0], *doubled])
        head = [decoded[0], *settings.each_width("head", settings.head_widths)]
        self.stem = NarrowDense(3 + features, inputs[0], _SLOPE)
        self.encoder = nn.ModuleList(
            DilatedResidualBlock(settings, depth, *pair)
            for depth, pair in enumerate(pairwise(inputs))
        )
        self.bottleneck = NarrowDense(inputs[-1], decoded[-1], _SLOPE)
        self.decoder = nn.ModuleList(
            NarrowDense(skip + below, width, _SLOPE)
            for skip, (width, below) in zip(skips, pairwise(decoded), strict=True)
        )
        self.head = nn.Sequential(
            *(NarrowDense(before, after, _SLOPE) for before, after in pairwise(head)),
            nn.Dropout(settings.dropout),
        )
        self.classifier = nn.Linear(head[-1], classes)
        scale = torch.tensor(settings.compute_position_scale(0))
        self.register_buffer("position_scale", scale, persistent=False)

    def forward(self, levels: list[Level[Tensor]]) -> Tensor:
        rows = self.stem(
            torch.cat([levels[0].xyz * self.position_scale, levels[0].features], dim=1)
        )
        skips: list[Tensor] = []
        for block, (level, below) in zip(self.encoder, pairwise(levels), strict=True):
            encoded = block(rows, level)
            skips.append(rows if skips else encoded)
            rows = gather_max(encoded, below.finer)
        rows = self.bottleneck(rows)
        for depth in reversed(range(len(skips))):
            rows = gather_sum(rows, levels[depth].coarser, levels[depth].coarser_weights)
            rows = torch.cat([skips.pop(), rows], dim=1)
            rows = self.decoder[depth](rows)
        return self.classifier(self.head(rows))


class DilatedResidualBlock(nn.Module):
    """RandLA-Net's encoder block. Its aggregation goes from width / 2 to width channels."""

    def __init__(self, settings: RandlaBaseSettings, depth: int, inputs: int, outputs: int) -> None:
        super().__init__()
        aggregation, widths = settings.build_aggregation(depth)
        self.narrow = NarrowDense(inputs, widths[0], _SLOPE)
        self.aggregation = aggregation
        self.widen = NarrowDense(widths[-1], outputs, None)
        self.shortcut = NarrowDense(inputs, outputs, None)

    def forward(self, rows: Tensor, level: Level[Tensor]) -> Tensor:
        gathered = self.aggregation(self.narrow(rows), level)
        return functional.leaky_relu_(self.widen(gathered).add_(self.shortcut(rows)), _BLOCK_SLOPE)


class AttentiveAggregation(nn.Module):
    """Two attentive poolings in series. The second's position code is computed from the first's."""

    scale: Tensor

    def __init__(self, widths: Sequence[int], codes: int, position_scale: list[float]) -> None:
        """`widths` has the channels before, between and after the two poolings.

        Both position codes have `codes` channels, because the fused kernel needs them to be equal.
        """
        super().__init__()
        edges = [width + codes for width in widths[:-1]]
        self.encode = nn.ModuleList(
            NarrowDense(size, codes, _SLOPE) for size in (RELATIVE_WIDTH, codes)
        )
        # A bias would cancel in the softmax.
        self.score = nn.ModuleList(nn.Linear(edge, edge, bias=False) for edge in edges)
        self.mix = nn.ModuleList(
            NarrowDense(edge, size, _SLOPE) for edge, size in zip(edges, widths[1:], strict=True)
        )
        self.register_buffer("scale", make_relative_scale(position_scale), persistent=False)

    def forward(self, rows: Tensor, level: Level[Tensor]) -> Tensor:
        xyz, index = level.xyz, level.neighbours
        steps: Iterable[Any] = zip(self.encode, self.score, self.mix, strict=True)
        if self.training:
            # Batch norm needs the codes of all edges at once, so the steps cannot be fused.
            codes = encode_relative_positions(xyz, index).flatten(0, 1).mul_(self.scale)
            for encode, score, mix in steps:
                codes = encode(codes)
                rows = mix(attentive_pool(rows, codes.view(*index.shape, -1), index, score.weight))
        else:
            layers: list[tuple[Tensor, Tensor]] = []
            for encode, score, mix in steps:
                weight, bias = encode.fold_norm()
                layers.append((weight if layers else weight * self.scale, bias))
                rows = mix(encode_and_pool(rows, xyz, index, layers, _SLOPE, score.weight))
        return rows


class MaxAggregation(nn.Module):
    """Two max poolings in series."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.first, self.second = (MaxPooling(*pair) for pair in pairwise(widths))

    def forward(self, rows: Tensor, level: Level[Tensor]) -> Tensor:
        return self.second(self.first(rows, level), level)


class MaxPooling(nn.Module):
    """Max pooling over the neighbours of a linear layer on their offsets and features.

    The norm and the activation come after the maximum. Everything before it is thus linear, and
    is computed once for each point, not for each edge.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.offset = nn.Linear(3, outputs, bias=False)
        self.feature = nn.Linear(inputs, outputs, bias=False)
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, rows: Tensor, level: Level[Tensor]) -> Tensor:
        position_term = call_in_float32(self.offset, level.xyz)
        pooled = gather_max(self.feature(rows) + position_term, level.neighbours) - position_term
        return functional.leaky_relu_(self.norm(pooled), _SLOPE)
