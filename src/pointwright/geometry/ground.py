"""The level of uneven ground, by a morphological opening of the lowest point in each column.

An opening follows a slope and removes whatever is narrower than its window. An outlier below the
ground lowers little more than its own column. For flat ground, see `planes`.
"""

import numpy as np

from pointwright.runtime.jit import kernel

_EMPTY = np.float32(1e30)


@kernel
def ground_height(xyz: np.ndarray, corner: np.ndarray, column: float, radius: int) -> np.ndarray:
    """Return the (N,) float32 level of the ground under each of (N, 3) points.

    The columns are `column` wide and start at the (2,) `corner`. No point has a lower x or y than
    that. The window spans `radius` columns to each side.
    """
    # Loops throughout: array expressions take over twice as long to compile.
    far_x = far_y = np.float32(0)
    for i in range(len(xyz)):
        far_x, far_y = max(far_x, xyz[i, 0] - corner[0]), max(far_y, xyz[i, 1] - corner[1])
    stride = int(far_y / column) + 2 * radius + 2
    levels = np.empty((int(far_x / column) + 2 * radius + 2) * stride, np.float32)
    for i in range(len(levels)):
        levels[i] = _EMPTY
    cells = np.empty(len(xyz), np.int64)
    occupied, count = np.empty(len(xyz), np.int64), 0
    for i in range(len(xyz)):
        x, y = int((xyz[i, 0] - corner[0]) / column), int((xyz[i, 1] - corner[1]) / column)
        occupied[count] = cells[i] = (x + radius) * stride + y + radius
        count += levels[cells[i]] == _EMPTY
        levels[cells[i]] = min(levels[cells[i]], xyz[i, 2])

    # Dilation is erosion of the negated levels, so the second round restores the sign.
    eroded = np.empty(count, np.float32)
    for _ in range(2):
        for i in range(count):
            lowest = _EMPTY
            for across in range(-radius, radius + 1):
                for along in range(-radius, radius + 1):
                    lowest = min(lowest, levels[np.uint64(occupied[i] + across * stride + along)])
            eroded[i] = lowest
        for i in range(count):
            levels[occupied[i]] = -eroded[i]
    ground = np.empty(len(xyz), np.float32)
    for i in range(len(xyz)):
        ground[i] = levels[cells[i]]
    return ground


def floor_height(heights: np.ndarray) -> float:
    """Return the 5th percentile of one or more heights: the lowest, apart from outliers."""
    return float(np.partition(heights, len(heights) // 20)[len(heights) // 20])
