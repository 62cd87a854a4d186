"""The kernel that measures how far points stay from a gripper on its way to a grasp."""

from typing import Any

import numpy as np

from pointwright.complete.grasping.bodies import CHUNK
from pointwright.complete.grasping.jaws import MARGIN, JawSizes, to_gripper
from pointwright.runtime.jit import kernel

_SAFE_M = np.float32(0.03)  # A point farther from the gripper than this is no risk.
_ZERO = np.float32(0)


@kernel
def measure_clearances(
    chunks: tuple[np.ndarray, np.ndarray],
    poses: np.ndarray,
    widths: np.ndarray,
    sizes: JawSizes,
    closing: bool,
) -> np.ndarray:
    """Return (G, 2): the least distance from what each gripper sweeps, in metres and in doubts.

    The (G, 3, 4) poses have their origins between the tips. The sweep is that of the approach,
    and with `closing` also the space between the fingers.
    """
    points, spheres = chunks
    found, gaps = np.empty((len(poses), 2)), np.empty(len(points), np.float32)
    for grasp in range(len(poses)):
        pose, half = poses[grasp], widths[grasp] / 2
        sides = (
            np.float32(sizes.finger_x),
            np.float32(0 if closing else half),
            np.float32(half + sizes.thickness),
            np.float32(sizes.palm_x),
            np.float32(sizes.palm_y),
            np.float32(sizes.length),
        )
        for chunk in range(len(points)):
            at = to_gripper(spheres[0, chunk], spheres[1, chunk], spheres[2, chunk], pose)
            gaps[chunk] = _measure_to_sweep(at, sides) - spheres[3, chunk]
        least = in_doubts = np.float32(1e3)
        for chunk in range(len(points)):
            if gaps[chunk] > _SAFE_M:
                continue
            for i in range(CHUNK):
                at = to_gripper(points[chunk, 0, i], points[chunk, 1, i], points[chunk, 2, i], pose)
                distance = _measure_to_sweep(at, sides)
                least = min(least, distance)
                in_doubts = min(
                    in_doubts, (distance - np.float32(MARGIN / 2)) / points[chunk, 3, i]
                )
        found[grasp, 0], found[grasp, 1] = least, in_doubts
    return found


@kernel
def _measure_to_sweep(point: tuple[Any, ...], sides: tuple[Any, ...]) -> Any:
    """Return the distance to the fingers and the palm, each drawn out backwards without end."""
    finger_x, inner, outer, palm_x, palm_y, length = sides
    x, y, z = abs(point[0]), abs(point[1]), point[2]
    a, b, c = max(x - finger_x, _ZERO), max(y - outer, inner - y, _ZERO), max(z, _ZERO)
    d, e, f = max(x - palm_x, _ZERO), max(y - palm_y, _ZERO), max(z + length, _ZERO)
    return np.sqrt(min(a * a + b * b + c * c, d * d + e * e + f * f))
