"""Layers that every network shares."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Dense(nn.Module):
    """A linear layer, batch norm and, unless `slope` is None, a leaky ReLU, on (N, C) rows."""

    def __init__(self, inputs: int, outputs: int, slope: float | None = 0.0) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.norm = nn.BatchNorm1d(outputs)
        self.slope = slope

    def fold_norm(self) -> tuple[Tensor, Tensor]:
        """Return the (outputs, inputs) weight and the bias, with the trained norm folded in."""
        norm = self.norm
        assert norm.running_mean is not None
        assert norm.running_var is not None
        scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
        bias = norm.bias - norm.running_mean * scale
        return self.linear.weight * scale[:, None], bias

    def forward(self, rows: Tensor) -> Tensor:
        if self.norm.training:
            rows = self.norm(self.linear(rows))
        else:
            rows = functional.linear(rows, *self.fold_norm())
        if self.slope is None:
            return rows
        return functional.leaky_relu_(rows, self.slope) if self.slope else rows.relu_()
