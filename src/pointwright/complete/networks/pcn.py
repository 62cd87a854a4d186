"""PCN, the Point Completion Network (Yuan et al., 3DV 2018), without its repeated work."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from pointwright.complete.networks.layers import mlp
from pointwright.complete.spec import COARSE_POINTS, POINTS, PcnSettings
from pointwright.learn.devices import call_in_float32
from pointwright.learn.ops.dispatch import can_fuse

_GRID_HALF_WIDTH = 0.05
# Coarse points folded at a time, so that their hidden rows stay in the cache.
_BLOCK = 64
# About how many channels switch within a shape.
_SWITCHING = 80


class Pcn(nn.Module):
    """Completes (B, N, 3 or more) points from their positions."""

    grid: Tensor
    rows: ClassVar = {"fold": 1, "bend": 1}
    """For pruning. Those of `fold`'s channels that could go seldom switch, and so take no time."""

    def __init__(self, settings: PcnSettings) -> None:
        super().__init__()
        first, second, coarse = (
            settings.each_width(name, getattr(settings, name))
            for name in ("first", "second", "coarse")
        )
        folded = settings.width("folding.0", settings.folding[0])
        bent = settings.width("folding.1", settings.folding[1], time=POINTS * _SWITCHING)
        local, code = first[-1], second[-1]
        self.first = mlp(3, *first)
        self.join = nn.Linear(2 * local, second[0])
        self.second = nn.Linear(second[0], code)
        self.coarse = mlp(code, *coarse, 3 * COARSE_POINTS)
        self.fold = nn.Linear(2 + 3 + code, folded)
        self.bend = nn.Linear(folded, bent)
        self.offset = nn.Linear(bent, 3)
        side = torch.linspace(-_GRID_HALF_WIDTH, _GRID_HALF_WIDTH, 4)
        self.register_buffer("grid", torch.cartesian_prod(side, side), persistent=False)

    def forward(self, points: Tensor, view: Tensor) -> tuple[Tensor]:
        """(B, 16384, 3) points. PCN does not use the view."""
        code, coarse = self.encode(points)
        if can_fuse(points) and not torch.is_grad_enabled():
            return (torch.stack([*map(self._fold_switching, code, coarse)]),)
        return (self.folded(code, coarse, self.grid).flatten(1, 2),)

    def encode(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The (B, C) code and the (B, 1024, 3) coarse points."""
        local = self.first(points[..., :3])
        width = local.shape[2]  # Slices of a weight are constants in ONNX, where chunks are not.
        of_local, of_whole = self.join.weight[:, :width], self.join.weight[:, width:]
        whole = functional.linear(local.amax(dim=1, keepdim=True), of_whole, self.join.bias)
        code = self.second((functional.linear(local, of_local) + whole).relu_()).amax(dim=1)
        return code, call_in_float32(self.coarse, code).unflatten(1, (-1, 3))

    def folded(self, code: Tensor, coarse: Tensor, grid: Tensor) -> Tensor:
        """(B, M, K, 3) points for (B, M, 3) coarse ones, at (K, 2) or (M, K, 2) grid places."""
        of_grid, of_point, shared = self._first_fold(code)
        hidden = (coarse @ of_point.T + shared[:, None])[:, :, None] + grid @ of_grid.T
        return coarse[:, :, None] + self.offset(self.bend(hidden.relu_()).relu_())

    def _first_fold(self, code: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The layer's weights for the grid and the point, and the code's share of its output."""
        weight = self.fold.weight
        return weight[:, :2], weight[:, 2:5], functional.linear(code, weight[:, 5:], self.fold.bias)

    def _fold_switching(self, code: Tensor, coarse: Tensor) -> Tensor:
        """`folded` for one shape, with the wide product only over channels whose ReLU switches.

        A channel that is off at every point adds nothing. Those that are on at every point are
        linear in the five inputs, so together they make five columns.
        """
        of_grid, of_point, shared = self._first_fold(code)
        by_point, by_grid = torch.addmm(shared, coarse, of_point.T), self.grid @ of_grid.T
        on = by_point.amin(dim=0) + by_grid.amin(dim=0) >= 0
        switching = ~on & (by_point.amax(dim=0) + by_grid.amax(dim=0) > 0)
        linear, bend = self.bend.weight[:, on].T, self.bend.weight[:, switching].T
        steady = torch.addmm(self.bend.bias + shared[on] @ linear, coarse, of_point[on].T @ linear)
        steady_grid = by_grid[:, on] @ linear
        by_point, by_grid = by_point[:, switching], by_grid[:, switching]
        offsets = []
        for varying, fixed in zip(by_point.split(_BLOCK), steady.split(_BLOCK), strict=True):
            hidden = (varying[:, None] + by_grid).relu_().flatten(0, 1)
            bent = (fixed[:, None] + steady_grid).flatten(0, 1).addmm_(hidden, bend)
            offsets.append(self.offset(bent.relu_()))
        return torch.cat(offsets) + coarse.repeat_interleave(len(self.grid), dim=0)
