"""The small depth image in which a network sees what lies around an object."""

import numpy as np

from pointwright.complete.free_space import FreeSpace
from pointwright.complete.partial import PartialCloud

IMAGE_PIXELS = 48
"""The width and the height of the image."""
IMAGE_HALF_WIDTH = 0.9
"""In diagonals of the measured points, at their middle."""

_FILL_GAPS = 1.4  # A pixel takes the nearest ray within this many gaps between rays.
_SAME_SURFACE = 0.06  # In diagonals.
_MAX_DEPTH = 3.0


def draw_depth_image(
    partial: PartialCloud, own: np.ndarray, middle: np.ndarray, sides: np.ndarray
) -> np.ndarray:
    """Return (48 * 48, 3) pixels: 1 on the object; 1 on anything else; and the depth of that.

    Args:
        own: (N, 3) the object's points.
        middle: (3,) the image's centre. Depths count from it, in the unit of `sides`.
        sides: (2, 3) the steps of one diagonal to the left and upward. Rows rise upward.
    """
    steps = ((np.arange(IMAGE_PIXELS) + 0.5) * 2 / IMAGE_PIXELS - 1) * IMAGE_HALF_WIDTH
    pixels = (middle + steps[:, None] * sides[0] + steps[:, None, None] * sides[1]).reshape(-1, 3)
    diagonal = np.linalg.norm(sides[0])

    def read_depths(returns: np.ndarray) -> np.ndarray:
        space = FreeSpace(partial.sensor, returns, own)
        return space.depth_in_front(pixels, _FILL_GAPS * space.ray_gap) / diagonal

    image = np.zeros((len(pixels), 3), np.float32)
    of_object = read_depths(own)
    image[:, 0] = is_object = ~np.isnan(of_object)
    if partial.surroundings:
        of_scene = read_depths(partial.surroundings.returns)
        is_other = ~np.isnan(of_scene) & ~(np.abs(of_scene - of_object) < _SAME_SURFACE)
        image[:, 0], image[:, 1] = is_object & ~is_other, is_other
        image[is_other, 2] = of_scene[is_other].clip(-_MAX_DEPTH, _MAX_DEPTH)
    return image
