"""`anchor`, the default completion network.

1. Each of 64 seed points describes its patch of the input. A transformer runs over the seeds.
2. The pooled seeds predict the object's bounding box.
3. Each seed starts four groups: at its own position, and at three mirror images in the box.
4. The groups exchange features with their neighbours, and split into 1,024 coarse points.
5. Each coarse point is refined from the nearest input points, and becomes a disc of 16 points.

With `free_space`, seeds, groups and coarse points also look up the rays and the mirror images at
their places (see `probes`), and the groups move a second time, half-way through step 4.

The names of the layers are those of the weights in model files, so they must not change.
"""

import math
from collections.abc import Iterator

import numpy as np

from pointwright.complete.inference import POINT_COLUMNS, VIEW_COLUMNS
from pointwright.complete.networks.discs import (
    Discs,
    expand_to_xyz,
    make_fill_matrix,
    make_sunflower_pattern,
)
from pointwright.complete.networks.layers import (
    GlobalPooling,
    NeighbourMixing,
    ResidualMlp,
    SelfAttention,
    build_mlp,
)
from pointwright.complete.networks.probes import PLACE_COLUMNS, SEED_COLUMNS, Probes, sum_squares
from pointwright.complete.spec import COARSE_POINTS, AnchorSettings
from pointwright.learn.backends import Array, Backend, Block, get_ops

_SEEDS = 64
_MIRRORS = ((1, 1, 1), (-1, -1, 1), (1, 1, -1), (-1, -1, -1))
_GROUPS = _SEEDS * len(_MIRRORS)
_COARSE_PER_GROUP = COARSE_POINTS // _GROUPS
_NEIGHBOURS = 16
_GROUP_NEIGHBOURS = 10
_BOX_MARGIN = 1.1  # Positions are bounded by tanh, which needs this to reach the box's faces.
_MAX_DISC_RADIUS = 0.05
_POSITION_COLUMNS = 18

# Pruning's estimates of time, in multiply-adds.
_HEAD_TIME = 850_000  # One attention head.
_NEIGHBOUR_TIME = 850_000  # One more neighbour for each coarse point.
_PATCH_POINT_TIME = 600_000  # One more point in each patch.
_MIXING_TIME = 8_000_000  # A group block without its MLP.


