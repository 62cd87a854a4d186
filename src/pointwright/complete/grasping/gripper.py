"""The size of a parallel-jaw gripper. This module loads no NumPy, so commands can use it."""

from dataclasses import asdict, dataclass
from numbers import Real

from pointwright.errors import UsageError

MAX_GRASPS = 100
"""The most grasps that are planned for an object."""

_MIN_LENGTH, _MAX_LENGTH = 0.001, 2.0
_MIN_OPENING = 0.02  # A narrower gripper has no room for the error of a depth camera.


@dataclass(frozen=True, kw_only=True)
class Gripper:
    """Two flat fingers on a palm, in metres whatever the scan's units.

    The default opens as far as a Robotiq 2F-140.

    Attributes:
        opening: the widest gap between the fingers.
        finger_length: from the palm to a finger's tip.
        finger_width: across a finger's pad.
        finger_thickness: of a finger, in the direction in which it moves.
        palm_length: in the direction in which the fingers move. By default, the palm ends where
            the open fingers do.
        palm_width: across the fingers.
        palm_depth: from the fingers back to the wrist.
    """

    opening: float = 0.14
    finger_length: float = 0.06
    finger_width: float = 0.022
    finger_thickness: float = 0.008
    palm_length: float | None = None
    palm_width: float = 0.06
    palm_depth: float = 0.04

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if name == "palm_length" and value is None:
                continue
            least = _MIN_OPENING if name == "opening" else _MIN_LENGTH
            if not (isinstance(value, Real) and least <= float(value) <= _MAX_LENGTH):
                raise UsageError(
                    f"the gripper's {name.replace('_', ' ')} is in metres, and must be from "
                    f"{least:g} to {_MAX_LENGTH:g}, not {value!r}"
                )

    @property
    def palm_size(self) -> tuple[float, float, float]:
        """The palm's sides along the gripper's x, y and z."""
        length = self.palm_length or self.opening + 2 * self.finger_thickness
        return self.palm_width, length, self.palm_depth

    @property
    def finger_size(self) -> tuple[float, float, float]:
        """A finger's sides along the gripper's x, y and z."""
        return self.finger_width, self.finger_thickness, self.finger_length
