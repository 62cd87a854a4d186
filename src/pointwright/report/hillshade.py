"""Shading a grid of heights, as a map does."""

import numpy as np

# From the north-west, 45 degrees above the horizon: east, north and up.
_LIGHT = np.array([-0.5, 0.5, np.sqrt(0.5)])
_SLOPE_SHARE = 0.3


def shade_relief(heights: np.ndarray, cell: float) -> np.ndarray:
    """Return the brightness from 0 to 1 of each cell of a grid that has north at its top.

    It is Lambert's law at true scale, mixed with a darkening by slope, so that a wall shows on
    all four sides of a mound. Cells at and beside a height of NaN are NaN.
    """
    south, east = (part[1:-1, 1:-1] for part in np.gradient(np.pad(heights, 1, "edge"), cell))
    up = 1 / np.sqrt(1 + east**2 + south**2)
    lit = (_LIGHT[2] - _LIGHT[0] * east + _LIGHT[1] * south) * up
    return np.asarray((1 - _SLOPE_SHARE) * lit.clip(0, 1) + _SLOPE_SHARE * up**4)
