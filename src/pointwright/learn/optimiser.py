"""The optimisers: AdamW, and Muon for wide weight matrices."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from pointwright.learn.schedule import Optimisation

_NARROWEST_MATRIX = 16
_MOMENTUM = 0.9


def build_optimisers(network: nn.Module, settings: Optimisation) -> list[torch.optim.Optimizer]:
    """Return optimisers that together hold each of the network's parameters once."""
    matrices: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for parameter in network.parameters():
        is_wide = parameter.ndim == 2 and min(parameter.shape) >= _NARROWEST_MATRIX
        (matrices if is_wide and settings.optimiser == "muon" else others).append(parameter)
    groups: list[dict[str, Any]] = [
        {"params": [p for p in others if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in others if p.ndim <= 1], "weight_decay": 0.0},
    ]
    adam = torch.optim.AdamW(groups, lr=settings.rate, fused=True)
    return [adam, _Muon(matrices, settings)] if matrices else [adam]


class _Muon(torch.optim.Optimizer):
    """Muon (Jordan et al. 2024). PyTorch's own works in bfloat16, which most CPUs emulate."""

    def __init__(self, matrices: list[nn.Parameter], settings: Optimisation) -> None:
        super().__init__(matrices, {"lr": settings.rate, "weight_decay": settings.weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
            update = matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM)
            is_tall = matrix.shape[0] > matrix.shape[1]
            by_shape[tuple(sorted(matrix.shape))].append(
                (matrix.T, update.T) if is_tall else (matrix, update)
            )
        for (_, longer), pairs in by_shape.items():
            updates = _orthogonalise(torch.stack([update for _, update in pairs]))
            for (matrix, _), update in zip(pairs, updates, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                # This gives the step the size of Adam's, so that one rate suits both.
                matrix.sub_(update, alpha=group["lr"] * 0.2 * longer**0.5)


def _orthogonalise(wide: Tensor) -> Tensor:
    """Bring the singular values of (B, M, N >= M) matrices near 1 by Newton-Schulz steps."""
    wide = wide / wide.norm(dim=(1, 2), keepdim=True).clamp_min(1e-7)
    for _ in range(4):
        gram = wide @ wide.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        wide = torch.baddbmm(wide, polynomial, wide, beta=3.4445)
    return wide
