"""How weights are optimised, apart from what they learn."""

import math
from dataclasses import dataclass
from typing import Literal

_MATURE_STEPS = 2000


@dataclass(frozen=True)
class Optimisation:
    """An optimiser and its schedule."""

    optimiser: Literal["muon", "adamw"]
    """`muon` moves weight matrices by orthogonalised momentum, and the rest by AdamW."""
    rate: float
    weight_decay: float = 0.0
    warm_up: float = 0.0
    """The share of the run in which the rate rises from a hundredth."""
    epoch_decay: float | None = None
    """The rate's factor for each epoch. Without it the rate falls along a cosine."""
    gradient_norm: float | None = None
    settle: float = 1.0
    """The share of the run after which batch norm keeps its statistics, as it does in use."""
    averaging: float = 0.0
    """The share of the steps so far that the kept weights average over."""

    def averaged_steps(self, steps: int) -> float:
        """How far back the average reaches. Early weights are poor, so at first it is not far."""
        return max(steps * min(self.averaging, steps / _MATURE_STEPS), 1)

    def rate_at(self, progress: float, epoch: int) -> float:
        """The learning rate at a share `progress` of the run."""
        if progress < self.warm_up:
            return self.rate * (0.01 + 0.99 * progress / self.warm_up)
        if self.epoch_decay is not None:
            return self.rate * self.epoch_decay**epoch
        past_peak = min((progress - self.warm_up) / (1 - self.warm_up), 1)
        return self.rate * (1 + math.cos(math.pi * past_peak)) / 2
