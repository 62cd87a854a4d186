"""Evenly spread points, each the farthest from those before it."""

import numpy as np

from pointwright.runtime.jit import kernel


@kernel
def farthest_points(xyz: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` rows of (N, 3) float32 points, and for each point the nearest one's rank.

    Any first few of the rows are spread evenly too. The time grows as N times `count`.
    """
    x, y, z = xyz[:, 0].copy(), xyz[:, 1].copy(), xyz[:, 2].copy()
    rows, owners = np.empty(count, np.int32), np.zeros(len(xyz), np.int32)
    gaps = np.full(len(xyz), np.float32(1e30))
    # Distances order as their bits do, and a maximum of integers is vectorised.
    bits = gaps.view(np.int32)
    row = int(np.argmax((x - x.mean()) ** 2 + (y - y.mean()) ** 2 + (z - z.mean()) ** 2))
    for rank in range(count):
        rows[rank] = row
        px, py, pz = x[row], y[row], z[row]
        for i in range(len(x)):
            gap = (x[i] - px) ** 2 + (y[i] - py) ** 2 + (z[i] - pz) ** 2
            owners[i] = rank if gap < gaps[i] else owners[i]
            gaps[i] = min(gap, gaps[i])
        widest = np.int32(0)
        for i in range(len(x)):
            widest = max(widest, bits[i])
        if widest == 0:
            return rows[: rank + 1], owners
        first = np.int32(len(x))
        for i in range(len(x)):
            first = min(first, np.int32(i) if bits[i] == widest else np.int32(len(x)))
        row = int(first)
    return rows, owners
