"""The plan and the progress of a run: learning rate, budget and history. It imports no PyTorch."""

import math
import time
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

# Before this many steps, the average of the weights covers a smaller share of them.
_MATURE_STEPS = 2000


@dataclass(frozen=True)
class Optimisation:
    """An optimiser and its schedule."""

    optimiser: Literal["muon", "adamw"]
    """`muon` moves weight matrices by orthogonalised momentum, and the other weights by AdamW."""
    rate: float
    """The highest learning rate."""
    weight_decay: float = 0.0
    warm_up: float = 0.0
    """The share of the run in which the rate rises linearly from a hundredth of `rate`."""
    epoch_decay: float | None = None
    """The rate is multiplied by this after each epoch. Without it, it falls along a cosine."""
    gradient_norm: float | None = None
    """Gradients with a larger norm are scaled down to this."""
    settle: float = 1.0
    """The share of the run after which the statistics of batch norm are frozen, as in use."""
    averaging: float = 0.0
    """The share of the steps so far that the moving average of the weights covers."""

    def count_averaged_steps(self, steps: int) -> float:
        """Return how many steps the average covers. Early weights are poor, so at first, few."""
        return max(steps * min(self.averaging, steps / _MATURE_STEPS), 1)

    def rate_at(self, progress: float, epoch: int) -> float:
        """Return the learning rate at a share `progress` of the run."""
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
    """The mean training loss since the validation before."""
    score: float


@dataclass
class History:
    """The counters and the validations of a run. It is stored with each checkpoint."""

    steps: int = 0
    progress: float = 0.0
    """The share of the budget that is spent."""
    seconds: float = 0.0
    step_seconds: float = 0.0
    """The time in steps, with the making of batches.

    This, `points` and `samples` leave out the first step of each process, which compiles kernels.
    """
    points: int = 0
    samples: int = 0
    """The sum of `Batch.samples`."""
    losses: list[float] = field(default_factory=list)
    """The losses of the steps since the last validation."""
    rounds: list[Round] = field(default_factory=list)

    def compute_rate(self, count: float) -> float:
        """Return `points` or `samples` for each second that was spent in steps."""
        return count / (self.step_seconds or 1)

    @property
    def epochs(self) -> float:
        """The number of epochs at the last validation."""
        return self.rounds[-1].epoch

    @property
    def best(self) -> Round:
        """The validation with the highest score. Of equal ones, or with no score, the last."""
        if math.isnan(self.rounds[-1].score):
            return self.rounds[-1]
        return max(reversed(self.rounds), key=lambda done: done.score)
