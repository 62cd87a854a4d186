"""Users' options, checked before any work starts."""

import time
from typing import Annotated

from pydantic import BaseModel, Field

from pointwright.learn.history import Budget

DEFAULT_MINUTES = 5


class RunOptions(BaseModel, frozen=True, allow_inf_nan=False):
    """The length, seed and device of a training run. Each task adds its own."""

    minutes: Annotated[float, Field(gt=0)] | None
    epochs: Annotated[int, Field(gt=0)] | None
    seed: int = Field(ge=0)
    resume: bool
    overwrite: bool = False
    device: str
    started: float = Field(default_factory=time.monotonic)

    def budget(self, usual_epochs: float | None) -> Budget:
        """What was asked for, or else the usual epochs, or else `DEFAULT_MINUTES`."""
        if self.minutes is None and self.epochs is None:
            seconds = None if usual_epochs else 60 * DEFAULT_MINUTES
            return Budget(usual_epochs, seconds, self.started)
        return Budget(self.epochs, self.minutes and 60 * self.minutes, self.started)
