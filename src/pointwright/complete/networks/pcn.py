"""`pcn`: the Point Completion Network (Yuan et al., 3DV 2018), and its loss.

The paper tiles a global feature and concatenates it to every point. Here the layer's weights are
split instead, so that the global part is multiplied once. The results are the same.
"""

from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from pointwright.complete.networks.layers import build_mlp
from pointwright.complete.networks.losses import (
    TEACHER_WEIGHT,
    TrainingBatch,
    estimate_spacing,
    measure_to_truth,
)
from pointwright.complete.spec import COARSE_POINTS, POINTS, PcnSettings
from pointwright.learn.backends import pytorch
from pointwright.learn.devices import call_in_float32
from pointwright.learn.ops.dispatch import can_fuse
from pointwright.learn.ops.nearest import find_nearest, take_rows

_GRID_HALF_WIDTH = 0.05
_FOLD_BLOCK = 64  # Coarse points folded at a time, so that their hidden rows stay in the cache.
_SWITCHING_CHANNELS = 80  # About how many ReLUs are on for some points of a shape, but not all.
_FOLDED_IN_TRAINING = 12
_FINE_WEIGHT = 0.2


class _Gains(NamedTuple):
    """Factors on the inputs of layers, and on the two outputs."""

    points: float = 1
    grid: float = 1
    coarse: float = 1
    code: float = 1
    output: float = 1


_RESCALED = _Gains(points=8, grid=300, coarse=100, code=0.3, output=0.05)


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
        self.gains = _RESCALED if settings.rescaled else _Gains()
        self.norm = nn.BatchNorm1d(code) if settings.rescaled else None
        if settings.rescaled:
            self._start_on_sphere()

    @torch.no_grad()
    def _start_on_sphere(self) -> None:
        """Spread the first coarse points evenly. From one clump, most would never be pulled out."""
        directions = functional.normalize(torch.randn(COARSE_POINTS, 3), dim=1)
        self.coarse[-1].get_parameter("bias").copy_(0.25 / self.gains.output * directions.flatten())

    def forward(self, points: Tensor, view: Tensor) -> tuple[Tensor]:
        """Return the (B, 16384, 3) completed points. PCN does not use the view."""
        code, coarse = self.encode(points)
        if can_fuse(points) and not torch.is_grad_enabled():
            return (torch.stack([*map(self._fold_sparsely, code, coarse)]),)
        return (self.fold_grid(code, coarse, self.grid).flatten(1, 2),)

    def encode(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (B, C) global feature and the (B, 1024, 3) coarse points."""
        local = self.first(self.gains.points * points[..., :3])
        width = local.shape[2]  # Slices of a weight are constants in ONNX, where chunks are not.
        of_local, of_whole = self.join.weight[:, :width], self.join.weight[:, width:]
        whole = functional.linear(local.amax(dim=1, keepdim=True), of_whole, self.join.bias)
        hidden = (functional.linear(local, of_local) + whole).relu_()
        if can_fuse(hidden) and torch.is_grad_enabled():
            code = _LinearMax.apply(hidden, self.second.weight) + self.second.bias
        else:
            code = self.second(hidden).amax(dim=1)
        if self.norm is not None:
            if self.training and len(code) == 1:  # One view has no statistics of its own.
                self.norm.training = False
            code = self.norm(code)
        return code, self.gains.output * call_in_float32(self.coarse, code).unflatten(1, (-1, 3))

    def fold_grid(self, code: Tensor, coarse: Tensor, grid: Tensor) -> Tensor:
        """Return (B, M, K, 3) points: a (K, 2) grid folded at M coarse points."""
        of_grid, of_point, shared = self._split_fold_layer(code)
        hidden = (coarse @ of_point.T + shared[:, None])[:, :, None] + grid @ of_grid.T
        offsets = self.offset(self.bend(hidden.relu_()).relu_())
        return coarse[:, :, None] + self.gains.output * offsets

    def _split_fold_layer(self, code: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return `fold`'s weights for the grid and for the point, and its output for the code."""
        weight, gains = self.fold.weight, self.gains
        shared = functional.linear(gains.code * code, weight[:, 5:], self.fold.bias)
        return gains.grid * weight[:, :2], gains.coarse * weight[:, 2:5], shared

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
        return self.gains.output * torch.cat(offsets) + coarse.repeat_interleave(
            len(self.grid), dim=0
        )


class _LinearMax(torch.autograd.Function):
    """The maximum over N of (B, N, I) rows times an (O, I) weight.

    Only one row decides each output, so the backward pass costs an Nth of a dense layer's.
    """

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor) -> Tensor:
        maxima, winners = (weight @ rows.mT).max(dim=2)
        starts = rows.shape[1] * torch.arange(len(rows), device=rows.device)
        ctx.save_for_backward(rows, weight, winners + starts[:, None])
        return maxima

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        rows, weight, winners = ctx.saved_tensors
        to_weight = functional.embedding_bag(
            winners.T, rows.flatten(0, 1), per_sample_weights=gradient.T, mode="sum"
        )
        sorted_rows, order = winners.flatten().sort(stable=True)
        starts = torch.searchsorted(sorted_rows, torch.arange(rows.shape[:2].numel()).to(order))
        shares = gradient.flatten()[order]
        to_rows = functional.embedding_bag(
            order % len(weight), weight, starts, per_sample_weights=shares, mode="sum"
        )
        return to_rows.view_as(rows), to_weight


def pcn_loss(network: Pcn, batch: TrainingBatch, teacher: Pcn | None) -> Tensor:
    """Return the Chamfer distances of the coarse and fine points, as a share of the diagonal.

    To save time, only a few coarse points are folded. Their fine points must lie on the surface,
    and cover the true points that are nearest to those coarse points.
    """
    chosen = torch.randperm(COARSE_POINTS)[:_FOLDED_IN_TRAINING].to(batch.truth.device)
    with batch.autocast():
        code, coarse = network.encode(batch.inputs[0])
        fine = network.fold_grid(code, coarse[:, chosen].detach(), network.grid).flatten(1, 2)
    truth, diagonals = batch.truth, batch.diagonals[:, None]
    spacing = estimate_spacing(truth)

    def measure_to_surface(xyz: Tensor) -> Tensor:
        return (measure_to_truth(xyz, batch, spacing)[0] / diagonals).mean()

    def measure_from_truth(xyz: Tensor) -> tuple[Tensor, Tensor]:
        rows = find_nearest(xyz, truth, 1)[..., 0]
        return (truth - take_rows(xyz, rows)).norm(dim=2) / diagonals, rows

    to_coarse, owners = measure_from_truth(coarse)
    is_covered = torch.isin(owners % COARSE_POINTS, chosen)
    to_fine = (measure_from_truth(fine)[0] * is_covered).sum() / is_covered.sum().clamp_min(1)
    loss = measure_to_surface(coarse) + 1.3 * to_coarse.mean()
    loss = loss + _FINE_WEIGHT * (measure_to_surface(fine) + to_fine)
    if teacher is None:
        return loss
    with torch.no_grad():
        _, teacher_coarse = teacher.encode(batch.inputs[0])
    return loss + TEACHER_WEIGHT * ((coarse - teacher_coarse).norm(dim=2) / diagonals).mean()
