"""`pcn`: the Point Completion Network (Yuan et al., 3DV 2018), and its loss.

The paper tiles a global feature and concatenates it to every point. Here the layer's weights are
split instead, so that the global part is multiplied once. The results are the same.
"""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from pointwright.complete.networks.layers import build_mlp
from pointwright.complete.networks.losses import TEACHER_WEIGHT, TrainingBatch, sample_pattern
from pointwright.complete.spec import COARSE_POINTS, POINTS, PcnSettings
from pointwright.learn.backends import pytorch
from pointwright.learn.devices import call_in_float32
from pointwright.learn.ops.dispatch import can_fuse
from pointwright.learn.ops.nearest import chamfer_distance

_GRID_HALF_WIDTH = 0.05
_FOLD_BLOCK = 64  # Coarse points folded at a time, so that their hidden rows stay in the cache.
_SWITCHING_CHANNELS = 80  # About how many ReLUs are on for some points of a shape, but not all.


class Pcn(nn.Module):
    """Completes (B, N, 3 or more) points from their positions alone."""

    grid: Tensor
    rows: ClassVar = {"fold": 1, "bend": 1}
    """For pruning's estimate of time. The channels that it removes seldom switch anyway."""

    def __init__(self, settings: PcnSettings) -> None:
        super().__init__()
        first, second, coarse = (
            settings.each_width(name, getattr(settings, name))
            for name in ("first", "second", "coarse")
        )
        folded = settings.width("folding.0", settings.folding[0])
        bent = settings.width("folding.1", settings.folding[1], time=POINTS * _SWITCHING_CHANNELS)
        local, code = first[-1], second[-1]
        self.first = build_mlp(pytorch, 3, *first)
        self.join = nn.Linear(2 * local, second[0])
        self.second = nn.Linear(second[0], code)
        self.coarse = build_mlp(pytorch, code, *coarse, 3 * COARSE_POINTS)
        self.fold = nn.Linear(2 + 3 + code, folded)
        self.bend = nn.Linear(folded, bent)
        self.offset = nn.Linear(bent, 3)
        side = torch.linspace(-_GRID_HALF_WIDTH, _GRID_HALF_WIDTH, 4)
        self.register_buffer("grid", torch.cartesian_prod(side, side), persistent=False)

    def forward(self, points: Tensor, view: Tensor) -> tuple[Tensor]:
        """Return the (B, 16384, 3) completed points. PCN does not use the view."""
        code, coarse = self.encode(points)
        if can_fuse(points) and not torch.is_grad_enabled():
            return (torch.stack([*map(self._fold_sparsely, code, coarse)]),)
        return (self.fold_grid(code, coarse, self.grid).flatten(1, 2),)

    def encode(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (B, C) global feature and the (B, 1024, 3) coarse points."""
        local = self.first(points[..., :3])
        width = local.shape[2]  # Slices of a weight are constants in ONNX, where chunks are not.
        of_local, of_whole = self.join.weight[:, :width], self.join.weight[:, width:]
        whole = functional.linear(local.amax(dim=1, keepdim=True), of_whole, self.join.bias)
        code = self.second((functional.linear(local, of_local) + whole).relu_()).amax(dim=1)
        return code, call_in_float32(self.coarse, code).unflatten(1, (-1, 3))

    def fold_grid(self, code: Tensor, coarse: Tensor, grid: Tensor) -> Tensor:
        """Return (B, M, K, 3) points: a (K, 2) or (M, K, 2) grid folded at M coarse points."""
        of_grid, of_point, shared = self._split_fold_layer(code)
        hidden = (coarse @ of_point.T + shared[:, None])[:, :, None] + grid @ of_grid.T
        return coarse[:, :, None] + self.offset(self.bend(hidden.relu_()).relu_())

    def _split_fold_layer(self, code: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return `fold`'s weights for the grid and for the point, and its output for the code."""
        weight = self.fold.weight
        return weight[:, :2], weight[:, 2:5], functional.linear(code, weight[:, 5:], self.fold.bias)

    def _fold_sparsely(self, code: Tensor, coarse: Tensor) -> Tensor:
        """Return `fold_grid` of one shape, multiplying only the channels whose ReLU switches.

        A channel that is off at every point adds nothing. Those that are on at every point are
        linear in the five inputs, so together they make five columns.
        """
        of_grid, of_point, shared = self._split_fold_layer(code)
        by_point, by_grid = torch.addmm(shared, coarse, of_point.T), self.grid @ of_grid.T
        on = by_point.amin(dim=0) + by_grid.amin(dim=0) >= 0
        switching = ~on & (by_point.amax(dim=0) + by_grid.amax(dim=0) > 0)
        linear, bend = self.bend.weight[:, on].T, self.bend.weight[:, switching].T
        steady = torch.addmm(self.bend.bias + shared[on] @ linear, coarse, of_point[on].T @ linear)
        steady_grid = by_grid[:, on] @ linear
        by_point, by_grid = by_point[:, switching], by_grid[:, switching]
        offsets = []
        blocks = zip(by_point.split(_FOLD_BLOCK), steady.split(_FOLD_BLOCK), strict=True)
        for varying, fixed in blocks:
            hidden = (varying[:, None] + by_grid).relu_().flatten(0, 1)
            bent = (fixed[:, None] + steady_grid).flatten(0, 1).addmm_(hidden, bend)
            offsets.append(self.offset(bent.relu_()))
        return torch.cat(offsets) + coarse.repeat_interleave(len(self.grid), dim=0)


def pcn_loss(network: Pcn, batch: TrainingBatch, teacher: Pcn | None) -> Tensor:
    """Return the Chamfer distances of the coarse and fine points, as a share of the diagonal.

    To save time, only a random one of each coarse point's 16 fine points is computed.
    """
    with batch.autocast():
        code, coarse = network.encode(batch.inputs[0])
        fine = network.fold_grid(code, coarse, sample_pattern(network.grid))
    distance = chamfer_distance(coarse, batch.truth) + chamfer_distance(fine[:, :, 0], batch.truth)
    if teacher is not None:
        with torch.no_grad():
            _, teacher_coarse = teacher.encode(batch.inputs[0])
        distance = distance + TEACHER_WEIGHT * (coarse - teacher_coarse).norm(dim=2).mean(dim=1)
    return (distance / batch.diagonals).mean()
