"""Users' options, checked before any work starts."""

import time
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, ValidationError

from pointwright.errors import UsageError
from pointwright.learn.history import Budget

DEFAULT_MINUTES = 5


class Checked(BaseModel, frozen=True, allow_inf_nan=False):
    """Values that a command takes under the same names."""

    @classmethod
    def checked(cls, **values: Any) -> Self:
        """The options, or a `UsageError` that names the first wrong one."""
        try:
            return cls(**values)
        except ValidationError as error:
            first = error.errors()[0]
            name, reason = str(first["loc"][0]), first["msg"].removeprefix("Input ")
            reason = "needs more values" if first["type"] == "missing" else reason
            raise UsageError(
                f"--{name.replace('_', '-')} {reason}, not {first['input']!r}"
            ) from error


class RunOptions(Checked, frozen=True):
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
