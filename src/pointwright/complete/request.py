"""What a user may ask of a completion, checked before any work starts."""

from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, Field, model_validator

from pointwright.complete.defaults import MAX_OBJECTS
from pointwright.complete.spec import EARLIER_FRAMES
from pointwright.errors import UsageError

ObjectCount = Annotated[int, Field(ge=1, le=5000)]


class Request(BaseModel, frozen=True, allow_inf_nan=False):
    """`CompleteModel` says what each means."""

    sensor: tuple[float, float, float]
    previous: int
    crop: tuple[float, float, float, float, float, float] | None
    max_error: float = Field(gt=0)
    gap: Annotated[float, Field(gt=0)] | None = None
    max_objects: ObjectCount = MAX_OBJECTS

    @model_validator(mode="after")
    def _sensible(self) -> Self:
        if self.previous > EARLIER_FRAMES:
            raise UsageError(f"--previous takes at most {EARLIER_FRAMES} frames")
        if self.crop is not None and not (self.corners[0] < self.corners[1]).all():
            raise UsageError("--crop takes the lowest x, y and z, and then the highest")
        return self

    @property
    def corners(self) -> np.ndarray:
        """(2, 3) of the crop box."""
        return np.array(self.crop).reshape(2, 3)
