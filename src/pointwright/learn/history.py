"""How long a run may last, and how far it has come."""

import time
from dataclasses import dataclass, field
from typing import NamedTuple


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
