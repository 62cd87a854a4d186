"""How weights are optimised, apart from what they learn.

TODO merged: How long a run may last, and how far it has come.
"""

import math
import time
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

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


@dataclass(frozen=True)
class Budget:
    """A number of epochs, of seconds from `started`, or whichever of the two ends first."""

    epochs: float | None
    seconds: float | None
    started: float = field(default_factory=time.monotonic)


class Round(NamedTuple):
    """The state of a run at one validation."""

    epoch: float
    seconds: float
    loss: float
    """The mean since the round before."""
    score: float


@dataclass
class History:
    """All that a run counts. It is stored with each checkpoint."""

    steps: int = 0
    progress: float = 0.0
    """The share of the budget that is spent."""
    seconds: float = 0.0
    step_seconds: float = 0.0
    """Time in steps, making batches included. It and the counts leave out steps that compile."""
    points: int = 0
    voxels: int = 0
    losses: list[float] = field(default_factory=list)
    """Of the steps since the last round."""
    rounds: list[Round] = field(default_factory=list)

    def rate(self, count: float) -> float:
        """One of the counts, for each second in steps."""
        return count / (self.step_seconds or 1)

    @property
    def epochs(self) -> float:
        """At the last round."""
        return self.rounds[-1].epoch

    @property
    def best(self) -> Round:
        """The last round with the highest score."""
        return max(reversed(self.rounds), key=lambda done: done.score)
