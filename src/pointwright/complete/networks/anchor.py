"""`anchor`: seen patches are mirrored into the object's box, settled there and grown into discs.

64 seeds describe the points around them and attend to each other. Each starts four groups, at
its own place and at three mirror images in the predicted box. Groups adjust to their neighbours
and split into 1,024 coarse points. Each of those looks at the nearest input points and becomes
a disc of 16, so that the result is made of pieces of surface.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from pointwright.complete.inference import POINT_COLUMNS, VIEW_COLUMNS
from pointwright.complete.networks.discs import Discs, on_each_axis, spreading, sunflower
from pointwright.complete.networks.layers import Attention, NeighbourMixing, Pooling, Residual, mlp
from pointwright.complete.spec import COARSE_POINTS, AnchorSettings
from pointwright.learn.devices import call_in_float32
from pointwright.learn.ops.nearest import find_nearest, take_rows

_SEEDS = 64
_MIRRORS = ((1, 1, 1), (-1, -1, 1), (1, 1, -1), (-1, -1, -1))
_SPLIT = COARSE_POINTS // (_SEEDS * len(_MIRRORS))
_NEIGHBOURS = 16
_GROUP_NEIGHBOURS = 10
# With this margin, tanh reaches the box's faces.
_MARGIN = 1.1
_WIDEST_DISC = 0.05
_PLACE_COLUMNS = 18
# For pruning, in multiply-adds: a head's attention, or one more neighbour for each coarse point;
# one more point in each patch; and a group block without its MLP.
_TIME = 850_000
_PATCH_TIME = 600_000
_MIXING_TIME = 8_000_000


def _seed_blocks(settings: AnchorSettings, seed: int) -> Iterator[nn.Module]:
    """Attention and an MLP by turns. One that was pruned away keeps its place."""
    for n, unpruned in enumerate(settings.seed_blocks):
        heads = settings.width(f"heads.{n}", settings.heads, step=1, optional=True, time=_TIME)
        hidden = settings.width(f"seed_blocks.{n}", unpruned, optional=True)
        yield Attention(seed, heads, settings.seed // settings.heads) if heads else nn.Identity()
        yield Residual(seed, hidden) if hidden else nn.Identity()


def _group_blocks(settings: AnchorSettings, group: int) -> Iterator[nn.Module]:
    """Any but the last may be pruned away: without one, groups would not spread."""
    for n, unpruned in enumerate(settings.group_blocks):
        spare = n < len(settings.group_blocks) - 1
        hidden = settings.width(
            f"group_blocks.{n}", unpruned, optional=spare, block_time=_MIXING_TIME
        )
        yield NeighbourMixing(group, hidden) if hidden else nn.Identity()


class Anchor(nn.Module):
    """Completes (B, N >= 64, 5) points, of which the first 64 are spread evenly."""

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
            "patch.points", _NEIGHBOURS, step=7, ordered=True, time=_PATCH_TIME
        )
        self.patch = mlp(POINT_COLUMNS, *patch)
        described = patch[-1] + _PLACE_COLUMNS + VIEW_COLUMNS + 3
        self.embed = mlp(described, width("embed", settings.seed), seed)
        self.blocks = nn.Sequential(*_seed_blocks(settings, seed), nn.LayerNorm(seed))
        self.pool = Pooling(seed, code, settings.pooling)
        self.box = mlp(code, width("box", settings.code), 6, quiet=True) if settings.box else None

        self.recall = nn.Linear(code, seed)
        self.to_groups = nn.Linear(seed, len(_MIRRORS) * group)
        self.move = mlp(group, width("move", settings.group), 3, quiet=True)
        self.place = nn.Linear(9, group)
        self.mixing = nn.ModuleList(_group_blocks(settings, group))
        self.split = nn.Linear(group, _SPLIT * 3)

        self.to_coarse = nn.Linear(group, _SPLIT * growth[0])
        looked_at = width("neighbours", _NEIGHBOURS, step=4, ordered=True, time=_TIME)
        self.look = nn.Linear(looked_at * 3, growth[0]) if settings.refinement else None
        self.grow = mlp(*growth, 8)
        evidence = code + group + VIEW_COLUMNS + 6
        self.judge = mlp(evidence, width("judge", settings.judge), 1, quiet=True)
        self.register_buffer("mirrors", torch.tensor(_MIRRORS).float(), persistent=False)
        self.register_buffer("pattern", sunflower(), persistent=False)
        self.register_buffer("spread", spreading(self.pattern), persistent=False)
        # From a group and its neighbours to the offsets of the nearest and of their mean.
        each_alone = torch.eye(_GROUP_NEIGHBOURS)
        others = each_alone[:, 1:] - each_alone[:, :1]
        crowding = 15 * torch.stack([others[:, 0], others.mean(dim=1)], dim=1)
        self.register_buffer("crowding", on_each_axis(crowding), persistent=False)

    def forward(self, points: Tensor, view: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """(B, 16384, 3) points, their normals, the box, and the (B,) expected error."""
        discs = self.discs(points, view)
        xyz, normals = discs.filled(self.spread)
        box = torch.stack(xyz.aminmax(dim=1), dim=1) if self.box is None else discs.box
        return xyz, normals, box, discs.log_error.exp()

    def discs(self, points: Tensor, view: Tensor) -> Discs:
        """The shape before its discs are filled with points."""
        xyz = points[..., :3].contiguous()
        seen_half = xyz.abs().amax(dim=1, keepdim=True)
        seeds = self._encode(points, xyz, view, seen_half)
        code = self.pool(seeds)
        if self.box is None:
            centre, half = torch.zeros_like(seen_half), torch.ones_like(seen_half)
        else:
            shift, growth = (0.2 * call_in_float32(self.box, code)[:, None]).chunk(2, dim=2)
            centre, half = shift, ((seen_half + growth).square() + 1e-5).sqrt()

        # Places are kept as they are before the tanh that bounds them.
        reach = _MARGIN * half + 0.005
        own = ((xyz[:, :_SEEDS] - centre) / reach).detach().clamp(-0.93, 0.93).atanh()
        groups = self.to_groups(seeds + self.recall(code)[:, None])
        groups = groups.unflatten(2, (len(_MIRRORS), -1)).flatten(1, 2)
        unbound = (own[:, :, None] * self.mirrors).flatten(1, 2) + call_in_float32(
            self.move, groups
        )
        group_xyz = centre + reach * unbound.tanh()
        groups = self._settle(groups, group_xyz.detach(), unbound.detach().tanh(), xyz)
        split = call_in_float32(self.split, groups).unflatten(2, (_SPLIT, 3))
        unbound = unbound[:, :, None] + 0.2 * split
        coarse = centre + reach * unbound.flatten(1, 2).tanh()

        grown = self._grow(groups, coarse.detach(), xyz)
        shifts, normals, radii, misses = grown.split([3, 3, 1, 1], dim=2)
        log_misses = misses[..., 0] - 5
        doubt = torch.stack([log_misses.mean(1), log_misses.exp().mean(1).log()], dim=1) + 5
        evidence = [code, groups.mean(dim=1), view, doubt, half[:, 0], radii.mean(dim=1)]
        correction = self.judge(torch.cat(evidence, dim=1).detach())[:, 0]
        return Discs(
            torch.cat([centre - half, centre + half], dim=1),
            group_xyz,
            coarse + 0.02 * shifts,
            functional.normalize(normals, dim=2),
            _WIDEST_DISC * radii.sigmoid(),
            log_misses,
            correction + 0.7 * doubt[:, 1].detach() - 4.7,
        )

    def _encode(self, points: Tensor, xyz: Tensor, view: Tensor, seen_half: Tensor) -> Tensor:
        """(B, 64, C) seeds, each knowing its own patch and all the others."""
        at = xyz[:, :_SEEDS]
        around = take_rows(points, find_nearest(xyz, at, int(self.patch_points)))
        edges = torch.cat([15 * (around[..., :3] - at[:, :, None]), around[..., 3:]], dim=3)
        patches = self.patch(edges).amax(dim=2)
        in_box = at / (seen_half + 0.01)
        waves = torch.cat([math.pi * in_box, 20 * at], dim=2)
        whole = torch.cat([2 * view[:, None], 4 * seen_half], dim=2).expand(-1, _SEEDS, -1)
        described = [2 * patches, 4 * at, in_box, waves.sin() / 2, waves.cos() / 2, whole]
        return self.blocks(self.embed(torch.cat(described, dim=2)))

    def _settle(self, groups: Tensor, at: Tensor, in_box: Tensor, xyz: Tensor) -> Tensor:
        """Tell each group where it has landed, and who else has."""
        to_seen = take_rows(xyz, find_nearest(xyz, at, 1)[..., 0]) - at
        groups = groups + self.place(torch.cat([4 * at, in_box, (10 * to_seen).tanh()], dim=2))
        neighbours = find_nearest(at, at, _GROUP_NEIGHBOURS)
        crowd = call_in_float32(torch.matmul, take_rows(at, neighbours).flatten(2), self.crowding)
        for block in self.mixing:
            if isinstance(block, NeighbourMixing):
                groups = block(groups, neighbours, crowd)
        return groups

    def _grow(self, groups: Tensor, coarse: Tensor, xyz: Tensor) -> Tensor:
        hidden = self.to_coarse(groups).unflatten(2, (_SPLIT, -1)).flatten(1, 2)
        if self.look is not None:
            around = find_nearest(xyz, coarse, int(self.look.in_features) // 3)
            offsets = take_rows(xyz, around).sub_(coarse[:, :, None])
            hidden = hidden + self.look(offsets.flatten(2).mul_(20).clamp_(-2, 2))
        return call_in_float32(self.grow, hidden.relu())
