"""The checked options of a completion."""

from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, Field, InstanceOf, model_validator

from pointwright.complete.defaults import MAX_ERROR, MAX_OBJECTS
from pointwright.complete.grasping.gripper import MAX_GRASPS, Gripper
from pointwright.complete.spec import EARLIER_FRAMES
from pointwright.errors import UsageError

ObjectCount = Annotated[int, Field(ge=1, le=5000)]


class CompleteOptions(BaseModel, frozen=True, allow_inf_nan=False):
    """The checked options of a completion. `CompleteModel`'s methods describe each of them."""

    sensor: tuple[float, float, float] | None = None
    previous: int = 0
    """The number of earlier frames."""
    crop: tuple[float, float, float, float, float, float] | None = None
    scene: bool = False
    one_object: bool = False
    gap: Annotated[float, Field(gt=0)] | None = None
    max_objects: ObjectCount = MAX_OBJECTS
    max_error: float = Field(default=MAX_ERROR, gt=0)
    grasps: int = Field(default=0, ge=0, le=MAX_GRASPS)
    gripper: InstanceOf[Gripper] | None = None

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.previous > EARLIER_FRAMES:
            raise UsageError(f"`previous=` takes at most {EARLIER_FRAMES} frames")
        if self.crop is not None and not (self.corners[0] < self.corners[1]).all():
            raise UsageError("`crop=` takes the lowest x, y and z, and then the highest")
        if self.scene and self.one_object:
            raise UsageError(
                "`one_object=True` cannot go with `scene=True`, `label=` or `instances=`"
            )
        if self.gripper and not self.grasps:
            raise UsageError("the gripper's size needs `grasps=`")
        return self

    @property
    def corners(self) -> np.ndarray:
        """(2, 3) lowest and highest corners of the crop box."""
        return np.array(self.crop).reshape(2, 3)
