"""One pose of a parallel-jaw gripper, and the boxes that the gripper fills in it."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from pointwright.complete.grasping.gripper import Gripper
from pointwright.geometry.transforms import (
    quaternion_from_rotation,
    transform_points,
    transforms_from_quaternions,
)

_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
# The twelve edges of a box join the corners that differ along one axis.
_EDGE_ENDS = _CORNERS[[(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit], :]


@dataclass(frozen=True, repr=False)
class Grasp:
    """Where to put the open gripper, in the frame and units of the cloud.

    The gripper's z axis points along the fingers to the object, and the fingers move along y.

    Attributes:
        position: (3,) midway between the fingers' tips.
        quaternion: (4,) x, y, z and w of the rotation from the gripper's axes to the cloud's.
        approach: (3,) the gripper's z axis. The way along it to `position` is clear.
        closing: (3,) the gripper's y axis.
        width: the gap to open the fingers to before the approach.
        object_width: the gap at which they are expected to meet the object.
        score: from 0 to 1. It ranks grasps, and is not a probability.
        reliable: whether the object's shape can be trusted.
    """

    position: np.ndarray
    quaternion: np.ndarray
    approach: np.ndarray
    closing: np.ndarray
    width: float
    object_width: float
    score: float
    reliable: bool

    @classmethod
    def from_rotation(
        cls,
        position: np.ndarray,
        rotation: np.ndarray,
        width: float,
        object_width: float,
        score: float = 1.0,
        reliable: bool = True,
    ) -> Self:
        """Return the grasp whose x, y and z axes are the columns of a (3, 3) rotation."""
        quaternion = quaternion_from_rotation(rotation)
        _, closing, approach = transforms_from_quaternions(position, quaternion[None])[0, :3, :3].T
        numbers = float(width), float(object_width), float(score)
        return cls(position, quaternion, approach, closing, *numbers, bool(reliable))

    @property
    def pose(self) -> np.ndarray:
        """The (4, 4) transform from the gripper's frame to the cloud's."""
        return np.asarray(transforms_from_quaternions(self.position, self.quaternion[None])[0])

    def convert(self, position: np.ndarray, rotation: np.ndarray, metres_per_unit: float) -> Self:
        """Return the grasp in a frame in which it lies at `position`, with another unit.

        `rotation` is (3, 3), from the present axes to the new ones.
        """
        widths = self.width / metres_per_unit, self.object_width / metres_per_unit
        turned = rotation @ self.pose[:3, :3]
        return self.from_rotation(position, turned, *widths, self.score, self.reliable)

    def outline(self, gripper: Gripper, metres_per_unit: float = 1.0) -> np.ndarray:
        """Return (72, 3) the ends of the edges of the open fingers and of the palm."""
        centres, sizes = place_boxes(gripper, self.width * metres_per_unit)
        ends = centres[:, None] + sizes[:, None] * _EDGE_ENDS.reshape(-1, 3)
        return transform_points(ends.reshape(-1, 3) / metres_per_unit, self.pose)

    def __str__(self) -> str:
        position = ", ".join(f"{value:z.3f}" for value in self.position)
        return f"score {self.score:.2f}, width {self.width:.3f} at ({position})"

    def __repr__(self) -> str:
        return f"<Grasp: {self}{'' if self.reliable else '; unreliable'}>"


def place_boxes(gripper: Gripper, width: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the (3, 3) centres and sides of both fingers and the palm, in the gripper's frame."""
    out, back = (width + gripper.finger_thickness) / 2, gripper.finger_length
    centres = [(0, -out, -back / 2), (0, out, -back / 2), (0, 0, -back - gripper.palm_depth / 2)]
    sizes = [gripper.finger_size, gripper.finger_size, gripper.palm_size]
    return np.array(centres), np.array(sizes)
