"""Bounding boxes: along the axes, and rotated about z to fit an object."""

import numpy as np

from pointwright.runtime.jit import kernel

_HEADINGS = 90  # Tried within a quarter turn.


@kernel
def bounds(xyz: np.ndarray) -> np.ndarray:
    """Return the (2, 3) lowest and highest corners of one or more points, faster than NumPy."""
    x0, y0, z0 = x1, y1, z1 = xyz[0, 0], xyz[0, 1], xyz[0, 2]
    for i in range(len(xyz)):
        x0, y0, z0 = min(x0, xyz[i, 0]), min(y0, xyz[i, 1]), min(z0, xyz[i, 2])
        x1, y1, z1 = max(x1, xyz[i, 0]), max(y1, xyz[i, 1]), max(z1, xyz[i, 2])
    return np.array(((x0, y0, z0), (x1, y1, z1)))


@kernel
def footprint_heading(xyz: np.ndarray) -> float:
    """Return the radians from x to the long side of the rectangle around (N, 3) float32 points.

    The best rectangle has a short perimeter and has points near its sides. The least area would be
    a poor rule, because two seen walls of a box give the same area as their diagonal.
    """
    x, y = xyz[:, 0].copy(), xyz[:, 1].copy()
    least, heading = 1e30, 0.0
    for step in range(_HEADINGS):
        angle = step * np.pi / 2 / _HEADINGS
        cos, sin = np.float32(np.cos(angle)), np.float32(np.sin(angle))
        back = right = np.float32(1e30)
        front = left = np.float32(-1e30)
        for i in range(len(x)):
            along, across = cos * x[i] + sin * y[i], cos * y[i] - sin * x[i]
            back, front = min(back, along), max(front, along)
            right, left = min(right, across), max(left, across)
        inset = np.float32(0)
        for i in range(len(x)):
            along, across = cos * x[i] + sin * y[i], cos * y[i] - sin * x[i]
            inset += min(min(along - back, front - along), min(across - right, left - across))
        cost = front - back + left - right + 4 * inset / len(x)
        if cost < least:
            least, heading = (
                float(cost),
                angle + (np.pi / 2 if left - right > front - back else 0.0),
            )
    return heading
