"""Users' options, checked before any work starts."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, ValidationError

from pointwright.errors import UsageError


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
    """The length and seed of a training run. Each task adds its own."""

    minutes: Annotated[float, Field(gt=0)] | None
    epochs: Annotated[int, Field(gt=0)] | None
    seed: int = Field(ge=0)
