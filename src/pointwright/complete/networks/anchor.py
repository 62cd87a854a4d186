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

import torch
from torch import Tensor, nn
from torch.nn import functional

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
from pointwright.complete.networks.probes import PLACE_COLUMNS, SEED_COLUMNS, Probes
from pointwright.complete.spec import COARSE_POINTS, AnchorSettings
from pointwright.learn.devices import call_in_float32
from pointwright.learn.ops.nearest import find_nearest, take_rows

_SEEDS = 64
_MIRRORS = ((1, 1, 1), (-1, -1, 1), (1, 1, -1), (-1, -1, -1))
_COARSE_PER_GROUP = COARSE_POINTS // (_SEEDS * len(_MIRRORS))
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


class Anchor(nn.Module):
    """Completes (B, N >= 64, 5) points, of which the first 64 must be spread evenly."""

    mirrors: Tensor
    pattern: Tensor
    spread: Tensor
    crowding: Tensor
    time = 52_000_000
    """For pruning: the searches and small steps that no width changes, in multiply-adds."""

    def __init__(self, settings: AnchorSettings) -> None:
        super().__init__()
        width, each = settings.width, settings.each_width
        seed, code = width("seed", settings.seed), width("code", settings.code)
        group = width("group", settings.group)
        patch, growth = each("patch", settings.patch), each("growth", settings.growth)
        # The search finds one neighbour, and then three at a time.
        self.patch_points = width(
            "patch.points", _NEIGHBOURS, step=7, ordered=True, time=_PATCH_POINT_TIME
        )
        self.patch = build_mlp(POINT_COLUMNS, *patch)
        seed_inputs = patch[-1] + _POSITION_COLUMNS + VIEW_COLUMNS + 3
        seed_inputs += SEED_COLUMNS if settings.free_space else 0
        self.embed = build_mlp(seed_inputs, width("embed", settings.seed), seed)
        self.blocks = nn.Sequential(*_build_seed_blocks(settings, seed), nn.LayerNorm(seed))
        self.pool = GlobalPooling(seed, code, settings.pooling)
        self.box = (
            build_mlp(code, width("box", settings.code), 6, start_near_zero=True)
            if settings.box
            else None
        )

        self.recall = nn.Linear(code, seed)
        self.to_groups = nn.Linear(seed, len(_MIRRORS) * group)
        self.move = build_mlp(group, width("move", settings.group), 3, start_near_zero=True)
        self.place = nn.Linear(9, group)
        self.mixing = nn.ModuleList(_build_group_blocks(settings, group))
        self.split = nn.Linear(group, _COARSE_PER_GROUP * 3)

        self.to_coarse = nn.Linear(group, _COARSE_PER_GROUP * growth[0])
        neighbours = width("neighbours", _NEIGHBOURS, step=4, ordered=True, time=_NEIGHBOUR_TIME)
        self.look = nn.Linear(neighbours * 3, growth[0]) if settings.refinement else None
        self.grow = build_mlp(*growth, 8)
        error_inputs = code + group + VIEW_COLUMNS + 6
        self.judge = build_mlp(
            error_inputs, width("judge", settings.judge), 1, start_near_zero=True
        )
        self.probe = _ProbeLayers(group, growth[0]) if settings.free_space else None
        self.register_buffer("mirrors", torch.tensor(_MIRRORS).float(), persistent=False)
        self.register_buffer("pattern", make_sunflower_pattern(), persistent=False)
        self.register_buffer("spread", make_fill_matrix(self.pattern), persistent=False)
        self.register_buffer("crowding", _make_offset_matrix(), persistent=False)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return (B, 16384, 3) points, their normals, (B, 2, 3) boxes and (B,) expected errors."""
        discs = self.predict_discs(*inputs)
        xyz, normals = discs.fill(self.spread)
        box = torch.stack(xyz.aminmax(dim=1), dim=1) if self.box is None else discs.box
        return xyz, normals, box, discs.log_error.exp()

    def predict_discs(self, points: Tensor, view: Tensor, *surroundings: Tensor) -> Discs:
        """Return the shape as discs, before they are filled with points."""
        xyz = points[..., :3].contiguous()
        seen_half = xyz.abs().amax(dim=1, keepdim=True)
        probes = Probes(xyz, view, *surroundings) if self.probe else None
        seeds = self._encode_seeds(points, xyz, view, seen_half, probes)
        code = self.pool(seeds)
        if self.box is None:
            centre, half = torch.zeros_like(seen_half), torch.ones_like(seen_half)
        else:
            centre, growth = (0.2 * call_in_float32(self.box, code)[:, None]).chunk(2, dim=2)
            half = ((seen_half + growth).square() + 1e-5).sqrt()

        # A position is `centre + reach * tanh(unbound)`, so no step can move it out of the box.
        reach = _BOX_MARGIN * half + 0.005
        own = ((xyz[:, :_SEEDS] - centre) / reach).detach().clamp(-0.93, 0.93).atanh()
        groups = self.to_groups(seeds + self.recall(code)[:, None])
        groups = groups.unflatten(2, (len(_MIRRORS), -1)).flatten(1, 2).to(xyz.dtype)
        mirrored = (own[:, :, None] * self.mirrors).flatten(1, 2)
        unbound = mirrored + call_in_float32(self.move, groups)
        group_xyz = centre + reach * unbound.tanh()
        blocks = list(self.mixing)
        if self.probe and probes:
            groups = groups + self.probe.first(probes.describe_places(group_xyz, centre, half))
            early, blocks = blocks[: len(blocks) // 2], blocks[len(blocks) // 2 :]
            groups = self._mix_groups(groups, group_xyz, unbound, xyz, early)
            groups = groups + self.probe.whole(groups.mean(dim=1, keepdim=True))
            unbound = unbound + 0.3 * call_in_float32(self.probe.move, groups)
            group_xyz = centre + reach * unbound.tanh()
            groups = groups + self.probe.second(probes.describe_places(group_xyz, centre, half))
        groups = self._mix_groups(groups, group_xyz, unbound, xyz, blocks)
        split = call_in_float32(self.split, groups).unflatten(2, (_COARSE_PER_GROUP, 3))
        unbound = unbound[:, :, None] + 0.2 * split
        coarse = centre + reach * unbound.flatten(1, 2).tanh()

        hidden = self._describe_coarse_points(groups, coarse.detach(), xyz)
        if self.probe and probes:
            hidden = hidden + self.probe.coarse(probes.describe_places(coarse, centre, half))
        parameters = self.grow(hidden.relu()).to(xyz.dtype)
        shifts, normals, radii, raw_errors = parameters.split([3, 3, 1, 1], dim=2)
        log_errors = raw_errors[..., 0] - 5
        mean_errors = torch.stack([log_errors.mean(1), log_errors.exp().mean(1).log()], dim=1) + 5
        evidence = [code, groups.mean(dim=1), view, mean_errors, half[:, 0], radii.mean(dim=1)]
        correction = call_in_float32(self.judge, torch.cat(evidence, dim=1).detach())[:, 0]
        return Discs(
            box=torch.cat([centre - half, centre + half], dim=1),
            groups=group_xyz,
            centres=coarse + 0.02 * shifts,
            normals=functional.normalize(normals, dim=2),
            radii=_MAX_DISC_RADIUS * radii.sigmoid(),
            log_disc_errors=log_errors,
            log_error=correction + 0.7 * mean_errors[:, 1].detach() - 4.7,
        )

    def _encode_seeds(
        self, points: Tensor, xyz: Tensor, view: Tensor, seen_half: Tensor, probes: Probes | None
    ) -> Tensor:
        """Return (B, 64, C) features from each seed's patch, its position and the view."""
        at = xyz[:, :_SEEDS]
        around = take_rows(points, find_nearest(xyz, at, int(self.patch_points)))
        edges = torch.cat([15 * (around[..., :3] - at[:, :, None]), around[..., 3:]], dim=3)
        patches = self.patch(edges).amax(dim=2)
        in_box = at / (seen_half + 0.01)
        waves = torch.cat([math.pi * in_box, 20 * at], dim=2)
        whole = torch.cat([2 * view[:, None], 4 * seen_half], dim=2).expand(-1, _SEEDS, -1)
        inputs = [2 * patches, 4 * at, in_box, waves.sin() / 2, waves.cos() / 2, whole]
        inputs += [probes.describe_seeds(at)] if probes else []
        return self.blocks(self.embed(torch.cat(inputs, dim=2)).to(xyz.dtype))

    def _mix_groups(
        self, groups: Tensor, at: Tensor, unbound: Tensor, xyz: Tensor, blocks: list[nn.Module]
    ) -> Tensor:
        """Return the groups' features with their positions and their neighbours mixed in."""
        at, in_box = at.detach(), unbound.detach().tanh()
        to_seen = take_rows(xyz, find_nearest(xyz, at, 1)[..., 0]) - at
        groups = groups + self.place(torch.cat([4 * at, in_box, (10 * to_seen).tanh()], dim=2))
        neighbours = find_nearest(at, at, _GROUP_NEIGHBOURS)
        offsets = call_in_float32(torch.matmul, take_rows(at, neighbours).flatten(2), self.crowding)
        for block in blocks:
            if isinstance(block, NeighbourMixing):
                groups = block(groups, neighbours, offsets)
        return groups

    def _describe_coarse_points(self, groups: Tensor, coarse: Tensor, xyz: Tensor) -> Tensor:
        """Return (B, 1024, C) features from each point's group and the input points near it."""
        hidden = self.to_coarse(groups).unflatten(2, (_COARSE_PER_GROUP, -1)).flatten(1, 2)
        if self.look is not None:
            around = find_nearest(xyz, coarse, int(self.look.in_features) // 3)
            offsets = take_rows(xyz, around).sub_(coarse[:, :, None])
            hidden = hidden + self.look(offsets.flatten(2).mul_(20).clamp_(-2, 2))
        return hidden


class _ProbeLayers(nn.Module):
    """The layers that read `Probes.describe_places`, and move the groups by what they found."""

    def __init__(self, group: int, coarse: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(PLACE_COLUMNS, group), nn.Linear(PLACE_COLUMNS, group)
        self.whole, self.move = nn.Linear(group, group), build_mlp(group, 3, start_near_zero=True)
        self.coarse = nn.Linear(PLACE_COLUMNS, coarse)


def _build_seed_blocks(settings: AnchorSettings, seed: int) -> Iterator[nn.Module]:
    """Yield attention and MLP blocks in turn. An identity stands in for one that was pruned."""
    head_width = settings.seed // settings.heads
    for n, unpruned in enumerate(settings.seed_blocks):
        heads = settings.width(f"heads.{n}", settings.heads, step=1, optional=True, time=_HEAD_TIME)
        hidden = settings.width(f"seed_blocks.{n}", unpruned, optional=True)
        yield SelfAttention(seed, heads, head_width) if heads else nn.Identity()
        yield ResidualMlp(seed, hidden) if hidden else nn.Identity()


def _build_group_blocks(settings: AnchorSettings, group: int) -> Iterator[nn.Module]:
    """Yield the mixing blocks. Pruning must keep the last, or groups would not spread out."""
    for n, unpruned in enumerate(settings.group_blocks):
        optional = n < len(settings.group_blocks) - 1
        hidden = settings.width(
            f"group_blocks.{n}", unpruned, optional=optional, block_time=_MIXING_TIME
        )
        yield NeighbourMixing(group, hidden) if hidden else nn.Identity()


def _make_offset_matrix() -> Tensor:
    """Return the matrix from a group and its neighbours to the nearest's and the mean offset."""
    identity = torch.eye(_GROUP_NEIGHBOURS)
    offsets = identity[:, 1:] - identity[:, :1]
    return expand_to_xyz(15 * torch.stack([offsets[:, 0], offsets.mean(dim=1)], dim=1))
