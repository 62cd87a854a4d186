"""Rendering points with a depth buffer and eye-dome lighting, as `pages/renderer.js` does."""

import numpy as np

_EMPTY = -1
_BLOCK_PIXELS = 24


def screen_axes(azimuth: float, elevation: float) -> np.ndarray:
    """Return (3, 3) columns: right, up and towards a viewer at these angles in degrees."""
    radians = np.radians([azimuth, elevation])
    (cos_az, cos_el), (sin_az, sin_el) = np.cos(radians), np.sin(radians)
    right = np.array([-sin_az, cos_az, 0])
    towards = np.array([cos_az * cos_el, sin_az * cos_el, sin_el])
    return np.column_stack([right, np.cross(towards, right), towards])


def rasterise(
    xyz: np.ndarray, colours: np.ndarray, window: np.ndarray, pixels: int, dot: int | None = None
) -> np.ndarray:
    """Return an (H, W, 3) orthographic image of points on white, with row 0 at the top.

    Args:
        xyz: (N, 3) points along `screen_axes`.
        colours: (N, 3) uint8.
        window: the (2, 2) lower left and upper right corners.
        pixels: the length of the image's longer side.
        dot: pixels across a point; by default enough to close the gaps where most points are.
    """
    pixel = np.ptp(window, axis=0).max() / pixels
    width, height = np.ceil(np.ptp(window, axis=0) / pixel).astype(int)
    x, y = (xyz[:, 0] - window[0, 0]) / pixel, (window[1, 1] - xyz[:, 1]) / pixel
    rows = np.flatnonzero((x >= 0) & (x < width) & (y >= 0) & (y < height))
    if not len(rows):
        return np.full((height, width, 3), 255, np.uint8)
    x, y, nearness = x[rows].astype(np.intp), y[rows].astype(np.intp), xyz[rows, 2] / pixel
    dot = dot or _choose_dot_size(x, y)

    # One number holds a point's nearness and its colour, so the nearest is simply the greatest.
    red, green, blue = colours.take(rows, axis=0).astype(np.int64).T
    keys = (16 * (nearness - nearness.min())).astype(np.int64) << 24 | blue << 16 | green << 8 | red
    front = np.full(height * width, _EMPTY, "<i8")
    np.maximum.at(front, y * width + x, keys)
    front = _dilate(front.reshape(height, width), dot)
    empty = front == _EMPTY
    light = _shade(np.where(empty, np.nan, (front >> 24).astype(np.float32) / 16), dot // 3 + 1)
    rgb = front.view(np.uint8).reshape(height, width, 8)[..., :3]  # All bits are set in _EMPTY.
    return np.asarray((rgb * light[..., None]).astype(np.uint8))


def _choose_dot_size(x: np.ndarray, y: np.ndarray) -> int:
    """Return the width of dot that closes the gaps between pixels at the usual density."""
    counts = np.bincount(x // _BLOCK_PIXELS * (y.max() // _BLOCK_PIXELS + 1) + y // _BLOCK_PIXELS)
    typical = np.median(counts.repeat(counts))
    return int(np.clip(np.ceil(1.8 * _BLOCK_PIXELS / np.sqrt(typical)), 2, 14))


def _dilate(front: np.ndarray, dot: int) -> np.ndarray:
    """Return the depth buffer with each pixel grown to a disc that is `dot` pixels wide."""
    height, width = front.shape
    padded, grown = np.pad(front, dot, constant_values=_EMPTY), front.copy()
    for down, across in np.ndindex(dot, dot):
        if np.hypot(down - (dot - 1) / 2, across - (dot - 1) / 2) <= dot / 2:
            top, left = down + dot - dot // 2, across + dot - dot // 2
            np.maximum(grown, padded[top : top + height, left : left + width], out=grown)
    return grown


def _shade(nearness: np.ndarray, reach: int) -> np.ndarray:
    """Return each pixel's brightness from 0 to 1. A nearness of NaN is the background.

    A pixel is darker if it lies behind its close neighbours, which outlines objects. It is also
    darker behind pixels farther up and to the left, which looks like a shadow.
    """
    height, width = nearness.shape
    padded = np.pad(nearness, 4 * reach, constant_values=np.nan)

    def behind(down: int, across: int) -> np.ndarray:
        top, left = (4 + down) * reach, (4 + across) * reach
        return np.asarray(np.fmax(padded[top : top + height, left : left + width] - nearness, 0))

    edge = behind(0, -1) + behind(0, 1) + behind(-1, 0) + behind(1, 0)
    cast = behind(-2, -2) + behind(-4, -4)
    return np.asarray(1 - 0.4 * edge / (edge + 12 * reach) - 0.27 * cast / (cast + 10 * reach))
