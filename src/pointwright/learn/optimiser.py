"""Optimisers for a recipe."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from pointwright.learn.schedule import Optimisation

_NARROWEST_MATRIX = 16
_MOMENTUM = 0.9


def build_optimisers(network: nn.Module, recipe: Optimisation) -> list[torch.optim.Optimizer]:
    """Optimisers that between them hold each parameter once."""
    matrices: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for parameter in network.parameters():
        wide = parameter.ndim == 2 and min(parameter.shape) >= _NARROWEST_MATRIX
        (matrices if wide and recipe.optimiser == "muon" else others).append(parameter)
    groups: list[dict[str, Any]] = [
        {"params": [p for p in others if p.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [p for p in others if p.ndim <= 1], "weight_decay": 0.0},
    ]
    adam = torch.optim.AdamW(groups, lr=recipe.rate, fused=True)
    return [adam, _Muon(matrices, recipe)] if matrices else [adam]


class _Muon(torch.optim.Optimizer):
    """Muon (Jordan et al. 2024). PyTorch's own works in bfloat16, which most CPUs emulate."""

    def __init__(self, matrices: list[nn.Parameter], recipe: Optimisation) -> None:
        super().__init__(matrices, {"lr": recipe.rate, "weight_decay": recipe.weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        alike = defaultdict(list)
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
            update = matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM)
            tall = matrix.shape[0] > matrix.shape[1]
            alike[tuple(sorted(matrix.shape))].append(
                (matrix.T, update.T) if tall else (matrix, update)
            )
        for (_, longer), pairs in alike.items():
            updates = _orthogonalised(torch.stack([update for _, update in pairs]))
            for (matrix, _), update in zip(pairs, updates, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                # This gives the step the size of Adam's, so that one rate suits both.
                matrix.sub_(update, alpha=group["lr"] * 0.2 * longer**0.5)


def _orthogonalised(wide: Tensor) -> Tensor:
    """Bring the singular values of (B, M, N >= M) matrices near 1 by Newton-Schulz steps."""
    wide = wide / wide.norm(dim=(1, 2), keepdim=True).clamp_min(1e-7)
    for _ in range(4):
        gram = wide @ wide.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        wide = torch.baddbmm(wide, polynomial, wide, beta=3.4445)
    return wide