class Anchor(Block):
    """Completes (B, N >= 64, 5) points, of which the first 64 must be spread evenly."""

    mirrors: Array
    pattern: Array
    spread: Array
    crowding: Array
    time = 52_000_000
    """For pruning: the searches and small steps that no width changes, in multiply-adds."""

    def __init__(self, settings: AnchorSettings) -> None:
        super().__init__()
        ops, backend, width, each = self.ops, self.backend, settings.width, settings.each_width
        seed, code = width("seed", settings.seed), width("code", settings.code)
        group = width("group", settings.group)
        patch, growth = each("patch", settings.patch), each("growth", settings.growth)
        # The search finds one neighbour, and then three at a time.
        self.patch_points = width(
            "patch.points", _NEIGHBOURS, step=7, ordered=True, time=_PATCH_POINT_TIME
        )
        self.patch = build_mlp(ops, POINT_COLUMNS, *patch)
        seed_inputs = patch[-1] + _POSITION_COLUMNS + VIEW_COLUMNS + 3
        seed_inputs += SEED_COLUMNS if settings.free_space else 0
        self.embed = build_mlp(ops, seed_inputs, width("embed", settings.seed), seed)
        self.blocks = ops.Sequential(
            *_build_seed_blocks(backend, settings, seed), ops.LayerNorm(seed)
        )
        self.pool = GlobalPooling.build(backend, seed, code, settings.pooling)
        self.box = (
            build_mlp(ops, code, width("box", settings.code), 6, start_near_zero=True)
            if settings.box
            else None
        )

        self.recall = ops.Linear(code, seed)
        self.to_groups = ops.Linear(seed, len(_MIRRORS) * group)
        self.move = build_mlp(ops, group, width("move", settings.group), 3, start_near_zero=True)
        self.place = ops.Linear(9, group)
        self.mixing = ops.ModuleList(_build_group_blocks(backend, settings, group))
        self.split = ops.Linear(group, _COARSE_PER_GROUP * 3)

        self.to_coarse = ops.Linear(group, _COARSE_PER_GROUP * growth[0])
        neighbours = width("neighbours", _NEIGHBOURS, step=4, ordered=True, time=_NEIGHBOUR_TIME)
        self.look = ops.Linear(neighbours * 3, growth[0]) if settings.refinement else None
        self.grow = build_mlp(ops, *growth, 8)
        error_inputs = code + group + VIEW_COLUMNS + 6
        self.judge = build_mlp(
            ops, error_inputs, width("judge", settings.judge), 1, start_near_zero=True
        )
        self.probe = _ProbeLayers.build(backend, group, growth[0]) if settings.free_space else None
        ops.add_constant(self, "mirrors", np.array(_MIRRORS))
        ops.add_constant(self, "pattern", pattern := make_sunflower_pattern())
        ops.add_constant(self, "spread", make_fill_matrix(pattern))
        ops.add_constant(self, "crowding", _make_offset_matrix())

    def forward(self, *inputs: Array) -> tuple[Array, Array, Array, Array]:
        """Return (B, 16384, 3) points, their normals, (B, 2, 3) boxes and (B,) expected errors."""
        xp, discs = self.ops.xp, self.predict_discs(*inputs)
        (xyz, normals), box = discs.fill(self.spread), discs.box
        if self.box is None:
            box = xp.stack([xp.amin(xyz, axis=1), xp.amax(xyz, axis=1)], axis=1)
        return xyz, normals, box, xp.exp(discs.log_error)

    def predict_discs(self, points: Array, view: Array, *surroundings: Array) -> Discs:
        """Return the shape as discs, before they are filled with points."""
        ops, xp, xyz = self.ops, self.ops.xp, points[..., :3]
        seen_half = xp.amax(abs(xyz), axis=1, keepdims=True)
        probes = Probes(xyz, view, *surroundings) if self.probe else None
        seeds = self._encode_seeds(points, xyz, view, seen_half, probes)
        code = self.pool(seeds)
        if self.box is None:
            centre, half = xp.zeros_like(seen_half), xp.ones_like(seen_half)
        else:
            box = 0.2 * ops.call_in_float32(self.box, code)[:, None]
            centre, half = box[..., :3], xp.sqrt(xp.square(seen_half + box[..., 3:]) + 1e-5)

        # A position is `centre + reach * tanh(unbound)`, so no step can move it out of the box.
        reach = _BOX_MARGIN * half + 0.005
        own = xp.atanh(ops.detach((xyz[:, :_SEEDS] - centre) / reach).clip(-0.93, 0.93))
        groups = ops.cast(self.to_groups(seeds + self.recall(code)[:, None]), xyz)
        groups = _to_rows(groups, _GROUPS)
        mirrored = _to_rows(own[:, :, None] * self.mirrors, _GROUPS)
        unbound = mirrored + ops.call_in_float32(self.move, groups)
        group_xyz = centre + reach * xp.tanh(unbound)
        blocks = list(self.mixing)
        if self.probe and probes:
            groups = groups + self.probe.first(probes.describe_places(group_xyz, centre, half))
            early, blocks = blocks[: len(blocks) // 2], blocks[len(blocks) // 2 :]
            groups = self._mix_groups(groups, group_xyz, unbound, xyz, early)
            groups = groups + self.probe.whole(groups.mean(axis=1, keepdims=True))
            unbound = unbound + 0.3 * ops.call_in_float32(self.probe.move, groups)
            group_xyz = centre + reach * xp.tanh(unbound)
            groups = groups + self.probe.second(probes.describe_places(group_xyz, centre, half))
        groups = self._mix_groups(groups, group_xyz, unbound, xyz, blocks)
        split = ops.call_in_float32(self.split, groups).reshape(-1, _GROUPS, _COARSE_PER_GROUP, 3)
        unbound = _to_rows(unbound[:, :, None] + 0.2 * split, COARSE_POINTS)
        coarse = centre + reach * xp.tanh(unbound)

        hidden = self._describe_coarse_points(groups, ops.detach(coarse), xyz)
        if self.probe and probes:
            hidden = hidden + self.probe.coarse(probes.describe_places(coarse, centre, half))
        grown = ops.cast(self.grow(ops.relu(hidden)), xyz)
        shifts, normals, radii = grown[..., :3], grown[..., 3:6], grown[..., 6:7]
        log_errors = grown[..., 7] - 5
        means = [log_errors.mean(axis=1), xp.log(xp.exp(log_errors).mean(axis=1))]
        mean_errors = ops.detach(xp.stack(means, axis=1)) + 5
        evidence = [code, groups.mean(axis=1), view, mean_errors, half[:, 0], radii.mean(axis=1)]
        correction = ops.call_in_float32(self.judge, ops.detach(xp.concatenate(evidence, axis=1)))
        return Discs(
            box=xp.concatenate([centre - half, centre + half], axis=1),
            groups=group_xyz,
            centres=coarse + 0.02 * shifts,
            normals=normals / xp.sqrt(sum_squares(normals).clip(min=1e-24)),
            radii=_MAX_DISC_RADIUS * ops.sigmoid(radii),
            log_disc_errors=log_errors,
            log_error=correction[:, 0] + 0.7 * mean_errors[:, 1] - 4.7,
        )

    def _encode_seeds(
        self, points: Array, xyz: Array, view: Array, seen_half: Array, probes: Probes | None
    ) -> Array:
        """Return (B, 64, C) features from each seed's patch, its position and the view."""
        ops, xp, at = self.ops, self.ops.xp, xyz[:, :_SEEDS]
        around = ops.take_rows(points, ops.find_nearest(xyz, at, int(self.patch_points)))
        edges = xp.concatenate([15 * (around[..., :3] - at[:, :, None]), around[..., 3:]], axis=3)
        patches = xp.amax(self.patch(edges), axis=2)
        in_box = at / (seen_half + 0.01)
        waves = xp.concatenate([math.pi * in_box, 20 * at], axis=2)
        whole = xp.concatenate([2 * view[:, None], 4 * seen_half], axis=2)
        whole = xp.broadcast_to(whole, (*at.shape[:2], whole.shape[2]))
        inputs = [2 * patches, 4 * at, in_box, xp.sin(waves) / 2, xp.cos(waves) / 2, whole]
        inputs += [probes.describe_seeds(at)] if probes else []
        return self.blocks(ops.cast(self.embed(xp.concatenate(inputs, axis=2)), xyz))

    def _mix_groups(
        self, groups: Array, at: Array, unbound: Array, xyz: Array, blocks: list[Block]
    ) -> Array:
        """Return the groups' features with their positions and their neighbours mixed in."""
        ops, xp = self.ops, self.ops.xp
        at, in_box = ops.detach(at), xp.tanh(ops.detach(unbound))
        to_seen = ops.take_rows(xyz, ops.find_nearest(xyz, at, 1)[..., 0]) - at
        place = xp.concatenate([4 * at, in_box, xp.tanh(10 * to_seen)], axis=2)
        groups = groups + self.place(place)
        neighbours = ops.find_nearest(at, at, _GROUP_NEIGHBOURS)
        around = _to_rows(ops.take_rows(at, neighbours), _GROUPS)
        offsets = ops.call_in_float32(xp.matmul, around, self.crowding)
        for block in blocks:
            if isinstance(block, NeighbourMixing):
                groups = block(groups, neighbours, offsets)
        return groups

    def _describe_coarse_points(self, groups: Array, coarse: Array, xyz: Array) -> Array:
        """Return (B, 1024, C) features from each point's group and the input points near it."""
        hidden = _to_rows(self.to_coarse(groups), COARSE_POINTS)
        if self.look is not None:
            around = self.ops.find_nearest(xyz, coarse, int(self.look.in_features) // 3)
            offsets = _to_rows(self.ops.take_rows(xyz, around) - coarse[:, :, None], COARSE_POINTS)
            hidden = hidden + self.look((20 * offsets).clip(-2, 2))
        return hidden


def _to_rows(values: Array, count: int) -> Array:
    """Return (B, ...) values as (B, count, C)."""
    return values.reshape(values.shape[0], count, -1)


class _ProbeLayers(Block):
    """The layers that read `Probes.describe_places`, and move the groups by what they found."""

    def __init__(self, group: int, coarse: int) -> None:
        super().__init__()
        ops = self.ops
        self.first, self.second = ops.Linear(PLACE_COLUMNS, group), ops.Linear(PLACE_COLUMNS, group)
        self.whole = ops.Linear(group, group)
        self.move = build_mlp(ops, group, 3, start_near_zero=True)
        self.coarse = ops.Linear(PLACE_COLUMNS, coarse)


def _build_seed_blocks(backend: Backend, settings: AnchorSettings, seed: int) -> Iterator[Block]:
    """Yield attention and MLP blocks in turn. An identity stands in for one that was pruned."""
    ops, head_width = get_ops(backend), settings.seed // settings.heads
    for n, unpruned in enumerate(settings.seed_blocks):
        heads = settings.width(f"heads.{n}", settings.heads, step=1, optional=True, time=_HEAD_TIME)
        hidden = settings.width(f"seed_blocks.{n}", unpruned, optional=True)
        yield SelfAttention.build(backend, seed, heads, head_width) if heads else ops.Identity()
        yield ResidualMlp.build(backend, seed, hidden) if hidden else ops.Identity()


def _build_group_blocks(backend: Backend, settings: AnchorSettings, group: int) -> Iterator[Block]:
    """Yield the mixing blocks. Pruning must keep the last, or groups would not spread out."""
    for n, unpruned in enumerate(settings.group_blocks):
        optional = n < len(settings.group_blocks) - 1
        hidden = settings.width(
            f"group_blocks.{n}", unpruned, optional=optional, block_time=_MIXING_TIME
        )
        yield (
            NeighbourMixing.build(backend, group, hidden) if hidden else get_ops(backend).Identity()
        )


def _make_offset_matrix() -> np.ndarray:
    """Return the matrix from a group and its neighbours to the nearest's and the mean offset."""
    identity = np.eye(_GROUP_NEIGHBOURS)
    offsets = identity[:, 1:] - identity[:, :1]
    return expand_to_xyz(15 * np.column_stack([offsets[:, 0], offsets.mean(axis=1)]))
