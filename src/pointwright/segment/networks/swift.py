"""`swift`, the default network: an encoder and a light decoder over a voxel pyramid.

It is quick because it does no matrix multiplication for each neighbour, only for each voxel.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from pointwright.learn.backends import Array, Block, get_ops_of
from pointwright.segment.graph import Level
from pointwright.segment.networks.swift_settings import (
    GEOMETRY_COLUMNS,
    OCCUPANCY_COLUMNS,
    SwiftSettings,
)


class Swift(Block):
    """The network for `features` input fields and `classes` classes.

    Each level max-pools the finer level and mixes the features of neighbours. The decoder projects
    all levels to one width, and sums them from the coarsest to the finest. A model that was
    taught by marks also has a readout: hidden units that read every level's inputs and features.
    """

    def __init__(self, settings: SwiftSettings, features: int, classes: int) -> None:
        super().__init__()
        ops = self.ops
        summed = settings.width("summed", settings.summed)
        head = settings.width("head", settings.head)
        self.stages = ops.ModuleList()
        below = OCCUPANCY_COLUMNS + features
        described = []
        for depth in range(len(settings.stages)):
            stage = _SwiftStage.build(self.backend, settings, depth, below, summed)
            self.stages.append(stage)
            inputs = GEOMETRY_COLUMNS + (0 if depth else below)
            below = stage.entry.linear.out_features
            described.append(inputs + below + summed + (0 if depth else head))
        self.head = ops.Linear(summed, head)
        readout = settings.width("readout", settings.readout)
        self.readout = ops.ModuleList(
            ops.Linear(width, readout, bias=depth == 0)
            for depth, width in enumerate(described if readout else [])
        )
        self.classifier = ops.Linear(head + readout, classes)

    def forward(self, levels: list[Level[Array]]) -> Array:
        """Return (N, classes) logits for the voxels of the finest level."""
        if self.readout:
            return self.describe(levels)[1]
        for _, total in self._iter_decoded(levels):  # noqa: B007
            pass
        return self.classifier(self.ops.apply_relu_layer(self.head, total))

    def describe(self, levels: list[Level[Array]]) -> tuple[list[list[Array]], Array]:
        """Return the features of each level, finest first, and the logits.

        A level's features are its inputs, its encoder's output and its decoder's. The finest level
        also has the head's output.
        """
        ops, xp = self.ops, self.ops.xp
        decoded = list(self._iter_decoded(levels))[::-1]
        parts = [[level.features, *pair] for level, pair in zip(levels, decoded, strict=True)]
        hidden = ops.apply_relu_layer(self.head, parts[0][-1])
        parts[0].append(hidden)
        if self.readout:
            pairs = zip(self.readout, parts, strict=True)
            terms = [layer(xp.concatenate(part, axis=1)) for layer, part in pairs]
            # The mean over the neighbours hides the borders of the coarser levels' cells.
            near = levels[0].neighbours
            shares = xp.full_like(near, 1 / near.shape[1], dtype=levels[0].xyz.dtype)
            smooth = ops.gather_sum(ops.relu(sum_levels(terms, levels)), near, shares)
            hidden = xp.concatenate([hidden, smooth], axis=1)
        return parts, self.classifier(hidden)

    def _iter_decoded(self, levels: list[Level[Array]]) -> Iterator[tuple[Array, Array]]:
        """Yield the encoder's and the decoder's features of each level, coarsest first."""
        stages = list(self.stages)
        encoded: list[Array] = []
        for stage, level in zip(stages, levels, strict=True):
            encoded.append(stage.encode(level, encoded[-1] if encoded else None))
        total = None
        for stage, level in zip(stages[::-1], levels[::-1], strict=True):
            total = stage.decode(level, encoded[-1], total)
            yield encoded.pop(), total


def sum_levels(terms: Sequence[Array], levels: list[Level[Array]]) -> Array:
    """Return the sum of one term for each level, each upsampled to the finest level."""
    total, ops = terms[-1], get_ops_of(terms[-1])
    for term, level in zip(terms[-2::-1], levels[-2::-1], strict=True):
        total = ops.add_upsampled(term, total, level.coarser, level.coarser_weights)
    return total


class _SwiftStage(Block):
    """The encoder and decoder layers of one level of the pyramid."""

    def __init__(self, settings: SwiftSettings, depth: int, below: int, summed: int) -> None:
        super().__init__()
        ops, stage, name = self.ops, settings.stages[depth], f"stages.{depth}"
        make_block = partial(_SwiftBlock.build, self.backend)
        projected = stage.width != settings.summed
        width = settings.width(name, stage.width) if projected else summed
        hidden = settings.each_width(f"{name}.hidden", stage.hidden, optional=True)
        smoothing = settings.each_width(f"{name}.smoothing", stage.smoothing, optional=True)
        self.entry = ops.Dense(below + GEOMETRY_COLUMNS, width)
        self.blocks = ops.ModuleList(make_block(width, count) for count in hidden)
        self.exit = ops.Linear(width, summed, bias=False) if projected else None
        self.smoothing = ops.ModuleList(make_block(summed, count) for count in smoothing)

    def encode(self, level: Level[Array], finer: Array | None) -> Array:
        """Return the level's features, from its geometry and the finer level's features."""
        if finer is None:
            rows = self.entry(level.features)
        else:
            pooled = self.ops.gather_max(finer, level.finer)
            rows = self.ops.apply_to_joined(self.entry, pooled, level.features)
        for block in self.blocks:
            rows = block(rows, level)
        return rows

    def decode(self, level: Level[Array], rows: Array, coarser: Array | None) -> Array:
        """Return this level's features plus the upsampled sum of the coarser levels."""
        total = rows if self.exit is None else self.exit(rows)
        if coarser is not None:
            total = self.ops.add_upsampled(total, coarser, level.coarser, level.coarser_weights)
        for block in self.smoothing:
            total = block(total, level)
        return total


class _SwiftBlock(Block):
    """A residual block: max pooling of the differences to the neighbours, and then an MLP.

    A linear function of the position is added to the features before the pooling. In the difference
    between two points only their offset remains of it, so each channel learns its own direction.
    """

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        ops = self.ops
        self.mix = ops.Linear(width, width, bias=False)
        self.direction = ops.Linear(3, width, bias=False)
        self.norm = ops.BatchNorm1d(width)
        ops.initialise(self.norm.weight, 0.5)
        self.mlp = ops.ModuleList(
            [ops.Dense(width, hidden), ops.Linear(hidden, width)] if hidden else []
        )

    def forward(self, rows: Array, level: Level[Array]) -> Array:
        # Offsets are differences of positions, so these stay float32 in mixed precision.
        values = self.ops.sum_two_layers(self.mix, rows, self.direction, level.xyz)
        rows = self.ops.add_normed_contrast(rows, self.norm, values, level.neighbours)
        return self.ops.add_layer(rows, self.mlp[1], self.mlp[0](rows)) if self.mlp else rows
